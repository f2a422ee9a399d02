"""Regression, several labels, entities and `as_is`, from a study to an export's pipeline."""

import contextlib
import json
import re
from itertools import compress

import numpy as np
import pytest
import transformers

import oodsweep
from oodsweep.core.errors import InputError
from support.studies import Inline, detection_study, efficiency_study, table
from support.task_studies import KINDS, study_of
from support.texts import WEATHER, reviews


def piped(task, folder, texts):
    """What `transformers.pipeline` says, in the form of our predictions."""
    if task == "tokens":
        pipe = transformers.pipeline("ner", str(folder), aggregation_strategy="first")
        return [[[x["entity_group"], x["start"], x["end"]] for x in row] for row in pipe(texts)]
    pipe = transformers.pipeline("text-classification", str(folder), top_k=None)
    if task == "regression":
        return pytest.approx([row[0]["score"] for row in pipe(texts)], abs=0.01)
    threshold = pipe.model.config.decision_threshold
    assert threshold != 0.5
    return [sorted(x["label"] for x in row if x["score"] > threshold) for row in pipe(texts)]


def plain(task, predictions):
    if task == "tokens":
        return [[[x["type"], x["start"], x["end"]] for x in row] for row in predictions]
    return list(predictions)


@pytest.mark.parametrize(
    ("task", "method"),
    [
        ("regression", "lora"),
        ("multilabel", "finetune"),
        ("multilabel", "linear_probe"),
        ("tokens", "lora"),
        ("tokens", "linear_probe"),
    ],
)
def test_a_task_is_learnt_and_its_export_predicts_the_same(tiny, tmp_path, task, method):
    run, model = tmp_path / "run", tmp_path / "model"
    Inline().run(study_of(task, tmp_path, tiny(initializer_range=0.1), methods=[method]), run)
    scores = table(run, "id_means").iloc[0]
    assert scores["id_score"] > 65
    assert scores.get("id_rmse", 0) < 30  # Guessing the mean gives 41.

    rows = oodsweep.predictions(run).query("set == 'films'")
    texts, stored = rows["text"].tolist(), plain(task, rows["prediction"])
    oodsweep.export(run, model)
    found = oodsweep.Predictor(model).predict(texts)["prediction"]
    if task == "regression":
        assert found.tolist() == pytest.approx(stored, abs=0.01)
    else:
        assert plain(task, map(json.loads, found)) == stored
    card = (model / "README.md").read_text()
    if method != "linear_probe" or task == "tokens":
        assert "transformers.pipeline(" in card
        assert piped(task, model, texts) == stored
    else:  # A probe on sentences has its own head, which the lines on its card apply.
        assert "`transformers.pipeline` cannot" in card
        [lines], names = re.findall(r"```python\n(.*?)```", card, re.S), {}
        with contextlib.chdir(model):
            exec(lines.replace('["Where is my parcel?"]', repr(texts)), names)
        assert [list(compress(sorted(KINDS), row)) for row in names["applies"]] == stored
    baselines = table(run, "trivial_baselines").iloc[0]
    assert baselines["majority"] + 15 < baselines["bag_of_words"]
    if method != "linear_probe":
        evaluated = oodsweep.evaluate(model, data=tmp_path / "test.jsonl").scores
        assert pytest.approx(scores["id_score"], abs=0.1) in evaluated.iloc[0].tolist()
        Inline().run(study_of(task, tmp_path, str(model), methods=["as_is"]), tmp_path / "again")
        again = table(tmp_path / "again", "id_means")["id_score"][0]
        assert again == pytest.approx(scores["id_score"], abs=0.1)


def test_a_decoder_whose_head_has_no_bias_exports_numbers_on_their_own_scale(tiny, tmp_path):
    train = {"steps": 3, "max_length": 16}
    Inline().run(study_of("regression", tmp_path, tiny("gpt2"), train=train), tmp_path / "run")
    oodsweep.export(tmp_path / "run", tmp_path / "model")
    rows = oodsweep.predictions(tmp_path / "run")[:5]
    assert piped("regression", tmp_path / "model", [*rows["text"]]) == [*rows["prediction"]]


def test_as_is_matches_labels_by_name_and_may_predict_one_that_the_data_lacks(tiny, tmp_path):
    model = tiny("classifier", labels=("POSITIVE", "Neutral", "NEGATIVE"), initializer_range=1.0)
    Inline().run(
        efficiency_study(tmp_path, model, methods=["as_is"], search="none"), tmp_path / "r"
    )
    rows = oodsweep.predictions(tmp_path / "r")
    found = transformers.pipeline("text-classification", model)(rows["text"].tolist())
    assert rows["prediction"].tolist() == [x["label"].lower() for x in found]
    assert rows["probability"].tolist() == pytest.approx([x["score"] for x in found], abs=1e-3)
    assert "neutral" in set(rows["prediction"])


def test_a_detector_reads_a_checkpoints_own_head(tiny, tmp_path):
    model = tiny("classifier", labels=("POSITIVE", "Neutral", "NEGATIVE"), initializer_range=1.0)
    runner, detectors = Inline(), [{"name": "energy", "method": "as_is"}]
    runner.run(detection_study(tmp_path, model, detectors=detectors), tmp_path / "run")
    rows = oodsweep.predictions(tmp_path / "run").query("detector == 'as_is_energy'")[:5]
    pipe = transformers.pipeline("text-classification", model, top_k=None, function_to_apply="none")
    energies = [-np.logaddexp.reduce([x["score"] for x in row]) for row in pipe([*rows["text"]])]
    assert abs(np.corrcoef(rows["score"], energies)[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("family", "labels", "fact"),
    [
        ("bert", (), "`finetune`"),
        ("tagger", ("negative", "positive"), "ForSequenceClassification"),
        ("classifier", ("LABEL_0", "LABEL_1"), "lacks 'negative'"),
    ],
)
def test_as_is_refuses_a_checkpoint_without_the_right_head(tiny, tmp_path, family, labels, fact):
    study = efficiency_study(
        tmp_path, tiny(family, labels=labels), methods=["as_is"], search="none"
    )
    with pytest.raises(InputError, match=fact):
        oodsweep.plan(study, tmp_path / "run")


SMALL = [{"text": word, "label": number / 10} for number, word in enumerate(WEATHER)]
WISE = {"name": "finetune", "wise_ft": 0.5}


@pytest.mark.parametrize(
    ("task", "changes", "fact"),
    [
        ("regression", {"metric": "rmse", "ood": SMALL}, "metric: spearman"),
        ("regression", {"methods": ["prototype"]}, "works for classification"),
        ("regression", {"metric": "macro_f1"}, "spearman"),
        ("multilabel", {"ood": reviews(10, 0)}, "lacks 'negative'"),
        ("multilabel", {"methods": [WISE]}, "wise_ft"),
        ("tokens", {"methods": ["prompt"]}, "works for classification"),
        ("tokens", {"ood": [{"text": "rain", "label": ["B-sky"]}]}, "lacks 'sky'"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(tiny, tmp_path, task, changes, fact):
    with pytest.raises(InputError, match=fact):
        oodsweep.plan(study_of(task, tmp_path, tiny(), **changes), tmp_path / "run")
