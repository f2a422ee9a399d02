"""One cell on its way through search, select and score."""

from optuna.storages import BaseStorage

from oodsweep.core.manifest import CellRecord
from oodsweep.core.store import Store, examples_file
from oodsweep.core.trials import Snapshots, snapshots_file
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.scheduling.jobs import Job, ScoreJob, TrainJob
from oodsweep.sweeps.search.cell_search import CellSearch


class CellRun:
    """Works out from the store what the cell needs next. It writes to the Optuna storage alone."""

    def __init__(self, cell: Cell, storage: BaseStorage, store: Store, retry_failed: bool) -> None:
        self.cell, self.store = cell, store
        self.search = CellSearch(cell, storage, store, retry_failed) if cell.search else None
        self.outcome: dict[str, object] = {}
        """What the manifest adds once the cell is done or has failed."""
        self.last: Job | None = None
        """The scoring or retraining that is under way."""
        self._tried: set[str] = set()

    def next_job(self) -> Job | None:
        """A job that can start now, which is then taken to be running."""
        if self.outcome or self.last:
            return None
        if self.search is not None:
            if attempt := self.search.next_attempt():
                beat = self.search.best.score if self.search.best else None
                cell = self.cell
                return TrainJob(attempt.trial, cell.resources, cell.engine, cell.s, beat)
            if not self.search.finished:
                return None
            if self.search.best is None:
                errors = [a.result.error for a in self.search.attempts.values() if a.result]
                self.fail(f"No trial completed. {next(filter(None, errors), '')}")
                return None
        self.last = self._scoring()
        if self.last is not None:
            if self.last.key in self._tried:
                self.fail("A worker's results did not reach the store. Do all nodes share it?")
                return None
            self._tried.add(self.last.key)
        return self.last

    def fail(self, error: str) -> None:
        self.outcome, self.last = {"state": "failed", "error": error}, None

    def record(self) -> CellRecord:
        attempts = self.search.attempts.values() if self.search else []
        trials = sorted((attempt.record() for attempt in attempts), key=lambda t: t.number)
        if self.outcome:  # A trial that was given up runs in the next run, not in this one.
            trials = [trial for trial in trials if trial.state != "running"]
        budget = self.search.total if self.search else 0
        update = {"trials": trials, "budget": budget} | self.outcome
        return self.cell.record.model_copy(update=update)

    def _scoring(self) -> Job | None:
        """The job that brings the cell's outputs nearer, or None once they are all there."""
        cell, winner = self.cell, self.search and self.search.best
        snapshots, retrain = None, None
        if winner and cell.trains:
            retrain = TrainJob(winner.trial, cell.resources, cell.engine, cell.s, again=True)
            snapshots = self.store.read_record(snapshots_file(winner.key), Snapshots)
            if snapshots is None or set(cell.steps_to_score(snapshots)) - set(snapshots.files):
                return retrain
        found = cell.measurements(winner.trial if winner else None, snapshots)
        passes = [wanted for file, wanted in found.passes.items() if not self.store.exists(file)]
        weights = {wanted.network.weights for wanted in passes}
        if not all(self.store.exists(file) for file in weights if file):
            return retrain
        scores = [wanted for wanted in found.scores if not self.store.exists(wanted.file)]
        if passes or scores:
            return ScoreJob(passes, scores, cell.resources)
        self.outcome = {
            "state": "done",
            "winner": winner.entry.number if winner else None,
            "outputs": found.outputs,
            "scorers": found.scorers,
            "variants": found.variants,
            "config": found.config and found.config.model_dump(mode="json"),
            "steps": snapshots.steps if snapshots and cell.settings else None,
            "weights": found.weights,
            "definitions": found.definitions,
            "files": [
                *(examples_file(rows.digest) for rows in (cell.train, cell.dev)),
                *sorted(found.passes.keys() - {output.file for output in found.outputs}),
            ],
        }
        return None
