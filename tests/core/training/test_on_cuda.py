"""The CUDA path: always on a pretend device, and with `make test-gpu` on a real one.

A GPU machine may lack Ray, Optuna and MLflow, so only the test of a whole sweep imports them.
"""

import contextlib
import importlib.metadata

import numpy as np
import pytest
import torch

from oodsweep.core.detectors import DETECTORS
from oodsweep.core.methods import METHODS
from oodsweep.core.models.config import OutputSpec
from oodsweep.core.training.checkpoints import load_state, save_state
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.inference import fit
from oodsweep.core.training.settings import TrainSettings
from support.networks import as_questions, config_for, encoded, examples_of, outputs_of, trained
from support.pretend_cuda import CUDA, pretend_cuda
from support.texts import reviews

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
SETTINGS = TrainSettings(steps=2, batch_size=6, learning_rate=1e-3)
FAMILIES = {"causal_lm": "gpt2", "in_context": "gpt2", "as_is": "classifier"}
CASES = [(name, FAMILIES.get(name, "bert")) for name in METHODS if not METHODS[name].columns]
CASES += [("zero_shot", "gpt2"), ("prompt", "electra"), ("lora", "gpt2"), ("diffusion", "t5")]
TRAINED = [case for case in CASES if METHODS[case[0]].descends]
REAL = pytest.param(
    contextlib.nullcontext,
    id="real",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="No GPU.")],
)


@pytest.fixture(params=[pytest.param(pretend_cuda, id="pretend"), REAL])
def gpu(request):
    """Opens a block in which there is a `cuda:0`."""
    return request.param


def texts_for(method, count=6):
    examples = examples_of(reviews(count, 0))
    return as_questions(examples) if METHODS[method].task == "qa" else examples


def engine_on(device, tiny, method, family="bert", **options):
    if method == "lora":
        pytest.importorskip("peft")
    config = config_for(method, tiny(family, dropout=False, initializer_range=0.1))
    engine, examples = Engine.of(config, device, EngineSettings(**options)), texts_for(method)
    fit(engine, examples, encoded(engine, examples))
    return engine


def scores_of(engine, budget=None):
    method, found = engine.network.config.method, {}
    for name in METHODS[method].gives:
        spec = OutputSpec(name=name, t=300 if name == "reconstruction" else None)
        outputs = outputs_of(engine, spec, texts_for(method), budget)
        found |= {(name, key): v for key, v in outputs.items() if v.dtype.kind == "f"}
    return found


@pytest.mark.parametrize(("method", "family"), CASES)
def test_every_pass_gives_what_the_cpu_gives_whatever_the_batch(gpu, tiny, method, family):
    expected = scores_of(engine_on(CPU, tiny, method, family))
    with gpu():
        engine = engine_on(CUDA, tiny, method, family)
        assert {weight.device for weight in engine.network.parameters()} == {CUDA}
        found = scores_of(engine, budget=40)
    assert found
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("method", "family"), TRAINED)
def test_training_follows_the_cpu_in_every_precision(gpu, tiny, method, family):
    def losses(device, precision):
        engine = engine_on(device, tiny, method, family, precision=precision)
        return trained(engine, texts_for(method), SETTINGS)

    expected = losses(CPU, "fp32")
    with gpu():
        full, *halves = (losses(CUDA, precision) for precision in ("fp32", "bf16", "fp16"))
    # Diffusion draws other noise there.
    assert full == pytest.approx(expected, rel=0.25 if method == "diffusion" else 1e-3)
    for half in halves:
        assert half != full
        assert half[0] == pytest.approx(full[0], rel=0.05, abs=0.02)
        assert np.isfinite(half).all()


@pytest.mark.parametrize(("method", "family"), TRAINED)
def test_a_step_waits_for_the_device_no_more_than_the_stock_model(tiny, method, family):
    with pretend_cuda() as waits:
        engine = engine_on(CUDA, tiny, method, family, precision="fp16")
        rows = encoded(engine, texts_for(method))
        engine.start(SETTINGS, rows)
        engine.step(rows, range(6), 1e-3)
        waits.clear()
        engine.step(rows, range(6), 1e-3)
        ours = {line: count for line, count in waits.items() if line.startswith("oodsweep")}
        assert list(ours.values()) == [1], waits  # For the loss.
        assert not engine.network.fast or waits == ours


def test_the_pretend_device_refuses_and_counts_what_a_real_one_does():
    with pretend_cuda() as waits:
        there = torch.ones(3).to(CUDA, non_blocking=True)
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="numpy"):
            (2 * there).numpy()
        assert not waits
        assert there[there > 0].sum().item() + there.new_tensor([1]).cpu() == 4
        assert waits.total() == 4


def test_training_noise_is_drawn_on_the_device_from_each_rows_seed(gpu, tiny, monkeypatch):
    with gpu():
        engines = [
            engine_on(CUDA, tiny, "diffusion", precision="fp32", accumulation=n) for n in (1, 3)
        ]
        rows = encoded(engines[0], texts_for("diffusion"))
        monkeypatch.delattr(np.random, "default_rng")
        for engine in engines:
            engine.start(SETTINGS, rows)
        whole, parts = (engine.step(rows, range(6), 1e-3) for engine in engines)
    assert parts == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "bf16", "expected"),
    [("t5", True, torch.bfloat16), ("bert", False, torch.float16), ("t5", False, torch.float32)],
)
def test_auto_takes_float16_only_where_it_cannot_overflow(tiny, family, bf16, expected):
    with pretend_cuda(bf16=bf16):
        assert engine_on(CUDA, tiny, "diffusion", family).precision == expected


def test_a_checkpoint_of_float16_resumes_exactly(gpu, tiny, tmp_path):
    with gpu():
        first, second = (engine_on(CUDA, tiny, "finetune", precision="fp16") for _ in range(2))
        trained(first, texts_for("finetune"), SETTINGS)
        save_state(first, tmp_path / "state")
        second.start(SETTINGS, rows := encoded(second, texts_for("finetune")))
        load_state(second, tmp_path / "state")
        ours, expected = ([e.step(rows, range(6), 1e-3) for _ in range(2)] for e in (second, first))
    assert ours == pytest.approx(expected, rel=1e-5)


def test_every_detector_is_swept_and_then_predicts_as_on_the_cpu(gpu, tiny, tmp_path, monkeypatch):
    for library in ("ray", "optuna", "mlflow"):
        pytest.importorskip(library)
    from oodsweep.core.export.predictor import Predictor
    from oodsweep.sweeps.cluster import worker
    from oodsweep.sweeps.export.exporting import export
    from support.studies import Inline, detection_study

    causal = [name for name, each in DETECTORS.items() if each.method == "causal_lm"]
    others = [name for name in DETECTORS if name not in causal]
    models = [
        {"name": tiny(), "detectors": [*others, "ensemble"]},
        {"name": tiny("gpt2"), "detectors": causal},
    ]
    train = {"steps": 2, "batch_size": 8, "max_length": 32}
    study = detection_study(tmp_path, None, models=models, train=train, ood_dev=None)
    monkeypatch.setattr(worker, "device_for", lambda share: CUDA)
    # A GPU machine may run a checkout that was never installed.
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version(name.replace("oodsweep", "absent"))
    )
    with gpu():
        assert Inline().run(study, tmp_path / "run").complete
    folder = export(tmp_path / "run", tmp_path / "out", detector="ensemble").folder
    texts = texts_for("finetune").text
    expected = Predictor(folder, device="cpu").predict(texts)["score"]
    with gpu():
        predictor = Predictor(folder, device="cuda")
        assert {each.engine.network.model.device for each in predictor.networks} == {CUDA}
        np.testing.assert_allclose(predictor.predict(texts)["score"], expected, atol=0.02)
