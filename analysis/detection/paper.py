"""Quotes the published numbers of Wang et al. 2023 beside a run's own."""

from importlib import resources

import pandas as pd

from oodsweep.analysis.content import Section, Table
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults

CAVEAT = (
    "Sets are matched by name only: the paper's splits, models and training may differ from "
    "this run's."
)
FRR95 = (
    "Compare quoted_far95 with frr95: the paper defines FAR95 as our far95, but its released code "
    "computes our frr95, so its tables most likely hold that."
)


def quoted(results: DetectionResults, table: int, keys: list[str]) -> pd.DataFrame:
    """Return one of the paper's tables. It has no rows unless the study sets `quote_paper`.

    Args:
        results: The run's results.
        table: The table's number in the paper.
        keys: The columns that name a row. Each metric becomes a further column.
    """
    with resources.files(__package__).joinpath("paper.csv").open() as file:
        numbers = pd.read_csv(file, dtype={"s": "Int64", "t": "Int64"})
    numbers = numbers[numbers["table"] == table]
    wide = numbers.pivot(index=keys, columns="metric", values="value")
    frame = wide.rename_axis(columns=None).reset_index()
    return frame if results.study.quote_paper else frame.iloc[:0]


def beside(
    results: DetectionResults, frame: pd.DataFrame, table: int, keys: list[str]
) -> tuple[pd.DataFrame, str]:
    """Add the numbers of one of the paper's tables to a frame, as columns named `quoted_*`.

    Rows are matched by `id`, `set` and `keys`.

    Returns:
        The frame, and a sentence for its caption. If no row matches, they are unchanged and empty.
    """
    theirs = quoted(results, table, ["id", "ood", *keys]).rename(columns={"ood": "set"})
    on = ["id", "set", *keys]
    names = {name: f"quoted_{name}" for name in theirs.columns if name not in on}
    merged = frame.merge(theirs.rename(columns=names), on=on, how="left", validate="m:1")
    if merged[list(names.values())].isna().all(axis=None):
        return frame, ""
    source = f"Wang et al. 2023, Table {table} (RoBERTa-large, s = 80,000, t = 700)"
    return merged, f" The quoted columns are from {source}. {CAVEAT}"


def paper_section(results: DetectionResults) -> Section:
    """Set the selected settings beside the paper's Table 6, or Table 8 for T5 and BART."""
    keys = ["id", "ood", "detector", "model"]
    published = {
        tuple(row[key] for key in keys): (table, row)
        for table in (6, 8)
        for row in quoted(results, table, keys).to_dict("records")
    }
    checkpoints = {cell.model: (cell.checkpoint or cell.model).lower() for cell in results.run.done}
    rows = []
    for ours in results.by_set.merge(results.largest[DETECTOR]).to_dict("records"):
        name = checkpoints.get(ours["model"], "").rsplit("/", 1)[-1]
        family = "T5-large" if "t5" in name else "BART" if "bart" in name else None
        key = (ours["id"], ours["ood"], ours["detector"])
        match = published.get((*key, family)) or published.get((*key, "RoBERTa-large"))
        if match:
            table, theirs = match
            own = {column: ours[column] for column in [*DETECTOR, "ood", "auroc", "far95", "frr95"]}
            source = f"Table {table}, {theirs['model']}"
            numbers = {"quoted_auroc": theirs["auroc"], "quoted_far95": theirs["far95"]}
            rows.append(own | numbers | {"quoted_from": source})
    if not rows:
        return Section("Beside the paper")
    caption = (
        "This run's selected settings at the largest size, beside numbers quoted from Wang et al. "
        "2023. The paper fixes s = 80,000, λ = 0.99 and t = 700 (800 in Table 8), and takes its "
        f"classifier-based rows from Zhou et al. 2021. {FRR95} {CAVEAT} The paper also scores test "
        "rows that are in train: where there are any, compare it with `repeated_rows`."
    )
    comparison = Table("paper_comparison", pd.DataFrame(rows), caption)
    return Section("Beside the paper", items=[comparison])
