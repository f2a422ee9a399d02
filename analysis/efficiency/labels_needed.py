"""Estimates how many labels each series needs to reach the study's target."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oodsweep.analysis.efficiency.extrapolation import ScoreCurve, score_curve
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.tracks import tracks_of

AT_SMALLEST = "reached at the smallest size, so fewer may do"
OPEN_ABOVE = "the interval has no upper end"
UNLIKELY = "more labels are unlikely to reach it"
NOT_IN_SIGHT = "the fitted curve does not reach it, though its interval may"
NO_FIT = "not reached, and a curve needs three sizes above chance"
UNTRAINED = "not reached, and the series takes no labels"


@dataclass(frozen=True)
class Need:
    """The training labels with which one series reaches the target on one ID set.

    `size` is the estimate, and `low` and `high` bound its 95% interval. Each is NaN where the
    target is not reached, and `note` then says why.
    """

    id: str
    series: str
    size: float
    low: float
    high: float
    note: str
    curve: ScoreCurve | None
    """None for a series without training."""
    score: float
    """The mean oriented score at the largest size that was measured."""

    @property
    def extrapolated(self) -> bool:
        """Whether the size, or the verdict that there is none, comes from the fitted curve."""
        curve = self.curve
        return curve is not None and curve.is_extended and not self.size <= curve.largest


def labels_needed(pool: Pool) -> list[Need]:
    """Return each series' need, by ID set and with the least first. Empty without a target."""
    if pool.target is None:
        return []
    needs, scale, target = [], pool.scale, pool.scale.orient(pool.target)
    for (id,), setting in tracks_of(pool.cells, ["id"], scale).items():
        for series, seeds in setting.items():
            first = next(iter(seeds.values()))
            if first.sizes.all():
                needs.append(_need(id, series, score_curve(seeds, pool.floors[id], scale), target))
                continue
            score = float(first.id[0, 0])
            size, note = (0, "") if score >= target else (math.nan, UNTRAINED)
            needs.append(Need(id, series, size, math.nan, math.nan, note, None, score))
    return sorted(needs, key=lambda n: (n.id, np.nan_to_num(n.size, nan=np.inf), -n.score))


def _need(id: str, series: str, curve: ScoreCurve, target: float) -> Need:
    size, low, high = curve.size_for(target)
    has_band = not np.isnan(curve.high).all()
    if not math.isnan(size):
        open_above = has_band and math.isnan(high)
        note = AT_SMALLEST if size == curve.sizes[0] else OPEN_ABOVE if open_above else ""
    elif not curve.is_extended:
        note = NO_FIT
    else:
        note = UNLIKELY if curve.high[-1] < target else NOT_IN_SIGHT
    return Need(id, series, size, low, high, note, curve, curve.last_score)


def labels_table(pool: Pool, needs: list[Need]) -> pd.DataFrame:
    """Tabulate the needs as `labels_needed.csv`."""
    rows = [
        [n.id, n.series, pool.target, n.size, n.low, n.high, n.extrapolated, n.note] for n in needs
    ]
    columns = ["id", "series", "target", "size", "low", "high", "extrapolated", "note"]
    whole = dict.fromkeys(["size", "low", "high"], "Int64")
    table = pd.DataFrame(rows, columns=columns).astype(whole | {"target": "float64"})
    with_dev = [need.size + dev_labels(pool, need) for need in needs]
    return table.assign(size_with_dev=pd.array(with_dev, dtype="Int64"))


def dev_labels(pool: Pool, need: Need) -> float:
    """The dev labels that the series' settings were chosen with, at the size that it needs."""
    cells = pool.cells[(pool.cells["id"] == need.id) & (pool.cells["series"] == need.series)]
    if not need.size > 0:
        return 0
    by_size = cells.groupby("size")["dev_rows"].max()
    return math.ceil(np.interp(need.size, by_size.index, by_size))


def need_sentence(pool: Pool, need: Need) -> str:
    """State a need, or what is known if the target is not reached."""

    def show(*oriented: float) -> str:
        return " to ".join(map(pool.scale.show, pool.scale.span(*oriented)))

    bound = "at most " if pool.scale.sign < 0 else ""
    goal, curve = f"{bound}{pool.target:g} {pool.scale.title} on {need.id}", need.curve
    if curve is None:
        verb = "reaches" if need.size == 0 else "does not reach"
        return f"With no training, {need.series} {verb} {goal}: it scores {show(need.score)}."
    measured = f"{show(need.score)} with {curve.largest:,} labels"
    if need.note == NO_FIT:
        return (
            f"{need.series} does not reach {goal}: it scores {measured}. To look further, a curve "
            "needs three sizes above chance."
        )
    if math.isnan(need.size):
        band = "" if math.isnan(curve.low[-1]) else show(curve.low[-1], curve.high[-1])
        lead = f"{need.series} is not expected to reach {goal}, though it may"
        if need.note == UNLIKELY:
            lead = f"More labels are unlikely to bring {need.series} to {goal}"
        return (
            f"{lead}: it scores {measured}, and its curve, extrapolated to {curve.sizes[-1]:,.0f}, "
            f"gives {show(curve.mean[-1])} ({f'95% interval {band}' if band else 'no interval'})."
        )
    amount = _amount(pool, need)
    with_dev = f" With dev labels, that is about {about(need.size + dev_labels(pool, need))}."
    if need.note == AT_SMALLEST:
        return (
            f"{need.series} reaches {goal} with {amount}, the fewest that were tried "
            f"({_interval(need, curve)}).{with_dev}"
        )
    beyond = f" This is extrapolated from {measured}." * need.extrapolated
    sentence = f"{need.series} needs about {amount} to reach {goal} ({_interval(need, curve)})."
    return sentence + beyond + with_dev


def dev_sentence(pool: Pool, id: str) -> str:
    """Say how many dev labels an ID set's models had on top of their training labels."""
    cells = pool.cells[(pool.cells["id"] == id) & (pool.cells["size"] > 0)]
    if cells.empty:
        return ""
    rows = " to ".join(dict.fromkeys(f"{n:,}" for n in cells["dev_rows"].agg(["min", "max"])))
    return f"Settings on {id} were chosen with {rows} dev labels, besides those trained on."


def about(size: float) -> str:
    """Write a size with two significant digits, which is all that its interval supports."""
    return f"{float(f'{size:.2g}'):,.0f}"


def size_text(size: float, fewest: int) -> str:
    """Write a size for a table: as `about` does, or as `≤32` if 32 were the fewest tried."""
    return about(size) if size > fewest else f"≤{fewest:,}" if fewest else "0"


def _amount(pool: Pool, need: Need) -> str:
    """Write the labels needed, also for each class if the study counts `shots`."""
    count = f"{need.size:,.0f}" if need.note == AT_SMALLEST else about(need.size)
    cells = pool.cells[(pool.cells["id"] == need.id) & pool.cells["shots"].notna()]
    if cells.empty:
        return f"{count} labels"
    classes = (cells["size"] / cells["shots"]).max()
    return f"{count} labels ({math.ceil(need.size / classes - 1e-9):,} a class)"


def _interval(need: Need, curve: ScoreCurve) -> str:
    """Write the interval of a need, either of whose ends may be open."""
    if np.isnan(curve.high).all():
        return "one seed, so no interval" if curve.seeds == 1 else "no interval can be given"
    low = about(need.low) if need.low > curve.sizes[0] else f"{curve.sizes[0]:,.0f} or fewer"
    if math.isnan(need.high):
        return f"95% interval from {low}, with no upper end within {curve.sizes[-1]:,.0f}"
    if need.high == curve.sizes[0]:
        return "at 95% confidence"
    marked = ", the upper end extrapolated" * (need.size <= curve.largest < need.high)
    return f"95% interval {low} to {about(need.high)}{marked}"
