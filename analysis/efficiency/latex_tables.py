"""The tables that a paper prints of an efficiency study, made from those of the report."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from oodsweep.analysis.efficiency.findings import factor_text
from oodsweep.analysis.efficiency.labels_needed import size_text
from oodsweep.analysis.efficiency.pool import CELL_KEY, Pool, without_repeats
from oodsweep.analysis.efficiency.shifts import DOMAIN_MEAN, without_single_domains
from oodsweep.analysis.paper_table import (
    BOLD,
    SPREAD,
    Cell,
    Entry,
    PaperTable,
    capitalised,
    name_for,
    score,
)
from oodsweep.analysis.prose import counted

_INTERVALS = "Brackets are 95% intervals over seeds and test rows."
_STAR = "A star marks a difference that is established, allowing for all comparisons of its kind."
_RULES = {"id_dev": "ID dev", "ood_dev": "OOD dev", "oracle": "the oracle (an upper bound)"}

Frames = Mapping[str, pd.DataFrame]


def latex_tables(pool: Pool, frames: Frames) -> list[PaperTable]:
    """Make every table that the study has results for. `frames` has the report's, by name."""
    tables = [*_domains(pool, frames)]
    for id_set in sorted(set(pool.cells["id"])):
        tables += [*_scores(pool, frames, id_set), *_groups(pool, frames, id_set)]
    tables += [*_differences(pool, frames), *_comparisons(pool, frames)]
    return [_with_model_in_caption(pool, table) for table in tables]


def _with_model_in_caption(pool: Pool, table: PaperTable) -> PaperTable:
    """Name rows by their method alone, if every series is called `MODEL METHOD` for one model."""
    series = set(zip(pool.cells["series"], pool.cells["method"], strict=True))
    if table.stub != "Method" or not all(name.endswith(f" {method}") for name, method in series):
        return table
    model, *others = {name.removesuffix(f" {method}") for name, method in series}
    if others:
        return table
    methods = dict(series)
    entries = [(block, methods[row], heading, cell) for block, row, heading, cell in table.entries]
    return replace(table, caption=f"{table.caption} The model is {model}.", entries=entries)


def _scores(pool: Pool, frames: Frames, id_set: str) -> Iterator[PaperTable]:
    """Set methods against test sets at each size and, given several sizes, against the sizes."""
    found = [
        (x.size, x.series, f"{id_set} (ID)", score(x.id_score, x.id_sd, pool.scale))
        for x in _rows(pool, frames, "id_means", "size", id=id_set)
    ]
    found += [
        (x.size, x.series, x.ood, score(x.ood_score, x.ood_sd, pool.scale))
        for x in _rows(pool, frames, "ood_means", "size", id=id_set)
    ]
    models = without_repeats(pool.scores[pool.scores["id"] == id_set])
    if models["ood"].nunique() > 1:
        by_seed = models.pivot(index=CELL_KEY, columns="ood", values="ood_score")
        means = by_seed.mean(axis=1, skipna=False).groupby(["size", "series"])
        found += [
            (size, series, "OOD mean", score(own.mean(), own.std(), pool.scale))
            for (size, series), own in means
        ]
    caption = f"{_metric(pool)} with {id_set} as the training set. {SPREAD} {BOLD}"
    name = name_for("scores", id_set, pool.cells["id"])
    yield _by_size(name, caption, found)
    if len({size for size, *_ in found if size}) > 1:
        entries: list[Entry] = [(on, series, f"{n:,}", cell) for n, series, on, cell in found]
        caption = f"{_metric(pool)} by the number of training examples of {id_set}. {SPREAD} {BOLD}"
        yield PaperTable(name.replace("scores", "scores_by_size", 1), caption, "Method", entries)


def _groups(pool: Pool, frames: Frames, id_set: str) -> Iterator[PaperTable]:
    """Set methods against the groups of each test set, and against its pairs of group and label."""
    groups = pool.groups[pool.groups["id"] == id_set]
    for test_set in sorted(set(groups["set"])):
        place = {"id": id_set, "set": test_set}
        where = f"on {test_set}, with {id_set} as the training set. {SPREAD} {BOLD}"
        suffix = name_for("", id_set, pool.cells["id"]) + name_for("", test_set, groups["set"])
        found = [
            (x.size, x.series, str(x.group), score(x.score, x.sd, pool.scale))
            for x in _rows(pool, frames, "group_means", "size", **place)
        ]
        yield _by_size(f"group_means{suffix}", f"{_metric(pool)} by group {where}", found)
        found = [
            (x.size, x.series, f"{x.group}, {x.label}", score(x.score, x.sd))
            for x in _rows(pool, frames, "group_label_means", "size", **place)
        ]
        if found:
            found += _whole_set(pool, id_set, test_set)
            caption = (
                f"Accuracy (%) by group and true label {where} Each seed has its own worst group."
            )
            yield _by_size(f"group_label_means{suffix}", caption, found)


def _whole_set(pool: Pool, id_set: str, test_set: str) -> Iterator[tuple[Any, ...]]:
    """Yield the accuracy on a whole test set and on its worst group, as WILDS reports them."""
    is_id = test_set == id_set
    models = pool.cells if is_id else pool.scores[pool.scores["ood"] == test_set]
    models = without_repeats(models[models["id"] == id_set])
    for metric, heading in {"accuracy": "All rows", "worst_group": "Worst group"}.items():
        column = f"{'id' if is_id else 'ood'}_{metric}"
        for (size, series), own in models.groupby(["size", "series"]) if column in models else ():
            yield size, series, heading, score(own[column].mean(), own[column].std())


def _by_size(name: str, caption: str, found: list[tuple[Any, ...]]) -> PaperTable:
    """Make a table from sizes, series, headings and cells, with a block of rows for each size."""
    if len({series for _, series, *_ in found}) == 1:
        entries = [(series, f"{size:,}", heading, cell) for size, series, heading, cell in found]
        return PaperTable(name, caption, "Training examples", entries)
    entries = [(_size(size), series, heading, cell) for size, series, heading, cell in found]
    return PaperTable(name, caption, "Method", entries)


def _domains(pool: Pool, frames: Frames) -> Iterator[PaperTable]:
    """Set methods against left-out domains, with a block for each rule, as DomainBed does."""
    sources = sorted(set(frames["domains"]["id"])) if "domains" in frames else []
    for source in sources:
        rows = _rows(pool, frames, "domains", id=source)
        entries: list[Entry] = []
        for rule in pool.rules:
            own = [x for x in rows if x.select == rule]
            # The folds' sizes differ where they train on all rows, so their ranks are matched.
            sizes = {x.domain: sorted({y.size for y in own if y.domain == x.domain}) for x in own}
            for x in sorted(own, key=lambda x: sizes[x.domain].index(x.size)):
                level, means = sizes[x.domain].index(x.size), sizes.get("mean", sizes[x.domain])
                size = _size(means[min(level, len(means) - 1)])
                block = f"{size}, chosen by {_RULES.get(rule, rule)}"
                heading = {"mean": "Mean", "worst": "Worst"}.get(x.domain, x.domain)
                entries.append((block, x.series, heading, score(x.score, x.sd, pool.scale)))
        caption = (
            f"{_metric(pool)} on each domain of {source} when training leaves it out. The number "
            f"of examples is a mean over the domains. {SPREAD} {BOLD}"
        )
        yield PaperTable(name_for("domains", source, sources), caption, "Method", entries)


def _differences(pool: Pool, frames: Frames) -> Iterator[PaperTable]:
    """Tabulate the differences from the baseline, and those between selection rules."""
    show, title = pool.scale.show_difference, pool.scale.title
    first_rule = _RULES.get(pool.rules[0], pool.rules[0])
    captions = {
        "differences": f"Each method's {title} minus that of {pool.baseline}",
        "selection": f"The {title} under each selection rule minus that under {first_rule}",
    }
    for name, caption in captions.items():
        if name not in frames:
            continue
        id_sets = sorted(set(without_single_domains(pool, frames[name])["id"]))
        for id_set in id_sets:
            entries: list[Entry] = []
            rows = _rows(pool, frames, name, "size", id=id_set)
            for x in sorted(rows, key=lambda x: x.set != id_set):
                block = _size(x.size)
                if name == "selection":
                    block += f", chosen by {_RULES.get(x.select, x.select)}"
                heading = {id_set: f"{id_set} (ID)", DOMAIN_MEAN: "Mean over domains"}.get(x.set)
                entries.append(
                    (block, x.series, heading or x.set, _estimate(x, "difference", show))
                )
            whole = f"{caption}, with {id_set} as the training set. {_INTERVALS} {_STAR}"
            yield PaperTable(name_for(name, id_set, id_sets), whole, "Method", entries)


def _comparisons(pool: Pool, frames: Frames) -> Iterator[PaperTable]:
    """Tabulate what is read from the curves."""
    scale, baseline = pool.scale, pool.baseline
    entries: list[Entry] = [
        ("", x.series, x.id, _estimate(x, "ratio", factor_text))
        for x in _rows(pool, frames, "sample_efficiency")
    ]
    caption = (
        f"Sample efficiency: the examples that {baseline} needs, divided by those that each method "
        f"needs for the same ID {scale.title}. {_INTERVALS} {_STAR}"
    )
    yield PaperTable("sample_efficiency", caption, "Method", entries)
    entries = [
        (
            f"Trained on {x.id}",
            x.series,
            x.ood,
            _estimate(x, "effective_robustness", scale.show_difference),
        )
        for x in _rows(pool, frames, "effective_robustness", "id")
    ]
    caption = (
        f"Effective robustness: how much better the OOD {scale.title} is than that of {baseline} "
        f"at the same ID {scale.title}. {_INTERVALS} {_STAR}"
    )
    yield PaperTable("effective_robustness", caption, "Method", entries)
    entries = [
        ("", x.series, x.id, _estimate(x, "worth", "{:,.0f}".format))
        for x in _rows(pool, frames, "zero_shot_worth")
    ]
    caption = f"The examples that {baseline} needs to equal each zero-shot model. {_INTERVALS}"
    yield PaperTable("zero_shot_worth", caption, "Method", entries)
    if "correlation" in frames:
        entries = [
            (
                "",
                "All settings" if x.scope == "overall" else f"{x.id} → {x.ood}",
                "Pearson's r",
                _estimate(x, "correlation", "{:+.2f}".format),
            )
            for x in frames["correlation"].itertuples()
        ]
        caption = f"The correlation of sample efficiency with effective robustness. {_INTERVALS}"
        yield PaperTable("correlation", caption, "Setting", entries)
    if "labels_needed" in frames:
        entries = [
            ("", x.series, x.id, _need(pool, x)) for x in _rows(pool, frames, "labels_needed")
        ]
        caption = (
            f"The training labels needed for a test {scale.title} of {pool.target:g}. {_INTERVALS} "
            "A dagger marks an extrapolation, and ≤ the fewest that were tried. A dash stands for "
            "a target or an upper end that is out of reach. The fewest are in bold."
        )
        yield PaperTable("labels_needed", caption, "Method", entries)


def _need(pool: Pool, row: Any) -> Cell:
    """Write a row of `labels_needed` with the digits that the report's sentences have."""
    if pd.isna(row.size):
        return Cell("–")
    own = pool.cells[(pool.cells["id"] == row.id) & (pool.cells["series"] == row.series)]

    def show(size: Any) -> str:
        return "–" if pd.isna(size) else size_text(size, own["size"].min())

    note = "" if pd.isna(row.low) else _interval(show(row.low), show(row.high))
    merit = -float(show(row.size).strip("≤").replace(",", ""))
    return Cell(show(row.size) + "†" * row.extrapolated, note, merit)


def _estimate(row: Any, column: str, show: Callable[[float], str]) -> Cell | None:
    """Write an estimate with its interval, and a star if its verdict is `better` or `worse`."""
    value = getattr(row, column)
    if math.isnan(value):
        return None
    star = "*" * (getattr(row, "verdict", None) in ("better", "worse"))
    note = "" if math.isnan(row.low) else _interval(show(row.low), show(row.high))
    return Cell(show(value) + star, note)


def _interval(low: str, high: str) -> str:
    """Write ` [2.1, 4.0]`, or ` [800; 1,200]` where a number has a comma of its own."""
    return f" [{low}{';' if ',' in low + high else ','} {high}]"


def _rows(pool: Pool, frames: Frames, name: str, *first: str, **where: str) -> list[Any]:
    """Return the rows of a table that have the values `where`, by `first` and then by series."""
    rows: list[Any] = list(frames[name].itertuples()) if name in frames else []
    rows = [x for x in rows if all(getattr(x, key) == value for key, value in where.items())]
    return sorted(
        rows, key=lambda x: (*(getattr(x, k) for k in first), pool.series.index(x.series))
    )


def _size(size: int) -> str:
    return counted(size, "training example") if size else "No training"


def _metric(pool: Pool) -> str:
    scale = pool.scale
    lower = ", where lower is better," * (scale.sign < 0)
    return f"{capitalised(scale.title)}{scale.if_percent(' (%)')}{lower}"
