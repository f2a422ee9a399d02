"""All cells of a study, as one queue of jobs."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from optuna.storages import BaseStorage

from oodsweep.core.store import Store
from oodsweep.core.trials import Snapshots, TrialResult, result_file, snapshots_file
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.scheduling.cell_run import CellRun
from oodsweep.sweeps.scheduling.jobs import Job, TrainJob
from oodsweep.sweeps.scheduling.progress import Progress

MAX_CRASHES = 3
"""How many faults that are not its own a job may meet before its cells are given up."""
HEADWAY = 0.05
"""The count starts again if a job has got further by this share, as it does from checkpoints."""


@dataclass
class RunningJob:
    """A job that has been handed out, and the cells that wait for it."""

    job: Job
    cells: list[int] = field(default_factory=list)
    progress: float = 0.0


class JobQueue:
    def __init__(
        self, cells: list[Cell], storage: BaseStorage, store: Store, retry_failed: bool = False
    ) -> None:
        self.store = store
        self.runs = [CellRun(cell, storage, store, retry_failed) for cell in cells]
        self.running: dict[str, RunningJob] = {}
        self.on_change: Callable[[CellRun], None] = lambda run: None
        self.on_retry: Callable[[CellRun], None] = lambda run: None
        self.on_warning: Callable[[str], None] = lambda text: None
        self.spared: set[str] = set()
        """Trials whose weights other runs of the same store want."""
        self._held: defaultdict[int, deque[Job]] = defaultdict(deque)
        self._crashes: Counter[str] = Counter()
        self._reached: dict[str, float] = {}
        self._dropped: set[str] = set()
        self._ready = [self._priority(number) for number in range(len(cells))]
        heapq.heapify(self._ready)

    def catch_up(self) -> None:
        """Take in all stored work, up to each cell's first job. If none runs, none is left."""
        for *_, number in sorted(self._ready):
            self._advance(number)

    def next_job(self) -> Job | None:
        """A job that can start now. With None and nothing running, the sweep is over."""
        while self._ready:
            number = self._ready[0][-1]
            if self._held[number]:
                return self._held[number].popleft()
            if not self._advance(number):
                heapq.heappop(self._ready)
        return None

    def finish(self, key: str, error: str | None = None) -> None:
        """Take in what a job stored. `error` is why it stored nothing."""
        job, result = self.running[key].job, None
        if isinstance(job, TrainJob) and not job.again:
            result = self.store.read_record(result_file(job.trial.key), TrialResult)
            if result is None:
                error = error or "A trial's result did not reach the store. Do all nodes share it?"
        self._end(key, result, error)

    def _end(self, key: str, result: TrialResult | None, error: str | None) -> None:
        """An error without a result fails the cell: its other trials must not win by default."""
        active = self.running.pop(key)
        job = active.job
        for number in dict.fromkeys(active.cells):
            run = self.runs[number]
            if isinstance(job, TrainJob) and result and run.search:
                run.search.record(job.trial.key, result)
            elif error:
                run.fail(error)
            run.last = None
            heapq.heappush(self._ready, self._priority(number))
            self.on_change(run)
        for number in active.cells:
            self._drop_losers(self.runs[number])

    def crash(self, key: str, cause: str, *, died: bool = True) -> None:
        """A job's worker died, or its node, the hub or the store failed it.

        The job is run again. If that goes on, nothing is stored, so the next run tries anew.
        """
        active = self.running[key]
        if active.progress > self._reached.get(key, 0.0) + HEADWAY:
            self._reached[key], self._crashes[key] = active.progress, 0
        self._crashes[key] += 1
        if self._crashes[key] < MAX_CRASHES:
            active.progress = 0.0
            self._held[active.cells[0]].append(active.job)
            heapq.heappush(self._ready, self._priority(active.cells[0]))
            run = self.runs[active.cells[0]]
            if died:
                self.on_retry(run)
            else:
                self.on_warning(f"{run.cell.record.title} will be tried again. {cause}")
        else:
            what = "Its worker died" if died else "A job could not run, and was tried"
            self._end(key, None, f"{what} {MAX_CRASHES} times. {cause}")

    def progress(self) -> Progress:
        done = total = 0
        work = 0.0
        for run in self.runs:
            finished, budget = (run.search.settled, run.search.total) if run.search else (0, 0)
            done, total = done + finished, total + budget
            if not run.outcome:
                retraining = isinstance(run.last, TrainJob)
                work += (budget - finished + retraining) * run.cell.trial_cost + run.cell.score_cost
        for active in self.running.values():
            for cell in (self.runs[number].cell for number in active.cells):
                training = isinstance(active.job, TrainJob)
                work -= active.progress * (cell.trial_cost if training else cell.score_cost)
        cells_done = sum(bool(run.outcome) for run in self.runs)
        return Progress(done, total, cells_done, len(self.runs), max(work, 0.0))

    def _drop_losers(self, run: CellRun) -> None:
        """Delete the weights of a cell's trials, apart from any that is some cell's best."""
        attempts = run.search.attempts.values() if run.search else []
        losers = {attempt.key for attempt in attempts if attempt.result} - self._dropped
        losers -= self.spared
        losers -= {r.search.best.key for r in self.runs if r.search and r.search.best}
        for key in losers:
            snapshots = self.store.read_record(snapshots_file(key), Snapshots) or Snapshots()
            for file in snapshots.files.values():
                self.store.delete(file)
        self._dropped |= losers

    def _advance(self, number: int) -> bool:
        """Ask a cell for a job, and hold it for `next_job` unless it is already running."""
        job = self.runs[number].next_job()
        self.on_change(self.runs[number])
        if job is None:
            return False
        active = self.running.setdefault(job.key, RunningJob(job))
        active.cells.append(number)
        if active.job is job:
            self._held[number].append(job)
        return True

    def _priority(self, number: int) -> tuple[float, float, float, int]:
        """Equal resources together, so that workers stay warm; then long trials first."""
        cell = self.runs[number].cell
        cost = cell.trial_cost if cell.search else cell.score_cost
        return -(cell.resources.gpu or 0), -cell.resources.cpu, -cost, number
