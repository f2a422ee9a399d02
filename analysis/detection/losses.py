"""Shows reconstruction loss by t, s, backbone and length (Wang et al. 2023, Figures 1 to 4)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection.frames import (
    at_defaults,
    nearest_t,
    over_seeds,
    tidy_table,
    typed,
    varying,
)
from oodsweep.analysis.detection.panels import line_plot, set_styles
from oodsweep.analysis.detection.results import DetectionResults, describe_cell
from oodsweep.core.calibration.setting import preference
from oodsweep.core.storage.columns import Columns
from oodsweep.core.storage.manifest import CellRecord, OutputRecord

KEYS = ["id", "model", "size", "noise", "beta", "s", "t", "set"]
LOSS = ("loss", "Reconstruction loss")
_LENGTH_EDGES = np.array([0, 4, *(base << power for power in range(16) for base in (8, 12))])
_FEWEST_TEXTS = 5


def text_losses(results: DetectionResults, columns: Columns) -> np.ndarray:
    """Each text's loss per token: L_d + L_c (equation 7), or L_c alone if the study says so."""
    loss = columns["ce"].astype(np.float64)
    return loss if results.study.score == "ce" else loss + columns["mse"]


def loss_table(results: DetectionResults) -> pd.DataFrame:
    """Tabulate the mean loss over texts, for every diffusion cell, s, t and test set."""
    rows = []
    for cell in sorted(results.cells, key=lambda cell: (cell.id, cell.model, cell.name)):
        for name, output in outputs_named(results, cell, "reconstruction"):
            loss = text_losses(results, results.columns(cell, output)).mean()
            place = {"s": output.s, "t": output.options.get("t"), "set": name, "loss": loss}
            rows.append(describe_cell(cell) | place)
    return typed(rows, [*KEYS[:3], "seed", *KEYS[3:], "loss"]).astype({"loss": "float64"})


def outputs_named(
    results: DetectionResults, cell: CellRecord, spec: str
) -> Iterator[tuple[str, OutputRecord]]:
    """Yield a cell's outputs of one pass on ID test and the OOD sets, each with its set's name.

    They are in the order of set, s and t. Of several that differ only in another option, such as
    `draws`, the first is taken.
    """
    firsts: dict[tuple[int, int, str], OutputRecord] = {}
    for output in (output for output in cell.outputs if output.name == spec):
        firsts.setdefault((output.s or 0, output.options.get("t") or 0, output.data), output)
    found = [firsts[key] for key in sorted(firsts)]
    for name, split in results.test_sets(cell.id).items():
        yield from ((name, output) for output in found if output.data == split)


def losses_section(results: DetectionResults, losses: pd.DataFrame) -> Section:
    """Draw the loss against each thing that varies. `losses` is the result of `loss_table`."""
    if losses.empty:
        return Section("Reconstruction loss")
    styles = set_styles(results)
    means = over_seeds(at_defaults(losses, "size", "noise", "beta"), KEYS, ["loss"])
    items: list[Table | Plot] = []

    def add(name: str, frame: pd.DataFrame, caption: str, x: tuple[str, str], *panels: str) -> None:
        if not frame.empty:
            plot = line_plot(
                name,
                frame,
                caption,
                x=x,
                y=LOSS,
                styles=styles,
                layout=results.layout,
                panels=panels,
            )
            items.extend([plot, tidy_table(name, frame, caption)])

    by_t = varying(at_defaults(means, "s"), "t")
    add("loss_by_t", by_t, "Loss against t.", ("t", "Diffusion step t"), "id", "model")
    by_s = means.loc[nearest_t(means, 500).index.union(nearest_t(means, 700).index)]
    caption = "Loss against s, at the t nearest 500 and 700. Each s is a snapshot of one run."
    add("loss_by_s", varying(by_s, "s"), caption, ("s", "Training steps s"), "id", "model", "t")
    by_model = varying(at_defaults(means, "s", "t"), "model", by=["id"])
    caption = "Loss by backbone. Tokenisers and embeddings differ, so compare the gaps to ID test."
    add("loss_by_backbone", by_model, caption, ("model", "Backbone"), "id")
    items += _by_length(results)
    items.append(
        Table("reconstruction_loss", losses, "The loss of every cell, s and t.", shown=False)
    )
    terms = "Cross-entropy" if results.study.score == "ce" else "MSE plus cross-entropy"
    text = (
        f"{terms} per token, averaged over texts. What a figure does not vary is held at the "
        "largest size and s, and at the noise, β and t nearest the defaults."
    )
    return Section("Reconstruction loss", text, items)


def _by_length(results: DetectionResults) -> list[Table | Plot]:
    """Draw and tabulate the loss in bins of text length, at the default s and t."""
    rows = []
    for cell in results.default_cells(["reconstruction"]):
        outputs = list(outputs_named(results, cell, "reconstruction"))
        steps = {(output.s, output.options.get("t")) for _, output in outputs}
        s, t = min(steps, key=lambda step: (preference("s", step[0]), preference("t", step[1])))
        for name, output in outputs:
            if (output.s, output.options.get("t")) != (s, t):
                continue
            columns = results.columns(cell, output)
            loss, tokens = text_losses(results, columns), columns["tokens"]
            bins = np.searchsorted(_LENGTH_EDGES, tokens)
            for place in np.unique(bins):
                held = bins == place
                row = {"s": s, "t": t, "set": name, "max_tokens": _LENGTH_EDGES[place]}
                row |= {"texts": held.sum(), "tokens": tokens[held].mean()}
                rows.append(describe_cell(cell) | row | {"loss": loss[held].mean()})
    frame = over_seeds(pd.DataFrame(rows), [*KEYS, "max_tokens", "texts", "tokens"], ["loss"])
    caption = "Loss against length in tokens, after truncation, in bins."
    table = tidy_table("loss_by_length", frame, caption)
    drawn = frame[frame["texts"] >= _FEWEST_TEXTS]
    if drawn.empty:
        return [table]
    caption += f" Bins of fewer than {_FEWEST_TEXTS} texts are not drawn."
    x, styles = ("tokens", "Tokens"), set_styles(results)
    return [
        line_plot(
            table.name, drawn, caption, x=x, y=LOSS, styles=styles, layout=results.layout, log=True
        ),
        table,
    ]
