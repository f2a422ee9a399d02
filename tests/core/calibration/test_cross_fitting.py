"""Splits that follow the row, folds, and the guarantee of a cross-fitted threshold."""

import numpy as np
import pytest

from oodsweep.core.calibration.conformal import Guarantee, conformal_threshold
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.folds import fits_by_class, fits_by_row
from oodsweep.core.data.sampling import split_by_text
from oodsweep.core.detectors.mahalanobis import Mahalanobis
from oodsweep.core.detectors.neighbours import Neighbour
from oodsweep.core.jobs.measurements import FOLDS
from oodsweep.core.storage.columns import take
from oodsweep.sweeps.kinds.detection.cross_fitting import name_examples


def numbered(count, classes):
    return Examples(
        [f"row {n}" for n in range(count)], label=[f"c{n % classes}" for n in range(count)]
    )


def test_a_row_keeps_its_split_when_others_come_and_go():
    rows = numbered(1000, 5)
    before = set(split_by_text(rows.take(range(500)), 0.2, "test", None)[1].text)
    after = set(split_by_text(rows.take(range(999, 49, -1)), 0.2, "test", None)[1].text)
    kept = set(rows.text[50:500])
    assert before & kept == after & kept
    assert len(after) == pytest.approx(190, abs=35)


def test_a_small_class_stays_in_train_and_a_wanted_one_reaches_test():
    train, test = split_by_text(numbered(200, 100), 0.9, "test", None)
    assert len(set(train.label)) == 100
    assert "c7" in split_by_text(numbered(200, 100), 0.001, "test", None, ["c7"])[1].label
    assert len(train) + len(test) == 200


def test_no_fit_has_the_text_or_the_class_that_it_scores():
    scored = numbered(15, 3)
    reference = Examples([*scored.text, "ROW 3!", "other"], label=[*scored.label, "c0", "c1"])
    fits = list(fits_by_row(scored, reference, 5))
    assert sorted(np.concatenate([rows for rows, _ in fits])) == list(range(15))
    for rows, others in fits:
        assert sorted(scored.take(rows).label) == ["c0", "c1", "c2"]
        assert set(range(17)) - set(others) == {*rows, *([15] if 3 in rows else [])}
    for rows, others in fits_by_class(scored, reference, 20):
        assert {*scored.take(rows).label} == {"c0", "c1", "c2"} - {*reference.take(others).label}


def simulated_acceptance(scorer, classes, *, balanced):
    """The percentage of new texts accepted, for each of many training sets of 100 rows."""
    random, accepted = np.random.default_rng(0), []
    rows, means = numbered(100, classes), random.normal(0, 2, (classes, 6))
    fits = list(fits_by_row(rows, rows, FOLDS))
    for _ in range(150):
        labels = np.arange(500) % classes if balanced else random.integers(classes, size=500)
        features = means[labels] + random.normal(size=(500, 6))
        known, new = {"features": features[:100]}, {"features": features[100:]}
        unknown = scorer.fit_unknown({"features": random.normal(0, 2, (30, 6))})
        unknown = unknown if scorer.learns_unknown else {}
        scores = [
            scorer.score(scorer.fit(take(known, others)) | unknown, take(known, scored))
            for scored, others in fits
        ]
        threshold = conformal_threshold(np.concatenate(scores), 90)
        accepted.append(100 * np.mean(scorer.score(scorer.fit(known) | unknown, new) <= threshold))
    return np.array(accepted)


@pytest.mark.parametrize(
    "scorer",
    [Neighbour(), Neighbour(unknown_weight=2), Mahalanobis(pseudo_inverse=True)],
    ids=["neighbours", "with unknown rows", "mahalanobis"],
)
def test_the_stated_acceptance_holds_in_simulation(scorer):
    accepted = simulated_acceptance(scorer, 4, balanced=False)
    stated = Guarantee(100, 90, "rows", cross_fitted=True)
    assert stated.mean - 0.5 <= accepted.mean() <= stated.mean + 2
    assert np.mean(accepted >= stated.low) >= 0.92


def test_with_five_rows_a_class_the_threshold_errs_towards_accepting():
    """A left-out row has four neighbours of its class, where a new text has five."""
    accepted = simulated_acceptance(Neighbour(), 20, balanced=True)
    stated = Guarantee(100, 90, "rows", cross_fitted=True)
    assert accepted.mean() >= stated.mean
    assert np.mean(accepted >= stated.low) >= 0.95


def test_names_that_are_words_become_examples_and_codes_do_not():
    spellings = {"cardlost": "CardLost", "top_up": "TOP_UP", "a": "A", "x17": "X17", "zq": "ZQ"}
    train = Examples(["I lost a card.", "top it up", "a", "b", "x17"], label=list(spellings))
    names = name_examples(train, spellings)
    assert (names.text, names.label) == (["card lost", "top up"], ["cardlost", "top_up"])
