import pytest

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.sweeps import api
from oodsweep.sweeps.planning.draws import Draws
from support.studies import detection_study
from support.texts import RECIPES, prose, write_rows


def splits_of(classes):
    labels = [f"c{n:03}" for n in range(classes)] * 2
    return {
        f"a/{split}": Examples([f"{split} {row}" for row in range(len(labels))], label=labels)
        for split in ("train", "dev", "test")
    }


@pytest.mark.parametrize(
    ("classes", "share", "unknown", "choosing"),
    [(3, 0.9, 1, 1), (5, 0.25, 1, 1), (77, 0.25, 19, 19), (77, 0.75, 58, 6), (150, 0.25, 38, 37)],
)
def test_the_classes_that_choose_never_test_with_any_seed(classes, share, unknown, choosing):
    draws = Draws.of("a", splits_of(classes), share, range(12))
    assert len(draws.choosing) == choosing
    assert {len(drawn) for drawn in draws.testing.values()} == {unknown}
    assert len(set(draws.testing.values())) > 1
    assert set(draws.choosing).isdisjoint(set().union(*draws.testing.values()))
    assert Draws.of("a", splits_of(classes), share, [7]).testing[7] == draws.testing[7]


def test_each_role_gets_its_own_rows():
    splits = splits_of(8) | {"b/test": Examples(["far"])}
    splits["a/test"] = Examples(
        [*splits["a/test"].text, "new"], label=[*splits["a/test"].label, "never trained"]
    )
    draws = Draws.of("a", splits, 0.25, [0])
    splits |= draws.held_out(splits)

    def classes(role):
        return {name: set(x.label or ()) for name, x in draws.narrowed(splits, role, 0).items()}

    every, unknown, choosing = set(draws.classes), set(draws.testing[0]), set(draws.choosing)
    own, far = ["a/train", "a/dev", "a/test"], {"b/test": set()}
    held_out = {"a/held_out": {*unknown, "never trained"}}
    assert classes(None) == dict.fromkeys(own, every - unknown) | held_out | far
    assert classes("final") == dict.fromkeys(own, every) | far
    chooser = {"a/held_out_dev": choosing}
    assert classes("choice") == dict.fromkeys(own[:2], every - choosing) | chooser


def test_two_classes_are_too_few():
    with pytest.raises(InputError, match="at least 3 classes"):
        Draws.of("a", splits_of(2), 0.25, [0])


def test_a_copy_of_a_test_set_in_another_case_cannot_choose(tiny, tmp_path):
    study = detection_study(tmp_path, tiny(), detectors=["length"])
    loud = [{"text": row["text"].upper()} for row in prose(30, 6, RECIPES)]
    write_rows(tmp_path / "weather.jsonl", loud)
    with pytest.raises(InputError, match="a separate corpus"):
        api.plan(study, tmp_path / "run")
