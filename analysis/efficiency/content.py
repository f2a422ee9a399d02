"""Assembles the sections of an efficiency study's report."""

from dataclasses import replace

import pandas as pd

from oodsweep.analysis.content import (
    Content,
    Plot,
    Section,
    Table,
    frames_of,
    latex_section,
    repeats_section,
)
from oodsweep.analysis.efficiency import figures
from oodsweep.analysis.efficiency.cautions import efficiency_doubts
from oodsweep.analysis.efficiency.differences import (
    difference_findings,
    difference_summary,
    differences_table,
)
from oodsweep.analysis.efficiency.extrapolation import HORIZON
from oodsweep.analysis.efficiency.findings import efficiency_findings
from oodsweep.analysis.efficiency.labels_needed import labels_table
from oodsweep.analysis.efficiency.latex_tables import latex_tables
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.repeats import repeat_findings, repeats_table
from oodsweep.analysis.efficiency.shifts import (
    scores_by_rule,
    shift_content,
    without_single_domains,
)
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.efficiency.summary import efficiency_summary
from oodsweep.analysis.efficiency.tracks import without_replicates
from oodsweep.analysis.efficiency.winners import headline, winners_section
from oodsweep.analysis.hardware import mixture_warnings
from oodsweep.analysis.paper_table import datasets_table
from oodsweep.analysis.prose import counted
from oodsweep.analysis.scale import PERCENT
from oodsweep.analysis.search.sharing import disclosures


def efficiency_content(pool: Pool) -> Content:
    """Compute the whole report of one or several runs. The report and `curves` call it."""
    if pool.cells.empty:
        return Content(sections=[Section("Scores", items=[_robustness(pool)])])
    statistics = Statistics(pool)
    doubts = efficiency_doubts(pool, statistics)
    sharing = list(dict.fromkeys(s for run in pool.runs for s in disclosures(run.manifest)))
    repeats = repeats_table(pool)
    if pool.rules[0] != "id_dev":
        sharing.append(f"Each cell's setting is chosen by {pool.rules[0]}, and cells by ID dev.")
    models = scores_by_rule(pool)
    shifts = shift_content(pool, models)
    differences = differences_table(pool, models[models["select"] == pool.rules[0]])
    told = without_single_domains(pool, differences)
    summary = efficiency_summary(
        pool, statistics, doubts, sharing, list(difference_summary(pool, told))
    )
    if shifts.summary.answer:  # The mean over the domains says more than each fold's best model.
        answer = [*shifts.summary.answer, *difference_summary(pool, told)]
        summary = replace(summary, answer=answer, figure=shifts.sections[0].items[0].name)
    sections = [
        *shifts.sections,
        _learning(pool, statistics),
        _curves(pool),
        _differences(pool, differences),
        _comparisons(pool, statistics, sharing),
        winners_section(pool),
        _scores(pool, statistics, sharing),
        repeats_section(repeats),
    ]
    datasets = [datasets_table(run.manifest) for run in pool.runs]
    sections.append(latex_section([*latex_tables(pool, frames_of(sections)), *datasets]))
    cells = (cell for run in pool.runs for cell in run.manifest.cells)
    return Content(
        summary=summary,
        findings=[
            *shifts.findings,
            *efficiency_findings(pool, statistics),
            *difference_findings(pool, differences),
            *repeat_findings(pool, repeats),
            *sharing,
        ],
        sections=[section for section in sections if section.items],
        warnings=[*(doubt.warning for doubt in doubts), *mixture_warnings(cells)],
        decimals=max(2, pool.scale.decimals),
        headline=headline(pool),
    )


def _learning(pool: Pool, statistics: Statistics) -> Section:
    """Draw learning curves and, if the study has a target, say how many labels it takes."""
    caption = "Means over seeds, with a 95% band given three or more. Small marks are seeds."
    items: list[Table | Plot] = [
        Plot(f"learning-{id}", figures.learning_figure(pool, id, statistics.needs), caption)
        for id in sorted(set(pool.cells["id"]))
    ]
    if not statistics.needs:
        return Section("Learning curves", items=items)
    caption = "The training labels with which the mean test score reaches the target."
    items.append(Table("labels_needed", labels_table(pool, statistics.needs), caption))
    text = (
        "Low and high are where the edges of the 95% band reach the target, given that more "
        "labels do no harm. Beyond the largest size, a power law is fitted and followed to "
        f"{HORIZON} times that size. The last column adds the dev labels that settings were chosen "
        "with."
    )
    return Section("Labels needed", text, items)


def _curves(pool: Pool) -> Section:
    """Draw training examples and OOD score against ID score, for each setting."""
    items: list[Table | Plot] = []
    for id, ood in pool.settings:
        caption = f"Trained on {id}, tested on {ood}."
        items.append(Plot(f"curves-{id}-{ood}", figures.setting_figure(pool, id, ood), caption))
    for id in sorted(set(pool.cells["id"]) - set(pool.scores["id"])):
        caption = f"Trained and tested on {id}."
        items.append(Plot(f"curves-{id}", figures.examples_figure(pool, id), caption))
    text = (
        "Read a vertical slice, where models have the same ID score. The series that is lower in "
        "the panel of training examples is more sample-efficient. Large marks are means over "
        "seeds, small marks single seeds, and hollow marks zero-shot models."
    )
    if pool.settings:
        text += (
            f" The series that is {pool.scale.better} in the OOD panel is more robust. Lines there "
            f"are fitted on {pool.scale.axes} axes to models that beat guessing, with 95% bands."
        )
    if len(pool.settings) > 1:
        items.append(
            Plot("grid", figures.grid_figure(pool), "OOD against ID score in every setting.")
        )
    return Section("Curves", text, items)


def _differences(pool: Pool, differences: pd.DataFrame) -> Section:
    """Tabulate the differences from the baseline at each size."""
    text = (
        f"Each series' {pool.scale.title} minus that of {pool.baseline}, paired over seeds and "
        "test rows. Low and high bound its own 95% interval. The verdict allows for all "
        f"{counted(len(differences), 'comparison')}: a tie is a difference that is surely within "
        f"{pool.scale.show(pool.scale.point)}, and undecided means too little evidence."
    )
    return Section("Differences", text, _tables(differences=(differences, "At each size.")))


def _comparisons(pool: Pool, statistics: Statistics, sharing: list[str]) -> Section:
    """Tabulate the comparisons with the baseline. `sharing` has sentences to disclose."""
    items: list[Table | Plot] = []
    items += _tables(
        sample_efficiency=(
            statistics.efficiency,
            "The baseline's examples divided by the series', for the same ID score. Above 1, the "
            "series needs fewer.",
        ),
        zero_shot_worth=(
            statistics.zero_shot,
            "The examples that the baseline needs to equal a zero-shot model.",
        ),
        effective_robustness=(
            statistics.robustness,
            "How much better the OOD score is than the baseline's line at the same ID score.",
        ),
        correlation=(
            statistics.correlation,
            "Pearson's r between the log ratio and effective robustness, across these series.",
        ),
    )
    if len(statistics.robustness):
        caption = f"The baseline's line on {pool.scale.axes} axes, and how far its models miss it."
        items += _tables(baseline_fit=(statistics.fits, caption))
    key = ["id", "series"]
    ratios = statistics.efficiency.rename(columns={"low": "ratio_low", "high": "ratio_high"})
    points = statistics.robustness.merge(ratios[[*key, "ratio", "ratio_low", "ratio_high"]], on=key)
    points = points.dropna(subset=["ratio", "effective_robustness"])
    if points.groupby(key).ngroups > 1:
        caption = "A mark for each series and setting, as a mean over seeds with 95% intervals."
        items.append(Plot("correlation", figures.correlation_figure(pool, points), caption))
    items += _tables(
        shown=False,
        sample_efficiency_by_seed=(statistics.efficiency_by_seed, "Each seed's ratio."),
        effective_robustness_by_seed=(statistics.robustness_by_seed, "Each seed's robustness."),
    )
    text = (
        f"Series are compared with {pool.baseline}, only where their ID scores overlap, and "
        "without the models at chance. Low and high bound a 95% interval that allows for the "
        "seeds and for the sampling of the test rows, which all series share. The verdict also "
        "allows for the number of comparisons in its table."
    )
    return Section("Comparisons", " ".join([text, *sharing]), items)


def _scores(pool: Pool, statistics: Statistics, sharing: list[str]) -> Section:
    """Tabulate the scores as means over seeds, and then for each cell."""
    key = ["id", "series", "size"]
    described = pool.cells[[*key, "method", *["shots"] * int(pool.cells["shots"].notna().any())]]
    by_group = ["id", "set", "group", "series", "size"]
    id_means = seed_means(pool.cells, key, "id_", pool.scale).merge(described.drop_duplicates(key))
    ood_means = seed_means(pool.scores, ["id", "ood", "series", "size"], "ood_", pool.scale)
    items = _tables(
        id_means=(id_means, "ID test scores."),
        ood_means=(ood_means, "OOD scores."),
        group_means=(seed_means(pool.groups, by_group, "", pool.scale), "Scores by group."),
        group_label_means=(
            seed_means(pool.group_labels, [*by_group, "label"], "", PERCENT),
            "Accuracy by group and true label. A model that follows a heuristic of HANS is near "
            "100 on one label and near 0 on the other.",
        ),
        trivial_baselines=(
            statistics.trivial,
            "Dev scores of each size's first seed, beside those of a constant guess and of a "
            "bag-of-words model on the same examples.",
        ),
    )
    by_cell = _tables(
        shown=False,
        groups=(pool.groups, "Each cell's scores by group."),
        group_labels=(pool.group_labels, "Each cell's accuracy by group and label."),
    )
    text = (
        f"The {pool.scale.title}{pool.scale.if_percent(' in percent')} averaged over seeds, with "
        "its standard deviation, and a 95% interval that allows for the seeds and the test rows. A "
        "zero-shot model counts as one seed."
    )
    tables = [_with_score_once(pool, table) for table in (*items, _robustness(pool), *by_cell)]
    return Section("Scores", " ".join([text, *sharing]), tables)


def _with_score_once(pool: Pool, table: Table) -> Table:
    """Keep the page from showing the study's metric twice, as `id_score` and as `id_accuracy`.

    The CSV has both, so that its columns are the same whichever metric a study chooses.
    """
    names = (prefix + pool.runs[0].metric.name for prefix in ("", "id_", "ood_"))
    return replace(table, csv_only=tuple(name for name in names if name in table.frame))


def _tables(shown: bool = True, **named: tuple[pd.DataFrame, str]) -> list[Table]:
    """Make a table of each frame and caption that has rows."""
    return [
        Table(name, without_replicates(frame), caption, shown)
        for name, (frame, caption) in named.items()
        if len(frame)
    ]


def _robustness(pool: Pool) -> Table:
    caption = "Each cell's ID and OOD scores in every metric. A share of rows has an interval."
    return Table("robustness", without_replicates(pool.scores), caption, shown=False)
