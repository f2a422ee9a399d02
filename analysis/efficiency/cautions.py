"""Collects the reasons to doubt the numbers of an efficiency study."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from oodsweep.analysis.efficiency.chance import follows_labels
from oodsweep.analysis.efficiency.doubt import Doubt, places
from oodsweep.analysis.efficiency.pool import CELL_KEY, Pool, without_repeats
from oodsweep.analysis.efficiency.precision import precision_doubts
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.efficiency.training import training_doubts
from oodsweep.analysis.efficiency.trivial import trivial_doubts
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scale import Scale

ENOUGH_SEEDS = 3
DEV_FACTOR = 4
"""A dev set of more than this many times the training examples draws a warning."""
MOST_MISS = 2.0
"""The points by which the baseline may miss its own line."""


def efficiency_doubts(pool: Pool, statistics: Statistics) -> list[Doubt]:
    """Return every doubt that applies, the gravest first."""
    trained = pool.cells[pool.cells["size"] > 0]
    informed = trained[follows_labels(trained, "id_")]
    return [
        *training_doubts(pool.runs),
        *trivial_doubts(statistics.trivial, pool.scale, informed.set_index(CELL_KEY).index),
        *_few_seeds(trained),
        *precision_doubts(pool),
        *_at_chance(pool, statistics),
        *_bad_fit(statistics, pool.scale),
        *(_not_compared(statistics) if pool.has_curves else ()),
        *_large_dev(trained),
    ]


def _at_chance(pool: Pool, statistics: Statistics) -> Iterator[Doubt]:
    """Doubt ID scores that guessing reaches, and robustness on OOD sets where models guess."""
    cells = without_repeats(pool.cells)
    low = cells[pool.below_floor(cells)]
    for is_informed, poor in low.groupby(follows_labels(low, "id_")):
        levels = listed(
            f"{pool.scale.show(pool.chance[id, id].level)} on {id}" for id in poor["id"]
        )
        where = places(zip(poor["id"], poor["series"], poor["size"], strict=True))
        left_out = " Lines and effective robustness leave them out." * bool(len(pool.settings))
        state, remedy = "at chance", "Try more examples, more steps or other learning rates."
        if is_informed and pool.runs[0].metric.lowest_over:
            state = "no better than guessing on the worst group"
            remedy = "They do tell the classes apart elsewhere. Try `group_dro` or `last_layer`."
        elif is_informed:
            state = "no better than a constant guess"
            remedy = "They do tell the classes apart, which `metric: matthews` would show."
        yield Doubt(
            f"some models are {state}",
            f"{len(poor):,} of {counted(len(cells), 'model')} {'is' if len(poor) == 1 else 'are'} "
            f"{state}, for {where}: the test {pool.scale.title} is not clearly better than "
            f"what guessing gives, {levels}.{left_out}",
            remedy,
        )
    compared = statistics.robustness[statistics.robustness["seeds"] > 0]
    settings = set(zip(compared["id"], compared["ood"], strict=True))
    remedy = "Do not read a difference there as robustness: it may be a preference for one class."
    hard = sorted(settings & pool.settings_at_chance)
    if hard:
        yield Doubt(
            "no model beats chance on an OOD set",
            f"No model is clearly above chance in {listed(f'{id} → {ood}' for id, ood in hard)}.",
            remedy,
        )
    leads = [r for r in pool.leads_at_chance(compared).itertuples() if (r.id, r.ood) not in hard]
    if leads:
        where = listed(f"{r.series} in {r.id} → {r.ood}" for r in leads)
        yield Doubt(
            "a series leads on an OOD set without beating chance",
            f"The baseline's line is beaten by scores that are not clearly above chance: {where}.",
            remedy,
        )


def _bad_fit(statistics: Statistics, scale: Scale) -> Iterator[Doubt]:
    """Doubt effective robustness where the baseline's own models lie far from its line."""
    used = statistics.robustness.loc[statistics.robustness["seeds"] > 0, ["id", "ood"]]
    fits = statistics.fits.merge(used.drop_duplicates())
    bad, unit = fits[fits["miss"] > MOST_MISS * scale.point], scale.if_percent(" points")
    if len(bad):
        misses = listed(f"{scale.show(r.miss)}{unit} in {r.id} → {r.ood}" for r in bad.itertuples())
        yield Doubt(
            "the baseline's line fits badly",
            f"The line of {bad['series'].iloc[0]} fits badly: its own models miss it by {misses}. "
            "Effective robustness of that size may come from the fit.",
            "Look at the curves, and compare series over a narrower range of `sizes`.",
        )


def _not_compared(statistics: Statistics) -> Iterator[Doubt]:
    """Name the seeds that were left out of a comparison, with the reason."""
    tables = {
        "sample efficiency": pd.concat([statistics.efficiency, statistics.zero_shot]),
        "effective robustness": statistics.robustness,
    }
    measures = defaultdict(list)
    for measure, table in tables.items():
        for row in table[table["seeds_left_out"] > 0].itertuples():
            share = f"{row.seeds_left_out} of {counted(row.seeds + row.seeds_left_out, 'seed')}"
            measures[row.series, row.id, share, row.note].append(measure)
    cases = [
        f"{series} on {id}, for {listed(own)} in {share}: {note}."
        for (series, id, share, note), own in measures.items()
    ]
    if cases:
        more = f" {counted(len(cases) - 6, 'more case')} in the tables' notes." * (len(cases) > 6)
        yield Doubt(
            "some series cannot be compared in every seed",
            f"Not compared with the baseline: {' '.join(cases[:6])}{more}",
            "Widen the range of `sizes`, so that the series' scores overlap.",
        )


def _few_seeds(cells: pd.DataFrame) -> Iterator[Doubt]:
    """Doubt the sizes that have too few seeds for a useful interval."""
    seeds = cells.groupby(["id", "series", "size"], as_index=False)["seed"].count()
    few = seeds[seeds["seed"] < ENOUGH_SEEDS]
    if len(few):
        yield Doubt(
            "there are fewer than three seeds",
            f"There are fewer than three seeds for {listed(few['series'])} on {listed(few['id'])}, "
            f"at {'every size' if len(few) == len(seeds) else 'some sizes'}. One seed gives no "
            "interval and two give a very wide one, while small training sets often vary more "
            "between seeds than between methods.",
            "Give at least three `seeds`.",
        )


def _large_dev(cells: pd.DataFrame) -> Iterator[Doubt]:
    """Doubt small sizes whose winners were chosen with many more labels than they trained on."""
    sentences = [
        f"On {id}, models trained on {listed(f'{size:,}' for size in sorted(part['size']))} "
        f"examples were chosen with many more dev labels, up to {part['dev_rows'].max():,}."
        for id, part in cells[cells["dev_rows"] > DEV_FACTOR * cells["size"]].groupby("id")
    ]
    if sentences:
        yield Doubt(
            "small sizes were tuned with many more dev labels",
            f"{' '.join(sentences)} The sizes do not count those labels.",
            "Set `dev_ratio` to scale the dev set with the training size.",
        )
