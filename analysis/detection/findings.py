"""What a reader should take from a detection run, and what should make them doubt it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.detection.results import DETECTOR, SETTING, DetectionResults, describe
from oodsweep.core.calibration import BASELINES, ENSEMBLE, Calibrated, ood_dev_split

CLOSE = 2.0
"""The AUROC points within which a baseline is about as good as the winner."""
_LISTED = 6


def headline(results: DetectionResults) -> pd.DataFrame:
    """The selected settings with their means over OOD sets and seeds, best first."""
    ranking = results.ranking
    settings = [_setting_text(results, results.seeds_of(r)) for r in ranking.to_dict("records")]
    frame = ranking.assign(setting=pd.Series(settings, dtype="str"))
    return frame[[*DETECTOR, "setting", "auroc", "far95"]].round(2)


def findings(results: DetectionResults) -> Iterator[str]:
    for id_set, ranking in results.ranking.groupby("id"):
        best = ranking.iloc[0]
        sets = len(results.ood_sets(id_set))
        yield (
            f"With {id_set} as ID, the highest test AUROC, as a mean over {sets} OOD "
            f"set{'s' * (sets > 1)}, is that of {_name(results, best)}: {best['auroc']:.1f}, "
            f"with FAR95 {best['far95']:.1f}."
        )
        ood_dev = ood_dev_split(results.run.manifest, id_set)
        if ood_dev is None:
            continue
        leaders = ranking[np.isclose(ranking["dev_auroc"], ranking["dev_auroc"].max(), 0, 1e-9)]
        first = leaders.iloc[0]
        dev = f"AUROC {first['dev_auroc']:.1f} on {id_set}/dev against {ood_dev}"
        if len(leaders) > 1:
            # In order of name: the order of the ranking would let test scores break the tie.
            names = sorted(_name(results, row) for row in leaders.to_dict("records"))
            yield f"Dev data recommends no single detector: {_listed(names)} all have {dev}."
        else:
            caveat = " Its weights were fitted on that data, which favours it there."
            yield (
                f"Dev data recommends {_name(results, first)}, with {dev}; its test AUROC is "
                f"{first['auroc']:.1f}.{caveat * (first['detector'] == ENSEMBLE)}"
            )
    if results.selected:
        yield selection_rule(results)


def selection_rule(results: DetectionResults) -> str:
    """How the settings came to be selected."""
    defaults = (
        "the values nearest the defaults (word noise, β from 0.0001 to 0.02, the largest s, "
        "t = 700, λ = 0.99)"
    )
    if results.study.ood_dev is None:
        weights = ", and the ensemble's weights are equal" * results.study.ensemble
        return (
            f"The study has no ood_dev, so no detector is recommended, each one uses {defaults}"
            f"{weights}."
        )
    reasons = Counter(each.reason for each in results.selected if each.detector != ENSEMBLE)
    choices = reasons["ood_dev"] + reasons["tie"]
    if not choices:
        return "Each detector has one setting, so there was none to choose."
    rule = "Settings were chosen by the AUROC of ID dev against ood_dev, never on test data."
    if reasons["tie"]:
        rule += f" {reasons['tie']} of {choices} choices were ties there, and went to {defaults}."
    return rule


def warnings(results: DetectionResults) -> Iterator[str]:
    cells = results.run.manifest.cells
    if results.selected and (missing := len(cells) - len(results.run.done)):
        yield (
            f"{missing} of {len(cells)} cells have no result. Selected settings, ensembles and "
            "means over seeds use only the others, and may change."
        )
    for id_set, ranking in results.ranking.groupby("id"):
        by_set = results.by_set[results.by_set["id"] == id_set]
        yield from _inverted(results, id_set, by_set)
        trained = ranking[~ranking["detector"].isin(BASELINES)]
        if not trained.empty:
            yield from _trivial(results, trained.iloc[0], by_set)


def _inverted(results: DetectionResults, id_set: str, by_set: pd.DataFrame) -> Iterator[str]:
    inverted = by_set[by_set["auroc"] < 50].sort_values("auroc", kind="stable")
    cases = [
        f"{_name(results, row)} on {row['ood']} ({row['auroc']:.1f})"
        for row in inverted.to_dict("records")
    ]
    if cases:
        yield (
            f"With {id_set} as ID, AUROC is below 50 for {_listed(cases)}: there, OOD text looks "
            "more like ID than ID text does."
        )


def _trivial(results: DetectionResults, winner: pd.Series, by_set: pd.DataFrame) -> Iterator[str]:
    own = by_set[(by_set[DETECTOR] == winner[DETECTOR]).all(axis=1)].set_index("ood")["auroc"]
    for baseline, rows in by_set[by_set["detector"].isin(BASELINES)].groupby("detector"):
        size = min(rows["size"], key=lambda size: abs(size - winner["size"]))
        theirs = rows[rows["size"] == size].set_index("ood")["auroc"]
        if baseline == "length":  # Text that is always shorter than ID is as easy to spot.
            theirs = theirs.where(theirs >= 50, 100 - theirs)
        lead = f"With {winner['id']} as ID, {baseline} alone is about as good as"
        lead += f" {_name(results, winner)}, or better"
        if theirs.mean() >= winner["auroc"] - CLOSE:
            yield (
                f"{lead}: mean AUROC {theirs.mean():.1f} against {winner['auroc']:.1f}. This "
                "benchmark says little about what a model adds."
            )
        elif easy := [ood for ood in own.index if theirs[ood] >= own[ood] - CLOSE]:
            cases = [f"{ood} ({theirs[ood]:.1f} against {own[ood]:.1f})" for ood in easy]
            yield f"{lead}, on {_listed(cases)}."


def _name(results: DetectionResults, row: Any) -> str:
    label = results.label(row["model"], row["detector"])
    sizes = results.ranking.loc[results.ranking["id"] == row["id"], "size"]
    return f"{label} at size {row['size']:,}" if sizes.nunique() > 1 else label


def _listed(items: list[str]) -> str:
    if len(items) > _LISTED:
        items = [*items[:_LISTED], f"{len(items) - _LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _setting_text(results: DetectionResults, seeds: list[Calibrated]) -> str:
    """Such as `s=1000 t=700 λ=0.9`; noise and β only where the study has several."""
    parts = []
    for column in SETTING:
        values = {describe(each)[column] for each in seeds}
        fixed = column in ("noise", "beta") and results.table[column].nunique() < 2
        if values != {None} and not fixed:
            symbol = {"beta": "β", "lambda": "λ"}.get(column, column)
            parts.append(f"{symbol}={values.pop() if len(values) == 1 else 'varies'}")
    return " ".join(parts)
