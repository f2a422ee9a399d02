import pytest

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.open_set import draw_for_choice, draw_for_test
from oodsweep.core.errors import InputError


def splits_of(classes):
    labels = [f"c{number}" for number in range(classes)] * 2
    return {
        split: Examples([f"{split} {row}" for row in range(len(labels))], label=labels)
        for split in ("train", "dev", "test")
    }


@pytest.mark.parametrize(("classes", "drawn"), [(3, 1), (5, 1), (20, 5), (77, 19), (150, 38)])
def test_all_classes_that_are_not_drawn_are_known(classes, drawn):
    draw = draw_for_test(splits_of(classes), 0.25, seed=0)
    assert len(draw.unknown) == drawn
    assert set(draw.splits["held_out"].label) == set(draw.unknown)
    assert all(text.startswith("test") for text in draw.splits["held_out"].text)
    for split in ("train", "dev", "test"):
        assert len(set(draw.splits[split].label) - set(draw.unknown)) == classes - drawn
        assert len(draw.splits[split]) == 2 * (classes - drawn)


def test_the_seed_decides_the_draw():
    first, again, other = (draw_for_test(splits_of(20), 0.25, seed) for seed in (0, 0, 1))
    assert first == again
    assert first.unknown != other.unknown


@pytest.mark.parametrize("seed", range(5))
def test_the_classes_that_choose_are_never_those_that_test(seed):
    tested = draw_for_test(splits_of(20), 0.25, seed)
    choice = draw_for_choice(tested.splits, 0.25, seed)
    assert len(choice.unknown) == 4
    assert set(choice.splits["held_out_dev"].label) == set(choice.unknown)
    assert len(set(choice.splits["train"].label) - set(choice.unknown)) == 11
    assert len(choice.splits["train"]) == len(choice.splits["dev"]) == 22
    for rows in choice.splits.values():
        assert not set(rows.label) & set(tested.unknown)
        assert not any(text.startswith("test") for text in rows.text)


def test_a_test_class_that_train_lacks_is_unknown_too():
    splits = splits_of(4) | {"test": splits_of(5)["test"]}
    draw = draw_for_test(splits, 0.25, seed=0)
    assert set(draw.splits["held_out"].label) == {*draw.unknown, "c4"}
    assert "c4" not in draw.splits["test"].label


def test_two_classes_stay_known():
    assert draw_for_choice(draw_for_test(splits_of(3), 0.9, seed=0).splits, 0.9, seed=0) is None
    with pytest.raises(InputError, match="at least 3 classes"):
        draw_for_test(splits_of(2), 0.25, seed=0)
