"""Regression, several labels and entities, with groups and on two DeepSpeed ranks."""

import pickle
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

import oodsweep
from oodsweep.core.jobs.trials import TrialResult, result_file
from oodsweep.core.storage.store import Store
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.sharded import listen
from support.studies import Inline, table
from support.task_studies import study_of

pytestmark = pytest.mark.slow

METHODS = {
    "regression": ["finetune", "linear_probe"],
    "multilabel": ["lora"],
    "tokens": ["finetune", "linear_probe"],
}
SHARDED = EngineSettings(type="deepspeed", workers=2, zero_stage=3)


@pytest.fixture(scope="module")
def plain(tiny, tmp_path_factory):
    """By task, a run in one process, with its jobs."""
    runs, model = {}, tiny(dropout=False, initializer_range=0.1)
    # Batches of five give the ranks unequal parts, and entities are read in several windows.
    train = {"steps": 6, "batch_size": 5, "max_length": 8, "learning_rate": 1e-3}
    for task, methods in METHODS.items():
        folder, runner = tmp_path_factory.mktemp(task), Inline()
        keys = {"methods": methods, "train": train, "entry": {"group": "initial"}}
        runner.run(study_of(task, folder, model, **keys), folder / "run")
        runs[task] = folder / "run", runner.jobs
    return runs


@pytest.fixture(scope="module")
def sharded(plain, tmp_path_factory):
    """By task, a store in which one pair of real ranks has done the same jobs."""
    folder, jobs = tmp_path_factory.mktemp("ranks"), []
    for task, (run, own) in plain.items():
        lacking = shutil.ignore_patterns("outputs", "trials", "features")
        shutil.copytree(run / "store", folder / task, ignore=lacking)
        jobs += [(replace(job, engine=SHARDED), str(folder / task)) for job in own]
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    with listen("127.0.0.1") as server:
        where = [folder / "jobs", server.fileno(), server.getsockname()[1]]
        ranks = [
            subprocess.Popen(
                [sys.executable, "-m", "support.job_ranks", *map(str, [rank, *where])],
                cwd=Path(__file__).parents[2],
                pass_fds=[server.fileno()] * (rank == 0),
            )
            for rank in range(2)
        ]
    deadline = time.monotonic() + 300
    while {rank.poll() for rank in ranks} in ({None}, {None, 0}) and time.monotonic() < deadline:
        time.sleep(0.1)
    for rank in ranks:
        rank.kill()
    assert [rank.wait() for rank in ranks] == [0, 0]
    return {task: Store(folder / task) for task in plain}


@pytest.mark.parametrize("task", METHODS)
def test_two_ranks_train_and_predict_as_one_process_does(plain, sharded, task):
    run, jobs = plain[task]
    stores = sharded[task], Store(run / "store")
    for job in jobs:
        if hasattr(job, "trial"):
            ours, wanted = (x.read_record(result_file(job.trial.key), TrialResult) for x in stores)
            assert ours.layout != wanted.layout
            assert ours.losses == pytest.approx(wanted.losses, abs=1e-4)
            assert ours.dev_score == pytest.approx(wanted.dev_score, abs=0.2)
        for each in getattr(job, "passes", ()):
            ours, wanted = (store.read_columns(each.file) for store in stores)
            numbers = "score" if task == "tokens" else "logits"
            np.testing.assert_allclose(ours[numbers], wanted[numbers], rtol=1e-5, atol=1e-4)
            if task != "regression":
                assert list(map(list, ours["prediction"])) == list(map(list, wanted["prediction"]))


def score_of(task, predictions, targets):
    """Spearman's correlation, or F1 over all labels or entities."""
    if task == "regression":
        return 100 * spearmanr(predictions, targets).statistic
    hits = sum(
        item in truth for own, truth in zip(predictions, targets, strict=True) for item in own
    )
    return 200 * hits / (sum(map(len, predictions)) + sum(map(len, targets)))


@pytest.mark.parametrize("task", METHODS)
def test_each_group_is_scored_in_the_tasks_metric(plain, task):
    run, _ = plain[task]
    scores = table(run, "groups").set_index(["set", "method", "group"])["score"]
    parts = oodsweep.predictions(run).groupby(["set", "method", "group"])
    assert len(parts) == len(scores) == 2 * 2 * len(METHODS[task])
    for key, rows in parts:
        assert scores[key] == pytest.approx(score_of(task, rows["prediction"], rows["target"]))
