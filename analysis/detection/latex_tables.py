"""The tables that a paper prints of a detection study, made from those of the report.

They include Tables 2 to 9 of Wang et al. 2023. Table 1 is `paper_table.datasets_table`.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from oodsweep.analysis.detection.findings import selection_rule
from oodsweep.analysis.detection.frames import ID_TEST, nearest_t
from oodsweep.analysis.detection.generation import REAL
from oodsweep.analysis.detection.paper import CAVEAT
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults
from oodsweep.analysis.paper_table import BOLD, SPREAD, Cell, Entry, PaperTable, name_for, score
from oodsweep.analysis.scale import PERCENT, Scale

_LOWER = Scale(sign=-1)
_HUNDREDTHS = Scale(point=0.1)
"""For losses and the measures of generated text, which are written with two decimals."""
_OPEN_SET = {
    "accuracy": ("Accuracy↑", PERCENT),
    "open_f1": ("Open-set F1↑", PERCENT),
    "auroc": ("AUROC↑", PERCENT),
    "id_rejected": ("ID rejected↓", _LOWER),
    "unknown_accepted": ("Unknown accepted↓", _LOWER),
}
_TOKENS = {
    "seen_right": "Seen, restored",
    "seen_wrong": "Seen, wrong",
    "unseen_right": "Unseen, restored",
    "unseen_wrong": "Unseen, wrong",
    "loss": "Mean loss",
    "vocabulary": "Vocabulary",
    "overlap": "Overlap (%)",
}
_GENERATION = {
    "perplexity": "Perplexity",
    **{f"dist_{n}": f"Dist-{n}" for n in (1, 2, 3)},
    "loss": "Loss",
}


def latex_tables(results: DetectionResults, frames: Mapping[str, pd.DataFrame]) -> list[PaperTable]:
    """Make every table that the study has results for. `frames` has the report's, by name."""
    makers = [
        ("detectors", "detection_summary", _detectors),
        ("open_set", "open_set", _open_set),
        ("paper_comparison", "paper_comparison", _beside_the_paper),
        ("auroc_by_size", "auroc_by_size", _by_size),
        ("auroc_by_lambda", "auroc_by_lambda", _by_lambda),
        ("by_beta", "by_beta", _by_beta),
        ("by_noise", "by_noise", _by_noise),
        ("generation", "generation", _generation),
        ("restored_by_t", "restored_examples", _restored_by_t),
        ("restored_by_set", "restored_examples", _restored_by_set),
    ]
    tables = []
    for name, source, make in (maker for maker in makers if maker[1] in frames):
        for id_set, rows in frames[source].groupby("id"):
            caption, stub, entries = make(results, rows)
            whole = f"With {id_set} as ID. {caption}"
            own_name = name_for(name, id_set, results.ranking["id"])
            tables.append(PaperTable(own_name, whole, stub, entries))
    if "token_statistics" in frames:
        tables.append(_token_statistics(frames["token_statistics"]))
    return tables


Made = tuple[str, str, list[Entry]]
"""A table's caption, the heading of its first column, and its entries."""


def _detectors(results: DetectionResults, by_set: pd.DataFrame) -> Made:
    """Tables 6 and 8: detectors by OOD sets, at the largest size."""
    entries: list[Entry] = []
    for metric, block, scale in [("auroc", "AUROC ↑", PERCENT), ("far95", "FAR95 ↓", _LOWER)]:
        for label, mean, rows in _by_detector(results, by_set):
            if len(rows) == 1:  # With one OOD set, the two metrics stand side by side.
                cell = score(mean[metric], mean[f"{metric}_sd"], scale)
                entries.append((f"On {rows['ood'].iloc[0]}", label, block, cell))
                continue
            for heading, row in zip(
                [*rows["ood"], "Mean"], [*rows.to_dict("records"), mean], strict=True
            ):
                cell = score(row[metric], row[f"{metric}_sd"], scale)
                entries.append((block, label, heading, cell))
    caption = (
        "AUROC and FAR95 (%) on each OOD set, at the largest training size. FAR95 is the share of "
        f"OOD text accepted when 95% of ID text is. {SPREAD} {BOLD} {selection_rule(results)}"
    )
    return caption, "Detector", entries


def _open_set(results: DetectionResults, table: pd.DataFrame) -> Made:
    """Detectors as classifiers that reject, as means over the OOD sets."""
    entries: list[Entry] = []
    for label, _, rows in _by_detector(results, table):
        by_seed = rows.groupby("seed")[list(_OPEN_SET)].mean()
        for name, (heading, scale) in _OPEN_SET.items():
            cell = score(by_seed[name].mean(), by_seed[name].std(), scale)
            entries.append(("", label, heading, cell))
    caption = (
        "Classifying and rejecting (%), averaged over the OOD sets, at the threshold that accepts "
        f"{results.study.acceptance:g}% of ID dev. Accuracy is without rejection, and open-set F1 "
        f"is macro-F1 with one more class for the unknown. {SPREAD} {BOLD}"
    )
    return caption, "Detector", entries


def _beside_the_paper(results: DetectionResults, table: pd.DataFrame) -> Made:
    """Our scores above the published ones."""
    entries: list[Entry] = []
    blocks = {"AUROC ↑": ("auroc", "quoted_auroc"), "FRR95 ↓": ("frr95", "quoted_far95")}
    for block, (ours, theirs) in blocks.items():
        for label, _, rows in _by_detector(results, table):
            for row in rows.to_dict("records"):
                quoted = f"{label}, published ({row['quoted_from']})"
                entries.append((block, label, row["ood"], score(row[ours], ranked=False)))
                entries.append((block, quoted, row["ood"], score(row[theirs], ranked=False)))
    caption = (
        "Means over seeds (%), beside numbers quoted from Wang et al. 2023. FRR95 is the share of "
        "ID text rejected when 95% of OOD text is, which their released code reports as FAR95. "
        f"{CAVEAT}"
    )
    return caption, "Detector", entries


def _by_size(results: DetectionResults, table: pd.DataFrame) -> Made:
    """The numbers of Figure 6."""
    entries: list[Entry] = []
    for size in sorted(set(table["size"])):
        for row in results.in_order(table["id"].iloc[0]).to_dict("records"):
            key = {name: row[name] for name in DETECTOR} | {"size": size}
            for own in table.merge(pd.DataFrame([key])).itertuples():
                label = results.label(row["model"], row["detector"])
                entries.append(("", label, f"{size:,}", score(own.auroc, own.auroc_sd)))
    caption = f"AUROC (%) by training examples, averaged over the OOD sets. {SPREAD} {BOLD}"
    return caption, "Detector", entries


def _by_lambda(results: DetectionResults, table: pd.DataFrame) -> Made:
    """Table 7: λ by OOD sets."""
    table = table.sort_values(
        ["model", "t", "lambda"], ascending=[True, True, False], kind="stable"
    )
    entries: list[Entry] = [
        (
            f"{x['model']}, t={x['t']}",
            f"{x['lambda']:g}",
            x["set"],
            score(x["auroc"], x["auroc_sd"]),
        )
        for x in table.to_dict("records")
    ]
    caption = f"AUROC (%) of diffusion_maha by λ, the weight of its loss. {SPREAD} {BOLD}"
    return caption, "λ", entries


def _by_beta(results: DetectionResults, table: pd.DataFrame) -> Made:
    """Table 9: loss and AUROC by β schedule."""
    return _by_training(table, table["beta"].str.replace("-", " to "), "β")


def _by_noise(results: DetectionResults, table: pd.DataFrame) -> Made:
    return _by_training(table, table["noise"], "Noise")


def _by_training(table: pd.DataFrame, names: pd.Series, stub: str) -> Made:
    entries: list[Entry] = []
    for model, own in table.assign(name=names).groupby("model"):
        rows: list[Any] = list(own.itertuples())
        block = f"{model}, t={rows[0].t}"
        for x in rows:
            cell = score(x.loss, x.loss_sd, _HUNDREDTHS, ranked=False)
            entries.append((f"Reconstruction loss ({block})", x.name, x.set, cell))
        entries += [(f"AUROC ↑ ({block})", x.name, x.set, score(x.auroc, x.auroc_sd)) for x in rows]
    return f"Reconstruction loss, and its AUROC (%). {SPREAD} The best is in bold.", stub, entries


def _generation(results: DetectionResults, table: pd.DataFrame) -> Made:
    """Table 3. Nothing is bold, as repetitive text has the lowest perplexity."""
    entries: list[Entry] = []
    for row in table.to_dict("records"):
        name = "Generated" if pd.isna(row["s"]) else f"s = {row['s']:,.0f}"
        name = "Real text" if row["text"] == REAL else name
        for measure, heading in _GENERATION.items():
            cell = score(row[measure], row[f"{measure}_sd"], _HUNDREDTHS, ranked=False)
            entries.append((row["model"], name, heading, cell))
    caption = (
        "Text generated after s training steps: its perplexity under the judging model, its share "
        f"of distinct n-grams, and the reconstruction loss on ID test. {SPREAD}{_quoted(table, 3)}"
    )
    return caption, "Text", entries


def _restored_by_t(results: DetectionResults, examples: pd.DataFrame) -> Made:
    """Table 2: texts of ID test and of the first OOD set, as restored from each t."""
    sets = list(results.test_sets(examples["id"].iloc[0]))[:2]
    caption = (
        "Random texts as they are restored from diffusion step t. Wrong tokens are underlined."
    )
    return caption, "", _restored(examples[examples["set"].isin(sets)])


def _restored_by_set(results: DetectionResults, examples: pd.DataFrame) -> Made:
    """Table 5: a text of every set, short or long, as restored from one t."""
    caption = (
        "A random text of each set as it is restored. Wrong tokens are underlined. Long texts are "
        "cut, but the loss is that of the whole text."
    )
    firsts = nearest_t(examples, 500).drop_duplicates(["model", "set"])
    return caption, "", _restored(firsts)


def _restored(examples: pd.DataFrame) -> list[Entry]:
    entries: list[Entry] = []
    has_models = examples["model"].nunique() > 1
    for _, own in examples.groupby(["model", "set", "row"], sort=False):
        rows: list[Any] = list(own.itertuples())
        block = f"{rows[0].set}, row {rows[0].row}" + f" ({rows[0].model})" * has_models
        entries.append((block, "Input", "Text", Cell(rows[0].text, is_prose=True)))
        for x in rows:
            loss = score(x.loss, math.nan, _HUNDREDTHS, ranked=False)
            entries.append((block, f"t = {x.t}", "Text", Cell(x.restored, is_prose=True)))
            entries.append((block, f"t = {x.t}", "Loss", loss))
    return entries


def _token_statistics(table: pd.DataFrame) -> PaperTable:
    """Table 4: counts of tokens by ID sets, or by OOD sets if there is one ID set."""
    has_one_id = table["id"].nunique() == 1
    entries: list[Entry] = []
    for row in table[table["set"] != ID_TEST].to_dict("records"):
        block = f"Trained on {row['id']}" if has_one_id else f"Tested on {row['set']}"
        block += f": {row['model']}, t={row['t']}"
        for measure, name in _TOKENS.items():
            show = {"loss": _HUNDREDTHS.show, "overlap": PERCENT.show}.get(
                measure, "{:,.0f}".format
            )
            cell = None if pd.isna(row[measure]) else Cell(show(row[measure]))
            entries.append((block, name, row["set" if has_one_id else "id"], cell))
    caption = (
        "Tokens of each OOD set, by whether they occur in the ID set's training texts and whether "
        "they are restored, as means over seeds. Overlap is the share of distinct tokens that "
        f"occur there.{_quoted(table, 4)}"
    )
    return PaperTable("token_statistics", caption, "OOD set" if has_one_id else "ID set", entries)


def _by_detector(
    results: DetectionResults, table: pd.DataFrame
) -> Iterator[tuple[str, dict[Any, Any], pd.DataFrame]]:
    """Yield each detector's label, its row of `results.largest`, and its rows of a table."""
    for row in results.in_order(table["id"].iloc[0]).to_dict("records"):
        own = table.merge(pd.DataFrame([{name: row[name] for name in DETECTOR}]))
        if len(own):
            yield results.label(row["model"], row["detector"]), row, own


def _quoted(table: pd.DataFrame, number: int) -> str:
    """Name the source of a table's quoted rows, if it has any."""
    has_quotes = bool(table["model"].str.endswith(" (quoted)").any())
    return f" Quoted rows are from Wang et al. 2023, Table {number}. {CAVEAT}" * has_quotes
