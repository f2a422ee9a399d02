"""One worker that does many jobs."""

import gc
import weakref

import pytest
import torch

from oodsweep.core.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.sweeps import api
from oodsweep.sweeps.cluster import worker
from support.studies import Inline, detection_study, efficiency_study, table

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("make", [efficiency_study, detection_study])
def test_memory_and_disk_stay_flat_over_many_trials(tiny, tmp_path, monkeypatch, make):
    """With the collector off, since it runs too seldom to be relied on for gigabytes."""
    search = {"trials": 12, "space": {"learning_rate": {"low": 1e-4, "high": 1e-2}}}
    study = make(tmp_path, tiny(), sizes=[16], search=search)
    store, build, weights, found = Store(tmp_path / "out/store"), worker.build, [], []

    def watched(config):
        found.append((sum(ref() is not None for ref in weights), len(store.sizes("weights"))))
        method = build(config)
        weights.extend(map(weakref.ref, method.parameters()))
        return method

    monkeypatch.setattr(worker, "build", watched)
    gc.disable()
    try:
        Inline().run(study, tmp_path / "out", overrides={"train.steps": 2})
    finally:
        gc.enable()
    assert found == [(0, 0)] + [(0, 1)] * 11


def test_a_trial_that_runs_out_of_memory_fails_alone(tiny, tmp_path, monkeypatch):
    step = Engine.step

    def greedy(engine, rows, seeds, learning_rate):
        if len(seeds) > 8:
            torch.empty(2**58, dtype=torch.uint8)
        return step(engine, rows, seeds, learning_rate)

    monkeypatch.setattr(Engine, "step", greedy)
    study = efficiency_study(
        tmp_path, tiny(), sizes=[16], search={"space": {"batch_size": [16, 8]}}
    )
    assert Inline().run(study, tmp_path / "out").complete
    assert table(tmp_path / "out", "trials")["state"].tolist() == ["failed", "complete"]
    assert "allocate" in api.status(tmp_path / "out")["error"].item()
