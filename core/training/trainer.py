"""Running one trial: train, keep snapshots, and score on ID dev."""

import math
import time
from collections.abc import Callable
from statistics import fmean

from oodsweep.core.store import Store
from oodsweep.core.training.checkpoints import Checkpoints, Journal
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import dev_score
from oodsweep.core.training.inputs import load_inputs
from oodsweep.core.training.loop import DivergedError, train
from oodsweep.core.training.weights import save_weights
from oodsweep.core.trials import (
    Snapshots,
    Trial,
    TrialResult,
    is_better,
    result_file,
    snapshots_file,
)

CURVE_POINTS = 50
CHECKS = (0.25, 0.5, 0.75)
"""The shares of training after which a trial may be pruned."""


class Trainer:
    """Stores the weights at the steps in `keep`, or else the last ones."""

    def __init__(
        self, trial: Trial, engine: Engine, store: Store, keep: tuple[int, ...] = ()
    ) -> None:
        self.trial, self.engine, self.store, self.keep = trial, engine, store, keep
        self.checkpoints = Checkpoints(store, engine, trial.key, keep)
        self.dev = load_inputs(store, trial.config, trial.dev)
        self.journal, self.total, self.started = Journal(), 0, time.time()

    def run(
        self,
        *,
        beat: float | None = None,
        record: bool = True,
        should_prune: Callable[[list[float]], bool] | None = None,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> TrialResult:
        """The last weights are not written if the dev score is worse than `beat`."""
        try:
            pruned = self.trial.settings is not None and self._train(should_prune, on_progress)
            score = self.journal.checks[self.journal.step] if pruned else self._dev_score()
        except DivergedError:  # It would again, so nothing is worth keeping.
            for file in self.journal.files.values():
                self.store.delete(file)
            self.checkpoints.discard()
            raise
        beaten = pruned or (beat is not None and is_better(beat, score, self.trial.config))
        if self.total and not beaten and (self.total in self.keep or not self.keep):
            self._snapshot(self.total)
        result = TrialResult(
            state="pruned" if pruned else "complete",
            dev_score=score,
            steps=self.journal.step,
            losses=self.journal.losses,
            checks=self.journal.checks,
            started=self.started,
            seconds=time.time() - self.started,
        )
        if self.engine.rank == 0:
            snapshots = Snapshots(files=self.journal.files, steps=self.total)
            self.store.write_record(snapshots_file(self.trial.key), snapshots)
            if record:
                self.store.write_record(result_file(self.trial.key), result)
        self.checkpoints.discard()
        return result

    def _train(
        self,
        should_prune: Callable[[list[float]], bool] | None,
        on_progress: Callable[[float], None],
    ) -> bool:
        """Returns whether the trial was pruned."""
        settings, config = self.trial.settings, self.trial.config
        assert settings is not None
        assert self.trial.train is not None
        _, rows = load_inputs(self.store, config, self.trial.train)
        total = self.total = settings.total_steps(len(rows["input_ids"]))
        check_steps = {math.ceil(share * total) for share in CHECKS} - {total}
        self.engine.start(settings, rows)
        self.journal = self.checkpoints.restore()
        self.started -= self.journal.seconds
        for step, loss in train(self.engine, rows, settings, config.seed, self.journal.step):
            progress = {"step": step, "seconds": time.time() - self.started}
            journal = self.journal = self.journal.model_copy(update=progress)
            journal.recent.append(loss)
            if step % math.ceil(total / CURVE_POINTS) == 0 or step == total:
                journal.losses[step] = fmean(journal.recent)
                journal.recent.clear()
            if should_prune and step in check_steps:
                journal.checks[step] = self._dev_score()
                if self.engine.any_rank(should_prune(list(journal.checks.values()))):
                    return True
            if step in self.keep and step < total:
                self._snapshot(step)
            if step < total and self.checkpoints.is_due():
                self.checkpoints.save(journal)
            on_progress(step / total)
        return False

    def _dev_score(self) -> float:
        return dev_score(self.engine, *self.dev)

    def _snapshot(self, step: int) -> None:
        weights = self.engine.weights()
        if self.engine.rank == 0:
            self.journal.files[step] = save_weights(self.store, self.trial.key, weights)
