"""Shows which tokens diffusion restores (Wang et al. 2023, Tables 2, 4 and 5)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import nearest_t, over_seeds, tidy_table, varying
from oodsweep.analysis.detection.losses import KEYS, outputs_named, text_losses
from oodsweep.analysis.detection.paper import CAVEAT, quoted
from oodsweep.analysis.detection.results import DetectionResults, describe_cell
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import columns_of, name_rows, panel_grid
from oodsweep.core.storage.columns import Columns
from oodsweep.core.storage.manifest import CellRecord

EXAMPLES = 2
SHOWN_TOKENS = 30
_OUTCOMES = {
    "seen_right": ("seen, restored", "#0072B2"),
    "unseen_right": ("unseen, restored", "#56B4E9"),
    "seen_wrong": ("seen, wrong", "#D55E00"),
    "unseen_wrong": ("unseen, wrong", "#E69F00"),
}


def restoration_section(results: DetectionResults, losses: pd.DataFrame) -> Section:
    """Show restored examples and rates. `losses` is the result of `loss_table`."""
    counts = []
    examples: list[dict[str, Any]] = []
    illustrated = set()
    for cell in results.default_cells(["restoration"]):
        vocabulary = _vocabulary(results, cell)
        outputs = list(outputs_named(results, cell, "restoration"))
        steps = sorted({output.options.get("t") or 0 for _, output in outputs})
        for name, output in outputs:
            columns = results.columns(cell, output)
            place = describe_cell(cell) | {"s": output.s, "t": output.options.get("t"), "set": name}
            counts.append(place | token_statistics(columns, vocabulary))
            shown = output.options.get("t") in (steps[0], steps[len(steps) // 2], steps[-1])
            if shown and (cell.id, cell.model) not in illustrated:
                examples += _examples(results, cell, output.data, place, columns)
        illustrated.add((cell.id, cell.model))
    if not counts:
        return Section("Restored tokens")

    per_seed = pd.DataFrame(counts).merge(losses, on=[*KEYS, "seed"], how="left", validate="1:1")
    rates = over_seeds(per_seed, KEYS, ["restored"])
    items: list[Table | Plot] = [_example_table(examples)]
    curves = varying(rates, "t")
    if not curves.empty:
        caption = "The share of tokens restored, against t."
        x, y = ("t", "Diffusion step t"), ("restored", "Tokens restored (%)")
        styles = panels.set_styles(results)
        plot = panels.line_plot(
            "restored_by_t", curves, caption, x=x, y=y, styles=styles, layout=results.layout
        )
        items += [plot, tidy_table(plot.name, curves, caption)]
    if "overlap" in per_seed:
        items += _statistics(results, nearest_t(per_seed.dropna(subset="vocabulary"), 500))
    text = "At the largest size and s, and the noise and β nearest the defaults."
    return Section("Restored tokens", text, items)


def token_statistics(columns: Columns, vocabulary: set[str] | None) -> dict[str, float]:
    """Count token occurrences by whether training saw the token and whether it was restored.

    Args:
        columns: The output of a `restoration` pass.
        vocabulary: The tokens of the training texts, or None if they were not stored.

    Returns:
        `restored`, the percentage of occurrences that were. Given a vocabulary, also the four
        counts, its size, and `overlap`: the percentage of distinct tokens that are in it.
    """
    tally = Counter(
        (token, token == restored)
        for tokens, restorations in zip(columns["token"], columns["restored"], strict=True)
        for token, restored in zip(tokens, restorations, strict=True)
    )
    right = sum(count for (_, correct), count in tally.items() if correct)
    statistics = {"restored": 100 * right / tally.total() if tally else np.nan}
    if vocabulary is None:
        return statistics
    outcomes = dict.fromkeys(_OUTCOMES, 0)
    for (token, correct), count in tally.items():
        seen = "seen" if token in vocabulary else "unseen"
        outcomes[f"{seen}_{'right' if correct else 'wrong'}"] += count
    distinct = {token for token, _ in tally}
    overlap = 100 * len(distinct & vocabulary) / len(distinct) if distinct else np.nan
    return {**statistics, **outcomes, "vocabulary": len(vocabulary), "overlap": overlap}


def marked(tokens: Sequence[str], restored: Sequence[str]) -> str:
    """Join the first restored tokens into a text, with each wrong one in «»."""
    words = [
        _readable(output) if output == token else f"«{_readable(output)}»"
        for token, output in zip(tokens, restored, strict=True)
    ]
    return " ".join(words[:SHOWN_TOKENS]) + " …" * (len(words) > SHOWN_TOKENS)


def _readable(token: str) -> str:
    """Remove the sign with which RoBERTa and T5 start a word."""
    return token.lstrip("Ġ▁") or token


def _vocabulary(results: DetectionResults, cell: CellRecord) -> set[str] | None:
    """Return the tokens of a cell's training texts, or None if they were not stored."""
    for output in cell.outputs:
        if output.name == "vocabulary":
            return set().union(*results.run.store.read_columns(output.file)["token"])
    return None


def _examples(
    results: DetectionResults, cell: CellRecord, split: str, place: dict[str, Any], columns: Columns
) -> Iterator[dict[str, Any]]:
    """Yield a few restored texts. They are the same random rows for every model and t."""
    loss = np.full(len(columns["token"]), np.nan)
    wanted = ("reconstruction", split, place["s"], place["t"])
    for output in cell.outputs:
        if (output.name, output.data, output.s, output.options.get("t")) == wanted:
            loss = text_losses(results, results.columns(cell, output))
    for row in sorted(np.random.default_rng(0).permutation(len(loss))[:EXAMPLES]):
        tokens, restored = columns["token"][row], columns["restored"][row]
        texts = {"text": marked(tokens, tokens), "restored": marked(tokens, restored)}
        named = {key: place[key] for key in ("id", "model", "set")}
        yield named | {"row": columns["row"][row], "t": place["t"], **texts, "loss": loss[row]}


def _example_table(examples: list[dict[str, Any]]) -> Table:
    frame = pd.DataFrame(examples)
    text = frame.groupby(["id", "model", "set", "row"], sort=False).ngroup()
    caption = (
        f"{EXAMPLES} random texts of each set, restored by the lowest seed and cut to "
        f"{SHOWN_TOKENS} tokens. Wrong tokens are in «». The loss is that of the whole text."
    )
    ordered = frame.loc[text.sort_values(kind="stable").index].reset_index(drop=True)
    return Table("restored_examples", ordered, caption)


def _statistics(results: DetectionResults, per_seed: pd.DataFrame) -> list[Table | Plot]:
    """Draw and tabulate the counts of `token_statistics`, as the paper's Table 4 does."""
    values = [*_OUTCOMES, "loss", "vocabulary", "overlap"]
    frame = over_seeds(per_seed, KEYS, values)[["id", "model", "t", "set", "seeds", *values]]
    groups, note = panels.split_panels(frame, ["id", "model", "t"])
    figure, all_axes = panel_grid(len(groups), results.layout)
    for axes, (heading, rows) in zip(all_axes, groups, strict=True):
        shares = 100 * rows[list(_OUTCOMES)].div(rows[list(_OUTCOMES)].sum(axis=1), axis=0)
        starts = shares.cumsum(axis=1) - shares
        for name, (label, colour) in _OUTCOMES.items():
            axes.barh(range(len(rows)), shares[name], left=starts[name], color=colour, label=label)
        name_rows(axes, list(rows["set"]), 0.4 * figure.get_figwidth() / columns_of(axes))
        axes.invert_yaxis()
        axes.set(xlabel="Tokens (%)", xlim=(0, 100))
        axes.set_title(heading)
    legend_below(figure)
    caption = (
        "Token occurrences at the t nearest 500, by whether the token was seen in the training "
        "texts and whether it was restored."
    )
    plot = Plot("token_statistics", figure, caption + note)
    caption += " overlap is the percentage of a set's distinct tokens that were seen."
    theirs = quoted(results, 4, ["id", "ood", "model", "t"]).rename(columns={"ood": "set"})
    theirs = theirs.merge(frame[["id", "set"]].drop_duplicates())
    if not theirs.empty:
        frame = pd.concat([frame, theirs.assign(model=theirs["model"] + " (quoted)")])
        caption += (
            " Quoted rows are from Wang et al. 2023, Table 4, which does not say how it counts "
            f"tokens: compare proportions, not counts. {CAVEAT}"
        )
    frame = frame.astype({"seeds": "Int64"}).reset_index(drop=True)
    return [plot, Table(plot.name, frame, caption)]
