"""Small study files, and two ways to run them: in this process, or as a user does."""

import contextlib
import os
import subprocess
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pandas as pd
import yaml

from oodsweep.core.detectors import DETECTORS
from oodsweep.sweeps import api, driver
from oodsweep.sweeps.cluster.worker import do_job
from oodsweep.sweeps.run_folder.receipt import Receipt
from oodsweep.sweeps.scheduling.jobs import TrainJob
from support.texts import GADGETS, RECIPES, WEATHER, prose, reviews, write_rows

COMMAND = [sys.executable, "-m", "oodsweep.sweeps"]
ENCODER_DETECTORS = [name for name, entry in DETECTORS.items() if entry.method != "causal_lm"]


def efficiency_study(folder, model, **changes):
    study = {
        "kind": "efficiency",
        "data": {
            "films": _films(folder),
            "gadgets": {"test": write_rows(folder / "gadgets.jsonl", reviews(40, 4, GADGETS))},
        },
        "ood": ["gadgets"],
        "sizes": [16, 64],
        "search": {"space": {"learning_rate": [1e-5, 3e-3]}},
    }
    return _write(folder, model, study | changes)


def detection_study(folder, model, **changes):
    study = {
        "kind": "detection",
        "data": {
            "films": _films(folder),
            "weather": {"test": write_rows(folder / "weather.jsonl", prose(30, 5, WEATHER))},
            "recipes": {"test": write_rows(folder / "recipes.jsonl", prose(30, 6, RECIPES))},
        },
        "ood": ["weather"],
        "ood_dev": "recipes",
    }
    return _write(folder, model, study | changes)


def _films(folder):
    sizes = {"train": 120, "dev": 40, "test": 40}
    return {
        split: write_rows(folder / f"films-{split}.jsonl", reviews(count, seed))
        for seed, (split, count) in enumerate(sizes.items())
    }


def _write(folder, model, study):
    train = {"steps": 12, "batch_size": 8, "learning_rate": 3e-3, "max_length": 32}
    common = {"name": "small", "id": ["films"], "models": [model], "train": train}
    search = study.get("search", {})
    if isinstance(search, dict):  # Tests of the automatic search ask for it.
        study = study | {"search": {"sampler": "given"} | search}
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump(common | study, sort_keys=False), encoding="utf-8")
    return path


class Killed(BaseException):
    """Stands for the driver's sudden death."""


@dataclass
class Inline:
    """Runs the real driver and jobs in this process, without the seconds that Ray takes to start.

    `slots` jobs are out at a time, and with `newest_first` they end in the reverse order. Unless
    `receipt` is set, it neither writes nor reads one, so that a second run plans and resumes.
    """

    slots: int = 1
    newest_first: bool = False
    die_after: int | None = None
    mlflow: bool = False
    report: bool = False
    receipt: bool = False
    jobs: list = field(default_factory=list)

    def run(self, study, out, **arguments):
        with self.patched():
            return api.run(study, out, **arguments)

    @contextlib.contextmanager
    def patched(self):
        with (
            mock.patch.object(driver, "execute", self._execute),
            mock.patch.object(Receipt, "applies", Receipt.applies if self.receipt else False),
            self._sync(),
            self._figures(),
            mock.patch.object(os, "fsync", _nothing),  # No test cuts the power.
        ):
            yield

    @property
    def trainings(self):
        return [job for job in self.jobs if isinstance(job, TrainJob)]

    def _sync(self):
        silent = mock.Mock(**{"return_value.finish.return_value": None})
        return mock.patch.object(driver, "MlflowSync", driver.MlflowSync if self.mlflow else silent)

    def _figures(self):
        """Saving figures takes most of a small run's time, so only `report` does it."""
        from oodsweep.analysis.style import PaperFigure

        save = PaperFigure.savefig if self.report else _nothing
        return mock.patch.object(PaperFigure, "savefig", save)

    def _execute(self, sweep, tick, address):
        out, sweep.slots = deque(), self.slots
        while True:
            while len(out) < self.slots and (job := sweep.next_job()):
                out.append(job)
            if not out:
                return
            job = out.pop() if self.newest_first else out.popleft()
            error = do_job(job, sweep.store)
            self.jobs.append(job)
            if len(self.jobs) == self.die_after:
                raise Killed
            sweep.finish(job.key, error)
            tick()


def _nothing(*_, **__):
    pass


def oodsweep(*arguments, env=None, cwd=None):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | (env or {}),
        cwd=cwd,
    )


def table(folder, name):
    """A written table, without the one column that differs between equal runs."""
    frame = pd.read_csv(Path(folder) / "tables" / f"{name}.csv")
    return frame.drop(columns="seconds", errors="ignore")
