"""Fits baselines without a language model on the same examples, and scores them on dev."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.efficiency.doubt import Doubt, places
from oodsweep.analysis.efficiency.pool import CELL_KEY
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import Scale
from oodsweep.analysis.tables import in_order
from oodsweep.core.metrics import Predictions

_COLUMNS = ["id", "series", "size", "seed", "dev_rows", "dev_score", "majority", "bag_of_words"]


def trivial_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Tabulate each series' first seed at each size, beside the two trivial baselines."""
    rows: dict[tuple[str, str, int], list[object]] = {}
    known: dict[tuple[str, ...], list[float]] = {}
    for run in runs:
        metric = run.metric
        can_guess = not (run.task.pair_is_context or metric.needs_logits)
        for cell in in_order(run.done) if can_guess else ():
            place, digests = (cell.id, cell.series, cell.size), run.subsamples(cell)
            if place in rows or not (cell.size and cell.best and digests):
                continue
            if digests not in known:
                train, dev = map(run.store.read_examples, digests)
                known[digests] = [
                    metric.score(Predictions(guesses, dev)) if guesses else math.nan
                    for guesses in (
                        [run.task.constant_guess(train)] * len(dev),
                        run.task.simple_baseline(train, dev, metric),
                    )
                ]
            rows[place] = [*place, cell.seed, cell.dev_rows, cell.best.dev_score, *known[digests]]
    return pd.DataFrame([rows[place] for place in sorted(rows)], columns=_COLUMNS)


def trivial_doubts(
    table: pd.DataFrame, scale: Scale, informed: Container[tuple[Any, ...]] = ()
) -> Iterator[Doubt]:
    """Doubt the models that a trivial baseline equals.

    The bag of words must lead by more than a standard error of its dev score.

    Args:
        table: The result of `trivial_table`.
        scale: The scale of its scores.
        informed: The `id, series, size, seed` of the models whose predictions follow the labels.
            A tie with a constant guess says nothing against them: both score 0 on their worst
            group, for example, however far their accuracy differs.
    """
    leads = scale.orient(table[["bag_of_words", "majority"]].sub(table["dev_score"], axis=0))
    error = scale.error(table["bag_of_words"].astype(float), table["dev_rows"].astype(float))
    is_informed = np.array([tuple(key) in informed for key in table[CELL_KEY].values], dtype=bool)
    beaten = {
        "bag_of_words": table[leads["bag_of_words"] > error],
        "majority": table[(leads["majority"] > 0) | ((leads["majority"] == 0) & ~is_informed)],
    }
    openings = {
        "bag_of_words": "A bag-of-words model on the same examples beats",
        "majority": "A constant guess does as well as",
    }
    sentences = []
    for name, rows in beaten.items():
        if len(rows):
            worst = table.loc[leads.loc[rows.index, name].idxmax()]
            where = places(zip(rows["id"], rows["series"], rows["size"], strict=True))
            sentences.append(
                f"{openings[name]} {where} (on dev, {scale.show(worst[name])} against "
                f"{scale.show(worst['dev_score'])}{' at worst' * (len(rows) > 1)})."
            )
    if sentences:
        yield Doubt(
            "a trivial baseline does as well as some models",
            " ".join(sentences),
            "Try another method, or a stronger model such as a larger sentence encoder.",
        )
