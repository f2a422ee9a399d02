"""Gathers the results of one or several efficiency runs, with each cell once."""

from collections.abc import Callable, Sequence

import pandas as pd

from oodsweep.analysis.efficiency import tables
from oodsweep.analysis.efficiency.chance import chance_of, follows_labels
from oodsweep.analysis.efficiency.compatibility import check_compatible
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import Scale
from oodsweep.analysis.scores import sets_tested
from oodsweep.analysis.tables import hyperparameters
from oodsweep.core.errors import InputError, suggest

CELL_KEY = ["id", "series", "size", "seed"]


class Pool:
    """The scores of one or several runs, which every analysis of an efficiency study starts from.

    Args:
        runs: Efficiency runs. A cell that several of them have counts once.
        baseline: The series to compare the others with. By default the first run's.
        axes: `logit` or `probit`. By default the first run's.
        layout: The user's choices for the figures and the LaTeX tables.

    Attributes:
        series: Every series in the layout's order and then the study's, finished or not, so that
            colours stay the same as a run goes on.
        cells: A row for each finished cell, as in `tables.cells_table`.
        scores: A row for each finished cell and OOD set, as in `tables.robustness_table`.
        groups: A row for each finished cell, test set and group.
        group_labels: A row for each of those and each label.
        scale: The scale of the study's metric.
        target: The first run's target score, if it has one.
        chance: What guessing gives, by ID set and test set. ID test has the ID set's name.
        floors: For each ID set, the best oriented score that guessing can reach with luck.
        rules: The selection rules. All tables but those of rules and domains follow the first.
        has_curves: Whether a series has several sizes. If none has, no curves can be compared.
        unfinished: How many cells have no result yet.

    Raises:
        InputError: If the runs cannot be combined, or lack a series that an argument names.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        baseline: str | None = None,
        axes: str | None = None,
        layout: Layout = DEFAULT_LAYOUT,
    ) -> None:
        check_compatible(runs)
        first, metric = runs[0].manifest, runs[0].metric
        planned = [cell for run in runs for cell in run.manifest.cells]
        self.runs, self.target = runs, first.target
        others = (rule for run in runs for rule in run.manifest.select)
        self.rules = list(dict.fromkeys(others))
        self.series = list(dict.fromkeys(cell.series for cell in planned))
        if baseline is not None and baseline not in self.series:
            raise InputError(f"No series is named '{baseline}'. {suggest(baseline, self.series)}")
        trained = [cell.series for cell in planned if cell.size > 0]
        self.baseline = baseline or first.baseline or next(iter(trained + self.series), "")
        layout.check_order(self.series)
        self.layout, self.series = layout, sorted(self.series, key=layout.place)
        self.hyperparameters = sorted({name for run in runs for name in hyperparameters(run)})
        self.cells = self._joined(tables.cells_table)
        self.scores = self._joined(tables.robustness_table, "ood")
        self.groups = self._joined(tables.groups_table, "set", "group")
        self.group_labels = self._joined(tables.group_labels_table, "set", "group", "label")
        self.scale = Scale.of(metric, axes or first.axes, self.cells["id_score"])
        tested = {
            (x.id, x.ood, x.data): run
            for run in runs
            for cell in run.done
            for x in sets_tested(run, cell)
        }
        self.chance = {
            (id, name): chance_of(run.scored.examples(id, split), metric, run.task)
            for (id, name, split), run in tested.items()
        }
        self.floors = {id: self.chance[id, id].floor for id, _ in self.chance}
        sizes = {(cell.id, cell.series, cell.size) for cell in planned}
        self.has_curves = len(sizes) > len({(cell.id, cell.series) for cell in planned})
        self.unfinished = len({(c.id, c.series, c.size, c.seed) for c in planned}) - len(self.cells)

    def _joined(self, table: Callable[[Run], pd.DataFrame], *columns: str) -> pd.DataFrame:
        """Join a table of each run, with one row for each cell and value of the other columns."""
        frames, key = list(map(table, self.runs)), [*CELL_KEY, *columns]
        joined = pd.concat([frame for frame in frames if len(frame)] or frames[:1])
        return joined.drop_duplicates(key).sort_values(key, ignore_index=True)

    @property
    def settings(self) -> list[tuple[str, str]]:
        """The (ID, OOD) pairs that have results."""
        return sorted(set(zip(self.scores["id"], self.scores["ood"], strict=True)))

    @property
    def settings_at_chance(self) -> set[tuple[str, str]]:
        """The (ID, OOD) pairs in which no model is clearly above chance."""
        guessing = self.ood_at_chance(self.scores).groupby([self.scores["id"], self.scores["ood"]])
        return {setting for setting, models in guessing if models.all()}

    def below_floor(self, models: pd.DataFrame) -> pd.Series:
        """Say which rows of `cells` or `scores` have an ID score that guessing could reach."""
        return self.scale.orient(models["id_score"]) <= models["id"].map(self.floors)

    def ood_at_chance(self, models: pd.DataFrame) -> pd.Series:
        """Say which rows of `scores` are at chance on the OOD set."""
        settings = zip(models["id"], models["ood"], strict=True)
        floors = [self.chance[setting].floor for setting in settings]
        return (self.scale.orient(models["ood_score"]) <= floors) & ~follows_labels(models, "ood_")

    def leads_at_chance(self, gains: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of effective robustness that lead without beating chance on OOD."""
        key = ["id", "ood", "series"]
        informed = self.scores[~self.ood_at_chance(self.scores)].set_index(key).index
        return gains[(gains["low"] > 0) & ~gains.set_index(key).index.isin(informed)]


def without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep one seed of each zero-shot result: the other seeds hold copies of it."""
    names = ("id", "ood", "set", "group", "label", "series", "size")
    key = [column for column in names if column in frame]
    return frame[~((frame["size"] == 0) & frame.duplicated(key))]
