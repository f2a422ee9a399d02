"""The ONNX graph gives what `predict` does, with only ONNX Runtime and a tokenizer."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from oodsweep.core.detectors import confidence, mahalanobis, neighbours
from oodsweep.core.errors import InputError
from oodsweep.core.export.predictor import Predictor
from oodsweep.sweeps import api
from oodsweep.sweeps.export import onnx_graph
from oodsweep.sweeps.export.onnx_files import rejected_after
from oodsweep.sweeps.export.onnx_serving import OnnxModel

TEXTS = ["the film was great", " rain [SEP] snow\xa0", "a dull plot " * 30, "cafe\u0301 ?"]


def assert_agrees(found, folder):
    expected = Predictor(folder).predict(TEXTS).drop(columns=["row", "text"])
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, atol=1e-5)


@pytest.fixture(scope="module")
def model(detection, tmp_path_factory):
    return api.export(
        detection.folder, tmp_path_factory.mktemp("onnx"), detector="frozen_knn", onnx=True
    ).folder


@pytest.mark.slow
def test_the_lines_on_the_card_run_without_torch_or_oodsweep(model, tmp_path):
    for name in ("numpy", "onnxruntime", "tokenizers"):
        package = Path(find_spec(name).origin).parent
        for path in package.parent.glob(f"{name}*"):
            (tmp_path / path.name).symlink_to(path)
    [lines] = re.findall(r"```python\n(.*?)```", (model / "README.md").read_text(), re.S)
    lines = re.sub(r"texts = .*", lambda _: f"texts = {TEXTS!r}", lines)
    script = f"import json, sys\nsys.path.append({str(tmp_path)!r})\n{lines}"
    script += "print(json.dumps({name: values.tolist() for name, values in results.items()}))"
    # With -I and -S, Python sees no installed package.
    printed = subprocess.check_output([sys.executable, "-I", "-S", "-c", script], cwd=model)
    assert_agrees(json.loads(printed.splitlines()[-1]), model)
    assert "torch" not in (model / "requirements.txt").read_text()
    assert sys.prefix.encode() not in (model / "onnx" / "model.onnx").read_bytes()


@pytest.mark.slow
def test_mlflow_serves_the_graph_and_calibrate_moves_its_threshold(model, tmp_path):
    import mlflow

    moved = api.calibrate(model, tmp_path, acceptance=1).folder
    served = mlflow.pyfunc.load_model(str(moved))
    assert served.loader_module == "oodsweep_onnx"
    found = served.predict(pd.DataFrame({"text": TEXTS}))
    assert_agrees(found, moved)
    assert found["ood"].sum() > OnnxModel(model).run(TEXTS)["ood"].sum()
    assert list(served.predict(pd.DataFrame({"text": ["a film", " "]})).iloc[1]) == [None] * 4


@pytest.mark.slow
def test_the_card_of_an_int8_classifier_has_its_measured_loss(efficiency, tmp_path):
    api.export(efficiency.folder, tmp_path, method="finetune", size=64, int8=True)
    predictor, test = Predictor(tmp_path), efficiency.examples("films/test")
    found = pd.concat(pd.DataFrame(OnnxModel(tmp_path).run([text])) for text in test.text[:1])
    assert found["probability"][0] == pytest.approx(
        predictor.predict(test.text[0])["probability"][0], abs=0.05
    )
    graph = onnx.load(tmp_path / "onnx" / "model.onnx").graph
    assert "MatMulInteger" in {node.op_type for node in graph.node}
    whole, small = predictor.record.card["onnx"]["losses"]
    assert whole["accuracy"] == 100 * np.mean(predictor.predict(test.text)["label"] == test.label)
    assert f"| int8 | {small['accuracy']:.1f} |" in (tmp_path / "README.md").read_text()


def test_a_rise_in_all_scores_shows_as_more_known_texts_rejected():
    calibration = np.arange(100.0)
    assert rejected_after(np.zeros(3), calibration, 94) == pytest.approx(5)
    assert rejected_after(np.array([0, 4]), calibration, 94) == pytest.approx(7)


@pytest.mark.slow
def test_what_has_no_onnx_form_is_refused(detection, tmp_path):
    with pytest.raises(InputError, match="Unigram"):
        api.export(detection.folder, tmp_path / "model", detector="unigram", onnx=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "scorer",
    [
        neighbours.Neighbour(),
        neighbours.Neighbour(unknown_weight=2),
        mahalanobis.Mahalanobis(normalise=True),
        mahalanobis.RelativeMahalanobis(),
        confidence.MaxSoftmax(),
        confidence.Entropy(),
        confidence.Energy(),
        confidence.MaxLogit(),
    ],
    ids=lambda scorer: type(scorer).__name__,
)
def test_each_scorer_has_the_same_scores_as_a_graph(scorer):
    random = np.random.default_rng(0)
    reference = {"features": random.normal(size=(30, 4)), "label": np.arange(30) % 3}
    rows = {name: random.normal(size=(5, 4)).astype(np.float32) for name in ("features", "logits")}
    unknown = (
        scorer.fit_unknown({"features": rows["features"][:2]}) if scorer.learns_unknown else {}
    )
    fitted, helper = scorer.prepared(scorer.fit(reference) | unknown), onnx.helper
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [5, 4]) for name in rows]
    graph = helper.make_graph([], "scorer", inputs, [])
    name = onnx_graph._SCORES[type(scorer)](onnx_graph._Appender(graph), scorer, fitted)
    graph.output.append(helper.make_empty_tensor_value_info(name))
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    [scores] = onnxruntime.InferenceSession(made.SerializeToString()).run(None, rows)
    np.testing.assert_allclose(scores, scorer.score(fitted, rows), rtol=1e-5)
