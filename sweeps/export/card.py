"""An export's card: its data, settings and scores as facts, which `card.md.jinja` writes out."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from oodsweep import __version__
from oodsweep.analysis.detection.results import DetectionResults, detector_of
from oodsweep.analysis.prose import counted
from oodsweep.analysis.run import Run
from oodsweep.analysis.scores import scores_by_set
from oodsweep.core.calibration import Calibrated
from oodsweep.core.calibration.conformal import Guarantee, conformal_threshold
from oodsweep.core.calibration.stored_scores import ood_dev_split
from oodsweep.core.export.record import ExportRecord
from oodsweep.core.metrics import detection
from oodsweep.core.storage.manifest import AS_UNKNOWN, CellRecord
from oodsweep.sweeps.export.catch import new_classes_sentence, unknown_rows_sentence

Facts = dict[str, Any]


def model_facts(run: Run, cell: CellRecord) -> Facts:
    """The facts for the card of an efficiency study's model."""
    dev = {"set": f"{cell.id}/dev", "role": "dev", "rows": cell.dev_rows}
    scores = [dev | {run.metric.name: cell.best and cell.best.dev_score}]
    for number, (test, found) in enumerate(scores_by_set(run, cell)):
        role = "OOD test" if number else "ID test"
        scores.append({"set": test.data, "role": role, "rows": found.rows} | found.metrics)
    settings = {"id": cell.id, "size": cell.size, "seed": cell.seed}
    facts = {"title": cell.title, "settings": settings, "scores": scores}
    return facts | {"in_percent": run.metric.range[1] == 100} | _shared(run, [cell])


def detector_facts(results: DetectionResults, chosen: Calibrated) -> Facts:
    """The facts for the card of a detector."""
    run, acceptance = results.run, results.study.acceptance
    settings = {"id": chosen.id, "size": chosen.size, "seed": chosen.seed}
    settings |= {"detector": chosen.detector}
    settings |= {name: value for name, value in chosen.setting.items() if name not in settings}
    settings |= {"threshold": chosen.threshold, "acceptance": acceptance}
    scores, catch = _detector_scores(results, chosen), []
    if results.draws_classes(chosen.id):
        scores = [{"of": "this model"} | row for row in scores]
        if any(row["role"] == "as unknown" for row in scores):
            tried, part = [chosen], AS_UNKNOWN
        else:
            tried, part = _held_out_runs(results, chosen), "held_out"
            scores += _held_out_scores(results, tried)
        split = f"{chosen.id}/{part}"
        is_caught = np.concatenate([_is_caught(results, each, split) for each in tried])
        classes = np.concatenate([results.labels.truth(each, split) for each in tried])
        catch.append(new_classes_sentence(is_caught, classes))
    if any(row["set"] == f"{chosen.id}/unknown" for row in scores):
        catch.append(unknown_rows_sentence(_is_caught(results, chosen, f"{chosen.id}/unknown")))
    members = [
        {"detector": each.detector, "model": each.model, "weight": each.weight} | each.setting
        for each in chosen.members
        if each.weight
    ]
    model = f" ({chosen.model})" if chosen.model not in ("none", "all") else ""
    title = f"{chosen.id} {chosen.detector}{model} n={chosen.size} seed={chosen.seed}"
    used = [cell for cell in run.done if cell.name in {term.cell for term in chosen.terms}]
    facts: Facts = {"title": title, "settings": settings, "scores": scores, "members": members}
    facts["catch"] = " ".join(catch) or None
    return facts | _promise(guarantee_of(results, chosen)) | _shared(run, used)


def guarantee_of(results: DetectionResults, detector: Calibrated) -> Guarantee:
    """What a run's own threshold for a detector guarantees."""
    dev, cell = f"{detector.id}/dev", results.cell_of(detector)
    rows, source = results.run.manifest.split(dev, cell).rows, cell.id if cell.cross_fitted else dev
    return Guarantee(rows, results.study.acceptance, source, cell.cross_fitted)


def moved_facts(facts: Facts, threshold: float, guarantee: Guarantee) -> Facts:
    """The facts of a card for another threshold, without the shares that the old one flagged."""
    scores = [{k: v for k, v in row.items() if k != "flagged"} for row in facts["scores"]]
    settings = facts["settings"] | {"threshold": threshold, "acceptance": guarantee.acceptance}
    return facts | {"scores": scores, "settings": settings, "catch": None} | _promise(guarantee)


def _promise(guarantee: Guarantee) -> Facts:
    return {"guarantee": guarantee.sentence(), "threshold_warning": guarantee.warning()}


def _detector_scores(results: DetectionResults, each: Calibrated) -> list[Facts]:
    """A row for each split that all of the detector's terms have scored."""
    manifest, dev, test = results.run.manifest, f"{each.id}/dev", f"{each.id}/test"
    cells = {cell.name: cell for cell in manifest.cells}
    scored = set.intersection(*(set(cells[x.cell].scorers[x.scorer]) for x in each.terms))
    known = test if test in scored else dev
    sets: list[tuple[str | None, str, str | None]]
    sets = [(dev, "cross-fitted" if results.cell_of(each).cross_fitted else "ID dev", None)]
    sets += [(ood_dev_split(manifest, each.id), "OOD dev", dev), (test, "ID test", None)]
    sets += [(f"{each.id}/{AS_UNKNOWN}", "as unknown", dev)]
    sets += [(split, "OOD test", known) for split in results.ood_sets(each.id).values()]
    rows = []
    for split, role, against in sets:
        if split is None or split not in scored:
            continue
        values = each.scores(results.scorers, split)
        row = {"set": split, "role": role, "rows": len(values)}
        row["flagged"] = 100 - detection.accepted(values, each.threshold)
        if against:
            inside = each.scores(results.scorers, against)
            row["auroc"] = detection.auroc(inside, values)
            row["far95"] = detection.far95(inside, values)
        else:
            found, truth = results.labels.predict(each, split), results.labels.truth(each, split)
            if found and pd.notna(truth).any():
                row["accuracy"] = 100 * float(
                    (found["prediction"] == truth)[pd.notna(truth)].mean()
                )
        rows.append(row)
    return rows


def _is_caught(results: DetectionResults, each: Calibrated, split: str) -> np.ndarray:
    return each.scores(results.scorers, split) > each.threshold


def _held_out_runs(results: DetectionResults, final: Calibrated) -> list[Calibrated]:
    """The same detector as each seed trained it, with a threshold from all its unseen known rows.

    A run's own threshold, from its few dev rows, would say little about the export's.
    """
    runs = []
    for each in results.selected:
        if detector_of(each) == detector_of(final):
            known = [each.scores(results.scorers, f"{each.id}/{part}") for part in ("dev", "test")]
            threshold = conformal_threshold(np.concatenate(known), results.study.acceptance)
            runs.append(replace(each, threshold=threshold))
    return runs


def _held_out_scores(results: DetectionResults, seeds: list[Calibrated]) -> list[Facts]:
    """The test scores of `_held_out_runs`, as means over them."""
    rows = pd.DataFrame([row for each in seeds for row in _detector_scores(results, each)])
    rows = rows[rows["set"].isin([f"{seeds[0].id}/test", f"{seeds[0].id}/held_out"])]
    means = rows.groupby(["set", "role"], sort=False, as_index=False).mean()
    source = {"of": counted(len(seeds), "held-out run")}
    return [
        source | row.dropna().to_dict() | {"rows": round(row["rows"])}
        for _, row in means.iterrows()
    ]


def render_card(record: ExportRecord, *, wheel: bool) -> str:
    """The card as Markdown. `wheel` says whether the export holds the prediction code."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, trim_blocks=True)
    environment.filters["text"] = _text
    template = environment.get_template("card.md.jinja")
    return template.render({"in_percent": True} | record.card, record=record, wheel=wheel)


def _shared(run: Run, cells: list[CellRecord]) -> Facts:
    """The facts that every card has: the trainings of `cells`, their data, and versions."""
    manifest, id_set = run.manifest, cells[0].id
    names = [f"{id_set}/{split}" for split in ("train", "dev", "test")]
    names += [pairing.data for pairing in manifest.pairings if pairing.id == id_set]
    names += filter(None, [ood_dev_split(manifest, id_set)])
    own = cells[0].splits  # A model on all classes has no held-out rows.
    names = [x for x in names if not own or x in own or not x.startswith(f"{id_set}/")]
    warnings = []
    if manifest.warnings:  # They may quote rows of the data.
        count = counted(len(manifest.warnings), "warning")
        warnings.append(f"The run has {count}, which its report lists.")
    unfinished = len(manifest.cells) - len(run.done)
    if unfinished:
        warnings.append(
            f"{unfinished:,} of the run's {len(manifest.cells):,} cells have no result, and had no "
            "part in the choice."
        )
    splits = {name: manifest.split(name, cells[0]) for name in names}
    return {
        "study": manifest.name,
        "trainings": [_training(cell) for cell in cells if cell.config],
        "data": [
            {"split": name} | x.model_dump(exclude_defaults=True) for name, x in splits.items()
        ],
        "warnings": warnings,
        "versions": manifest.versions | {"exported by": __version__},
    }


def _training(cell: CellRecord) -> Facts:
    """A cell's model and settings. A local checkpoint is named without its path."""
    assert cell.config is not None
    path = Path(str(cell.checkpoint))
    facts: Facts = {"model": cell.model, "method": cell.method}
    facts |= {"checkpoint": path.name if path.is_absolute() else cell.checkpoint}
    facts["revision"] = cell.revision or ""
    facts |= cell.settings | (cell.best.params if cell.best else {})
    facts |= {name: cell.config[name] for name in ("max_length", "classes") if cell.config[name]}
    return facts | cell.config["options"]


def _text(value: Any, digits: str = ".6g") -> str:
    """A value as Markdown, escaped so that users' text opens no markup, link or formula."""
    if isinstance(value, dict):
        return ", ".join(f"{_text(name)}: {_text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    text = format(value, digits) if isinstance(value, float) else str(value)
    text = "".join(x if x.isprintable() else " " for x in text.replace("\n", "\\n"))
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
