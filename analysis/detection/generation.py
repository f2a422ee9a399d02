"""Measures the fluency and diversity of generated text (Wang et al. 2023, Table 3)."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import ID_TEST, at_defaults, over_seeds
from oodsweep.analysis.detection.paper import CAVEAT, quoted
from oodsweep.analysis.detection.results import DetectionResults, describe_cell
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import panel_grid, series_styles
from oodsweep.core.storage.columns import Columns

GENERATED, REAL = "generated", "real"
SAMPLES = 3
_MEASURES = {"perplexity": "Perplexity", "dist_1": "Dist-1", "dist_2": "Dist-2", "dist_3": "Dist-3"}


def distinct(texts: Iterable[str], n: int) -> float:
    """Dist-n: distinct n-grams over all n-grams of the texts together, from 0 to 1.

    Case and the spacing of punctuation are ignored, since decoding changes both.
    """
    grams: list[tuple[str, ...]] = []
    for text in texts:
        words = re.findall(r"\w+|[^\w\s]", text.lower())
        grams += (tuple(words[start : start + n]) for start in range(len(words) - n + 1))
    return len(set(grams)) / len(grams) if grams else math.nan


def perplexity(nll: np.ndarray, tokens: np.ndarray) -> float:
    """Return exp(Σ nll / Σ tokens), in which every token counts once, however long its text."""
    return math.exp(nll.sum(dtype=np.float64) / tokens.sum()) if tokens.sum() else math.nan


def generation_section(results: DetectionResults, losses: pd.DataFrame) -> Section:
    """Compare generated with real text at each s. `losses` is the result of `loss_table`."""
    rows, samples = [], []
    for cell in results.default_cells(["generation"]):
        outputs = [output for output in cell.outputs if output.name == "generation"]
        for output in sorted(outputs, key=lambda output: output.s or 0):
            columns = results.run.store.read_columns(output.file)
            place = describe_cell(cell) | {"s": output.s}
            rows.append(place | {"text": GENERATED} | _measure(columns, ""))
            samples += [place | {"sample": text} for text in columns["text"][:SAMPLES]]
        rows.append(place | {"s": None, "text": REAL} | _measure(columns, "real_"))
    if not rows:
        return Section("Generation")

    keys = ["id", "model", "size", "seed", "noise", "beta", "s"]
    own = at_defaults(losses[losses["set"] == ID_TEST], "t")[[*keys, "loss"]]
    per_seed = pd.DataFrame(rows).astype({"s": "Int64"}).merge(own, on=keys, how="left")
    frame = over_seeds(per_seed, ["id", "model", "text", "s"], [*_MEASURES, "loss"])
    frame = frame.sort_values(["id", "model", "text", "s"], ignore_index=True)
    plots = [_plot(id_set, part, results.layout) for id_set, part in frame.groupby("id")]
    caption = (
        "Perplexity under the judging model and Dist-n, beside those of real ID test text, with "
        "the ID test loss at the t nearest 700. Repetitive text has a low perplexity too."
    )
    theirs = quoted(results, 3, ["id", "model", "s"])
    theirs = theirs[theirs["id"].isin(frame["id"])]
    if not theirs.empty:
        theirs = theirs.assign(model=theirs["model"] + " (quoted)", text=GENERATED)
        frame = pd.concat([frame, theirs], ignore_index=True).astype({"seeds": "Int64"})
        caption += (
            " Quoted rows are from Wang et al. 2023, Table 3, which gives neither its judge nor "
            f"its number of samples; both change these measures. {CAVEAT}"
        )
    texts = pd.DataFrame(samples)
    texts = texts[texts["seed"] == texts.groupby(["id", "model"])["seed"].transform("min")]
    first = texts[["id", "model", "s", "sample"]].reset_index(drop=True)
    tables = [
        Table("generation", frame, caption),
        Table("generation_samples", first, "The first samples of the lowest seed."),
    ]
    text = "At the largest size, and the noise and β nearest the defaults."
    return Section("Generation", text, [*plots, *tables])


def _measure(columns: Columns, prefix: str) -> dict[str, Any]:
    """Measure the generated texts, or the real ones if `prefix` is `real_`."""
    diversity = {f"dist_{n}": distinct(columns[f"{prefix}text"], n) for n in (1, 2, 3)}
    fluency = perplexity(columns[f"{prefix}nll"], columns[f"{prefix}tokens"])
    return {"perplexity": fluency, **diversity}


def _plot(id_set: str, frame: pd.DataFrame, layout: Layout) -> Plot:
    styles = series_styles(list(frame["model"]))
    generated = frame[frame["text"] == GENERATED]
    figure, all_axes = panel_grid(len(_MEASURES), layout, height=2.2)
    for axes, measure in zip(all_axes, _MEASURES.items(), strict=True):
        panels.draw_lines(axes, generated, ("s", "Training steps s"), measure, styles, "model")
        for value in frame.loc[frame["text"] == REAL, measure[0]].dropna().unique():
            axes.axhline(value, color="#777777", linestyle="--", linewidth=1, label="real text")
    legend_below(figure)
    bars = panels.SPREAD * bool(frame["seeds"].max() > 1)
    caption = f"Text generated after training on {id_set}, beside real text.{bars}"
    return Plot(f"generation_{id_set}", figure, caption)
