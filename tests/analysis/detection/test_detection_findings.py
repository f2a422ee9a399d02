import numpy as np
import pytest

from oodsweep.analysis.detection import findings
from oodsweep.analysis.detection.content import detection_content
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.detection.uncertainty import Uncertainty
from support.detection_runs import RunBuilder, variant

ROWS = 400


def scorer(dev, b, c=None):
    """Scores with these AUROCs on `ood_dev` and on the two OOD sets."""
    targets = {"other/test": dev, "b/test": b, "c/test": b if c is None else c}
    outside = {split: np.full(ROWS, 4 * target - 0.5) for split, target in targets.items()}
    return {"a/dev": np.arange(ROWS), "a/test": np.arange(ROWS), **outside}


@pytest.fixture
def builder(tmp_path):
    return RunBuilder(tmp_path, dict.fromkeys(scorer(0, 0), ROWS))


def told(function, builder, **detection):
    return list(function(DetectionResults(builder.save(**{"ood_dev": "other/test"} | detection))))


def found(results):
    return findings.findings(results, Uncertainty(results))


def test_the_recommendation_follows_dev_and_the_ranking_follows_test(builder):
    builder.cell({"lucky": scorer(60, 99), "steady": scorer(90, 80)})
    highest, recommended, _ = told(found, builder)
    assert "is that of lucky: 99.0" in highest
    assert "detector is steady. The best of 2 on dev data, with AUROC 90.0" in recommended


def test_test_scores_do_not_break_a_tie_on_dev(builder):
    builder.cell({"first": scorer(100, 70), "second": scorer(100, 99)})
    recommended = told(found, builder)[1]
    assert "detector is first." in recommended
    assert "It ties with 1 more" in recommended


def test_without_ood_dev_the_report_says_that_defaults_are_used(builder):
    builder.cell({"d": scorer(60, 99), "inverted": scorer(60, 1)})
    _, recommended, rule = told(found, builder, ood_dev=None, ensemble=True)
    assert "default detector is d. The first of 3 in the study's order." in recommended
    assert "no ood_dev, so each detector uses the first values listed" in rule


@pytest.mark.parametrize(
    ("ood_dev", "opening"),
    [("other/test", "For a, use good:"), (None, "For a, nothing was chosen. The default is poor:")],
)
def test_the_answer_advises_a_detector_only_if_data_chose_it(builder, ood_dev, opening):
    builder.cell({"poor": scorer(60, 60), "good": scorer(90, 90)})
    assert detection_content(builder.save(ood_dev=ood_dev)).summary.answer[0].startswith(opening)


@pytest.mark.parametrize(("auroc", "words"), [(90, "20.0 points above"), (60, "10.0 points below")])
def test_the_answer_sets_the_detector_against_the_better_baseline(builder, auroc, words):
    builder.cell({"d": scorer(90, auroc)})
    builder.cell({"length": scorer(50, 50), "unigram": scorer(50, 70)}, model="none")
    assert (
        f"{words} unigram"
        in detection_content(builder.save(ood_dev="other/test")).summary.answer[1]
    )


def test_ties_between_settings_are_counted(builder):
    builder.cell({"d": scorer(60, 99)}, [variant("d", t=500), variant("d", t=700)])
    assert "1 of 1 choices were ties" in told(found, builder)[-1]


def test_the_headline_averages_sets_and_seeds_and_admits_differing_settings(builder):
    variants = [variant("d", {str(t): 1}, s=5, t=t) for t in (500, 700)]
    builder.cell({"500": scorer(90, 70, 80), "700": scorer(60, 0)}, variants, seed=0)
    builder.cell({"500": scorer(60, 0), "700": scorer(90, 90, 100)}, variants, seed=1)
    builder.cell({"length": scorer(50, 96)}, model="none")
    frame = findings.headline(DetectionResults(builder.save(ood_dev="other/test")))
    assert frame.values.tolist() == [
        ["a", "none", "length", 8, "", 96, 0],
        ["a", "m", "d", 8, "s=5 t=varies", 85, 75],
    ]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        ((70, 70), None),
        ((94, 93), "on b (length 94.0 against 95.0) and c (length 93.0 against 95.0)."),
        ((99, 60), "or better, on b (length 99.0 against 95.0)."),
        ((70, 12), "AUROC is below 50 for length on c (12.0)"),
    ],
)
def test_warnings_about_trivial_and_inverted_scores(builder, length, expected):
    builder.cell({"d": scorer(90, 95)})
    builder.cell({"length": scorer(50, *length)}, model="none")
    warnings = told(findings.warnings, builder)
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


def test_a_partial_run_is_flagged(builder):
    builder.cell({"d": scorer(90, 95)})
    builder.cell({}, seed=1, state="failed")
    [warning] = told(findings.warnings, builder)
    assert warning.startswith("1 of 2 cells have no result")
