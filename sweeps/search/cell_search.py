"""The search and select stages of one cell. They know nothing of test data."""

from dataclasses import dataclass

from optuna.storages import BaseStorage
from optuna.trial import TrialState

from oodsweep.core.manifest import TrialRecord
from oodsweep.core.methods import method_of
from oodsweep.core.store import Store
from oodsweep.core.trials import Trial, TrialResult, is_better, result_file
from oodsweep.sweeps.config.space import Params, check_params
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.search.optuna_storage import CellStudy, StoredTrial
from oodsweep.sweeps.search.sampler import propose


@dataclass
class Attempt:
    entry: StoredTrial
    trial: Trial
    key: str
    result: TrialResult | None = None
    _final: TrialRecord | None = None

    @property
    def score(self) -> float | None:
        """The dev score, if the trial ran to its end."""
        return self.result.dev_score if self.result and self.result.state == "complete" else None

    def record(self) -> TrialRecord:
        """Made once for a finished trial, since every change to a cell asks for them all."""
        if self._final:
            return self._final
        shown = {"state", "dev_score", "seconds", "error", "device", "precision", "layout"}
        outcome = self.result.model_dump(include=shown) if self.result else {"state": "running"}
        params = dict(sorted(self.entry.params.items()))
        record = TrialRecord(number=self.entry.number, key=self.key, params=params, **outcome)
        self._final = record if self.result else None
        return record


class CellSearch:
    """The Optuna storage says which parameters a trial has. The store says whether it has run."""

    def __init__(self, cell: Cell, storage: BaseStorage, store: Store, retry_failed: bool) -> None:
        assert cell.search is not None
        assert cell.config is not None
        self.cell, self.search, self.config, self.store = cell, cell.search, cell.config, store
        self.minimise = cell.config.metric is None
        self.retry_failed = retry_failed
        self.study = CellStudy(storage, cell.record.name, self.search, self.minimise)
        self.attempts: dict[str, Attempt] = {}
        self.running: list[Attempt] = []
        self.best: Attempt | None = None
        self.rejected: list[str] = []
        self._ordinal = 0
        self._enqueued = [slot for slot in self.study.entries if not slot.isdecimal()]
        for slot, entry in self.study.entries.items():
            beyond = slot.isdecimal() and int(slot) >= self.search.budget
            if beyond and entry.state == TrialState.RUNNING:
                self.study.abandon(entry)
        self._take_waiting()

    @property
    def total(self) -> int:
        return self.search.budget + len(self._enqueued)

    @property
    def settled(self) -> int:
        """How many trials have a result."""
        return len(self.attempts) - len(self.running)

    @property
    def finished(self) -> bool:
        return self.settled == self.total

    def next_attempt(self) -> Attempt | None:
        """A trial that has to run and can start now. Those with stored results are passed over."""
        while (attempt := self._open_next()) is not None:
            if attempt.result is None:
                self.running.append(attempt)
                return attempt
        return None

    def record(self, key: str, result: TrialResult) -> None:
        for attempt in [attempt for attempt in self.running if attempt.key == key]:
            self.running.remove(attempt)
            self._settle(attempt, result)

    def _open_next(self) -> Attempt | None:
        if self.finished:
            self._take_waiting()  # Some may have been enqueued during the run.
        if slot := next((slot for slot in self._enqueued if slot not in self.attempts), None):
            return self._open(slot, self.study.entries[slot].params, [])
        if self._ordinal >= self.search.budget:
            return None
        needed = self.search.depends_on(self._ordinal)
        slots = [*map(str, range(needed)), *self._enqueued] if needed else []
        earlier = [self.attempts[slot] for slot in slots]
        if any(attempt.result is None for attempt in earlier):
            return None
        complete = [attempt for attempt in earlier if attempt.score is not None]
        ordinal, self._ordinal = self._ordinal, self._ordinal + 1
        if known := self.study.entries.get(str(ordinal)):
            return self._open(str(ordinal), known.params, complete)
        return self._open(str(ordinal), self._propose(ordinal, earlier), complete)

    def _propose(self, ordinal: int, earlier: list[Attempt]) -> Params:
        scores = [(a.entry.params, a.result and a.result.dev_score) for a in earlier]
        history = [(params, score) for params, score in scores if isinstance(score, float)]
        return propose(self.search, self.cell.record.seed, ordinal, history, self.minimise)

    def _open(self, slot: str, params: Params, complete: list[Attempt]) -> Attempt:
        entry = self.study.entries.get(slot)
        rivals = None
        if self.search.pruner:
            curves = [list(a.result.checks.values()) for a in complete if a.result]
            rivals = entry.rivals if entry else curves
        trial = self.cell.trial(params, rivals)
        key = trial.key
        result = self.store.read_record(result_file(key), TrialResult)
        if result and result.state == "failed" and self.retry_failed:
            result = None
        if entry is None or not entry.fits(result):
            entry = self.study.start(slot, params, rivals)
        attempt = self.attempts[slot] = Attempt(entry, trial, key)
        if result is not None:
            self._settle(attempt, result)
        return attempt

    def _settle(self, attempt: Attempt, result: TrialResult) -> None:
        attempt.result = result
        if attempt.entry.state == TrialState.RUNNING:
            self.study.finish(attempt.entry, result)
        if attempt.score is not None and self._beats_best(attempt, attempt.score):
            self.best = attempt

    def _beats_best(self, attempt: Attempt, score: float) -> bool:
        """The select stage: the best ID dev score wins, and a tie goes to the earlier trial."""
        if self.best is None or self.best.score is None:
            return True
        if score == self.best.score:
            return attempt.entry.number < self.best.entry.number
        return is_better(score, self.best.score, self.config)

    def _take_waiting(self) -> None:
        for number, given in self.study.waiting().items():
            params = self._propose(number % self.search.budget, []) | given
            try:
                check_params(params, method_of(self.config))
                self._check_length(params)
            except ValueError as error:
                self.study.reject(number, str(error))
                self.rejected.append(
                    f"Enqueued trial {number} of {self.cell.record.name} was not run: {error}"
                )
            else:
                self._enqueued.append(self.study.accept(number, params).slot)

    def _check_length(self, params: Params) -> None:
        settings = self.cell.trial(params).settings
        if (
            settings
            and self.cell.s
            and settings.total_steps(len(self.cell.train)) < self.cell.s[-1]
        ):
            raise ValueError(f"it would end before s = {self.cell.s[-1]}")
