"""What is left of a study, in steps, time and money."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.scheduling.cell_run import CellRun, sources_first
from oodsweep.sweeps.scheduling.core_speed import cores, measure_core
from oodsweep.sweeps.scheduling.speed import TYPICAL_GPU, Speed, Work
from oodsweep.sweeps.scheduling.workload import Workload
from oodsweep.sweeps.search.pruning import MEDIAN_CHECKS

_START_AND_REPORT = Work(calls=3e6)


@dataclass(frozen=True)
class Hardware:
    name: str
    cpus: float
    gpus: float

    @classmethod
    def here(cls) -> "Hardware":
        import torch

        return cls("this machine", cores(), torch.cuda.device_count())

    def gpus_of(self, cell: Cell) -> float:
        """For each rank."""
        return min(1, self.gpus) if cell.resources.gpu is None else cell.resources.gpu

    def slots(self, cell: Cell) -> float:
        """A cell that asks for more than there is counts as having just enough."""
        places = self.cpus / max(1, cell.resources.cpu)
        if gpu := self.gpus_of(cell):
            places = min(places, max(1, self.gpus) / gpu)
        return max(1, places // cell.engine.workers)

    def speed(self, cell: Cell) -> Speed:
        if gpu := self.gpus_of(cell):
            return TYPICAL_GPU.shared_by(gpu * cell.engine.workers)
        return measure_core().shared_by(max(1, int(cell.resources.cpu)) * cell.engine.workers)


@dataclass(frozen=True)
class Forecast:
    steps: list[int]
    job_seconds: list[float]
    """Both by cell. Work that cells share counts for the first."""
    seconds: float
    """From start to exit; 0 if no job is left."""
    hardware: Hardware
    on_gpus: bool
    """If so, their speed is assumed, not measured."""
    price: float | None
    """Of an hour."""

    @property
    def money(self) -> float | None:
        return None if self.price is None else self.price * self.seconds / 3600


def forecast(runs: Sequence[CellRun], hardware: Hardware, price: float | None) -> Forecast:
    """The time is that of all jobs spread over the slots, or of the longest chain of them."""
    steps, job_seconds = [0] * len(runs), [0.0] * len(runs)
    searched: dict[CellRun, float] = {}  # When each cell's search can end at the earliest.
    spread = chain = 0.0
    seen: set[str] = set()
    for place in sources_first(runs):
        run, load = runs[place], Workload(runs[place])
        trials, passes = load.trials(), load.passes()
        if not trials and not passes:
            continue
        speed = hardware.speed(run.cell)
        own = [piece for key, piece in (trials | passes).items() if key not in seen]
        seen.update(trials | passes)
        steps[place] = round(sum(piece.steps for piece in own))
        job_seconds[place] = sum(speed.seconds(piece.work) for piece in own)
        spread += job_seconds[place] / hardware.slots(run.cell)
        longest = max((speed.seconds(piece.work) for piece in trials.values()), default=0.0)
        before = [*run.sources, *run.leader.earlier_betas]
        start = max((searched.get(other, 0.0) for other in before), default=0.0)
        searched[run] = start + _rounds(run.cell, len(trials)) * longest
        scoring = sum(speed.seconds(piece.work) for piece in passes.values())
        chain = max(chain, searched[run] + scoring)
    left = [run.cell for run in runs if not run.outcome]
    seconds = max(spread, chain) + measure_core().seconds(_START_AND_REPORT) if left else 0.0
    on_gpus = any(hardware.gpus_of(cell) for cell in left)
    return Forecast(steps, job_seconds, seconds, hardware, on_gpus, price)


def check_warnings(runs: Sequence[CellRun]) -> list[str]:
    """Where the median pruner's checks take over a fifth of a trial, they eat most of its gain."""
    shares = [0.0]
    for run in runs:
        if (search := run.cell.search) and search.pruner == "median" and not search.check_rows:
            load, seconds = Workload(run), measure_core().seconds
            shares.append(MEDIAN_CHECKS * seconds(load.check) / seconds(load.likely_trial().work))
    if max(shares) < 0.2:
        return []
    return [
        f"The pruner's checks on all of dev take up to {max(shares):.0%} of a trial. "
        "`search.check_rows: auto` scores a part of it."
    ]


def _rounds(cell: Cell, trials: int) -> int:
    """How many of a cell's last trials must run one after the other."""
    search = cell.search
    if search is None or not search.is_adaptive:
        return 1
    later = min(trials, max(0, search.budget - search.startup_trials))
    return (trials > later) + math.ceil(later / search.parallel)
