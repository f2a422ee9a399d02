"""The results of one or several runs, with each cell once."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from oodsweep.analysis.efficiency.chance import Chance, chance_of
from oodsweep.analysis.efficiency.compatibility import check_compatible
from oodsweep.analysis.run import Run
from oodsweep.analysis.scores import headline_metric
from oodsweep.analysis.tables import cells_table, groups_table, hyperparameters, robustness_table
from oodsweep.core.errors import InputError, suggest

CELL_KEY = ["id", "series", "size", "seed"]


@dataclass(frozen=True)
class Pool:
    metric: str
    axes: str
    baseline: str
    series: list[str]
    """In the study's order, finished or not, so that colours stay as a run goes on."""
    hyperparameters: list[str]
    cells: pd.DataFrame
    """As `cells_table`; the next two are as `robustness_table` and `groups_table`."""
    scores: pd.DataFrame
    groups: pd.DataFrame
    chance: dict[str, Chance]
    """On each ID test set."""
    unfinished: int

    @property
    def settings(self) -> list[tuple[str, str]]:
        """The (ID, OOD) pairs that have results."""
        return sorted(set(zip(self.scores["id"], self.scores["ood"], strict=True)))


def pool_runs(runs: Sequence[Run], baseline: str | None = None, axes: str | None = None) -> Pool:
    """Join runs, or raise `InputError`. The baseline and the axes default to the first run's."""
    check_compatible(runs)
    first = runs[0].manifest
    planned = [cell for run in runs for cell in run.manifest.cells]
    series = list(dict.fromkeys(cell.series for cell in planned))
    if baseline is not None and baseline not in series:
        raise InputError(f"No series is named '{baseline}'. {suggest(baseline, series)}")
    trained = [cell.series for cell in planned if cell.size > 0]
    metric = headline_metric(first)
    cells = _once([cells_table(run) for run in runs], CELL_KEY)
    sources = {cell.id: run for run in runs for cell in run.done}
    return Pool(
        metric=metric,
        axes=axes or first.axes,
        baseline=baseline or first.baseline or next(iter(trained + series), ""),
        series=series,
        hyperparameters=sorted({name for run in runs for name in hyperparameters(run)}),
        cells=cells,
        scores=_once([robustness_table(run) for run in runs], [*CELL_KEY, "ood"]),
        groups=_once([groups_table(run) for run in runs], [*CELL_KEY, "set", "group"]),
        chance={id: chance_of(run.examples(f"{id}/test"), metric) for id, run in sources.items()},
        unfinished=len({(c.id, c.series, c.size, c.seed) for c in planned}) - len(cells),
    )


def without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep one seed of each zero-shot result: the other seeds hold copies of it."""
    key = [column for column in ("id", "ood", "set", "group", "series", "size") if column in frame]
    return frame[~((frame["size"] == 0) & frame.duplicated(key))]


def _once(frames: list[pd.DataFrame], key: list[str]) -> pd.DataFrame:
    joined = pd.concat([frame for frame in frames if len(frame)] or frames[:1])
    return joined.drop_duplicates(key).sort_values(key).reset_index(drop=True)
