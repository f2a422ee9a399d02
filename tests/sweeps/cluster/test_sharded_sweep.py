"""DeepSpeed ranks as Ray actors, beside plain trials."""

import contextlib
import json

import pytest
from pandas.testing import assert_frame_equal

from support.processes import Started, guarded, kill, titles, wait_for
from support.studies import COMMAND, Inline, efficiency_study, table

pytestmark = pytest.mark.slow


def saved_steps(store):
    """The step of each sharded trial's checkpoint."""
    steps = {}
    for journal in store.glob("checkpoints/*/journal.json"):
        with contextlib.suppress(FileNotFoundError):
            steps[journal.parent.name] = json.loads(journal.read_text())["step"]
    return steps


def test_sharded_and_plain_cells_mix_and_a_killed_rank_resumes(tiny, tmp_path):
    """Two sharded trials start at once, so their ports must differ. One trial diverges."""
    plain, other = tiny(dropout=False), tiny("roberta", dropout=False, initializer_range=0.1)
    sharded = {
        "name": other,
        "train": {"steps": 16},
        "engine": {"type": "deepspeed", "workers": 2, "zero_stage": 3, "checkpoint_seconds": 0},
        "resources": {"cpu": 0.5, "gpu": 0},
        "search": {"space": {"learning_rate": [3e-3, 1e30]}},
    }
    study = efficiency_study(tmp_path, None, models=[plain, sharded], sizes=[64])
    store, history = tmp_path / "mixed" / "store", []

    def ranks_in_mid_trial():
        history.append(saved_steps(store))
        if max(history[-1].values(), default=0) < 4:
            return []
        return [p for p, title in titles(run.family()).items() if title.startswith("ray::Rank")]

    def ended():
        history.append(saved_steps(store))
        return run.popen.poll() is not None

    # The paths are relative, and workers have another working directory.
    command = [*COMMAND, "run", study.name, "--out", "mixed"]
    with Started(command, guarded(tmp_path / "home"), tmp_path / "log", cwd=tmp_path) as run:
        kill(wait_for(ranks_in_mid_trial, "a sharded trial has a checkpoint", run))
        wait_for(ended, "the sweep ends")
        assert run.wait() == 0, run.output
    assert "Its worker died" in run.output
    assert "The loss became nan" in run.output
    for trial in {name for steps in history for name in steps}:
        steps = [seen[trial] for seen in history if trial in seen]
        assert steps == sorted(steps)

    Inline().run(study, tmp_path / "plain", overrides={"models.1.engine": {}})
    for name in ("trials", "robustness"):
        mixed = table(tmp_path / "mixed", name).drop(columns="layout", errors="ignore")
        # Ranks add in another order, which shows in the scores of probabilities.
        assert_frame_equal(mixed, table(tmp_path / "plain", name), rtol=1e-4, atol=0)
    assert table(tmp_path / "mixed", "trials")["layout"][1:3].tolist() == [
        "plain",
        "2 ranks, ZeRO 3",
    ]
    assert table(tmp_path / "mixed", "trials")["state"].tolist() == ["complete"] * 3 + ["failed"]
