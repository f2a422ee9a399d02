"""Picks the best models, by their ID dev score alone."""

import pandas as pd

from oodsweep.analysis.content import Section, Table
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import CELL_KEY, Pool
from oodsweep.analysis.scale import Scale

OOD_PREFIX = "ood:"


def best_per_cell(pool: Pool) -> pd.DataFrame:
    """Each cell's winner, with its ID test score and a column `ood:<name>` for each OOD set."""
    names = [name for name in pool.hyperparameters if name in pool.cells]
    chosen = ["trial", *names, "dev_rows", "dev_score", "id_score"]
    frame = pool.cells[["id", "model", "method", "series", "size", "seed", *chosen]]
    for ood, scores in pool.scores.groupby("ood"):
        column = scores[[*CELL_KEY, "ood_score"]].rename(
            columns={"ood_score": f"{OOD_PREFIX}{ood}"}
        )
        frame = frame.merge(column, on=CELL_KEY, how="left")
    return frame


def best_per_series(pool: Pool) -> pd.DataFrame:
    """Return each series' best cell on each ID set, the best series first.

    Cells are ranked by a lower confidence bound of their dev score. On dev sets of one size that is
    the order of the scores. Where `dev_ratio` makes their sizes differ, it keeps a small set from
    winning by luck. Ties go to fewer examples, and then to the lower seed.
    """
    cells = best_per_cell(pool)
    pairs = zip(cells["dev_score"], cells["dev_rows"], strict=True)
    ranked = cells.assign(rank=[-pool.scale.cautious(score, rows) for score, rows in pairs])
    ranked = ranked.sort_values(["id", "rank", "size", "seed", "series"])
    return ranked.drop_duplicates(["id", "series"]).drop(columns="rank").reset_index(drop=True)


def winners_section(pool: Pool) -> Section:
    """Return the report's section with both tables of best models."""
    text = (
        f"Chosen on ID dev; test sets play no part. Scores are {pool.scale.title}"
        f"{pool.scale.if_percent(' in percent')}, each of one model with one seed."
    )
    frame = best_per_cell(pool)
    first = (*CELL_KEY, "id_score", *(x for x in frame.columns if x.startswith(OOD_PREFIX)))
    series = Table(
        "best_per_series", best_per_series(pool), "The best of each series.", leading=first
    )
    cells = Table("best_per_cell", frame, "The best of each cell.", shown=False, leading=first)
    return Section("Best models", text, [series, cells])


def headline(pool: Pool) -> pd.DataFrame:
    """Tabulate each series at its best size for the terminal, with its means over seeds."""
    key = ["id", "series", "size"]
    best = best_per_series(pool)[key]
    on_id = best.merge(seed_means(pool.cells.merge(best), key, "id_", pool.scale))
    frame = on_id[[*key, "seeds"]].astype(str)
    frame["ID test"] = on_id["id_score"].map(pool.scale.show)
    for ood, models in pool.scores.merge(best).groupby("ood"):
        means = best.merge(seed_means(models, key, "ood_", pool.scale), how="left")["ood_score"]
        frame[f"OOD {ood}"] = ["" if pd.isna(mean) else pool.scale.show(mean) for mean in means]
    return frame


def printable(models: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """Shorten `best_per_cell` or `best_per_series` to rounded scores, for a terminal."""
    scores = {"dev_score": "ID dev", "id_score": "ID test"} | {
        column: f"OOD {column.removeprefix(OOD_PREFIX)}"
        for column in models.columns
        if column.startswith(OOD_PREFIX)
    }
    frame = models[CELL_KEY].astype(str)
    for column, title in scores.items():
        frame[title] = ["" if pd.isna(score) else scale.show(score) for score in models[column]]
    return frame
