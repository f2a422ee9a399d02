"""States what a reader should take from a detection run, and what should make them doubt it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from oodsweep.analysis.detection.results import DETECTOR, DetectionResults, describe
from oodsweep.analysis.detection.uncertainty import CLOSE, LEADS, TIE, Uncertainty
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.calibration import BASELINES, ENSEMBLE, Calibrated
from oodsweep.core.calibration.conformal import Guarantee
from oodsweep.core.calibration.setting import AXES


def headline(results: DetectionResults) -> pd.DataFrame:
    """Tabulate the selected settings for the terminal, with means over OOD sets and seeds."""
    ranking = results.ranking
    settings = [_setting_text(results, results.seeds_of(r)) for r in ranking.to_dict("records")]
    frame = ranking.assign(setting=pd.Series(settings, dtype="str"))
    scores = frame[["auroc", "far95"]].map(lambda value: float(PERCENT.show(value)))
    return frame[[*DETECTOR, "setting"]].join(scores)


def findings(results: DetectionResults, uncertainty: Uncertainty) -> Iterator[str]:
    """Yield each ID set's best and recommended detector, and then how settings were chosen."""
    for id_set, ranking in results.ranking.groupby("id"):
        best, recommended = ranking.iloc[0], results.recommended[id_set]
        sets = counted(len(results.ood_sets(id_set)), "OOD set")
        yield " ".join(
            [
                f"With {id_set} as ID, the highest test AUROC, as a mean over {sets}, is that of "
                f"{name_of(results, best)}: {PERCENT.show(best['auroc'])}, with FAR95 "
                f"{PERCENT.show(best['far95'])}.",
                *lead_of(results, uncertainty, id_set),
            ]
        )
        name = name_of(results, describe(recommended.detector))
        kind = "default" if recommended.by_default else "recommended"
        yield f"For {id_set}, the {kind} detector is {name}. {recommended.reason}"
    if results.selected:
        yield selection_rule(results)


def lead_of(results: DetectionResults, uncertainty: Uncertainty, id_set: str) -> list[str]:
    """Say which rivals the best detector on test is not shown to beat, or else its lead."""
    best = results.ranking[results.ranking["id"] == id_set].iloc[0]
    pairs = uncertainty.differences
    pairs = pairs[(pairs[DETECTOR] == best[DETECTOR]).all(axis=1)]
    if pairs.empty:
        return []
    labels = map(results.label, pairs["other_model"], pairs["other_detector"])
    pairs, name, sentences = pairs.assign(other=list(labels)), name_of(results, best), []
    for verdict, rivals in pairs[pairs["verdict"] != LEADS].groupby("verdict", sort=False):
        others = listed(rivals["other"], 4)
        if verdict == TIE:
            sentences.append(f"On test, {name} ties with {others}.")
        else:
            sentences.append(f"{str(verdict).capitalize()} whether {name} leads {others}.")
    if sentences:
        return sentences
    row = pairs.iloc[0]
    gap, low, high = map(PERCENT.show, row[["difference", "low", "high"]])
    return [f"On test, {name} leads {row['other']} by {gap} points ({low} to {high})."]


def selection_rule(results: DetectionResults) -> str:
    """Say how the settings were selected: on dev data, or by default."""
    defaults = "the first values listed"
    if results.table["t"].notna().any():
        defaults = (
            "the values nearest the defaults (word noise, β from 0.0001 to 0.02, the largest s, "
            "t = 700, λ = 0.99)"
        )
    if all(each.dev_auroc is None for each in results.selected):
        weights = ", and the ensemble's weights are equal" * results.study.ensemble
        return f"The study has no ood_dev, so each detector uses {defaults}{weights}."
    reasons = Counter(each.reason for each in results.selected if each.detector != ENSEMBLE)
    choices = reasons["ood_dev"] + reasons["tie"]
    if not choices:
        return "Each detector has one setting, so there was none to choose."
    against = "ood_dev" if results.study.ood_dev else "classes drawn for that alone"
    rule = f"Settings were chosen by the AUROC of ID dev against {against}, never on test data."
    if reasons["tie"]:
        rule += f" {reasons['tie']} of {choices} choices were ties there, and went to {defaults}."
    return rule


def warnings(results: DetectionResults) -> Iterator[str]:
    """Yield at most one warning of each kind, which names all the places where it applies."""
    cells = results.run.manifest.cells
    if results.selected and (missing := len(cells) - len(results.run.done)):
        yield (
            f"{missing} of {len(cells)} cells have no result. Selected settings, ensembles and "
            "means over seeds use only the others, and may change."
        )
    inverted = results.by_set[results.by_set["auroc"] < 50].sort_values("auroc", kind="stable")
    cases = [
        f"{name_of(results, row)} on {_place(results, row['id'], row['ood'])} "
        f"({PERCENT.show(row['auroc'])})"
        for row in inverted.to_dict("records")
    ]
    if cases:
        yield (
            f"AUROC is below 50 for {listed(cases)}: there, OOD text looks more like ID than ID "
            "text does."
        )
    trivial = trivial_places(results)
    if trivial:
        cases = [f"{place} ({scores})" for place, scores in trivial.items()]
        yield (
            f"A baseline without a model is about as good as the best detector, or better, on "
            f"{listed(cases)}. Such sets say little about what a model adds."
        )
    small = []
    for id_set, recommended in results.recommended.items():
        each, dev = results.final(recommended.detector) or recommended.detector, f"{id_set}/dev"
        acceptance = results.study.acceptance
        small.append(Guarantee(len(each.scores(results.scorers, dev)), acceptance, dev).warning())
    if any(small):
        yield " ".join(filter(None, small))


def trivial_places(results: DetectionResults) -> dict[str, str]:
    """Find the OOD sets where a baseline is near the best detector, with both scores."""
    places = {}
    trained = results.ranking[~results.ranking["detector"].isin(BASELINES)]
    for _, winner in trained.drop_duplicates("id").iterrows():
        by_set = results.by_set[results.by_set["id"] == winner["id"]]
        own = by_set[(by_set[DETECTOR] == winner[DETECTOR]).all(axis=1)].set_index("ood")["auroc"]
        rows = by_set[by_set["detector"].isin(BASELINES)]
        size = min(rows["size"], key=lambda size: abs(size - winner["size"]), default=0)
        rows = rows[rows["size"] == size]
        # Text that is always shorter than ID is as easy to spot.
        turned = (rows["detector"] == "length") & (rows["auroc"] < 50)
        rows = rows.assign(auroc=rows["auroc"].mask(turned, 100 - rows["auroc"]))
        for ood, rivals in rows.groupby("ood", sort=False):
            best = rivals.loc[rivals["auroc"].idxmax()]
            if best["auroc"] >= own[ood] - CLOSE:
                theirs, ours = PERCENT.show(best["auroc"]), PERCENT.show(own[ood])
                scores = f"{best['detector']} {theirs} against {ours}"
                places[_place(results, winner["id"], ood)] = scores
    return places


def name_of(results: DetectionResults, row: Any) -> str:
    """Name the detector of a table's row, with its model and size if the study has several."""
    label = results.label(row["model"], row["detector"])
    sizes = results.ranking.loc[results.ranking["id"] == row["id"], "size"]
    return f"{label} at size {row['size']:,}" if sizes.nunique() > 1 else label


def _place(results: DetectionResults, id_set: str, ood: str) -> str:
    """Name an OOD set, with its ID set if the study has several."""
    return f"{ood} with {id_set} as ID" if results.ranking["id"].nunique() > 1 else ood


def _setting_text(results: DetectionResults, seeds: list[Calibrated]) -> str:
    """Write a setting as `s=1000 t=700 λ=0.9`, with noise and β only if the study varies them."""
    parts = []
    for column in [*AXES, *results.options]:
        values = {describe(each).get(column) for each in seeds}
        fixed = column in ("noise", "beta") and results.table[column].nunique() < 2
        if values != {None} and not fixed:
            symbol = {"beta": "β", "lambda": "λ"}.get(column, column)
            parts.append(f"{symbol}={values.pop() if len(values) == 1 else 'varies'}")
    return " ".join(parts)
