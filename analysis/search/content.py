"""What the search contributes to the report."""

from oodsweep.analysis.content import Content, Plot, Section, Table
from oodsweep.analysis.run import Run
from oodsweep.analysis.search.edges import edge_warnings
from oodsweep.analysis.search.history import history_figure, searched
from oodsweep.analysis.search.importance import importance_table
from oodsweep.analysis.search.sharing import disclosures, history_warnings
from oodsweep.analysis.tables import best_table, trials_table


def search_content(run: Run) -> Content:
    manifest = run.manifest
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
        items.append(Plot("search", history_figure(manifest), history))
        items.append(Table("importance", importance_table(manifest), importance))
    items.append(Table("best", best_table(run), "The winning trial of each cell."))
    items.append(Table("trials", trials_table(run), "Every trial.", shown=False))
    text = "Each cell has a search of its own, decided on ID dev. " + (
        "The dev score is a loss: lower is better, and losses of different methods do not compare."
        if manifest.kind == "detection"
        else "The dev score is in percent: higher is better."
    )
    section = Section("Search", " ".join([text, *disclosures(manifest)]), items)
    return Content(
        sections=[section], warnings=edge_warnings(manifest) + history_warnings(manifest)
    )
