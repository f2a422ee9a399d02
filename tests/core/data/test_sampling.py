from collections import Counter
from itertools import pairwise

import pytest

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.sampling import limited, split_off, subsample, subsample_shots
from oodsweep.core.errors import InputError

SORTED = Examples([f"{i:03}" for i in range(200)], label=["a"] * 120 + ["b"] * 78 + ["c"] * 2)


@pytest.mark.parametrize("examples", [SORTED, Examples(SORTED.text)])
def test_subsamples_are_nested_and_in_file_order(examples):
    samples = [subsample(examples, size, seed=3).text for size in range(201)]
    for smaller, larger in pairwise(samples):
        assert set(smaller) < set(larger)
        assert larger == sorted(larger)
    assert subsample(examples, 200, seed=3).digest == examples.digest
    assert subsample(examples, 20, seed=4).text != samples[20]


def test_subsamples_have_every_class_in_its_share():
    assert subsample(SORTED, 3, seed=0).label == ["a", "b", "c"]
    assert Counter(subsample(SORTED, 100, seed=0).label) == {"a": 60, "b": 39, "c": 1}


def test_samples_stay_the_same_between_releases():
    assert subsample(SORTED, 4, seed=0).text == ["004", "018", "175", "199"]
    assert limited(SORTED, 4).text == ["046", "062", "076", "129"]


def test_shots_are_nested_and_a_small_class_gives_all_it_has():
    one, five = (subsample_shots(SORTED, shots, seed=3) for shots in (1, 5))
    assert one.label == ["a", "b", "c"]
    assert Counter(five.label) == {"a": 5, "b": 5, "c": 2}
    assert set(one.text) < set(five.text)
    assert five.text == sorted(five.text) != subsample_shots(SORTED, 5, seed=4).text


def test_shots_need_labels():
    assert subsample_shots(Examples(["x", "y"], label=[None, "a"]), 3, seed=0).text == ["y"]
    with pytest.raises(InputError, match="no labels"):
        subsample_shots(Examples(SORTED.text), 1, seed=0)


def test_too_large_a_sample_is_refused():
    with pytest.raises(InputError, match="201 examples from 200"):
        subsample(SORTED, 201, seed=0)


def test_equal_texts_stay_on_one_side():
    texts = [text for i in range(100) for text in (f"Text {i}.", f"text {i}")]
    rest, share = split_off(Examples(texts))
    assert len(share) == 20
    assert not {text.split()[1].strip(".") for text in rest.text} & {
        text.split()[1].strip(".") for text in share.text
    }


def test_small_classes_keep_a_training_row_and_still_give_a_tenth():
    labels = [str(i // 2) for i in range(100)]
    rest, share = split_off(Examples([f"t{i}" for i in range(100)], label=labels))
    assert len(share) == 10
    assert set(rest.label) == set(labels)
