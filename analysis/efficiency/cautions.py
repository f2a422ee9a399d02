"""Reasons to doubt the numbers of an efficiency study."""

from collections.abc import Iterator

import pandas as pd

from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scores import METRIC_NAMES

ENOUGH_SEEDS = 3
DEV_FACTOR = 4
"""A dev set of more than this many times the training examples draws a warning."""


def efficiency_warnings(pool: Pool, statistics: Statistics) -> list[str]:
    means = seed_means(pool.cells, ["id", "series", "size"], ["id_"])
    return [
        *_at_chance(pool, means),
        *(_not_compared(statistics) if (pool.cells["size"] > 0).any() else ()),
        *_few_seeds(means[means["size"] > 0]),
        *_large_dev(pool.cells[pool.cells["size"] > 0]),
    ]


def _at_chance(pool: Pool, means: pd.DataFrame) -> Iterator[str]:
    for (id, series), sizes in means.groupby(["id", "series"]):
        chance = pool.chance[id]
        cells = pool.cells[(pool.cells["id"] == id) & (pool.cells["series"] == series)]
        seeds = cells[cells["id_score"] <= chance.ceiling].groupby("size").size()
        places = [
            f"{counted(size, 'example')} ({seeds[size]} of {counted(total, 'seed')})"
            if size
            else "no training"
            for size, total in zip(sizes["size"], sizes["seeds"], strict=True)
            if size in seeds.index
        ]
        if places:
            yield (
                f"{series} is at chance on {id} with {listed(places)}: its test "
                f"{METRIC_NAMES[pool.metric]} is not clearly above the {chance.level:.1f} that "
                "guessing gives."
            )


def _not_compared(statistics: Statistics) -> Iterator[str]:
    tables = {
        "sample efficiency": pd.concat([statistics.efficiency, statistics.zero_shot]),
        "effective robustness": statistics.robustness,
    }
    affected: dict[tuple[str, ...], list[str]] = {}
    for measure, table in tables.items():
        for row in table[table["seeds_left_out"] > 0].itertuples():
            share = f"{row.seeds_left_out} of {counted(row.seeds + row.seeds_left_out, 'seed')}"
            affected.setdefault((row.series, row.baseline, row.id, share, row.note), []).append(
                measure
            )
    for (series, baseline, id, share, note), measures in affected.items():
        yield (
            f"On {id}, {series} is not compared with {baseline} for {listed(measures)} in {share}: "
            f"{note}. A wider range of sizes, with the same seeds, gives more to compare."
        )


def _few_seeds(means: pd.DataFrame) -> Iterator[str]:
    few = means[means["seeds"] < ENOUGH_SEEDS]
    if len(few):
        yield (
            f"There are fewer than three seeds for {listed(few['series'])} on {listed(few['id'])}, "
            f"at {'every size' if len(few) == len(means) else 'some sizes'}. One seed gives no "
            "interval and two give a very wide one, while small training sets often vary more "
            "between seeds than between methods. Add to `seeds`."
        )


def _large_dev(cells: pd.DataFrame) -> Iterator[str]:
    for id, part in cells[cells["dev_rows"] > DEV_FACTOR * cells["size"]].groupby("id"):
        yield (
            f"On {id}, models trained on {listed(f'{size:,}' for size in sorted(part['size']))} "
            f"examples were chosen with many more dev labels, up to {part['dev_rows'].max():,}. "
            "The sizes do not count those labels. Set `dev_ratio` to scale the dev set with the "
            "training size."
        )
