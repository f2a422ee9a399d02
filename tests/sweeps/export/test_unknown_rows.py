"""Rows that are labelled as none of the classes teach a detector what to reject."""

import numpy as np
import pandas as pd
import pytest

import oodsweep
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.run import Run
from oodsweep.core.detectors.neighbours import Neighbour
from oodsweep.core.errors import InputError
from oodsweep.core.export.statistics import load_statistics
from oodsweep.sweeps.export.choice import Wanted, choose_detector
from oodsweep.sweeps.export.onnx_serving import OnnxModel
from support.studies import Inline, detection_study
from support.texts import FILMS, GADGETS, RECIPES, WEATHER, prose, write_rows

TOPICS = {"films": FILMS, "gadgets": GADGETS, "weather": WEATHER, "food": RECIPES}


def rows_of(count, seed, others):
    rows = [row | {"label": x} for x, words in TOPICS.items() for row in prose(count, seed, words)]
    mixed = prose(others, seed, FILMS[:3] + WEATHER[:3])
    return rows + [{"text": f"who likes {row['text']}", "label": "other"} for row in mixed]


def study_of(folder, model, others, detector):
    train = write_rows(folder / "train.jsonl", rows_of(25, 0, others))
    test = write_rows(folder / "test.jsonl", rows_of(8, 1, 5))
    entry = {"train": train, "test": test, "unknown": "other", "hold_out": {"share": 0.25}}
    changes = {"data": {"films": entry}, "ood": [], "ood_dev": None}
    detectors = [{"name": detector, "unknown_weight": 2}]
    return detection_study(folder, model, **changes, detectors=detectors)


def test_only_a_text_that_is_nearest_to_an_unknown_row_scores_higher():
    scorer = Neighbour(k=1, unknown_weight=2)
    fitted = scorer.fit({"features": np.array([[1.0, 0]])})
    fitted |= scorer.fit_unknown({"features": np.array([[0, 1.0]])})
    scores = scorer.score(fitted, {"features": np.array([[0.8, 0.6], [0.6, 0.8]])})
    assert scores == pytest.approx([-0.8, -0.6 + 2 * (0.8 - 0.6)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("detector", "family"), [("frozen_knn", "mpnet"), ("prototype_knn", "bert")]
)
def test_an_export_and_its_graph_learn_the_unknown_rows_of_train_alone(
    tiny, tmp_path, detector, family
):
    """These are the detectors and architectures that `init intents` chooses from."""
    run, model = tmp_path / "run", tmp_path / "model"
    Inline().run(study_of(tmp_path, tiny(family), 12, detector), run)
    oodsweep.clean(run)
    oodsweep.export(run, model, onnx=True)
    predictor, results = oodsweep.Predictor(model), DetectionResults(Run(run))
    assert len(load_statistics(predictor.record.terms[0].statistics, model)["unknown"]) == 12

    final, _ = choose_detector(results, Wanted())
    texts = results.examples(final, "films/unknown").text
    reported, found = final.scores(results.scorers, "films/unknown"), predictor.predict(texts)
    assert len(texts) == 12 + 5
    assert found["ood"][:12].all()
    # The reported score of a row comes from a fit that lacks it.
    assert (reported[:12] < found["score"][:12]).all()
    assert (reported[12:] <= found["score"][12:] + 1e-4).all()
    notes = oodsweep.evaluate(model, data=tmp_path / "t*.jsonl").notes
    assert any("32 rows of known classes count, and 5 unknown" in note for note in notes)
    graph, expected = OnnxModel(model).run(texts), found.drop(columns=["row", "text"])
    pd.testing.assert_frame_equal(pd.DataFrame(graph), expected, check_dtype=False, atol=1e-4)


def test_unknown_rows_of_the_test_file_are_none_to_learn_from(tiny, tmp_path):
    with pytest.raises(InputError, match="`unknown`"):
        oodsweep.plan(study_of(tmp_path, tiny(), 0, "frozen_knn"), tmp_path / "run")
