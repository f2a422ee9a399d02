"""Writes the first screen of an efficiency study's report."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import pandas as pd

from oodsweep.analysis.content import Summary
from oodsweep.analysis.efficiency.doubt import Doubt
from oodsweep.analysis.efficiency.findings import (
    UNDECIDED,
    factor_text,
    interval_text,
    mean_score,
    tied_on_dev,
)
from oodsweep.analysis.efficiency.labels_needed import Need, about, dev_sentence, need_sentence
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.efficiency.winners import best_per_series
from oodsweep.analysis.prose import counted, listed

_MOST_SETS = 2
_MOST_DOUBTS = 2
_MOST_STATED = 2
"""Up to this many comparisons of a kind get a sentence each, even if none is established."""


def efficiency_summary(
    pool: Pool,
    statistics: Statistics,
    doubts: list[Doubt],
    sharing: list[str],
    at_one_size: list[str],
) -> Summary:
    """Say what the study found, how sure that is, and what to do next.

    With a target, the answer is the labels needed. Without one, it is the best model.

    Args:
        pool: The results.
        statistics: Their comparisons.
        doubts: The reasons for doubt, the gravest first.
        sharing: Sentences that disclose what the cells' searches shared.
        at_one_size: Sentences that compare the series at the same size. They stand in for the
            comparisons of curves where the study has no curves.
    """
    sets = sorted(set(pool.cells["id"]))
    needs = [need for need in statistics.needs if need.id in sets[:_MOST_SETS]]
    answer = list(_needs(pool, needs) if needs else _best(pool, sets[:_MOST_SETS]))
    others = sets[_MOST_SETS:]
    if others:
        answer.append(f"The findings below have {listed(others)}.")
    # At chance, a difference is a preference for one class.
    gains = statistics.robustness[statistics.robustness["seeds"] > 0]
    gains = gains.drop(pool.leads_at_chance(gains).index)
    gains = gains[~pd.MultiIndex.from_frame(gains[["id", "ood"]]).isin(pool.settings_at_chance)]
    answer += _comparisons(pool, statistics.efficiency, gains) if pool.has_curves else at_one_size
    seeds = pool.cells[pool.cells["size"] > 0].groupby(["id", "series", "size"]).size()
    certainty = ["With one seed, nothing here has an interval."]
    if len(seeds) and seeds.max() > 1:
        count = " to ".join(dict.fromkeys(map(str, (seeds.min(), seeds.max()))))
        certainty = [
            f"Intervals allow for the {count} seeds and for the sampling of the test rows."
        ]
    if doubts:
        certainty.append(f"Take care: {'; '.join(d.gist for d in doubts[:_MOST_DOUBTS])}.")
    steps = [*(doubt.remedy for doubt in doubts[:_MOST_DOUBTS]), _next(pool, needs)]
    figure = f"learning-{sets[0]}"
    if not needs and len(gains):
        figure = "curves-{id}-{ood}".format(**gains.iloc[0])
    return Summary(answer, [*certainty, *sharing], steps, figure)


def _needs(pool: Pool, needs: list[Need]) -> Iterator[str]:
    """State in full the need of each ID set's best series, and the others' briefly."""
    for id, (first, *others) in groupby(needs, lambda need: need.id):
        yield need_sentence(pool, first)
        rest = f"Other series: {listed(map(_briefly, others), most=4)}. " * bool(others)
        sentence = (rest + dev_sentence(pool, id)).strip()
        if sentence:
            yield sentence


def _briefly(need: Need) -> str:
    if math.isnan(need.size):
        return f"{need.series} does not reach it"
    return f"{need.series} needs {about(need.size)}{' (extrapolated)' * need.extrapolated}"


def _best(pool: Pool, sets: list[str]) -> Iterator[str]:
    """Name the series and size of each ID set's best model, with their mean test scores."""
    best, key, scale = (
        best_per_series(pool).drop_duplicates("id"),
        ["id", "series", "size"],
        pool.scale,
    )
    means = seed_means(pool.cells.merge(best[key]), key, "id_", scale)
    for row in means[means["id"].isin(sets)].itertuples():
        training = counted(row.size, "example") if row.size else "no training"
        tied = tied_on_dev(best_per_series(pool).query("id == @row.id"))
        mean = "average " * (row.seeds > 1)
        yield (
            f"The best on {row.id} dev is {row.series} with {training}{tied}: its {mean}test "
            f"{scale.title} is {mean_score(row, scale)}."
        )
        models, scores = pool.scores.merge(best.loc[best["id"] == row.id, key]), []
        for own in seed_means(models, ["ood"], "ood_", scale).itertuples():
            notes = [f"{scale.show(own.ood_low)} to {scale.show(own.ood_high)}"] * pd.notna(
                own.ood_low
            )
            if pool.ood_at_chance(models[models["ood"] == own.ood]).mean() > 0.5:
                notes.append("at chance")
            brackets = f" ({'; '.join(notes)})" * bool(notes)
            scores.append(f"{scale.show(own.ood_score)} on {own.ood}{brackets}")
        if scores:
            yield f"Its {mean}OOD {scale.title} is {listed(scores, most=4)}."


def _comparisons(pool: Pool, ratios: pd.DataFrame, gains: pd.DataFrame) -> Iterator[str]:
    """State the few comparisons with the baseline, or of many, those that are established."""
    ratios, gains = ratios[ratios["seeds"] > 1], gains[gains["seeds"] > 1]
    for table, measure, words in [
        (ratios, "sample efficiency", ("is more sample-efficient", "is less sample-efficient")),
        (gains, "robustness at equal ID score", ("is more robust", "is less robust")),
    ]:
        if len(table) <= _MOST_STATED:
            yield from (_comparison(pool, row, measure, words) for row in table.itertuples())
            continue
        sides = [table[table["verdict"] == verdict] for verdict in ("better", "worse")]
        verdicts = [
            f"{series} {word} ({_evidence(pool, part)})"
            for side, word in zip(sides, words, strict=True)
            for series, part in side.groupby("series")
        ]
        if not verdicts:
            why = "it is a tie" if (table["verdict"] == "tie").all() else UNDECIDED
            yield f"Against {pool.baseline}, no difference in {measure} is established: {why}."
            continue
        undecided = sum(map(len, sides)) < len(table)
        rest = f" No other difference in {measure} is established." * undecided
        yield f"Against {pool.baseline}, {listed(verdicts, most=4)}.{rest}"


def _comparison(pool: Pool, row: Any, measure: str, words: tuple[str, str]) -> str:
    """State a row of sample efficiency or of effective robustness, with its interval.

    Args:
        pool: The results.
        row: The row.
        measure: What its table measures.
        words: What to say of a series that is better, and of one that is worse.
    """
    scale = pool.scale
    if hasattr(row, "ratio"):
        show: Callable[[float], str] = factor_text
        fact = f"{pool.baseline} needs {show(row.ratio)} times as many examples as {row.series}"
    else:
        show = scale.show_difference
        fact = (
            f"{row.series} differs from {pool.baseline} by "
            f"{show(row.effective_robustness)}{scale.if_percent(' points')} on {row.ood}"
        )
    verdicts = {"better": f"{row.series} {words[0]}", "worse": f"{row.series} {words[1]}"}
    verdict = (verdicts | {"tie": "a tie"}).get(row.verdict)
    interval = interval_text(row.low, row.high, row.seeds, show)
    return (
        f"For the same {scale.title} on {row.id}, {fact} ({interval}): "
        f"{verdict or f'no difference in {measure} is established'}."
    )


def _evidence(pool: Pool, rows: pd.DataFrame) -> str:
    """Give the sizes of a series' established differences, from either table of them."""
    several_sets, unit = pool.cells["id"].nunique() > 1, pool.scale.if_percent(" points")
    if "ratio" in rows:
        return listed(
            f"ratio {factor_text(r.ratio)}{f' on {r.id}' * several_sets}, 95% interval "
            f"{factor_text(r.low)} to {factor_text(r.high)}"
            for r in rows.itertuples()
        )
    if len(rows) > 2:
        return f"in {len(rows)} settings"
    return listed(
        f"{pool.scale.show_difference(r.effective_robustness)}{unit} on "
        f"{f'{r.id} → ' * several_sets}{r.ood}"
        for r in rows.itertuples()
    )


def _next(pool: Pool, needs: list[Need]) -> str:
    """Advise the next step."""
    if needs and math.isnan(needs[0].size):
        return "To reach the target, add larger sizes, or a stronger model or method."
    if needs and needs[0].extrapolated:
        return f"Check the estimate: add a size of about {about(needs[0].size)}."
    advice = "" if needs else " Set `target` to learn how many labels a score takes."
    return f"Take the best model with `oodsweep export`.{advice}"
