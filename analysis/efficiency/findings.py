"""States the results of an efficiency study in plain sentences."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from oodsweep.analysis.efficiency.labels_needed import dev_sentence, need_sentence
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import CELL_KEY, Pool
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.efficiency.winners import OOD_PREFIX, best_per_series
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scale import PERCENT, Scale

UNDECIDED = "there is too little evidence to tell"


def efficiency_findings(pool: Pool, statistics: Statistics) -> list[str]:
    """Return every result: the labels needed, then each ID set's, then the correlation."""
    scale = pool.scale
    means = seed_means(pool.cells, ["id", "series", "size"], "id_", scale)
    findings = [need_sentence(pool, need) for need in statistics.needs]
    findings += filter(None, (dev_sentence(pool, id) for id in pool.floors if statistics.needs))
    guessed = pool.leads_at_chance(statistics.robustness).index
    for id, best in best_per_series(pool).groupby("id"):
        findings.append(_best(best.iloc[0], scale, tied_on_dev(best)))
        findings += _by_label(pool, best.iloc[0])
        findings += _growth(means[(means["id"] == id) & (means["series"] == pool.baseline)], scale)
        for series in pool.series if pool.has_curves else ():
            findings += [_ratio(row, scale) for row in _of(statistics.efficiency, id, series)]
            findings += [_worth(row, scale) for row in _of(statistics.zero_shot, id, series)]
            rows = _of(statistics.robustness, id, series)
            if rows:
                opening = (
                    f"Robustness of {series} against {pool.baseline}, at equal {id} {scale.title}."
                )
                sentences = [
                    opening,
                    *(_robustness(row, row.Index in guessed, scale) for row in rows),
                ]
                own = statistics.robustness_by_seed
                if own[(own["id"] == id) & (own["series"] == series)]["models_at_chance"].any():
                    sentences.append("Its models at chance are left out.")
                if _of(statistics.zero_shot, id, series) and any(row.seeds > 1 for row in rows):
                    sentences.append("Only the baseline varies between these seeds.")
                findings.append(" ".join(sentences))
    if len(statistics.efficiency) and pool.has_curves:
        findings += _correlations(statistics.correlation)
    return findings


def _of(table: pd.DataFrame, id: object, series: str) -> list[Any]:
    """Return the rows of a table for one ID set and series."""
    return list(table[(table["id"] == id) & (table["series"] == series)].itertuples())


def _best(model: pd.Series, scale: Scale, tied: str) -> str:
    """Describe the model that is best on ID dev, from its row of `best_per_series`."""
    training = f"trained on {counted(model['size'], 'example')} with seed {model['seed']}"
    scores = [f"{scale.show(model['id_score'])} on the {model['id']} test set"] + [
        f"{scale.show(score)} on {str(column).removeprefix(OOD_PREFIX)}"
        for column, score in model.dropna().items()
        if str(column).startswith(OOD_PREFIX)
    ]
    return (
        f"The best model on {model['id']} dev is {model['series']}, "
        f"{training if model['size'] else 'with no training'}{tied}. "
        f"That one model's {scale.title} is {listed(scores, most=len(scores))}."
    )


def tied_on_dev(best: pd.DataFrame) -> str:
    """A remark that names the series that equal the first of an ID set's `best_per_series`."""
    first, others = best.iloc[0], best.iloc[1:]
    tied = others.loc[others["dev_score"] == first["dev_score"], "series"]
    return f", in a tie with {listed(tied)}" * bool(len(tied))


def mean_score(row: Any, scale: Scale) -> str:
    """Write a row of ID means as `72.1 (95% interval 70.0 to 74.2 over 3 seeds)`."""
    interval = interval_text(row.id_low, row.id_high, row.seeds, scale.show)
    return f"{scale.show(row.id_score)} ({interval})"


def _by_label(pool: Pool, model: pd.Series) -> Iterator[str]:
    """Give a model's accuracy by label and group, on the sets with at most three labels."""
    own = pool.group_labels[(pool.group_labels[CELL_KEY] == model[CELL_KEY]).all(axis=1)]
    for name, part in own.groupby("set"):
        labels = [
            f"on {label} rows, "
            + listed(f"{PERCENT.show(r.score)} for {r.group}" for r in rows.itertuples())
            for label, rows in part.groupby("label")
        ]
        if len(labels) <= 3:
            yield f"That model's accuracy on {name}, by label and group: {'; '.join(labels)}."


def _growth(means: pd.DataFrame, scale: Scale) -> Iterator[str]:
    """Say how a series' mean score changes from its smallest size to its largest."""
    if len(means) > 1:
        first, last = means.iloc[[0, -1]].itertuples()
        ends = (f"{mean_score(x, scale)} with {counted(x.size, 'example')}" for x in (first, last))
        subject = f"The average {first.id} test {scale.title} of {first.series}"
        yield f"{subject} goes from {' to '.join(ends)}."


def _ratio(row: Any, scale: Scale) -> str:
    """State a row of the table of sample efficiency."""
    if not row.seeds:
        return (
            f"The sample efficiency of {row.series} and {row.baseline} on {row.id} cannot be "
            f"compared: {row.note}."
        )
    span = " to ".join(dict.fromkeys(map(scale.show, [row.id_from, row.id_to])))
    verdict = _verdict(
        row, 1, f"{row.series} is more sample-efficient", f"{row.series} is less sample-efficient"
    )
    return (
        f"For the same {row.id} {scale.title} ({span}), {row.baseline} needs "
        f"{factor_text(row.ratio)} times as many examples as {row.series} "
        f"({_evidence(row, factor_text)}){verdict}."
    )


def _worth(row: Any, scale: Scale) -> str:
    """State how many examples a zero-shot model is worth."""
    if not row.seeds:
        return (
            f"How many {row.id} examples {row.baseline} needs to equal {row.series} cannot be "
            f"given: {row.note}."
        )
    return (
        f"With no training, {row.series} scores {scale.show(row.id_from)} {scale.title} on "
        f"{row.id}. To equal it, {row.baseline} needs about {row.worth:,.0f} examples "
        f"({_evidence(row, '{:,.0f}'.format)})."
    )


def _robustness(row: Any, guessed: bool, scale: Scale) -> str:
    """State a row of effective robustness. `guessed` marks a series that leads at chance."""
    if not row.seeds:
        return f"On {row.ood} it cannot be compared: {row.note}."
    ahead = "it is ahead, but at chance there" if guessed else "it is more robust"
    show = scale.show_difference
    return (
        f"On {row.ood} the difference is {show(row.effective_robustness)}"
        f"{scale.if_percent(' points')} "
        f"({_evidence(row, show)}){_verdict(row, 0, ahead, 'it is less robust')}."
    )


def _correlations(table: pd.DataFrame) -> Iterator[str]:
    if table.empty:
        return
    *settings, overall = table.itertuples()
    subject = "correlation between sample efficiency and effective robustness"
    if not overall.seeds:
        yield f"The {subject} cannot be given: {overall.note}."
        return
    interval = interval_text(overall.low, overall.high, overall.seeds, "{:+.2f}".format)
    verdict = _verdict(
        overall,
        0,
        "among these series, the more efficient are the more robust",
        "among these series, the more efficient are the less robust",
        "correlation",
    )
    finding = (
        f"Over {counted(overall.comparisons, 'comparison')} with the baseline, the {subject} is "
        f"{overall.correlation:+.2f} ({interval}){verdict}."
    )
    known = [row for row in settings if row.seeds]
    if len(known) > 1:
        ordered = sorted(known, key=lambda row: row.correlation)
        ends = (f"{r.correlation:+.2f} ({r.id} → {r.ood})" for r in (ordered[0], ordered[-1]))
        finding += f" By setting it runs from {' to '.join(ends)}."
    yield finding


def _evidence(row: Any, show: Callable[[float], str]) -> str:
    """Write an estimate's interval, and the seeds that were left out of it."""
    text = interval_text(row.low, row.high, row.seeds, show)
    if row.seeds_left_out:
        text += f"; {counted(row.seeds_left_out, 'seed')} left out, as {row.note}"
    return text


def interval_text(low: float, high: float, seeds: int, show: Callable[[float], str]) -> str:
    """Write an interval, or why there is none."""
    if not math.isnan(low):
        return f"95% interval {show(low)} to {show(high)} over {seeds} seeds"
    if seeds == 1:
        return "one seed, so no interval can be given"
    return f"the same in all {seeds} seeds, so no interval can be given"


def _verdict(row: Any, neutral: float, above: str, below: str, effect: str = "difference") -> str:
    """Return the clause `above` or `below` if the estimate is clearly on that side of `neutral`."""
    verdict = getattr(row, "verdict", None)  # A single estimate has none: its interval decides.
    if verdict == "tie":
        return ": a tie"
    if math.isnan(row.low):
        return ""
    if row.low <= neutral <= row.high:
        return f": the interval includes “no {effect}”, so {UNDECIDED}"
    if verdict == "undecided":
        return f": given the number of comparisons, {UNDECIDED}"
    return f": {above if row.low > neutral else below}"


def factor_text(value: float) -> str:
    """Write a ratio with as many digits as its size calls for."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"
