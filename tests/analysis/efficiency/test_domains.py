"""The table of left-out domains. Run this file for the coverage that the manual gives."""

import sys

import numpy as np
import pandas as pd
import pytest

from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.differences import paired
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.shifts import domains_table
from oodsweep.analysis.lowest import lowest_replicates
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.storage.manifest import ChoiceRecord
from support.efficiency_runs import RunBuilder, balanced, predictions_scoring, tables_of
from support.latex import cells_of, paper_tables

DOMAINS = {"books": 70, "music": 61, "tools": 62}


def planted_domains(folder):
    """`probe` leads by 6 points, and the oracle by 2 more. Each fold has a size of its own."""
    builder = RunBuilder(folder)
    for size, (domain, score) in enumerate(DOMAINS.items(), 99):
        id, test = f"shop-without-{domain}", f"shop-{domain}/test"
        builder.split(f"{id}/test", balanced(id, 200))
        builder.pair(id, f"shop-{domain}", balanced(domain, 200))
        made = {"source": "shop", "domain": domain, "shift": "Natural: a domain."}
        builder.pairings[-1] = builder.pairings[-1].model_copy(update=made)
        for seed in range(3):
            for series, lead in {"tuned": 0, "probe": 5.5 + seed / 2}.items():
                own = score + lead + seed - 1
                builder.cell(
                    "x", size, seed, {test: predictions_scoring(own + 2, 200)}, id=id + series
                )
                oracle = ChoiceRecord(rule="oracle", trial=0, outputs=builder.cells.pop().outputs)
                guesses = {test: own, f"{id}/test": 80}
                guesses = {name: predictions_scoring(x, 200) for name, x in guesses.items()}
                builder.cell(series, size, seed, guesses, id=id, choices=[oracle])
    return efficiency_content(Pool([Run(builder.save(select=["id_dev", "oracle"]))]))


def test_domains_are_averaged_and_compared_across_folds_of_different_sizes(tmp_path):
    content = planted_domains(tmp_path)
    tables = tables_of(content)
    tuned = tables["domains"].query("series == 'tuned' and select == 'id_dev'").set_index("domain")
    expected = DOMAINS | {"mean": np.mean([*DOMAINS.values()]), "worst": 61}
    assert tuned["score"].to_dict() == pytest.approx(expected)
    assert tuned["low"]["worst"] == tuned["low"].min()
    assert tuned["high"]["worst"] > tuned["high"]["music"]
    assert tables["differences"].query("id == 'shop'")["difference"].item() == pytest.approx(6)
    assert tables["selection"].query("id == 'shop'")["difference"].tolist() == pytest.approx([2, 2])
    printed = cells_of(paper_tables(content)["domains"])
    block = "100 training examples, chosen by"
    row = [printed[f"{block} ID dev", "tuned", name] for name in ("books", "Mean", "Worst")]
    assert row == ["70.0±1.0", "64.3±1.0", "61.0±1.0"]
    assert printed[f"{block} the oracle (an upper bound)", "probe", "music"] == "69.0±1.5"
    assert "at worst 61.0, on music" in content.summary.answer[0]
    assert all("upper bound" in text for text in content.findings if "oracle" in text)


def coverage(studies):
    """How often each interval covers the truth, with three seeds on four domains that are equal.

    Seeds differ by a point, and share which of 300 rows are hard. A second series is 3 better.
    """
    rng, hits = np.random.default_rng(0), []
    for _ in range(studies):
        hardness = rng.random((4, 300))
        levels = 0.7 + rng.normal(0, 0.01, (2, 3, 4, 1)) + np.reshape([0, 0.03], (2, 1, 1, 1))
        is_right = (hardness + rng.normal(0, 0.05, (2, 3, 4, 300))) % 1 < levels
        base, other = np.apply_along_axis(lowest_replicates, -1, is_right, [0] * 300)
        rows = [
            (domain, own)
            for seed in base
            for domain, own in zip([*"abcd", "mean"], [*seed, seed.mean(axis=0)], strict=True)
        ]
        models = pd.DataFrame(rows, columns=["domain", "replicates"])
        names = dict.fromkeys(["source", "series", "level", "select", "size"], 1)
        found = domains_table(models.assign(**names), PERCENT).set_index("domain")
        pairs = pd.DataFrame({"replicates": [*other[:, 0]], "replicates_base": [*base[:, 0]]})
        gap = paired(pairs.assign(id=1), ["id"], PERCENT).iloc[0]
        truths = [(found.loc["mean"], 70), (found.loc["worst"], 70), (gap, 3)]
        hits.append([row["low"] <= truth <= row["high"] for row, truth in truths])
    return dict(zip(["mean", "worst", "difference"], 100 * np.mean(hits, axis=0), strict=True))


def test_the_intervals_of_the_mean_the_worst_and_a_difference_cover():
    assert min(coverage(80).values()) >= 93


if __name__ == "__main__":
    print(coverage(int(sys.argv[1])))
