"""The report on left-out domains, on shifts, and on what each selection rule gains or loses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oodsweep.analysis.content import Content, Plot, Section, Table
from oodsweep.analysis.efficiency.differences import at_largest_size, difference_text, paired
from oodsweep.analysis.efficiency.panels import MEAN
from oodsweep.analysis.efficiency.pool import Pool, without_repeats
from oodsweep.analysis.intervals import mean_and_margin
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scale import Scale
from oodsweep.analysis.scores import scores_on, sets_tested
from oodsweep.analysis.style import make_room_for_rows, name_rows, new_figure, series_styles

DOMAIN_MEAN = "the mean over domains"
"""The `set` of rows that average the folds of `leave_out`. Their `id` is the entry's name."""
_TITLES = {"oracle": "oracle (an upper bound)"}
_MODEL = ["id", "set", "series", "size", "seed"]
_LEVEL = ["source", "series", "level", "select"]


def scores_by_rule(pool: Pool) -> pd.DataFrame:
    """Return the `replicates` of each cell's score on each test set, under each rule (`select`).

    Rows of left-out domains also have their `source` entry, their `domain`, and a `level` that
    matches the sizes of the folds, whose `all` differ. Each seed that has every domain adds a row
    with their mean.
    """
    rows = []
    for run in pool.runs:
        for cell in run.done:
            choices = {pool.rules[0]: cell.outputs}
            for choice in cell.choices:
                choices[choice.rule] = [*choices.get(choice.rule, []), *choice.outputs]
            for rule, outputs in choices.items():
                model = cell.model_copy(update={"outputs": outputs})
                place = cell.series, cell.size, cell.seed, rule
                rows += [
                    (
                        cell.id,
                        x.ood,
                        *place,
                        x.source,
                        x.domain,
                        scores_on(run, model, x).replicates,
                    )
                    for x in sets_tested(run, cell)
                    if any(output.data == x.data for output in outputs)
                ]
    models = pd.DataFrame(rows, columns=[*_MODEL, "select", "source", "domain", "replicates"])
    models = models.drop_duplicates([*_MODEL, "select"])
    planned = {(cell.id, cell.size) for run in pool.runs for cell in run.manifest.cells}
    levels = {(id, n): sum(x == id and size < n for x, size in planned) for id, n in planned}
    models["level"] = [levels[key] for key in zip(models["id"], models["size"], strict=True)]
    folds = {(x.source, x.domain) for run in pool.runs for x in run.manifest.pairings if x.domain}
    means = [
        own.iloc[0].to_dict()
        | {"id": source, "set": DOMAIN_MEAN, "domain": "mean", "size": round(own["size"].mean())}
        | {"replicates": np.mean(own["replicates"].tolist(), axis=0)}
        for (source, *_), own in models.dropna(subset="domain").groupby([*_LEVEL, "seed"])
        if len(own) == sum(source == other for other, _ in folds)
    ]
    return pd.concat([models, pd.DataFrame(means)], ignore_index=True) if means else models


def shift_content(pool: Pool, models: pd.DataFrame) -> Content:
    """Return the findings and the section on domains, shifts and rules, from `scores_by_rule`."""
    content, items = Content(), list[Table | Plot]()
    domains = domains_table(models, pool.scale)
    for source, own in domains.groupby("id"):
        name = "domains" if domains["id"].nunique() == 1 else f"domains-{source}"
        largest = own[own["level"] == own.groupby("series")["level"].transform("max")]
        caption = f"Each domain of {source} left out in turn, at the largest size."
        items.append(Plot(name, _figure(pool, largest), f"{caption} Lines are 95% intervals."))
        content.summary.answer.extend(_domain_sentence(pool, largest))
    if len(domains):
        caption = "Scores on each left-out domain, their mean, and the worst of them."
        items.append(Table("domains", domains.drop(columns="level"), caption))
    selection = selection_table(pool, models)
    if len(selection):
        caption = f"OOD scores under each rule, minus those under {pool.rules[0]}."
        items.append(Table("selection", selection, caption))
    pairings = (x for run in pool.runs for x in run.manifest.pairings if x.shift)
    shifts = pd.DataFrame(
        {(x.id, x.ood, x.shift) for x in pairings}, columns=["id", "set", "shift"]
    )
    if len(shifts):
        items.append(Table("shifts", shifts.sort_values(["id", "set"]), "How each set was made."))
    content.findings = [*content.summary.answer, *_rule_findings(pool, selection)]
    text = (
        f"Each cell's setting is chosen by {pool.rules[0]}, except where `select` names another "
        "rule. All rules choose among the same trainings, and none reads a test row."
    )
    if "oracle" in pool.rules:
        text += (
            " The oracle reads dev rows of the very set that is tested, so it is an upper bound."
        )
    content.sections.append(Section("Domains, shifts and selection rules", text, items))
    return content


def domains_table(models: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """Average each left-out domain's score over seeds, and add their mean and the worst of them.

    The worst's interval runs from the worst of the domains' cautious ends to the worst of their
    hopeful ones, which are widened for the number of domains, as any might be low by luck.
    """
    rows = []
    for (source, series, level, rule), own in models.dropna(subset="domain").groupby(_LEVEL):
        own = without_repeats(own)
        scores = {
            domain: (part["size"].iloc[0], scale.orient(np.stack(part["replicates"].tolist())))
            for domain, part in own.groupby("domain")
        }
        found, spreads = {}, {}
        for domain in sorted(scores, key=lambda name: name == "mean"):
            size, values = scores[domain]
            mean, margin = mean_and_margin(values)
            hopeful = mean + mean_and_margin(values, max(1, len(scores) - 1))[1]
            found[domain] = size, len(values), mean, mean - margin, mean + margin, hopeful
            spreads[domain] = pd.Series(values[:, 0]).std()
        if "mean" in found:
            mean, low, _, high = np.min([x[2:] for n, x in found.items() if n != "mean"], axis=0)
            found["worst"] = *found["mean"][:2], mean, low, high, high
            domains = (name for name in scores if name != "mean")
            spreads["worst"] = spreads[min(domains, key=lambda name: found[name][2])]
        for domain, (size, seeds, mean, low, high, _) in found.items():
            score = scale.orient(mean), *np.clip(scale.span(low, high), *scale.range)
            names = [series, size, rule, domain]
            rows.append([*names, *score, seeds, rule == "oracle", source, spreads[domain], level])
    columns = ["series", "size", "select", "domain", "score", "low", "high", "seeds"]
    return pd.DataFrame(rows, columns=[*columns, "upper_bound", "id", "sd", "level"])


def selection_table(pool: Pool, models: pd.DataFrame) -> pd.DataFrame:
    """Tabulate what each further rule gains over the first, on each OOD set."""
    models = models[models["set"] != models["id"]]
    is_first = models["select"] == pool.rules[0]
    pairs = models[~is_first].merge(models[is_first], on=_MODEL, suffixes=("", "_base"))
    key = ["id", "set", "series", "size", "select"]
    table = paired(pairs, key, pool.scale)
    scores = pairs.assign(score=[own[0] for own in pairs["replicates"]]).groupby(key)["score"]
    table.insert(len(key), "score", scores.mean().to_numpy())
    return table.assign(upper_bound=table["select"] == "oracle")


def without_single_domains(pool: Pool, table: pd.DataFrame) -> pd.DataFrame:
    """Drop a table's rows of single folds, where it has the mean over them, as sentences do."""
    averaged = set(table.loc[table["set"] == DOMAIN_MEAN, "id"])
    pairings = (x for run in pool.runs for x in run.manifest.pairings)
    return table[~table["id"].isin({x.id for x in pairings if x.source in averaged})]


def _domain_sentence(pool: Pool, domains: pd.DataFrame) -> Iterator[str]:
    """Give each series' mean and worst domain under the first rule."""
    clauses = []
    for series, own in domains[domains["select"] == pool.rules[0]].groupby("series"):
        scores = own.set_index("domain")["score"]
        if "worst" in scores:
            mean, worst = (pool.scale.show(scores[name]) for name in ("mean", "worst"))
            lowest = pool.scale.orient(scores.drop(["mean", "worst"])).idxmin()
            clauses.append(f"{mean} for {series} (at worst {worst}, on {lowest})")
    if clauses:
        yield (
            f"On a domain of {domains['id'].iloc[0]} that training has not seen, the average "
            f"{pool.scale.title} is {listed(clauses, most=4)}, with settings chosen by "
            f"{pool.rules[0]}."
        )


def _rule_findings(pool: Pool, selection: pd.DataFrame) -> Iterator[str]:
    table = at_largest_size(without_single_domains(pool, selection))
    for (id, rule, series), own in table.groupby(["id", "select", "series"]):
        clauses = (f"On {x.set}, {difference_text(x, pool.scale)}." for x in own.itertuples())
        yield (
            f"With {counted(own['size'].iloc[0], 'example')} of {id}, what {series} gains if "
            f"{_TITLES.get(str(rule), rule)} chooses its setting in place of {pool.rules[0]}. "
            + " ".join(clauses)
        )


def _figure(pool: Pool, domains: pd.DataFrame) -> Figure:
    """Draw a panel for each rule, with a row for each domain and a mark for each series."""
    names = sorted(set(domains["domain"]), key=lambda name: (name in ("mean", "worst"), name))
    styles = {n: x for n, x in series_styles(pool.series).items() if n in set(domains["series"])}
    rules = [rule for rule in pool.rules if rule in set(domains["select"])]
    figure = new_figure(
        1.9 + 2.1 * len(rules), 0.9 + len(names) * (0.2 + 0.07 * len(styles)), pool.layout
    )
    panels: Any = figure.subplots(1, len(rules), sharex=True, sharey=True, squeeze=False)[0]
    for axes, rule in zip(panels, rules, strict=True):
        for place, (series, style) in enumerate(styles.items()):
            own = domains[(domains["select"] == rule) & (domains["series"] == series)]
            heights = own["domain"].map(names.index) + 0.6 * ((place + 0.5) / len(styles) - 0.5)
            axes.hlines(heights, own["low"], own["high"], color=style["color"], linewidth=0.9)
            axes.plot(own["score"], heights, linestyle="none", label=series, **style, **MEAN)
        if "mean" in names:
            axes.axhline(names.index("mean") - 0.5, color="#999999", linewidth=0.7)
        label = f"OOD {pool.scale.title}{pool.scale.if_percent(' (%)')}"
        axes.set(title=_TITLES.get(rule, rule), xlabel=label)
        axes.grid(True, axis="x")
    # With two seeds an interval can span the whole range, and may then run off the panel.
    lowest, highest = domains["score"].min(), domains["score"].max()
    reach = max(highest - lowest, 5 * pool.scale.point)
    ends = domains[["low", "score", "high"]].clip(lowest - reach, highest + reach)
    panels[0].set_xlim(pool.scale.limits(ends.min(axis=None), ends.max(axis=None), 0.03))
    lines = name_rows(panels[0], names, 0.25 * figure.get_figwidth())
    make_room_for_rows(figure, (lines + 0.5) * len(names) + 2)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    legend_below(figure)
    return figure
