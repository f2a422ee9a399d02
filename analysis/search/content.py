"""Assembles the report's section on the hyperparameter search."""

from oodsweep.analysis.content import Content, Plot, Section, Table
from oodsweep.analysis.kinds import kind_of
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.run import Run
from oodsweep.analysis.search.automatic import automatic_sentences, cap_warnings
from oodsweep.analysis.search.edges import edge_warnings
from oodsweep.analysis.search.history import history_figure, searched
from oodsweep.analysis.search.importance import importance_table
from oodsweep.analysis.search.sharing import disclosures, history_warnings
from oodsweep.analysis.tables import best_table, trials_table


def search_content(run: Run, layout: Layout = DEFAULT_LAYOUT) -> Content:
    """Return the section on the search with its warnings, for a study of any kind."""
    manifest, kind = run.manifest, kind_of(run)
    scale, options = kind.dev_scale(run), kind.TRIAL_OPTIONS
    items: list[Table | Plot] = []
    if searched(manifest):
        history = (
            "Each mark is a complete trial, measured against the best of its own cell. Lines are "
            "the best so far, as a mean over cells."
        )
        importance = (
            "The percentage of the variation between a cell's trials that each hyperparameter "
            "explains alone. It is blank where there are too few trials to tell."
        )
        items.append(Plot("search", history_figure(manifest, scale, layout), history))
        items.append(Table("importance", importance_table(manifest), importance))
    best, trials = best_table(run, options), trials_table(run, options)
    first = ("id", "series", "size", "seed", "dev_score", "trial")
    items.append(Table("best", best, "The winning trial of each cell.", leading=first))
    items.append(Table("trials", trials, "Every trial.", shown=False, leading=first))
    text = (
        "Each cell has a search of its own, decided on ID dev. The dev score is the "
        f"{scale.title}{scale.if_percent(' in percent')}, and {scale.better} is better. It "
        "compares the trials of one cell."
    )
    section = Section(
        "Search", " ".join([text, *automatic_sentences(manifest), *disclosures(manifest)]), items
    )
    return Content(
        sections=[section],
        warnings=cap_warnings(manifest)
        + edge_warnings(manifest, scale)
        + history_warnings(manifest),
    )
