"""What an efficiency study contributes to the report."""

from oodsweep.analysis.content import Content, Plot, Section, Table
from oodsweep.analysis.efficiency.cautions import efficiency_warnings
from oodsweep.analysis.efficiency.figures import (
    correlation_figure,
    examples_figure,
    grid_figure,
    setting_figure,
)
from oodsweep.analysis.efficiency.findings import efficiency_findings
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.statistics import Statistics, compare_series
from oodsweep.analysis.efficiency.winners import best_per_series, printable, winners_section
from oodsweep.analysis.scores import METRIC_NAMES


def efficiency_content(pool: Pool) -> Content:
    if pool.cells.empty:
        return Content(sections=[Section("Scores", items=[_robustness(pool)])])
    statistics = compare_series(pool)
    sections = [_curves(pool), _comparisons(pool, statistics), winners_section(pool), _scores(pool)]
    return Content(
        findings=efficiency_findings(pool, statistics),
        sections=[section for section in sections if section.items],
        warnings=efficiency_warnings(pool, statistics),
        headline=printable(best_per_series(pool)),
    )


def _curves(pool: Pool) -> Section:
    items: list[Table | Plot] = [
        Plot(
            f"curves-{id}-{ood}",
            setting_figure(pool, id, ood),
            f"Trained on {id}, tested on {ood}.",
        )
        for id, ood in pool.settings
    ]
    for id in sorted(set(pool.cells["id"]) - set(pool.scores["id"])):
        items.append(
            Plot(f"curves-{id}", examples_figure(pool, id), f"Trained and tested on {id}.")
        )
    text = (
        "Read a vertical slice, where models have the same ID score. The series that is lower in "
        "the panel of training examples is more sample-efficient. Large marks are means over "
        "seeds, small marks single seeds, and hollow marks zero-shot models."
    )
    if pool.settings:
        text += (
            " The series that is higher in the OOD panel is more robust; lines there are fitted on "
            f"{pool.axes} axes, and bands are 95% intervals over seeds, given three or more."
        )
    if len(pool.settings) > 1:
        items.append(Plot("grid", grid_figure(pool), "OOD against ID score in every setting."))
    return Section("Curves", text, items)


def _comparisons(pool: Pool, statistics: Statistics) -> Section:
    shown = {
        "sample_efficiency": (
            statistics.efficiency,
            "The baseline's examples divided by the series', for the same ID score. Above 1, the "
            "series needs fewer.",
        ),
        "zero_shot_worth": (
            statistics.zero_shot,
            "The examples that the baseline needs to equal a zero-shot model.",
        ),
        "effective_robustness": (
            statistics.robustness,
            "OOD score minus the baseline's line at the same ID score, in points.",
        ),
        "correlation": (
            statistics.correlation,
            "Pearson's r between the log ratio and effective robustness, across these series.",
        ),
    }
    by_seed = {
        "sample_efficiency_by_seed": statistics.efficiency_by_seed,
        "effective_robustness_by_seed": statistics.robustness_by_seed,
    }
    items: list[Table | Plot] = [
        Table(name, frame, caption, latex=True)
        for name, (frame, caption) in shown.items()
        if len(frame)
    ]
    key = ["id", "series"]
    points = statistics.robustness.merge(statistics.efficiency[[*key, "ratio"]], on=key)
    points = points.dropna(subset=["ratio", "effective_robustness"])
    if points.groupby(key).ngroups > 1:
        caption = "A mark for each series and setting, as a mean over seeds."
        items.append(Plot("correlation", correlation_figure(pool, points), caption))
    items += [
        Table(name, frame, "One estimate a seed:", shown=False)
        for name, frame in by_seed.items()
        if len(frame)
    ]
    text = (
        f"Series are compared with {pool.baseline}, and only where their ID scores overlap. Low "
        "and high bound a 95% t-interval over seeds. It leaves out the sampling of the test sets "
        "and is not adjusted for the number of comparisons. A zero-shot model is the same in every "
        "seed, so its intervals show the baseline's spread alone."
    )
    return Section("Comparisons", text, items)


def _scores(pool: Pool) -> Section:
    means = {
        "id_means": (seed_means(pool.cells, ["id", "series", "size"], ["id_"]), "ID test scores."),
        "ood_means": (
            seed_means(pool.scores, ["id", "ood", "series", "size"], ["ood_"]),
            "OOD scores.",
        ),
        "group_means": (
            seed_means(pool.groups, ["id", "set", "group", "series", "size"], [""]),
            "Scores by group.",
        ),
    }
    items: list[Table | Plot] = [
        Table(name, frame, caption, latex=True)
        for name, (frame, caption) in means.items()
        if len(frame)
    ]
    items.append(_robustness(pool))
    if len(pool.groups):
        items.append(Table("groups", pool.groups, "Each cell's scores by group.", shown=False))
    text = (
        f"Mean {METRIC_NAMES[pool.metric]} over seeds in percent, with its standard deviation and "
        "95% t-interval. A zero-shot model counts as one seed."
    )
    return Section("Scores", text, items)


def _robustness(pool: Pool) -> Table:
    caption = "Each cell's ID and OOD scores in both metrics, with Clopper-Pearson intervals."
    return Table("robustness", pool.scores, caption, shown=False)
