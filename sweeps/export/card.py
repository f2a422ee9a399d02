"""An export's card: its data, settings and scores, as facts and as Markdown."""

import importlib.metadata
import re
from pathlib import Path
from typing import Any

from oodsweep.analysis.run import Run
from oodsweep.analysis.scores import headline_metric, id_scores, ood_scores, pairings_of
from oodsweep.core.calibration import Calibrated, Setting, StoredScores, ood_dev_split
from oodsweep.core.export.record import RECORD_FILE, ExportRecord
from oodsweep.core.manifest import CellRecord, DetectionRecord
from oodsweep.core.metrics import detection

Facts = dict[str, Any]

_USES = {
    "classifier": "It gives each text a label, and that label's probability, uncalibrated.",
    "qa": "It answers each question with a span of its context. It always gives an answer.",
    "detector": "It scores each text, and takes it for out of distribution (OOD) when the score "
    "is above the threshold.",
}


def model_facts(run: Run, cell: CellRecord) -> Facts:
    dev = {"set": f"{cell.id}/dev", "role": "dev", "rows": cell.dev_rows}
    scores = [dev | {headline_metric(run.manifest): cell.best and cell.best.dev_score}]
    tests = [(f"{cell.id}/test", "ID test", id_scores(run, cell))]
    tests += [(p.data, "OOD test", ood_scores(run, cell, p)) for p in pairings_of(run, cell)]
    scores += [{"set": n, "role": role, "rows": x.rows} | x.metrics for n, role, x in tests]
    settings = {"id": cell.id, "size": cell.size, "seed": cell.seed}
    return {"title": cell.title, "settings": settings, "scores": scores} | _shared(run, [cell])


def detector_facts(run: Run, chosen: Calibrated) -> Facts:
    scorers = StoredScores(run.manifest, run.store)
    dev, test = f"{chosen.id}/dev", f"{chosen.id}/test"
    sets = [(dev, "ID dev", None), (ood_dev_split(run.manifest, chosen.id), "OOD dev", dev)]
    sets += [(test, "ID test", None)]
    sets += [(p.data, "OOD test", test) for p in run.manifest.pairings if p.id == chosen.id]
    scores = []
    for split, role, against in sets:
        if split is not None:
            values = chosen.scores(scorers, split)
            row = {"set": split, "role": role, "rows": len(values)}
            row["flagged"] = 100 - detection.accepted(values, chosen.threshold)
            if against:
                inside = chosen.scores(scorers, against)
                row["auroc"] = detection.auroc(inside, values)
                row["far95"] = detection.far95(inside, values)
            scores.append(row)
    settings = {"id": chosen.id, "size": chosen.size, "seed": chosen.seed}
    settings |= {"detector": chosen.detector, **_setting(chosen.setting)}
    settings["threshold"] = chosen.threshold
    settings["acceptance"] = (run.manifest.detection or DetectionRecord()).acceptance
    members = [
        {"detector": each.detector, "model": each.model, "weight": each.weight}
        | _setting(each.setting)
        for each in chosen.members
        if each.weight
    ]
    model = f" ({chosen.model})" if chosen.model not in ("none", "all") else ""
    title = f"{chosen.id} {chosen.detector}{model} n={chosen.size} seed={chosen.seed}"
    used = [cell for cell in run.done if cell.name in {term.cell for term in chosen.terms}]
    facts = {"title": title, "settings": settings, "scores": scores, "members": members}
    return facts | _shared(run, used)


def render_card(record: ExportRecord) -> str:
    facts = record.card
    parts = [
        f"# {_text(facts['title'])}",
        f"From the study {_text(facts['study'])}. {_USES[record.kind]}",
        "```bash\noodsweep predict FOLDER texts.csv --out results.csv\n```",
        f"**Choice.** {_text(facts['choice'])}",
        "## Scores",
        "In percent, of this one result with its one seed."
        + (" `flagged` is the share above the threshold." if record.terms else ""),
        _table(facts["scores"], digits=".1f"),
        *(f"**Warning.** {_text(warning)}" for warning in facts["warnings"]),
        "## Settings",
        _pairs(facts["settings"]),
    ]
    if facts.get("members"):
        parts += ["### Members", _table(facts["members"])]
    for training in facts["trainings"]:
        parts += [f"### {_text(training['model'])}, {training['method']}", _pairs(training)]
    parts += [
        "## Data",
        "`size` above is the number of training rows that were used.",
        _table(facts["data"]),
        "## Versions",
        _pairs(facts["versions"]),
        f"The export has format {record.format}, described by `{RECORD_FILE}`. It holds no pickles "
        "and no code.",
    ]
    return "\n\n".join(parts) + "\n"


def _shared(run: Run, cells: list[CellRecord]) -> Facts:
    manifest, id_set = run.manifest, cells[0].id
    names = [f"{id_set}/{split}" for split in ("train", "dev", "test")]
    names += [pairing.data for pairing in manifest.pairings if pairing.id == id_set]
    names += filter(None, [ood_dev_split(manifest, id_set)])
    warnings = list(manifest.warnings)
    if unfinished := len(manifest.cells) - len(run.done):
        warnings.append(
            f"{unfinished:,} of the run's {len(manifest.cells):,} cells have no result, and had no "
            "part in the choice."
        )
    return {
        "study": manifest.name,
        "trainings": [_training(cell) for cell in cells if cell.config],
        "data": [{"split": name} | manifest.splits[name].model_dump() for name in names],
        "warnings": warnings,
        "versions": manifest.versions | {"exported by": importlib.metadata.version("oodsweep")},
    }


def _training(cell: CellRecord) -> Facts:
    assert cell.config is not None
    assert cell.checkpoint is not None
    path = Path(cell.checkpoint)
    facts: Facts = {"model": cell.model, "method": cell.method}
    facts |= {"checkpoint": path.name if path.is_absolute() else cell.checkpoint}
    facts |= (
        {"revision": cell.revision or ""} | cell.settings | (cell.best.params if cell.best else {})
    )
    facts |= {name: cell.config[name] for name in ("max_length", "classes") if cell.config[name]}
    return facts | cell.config["options"]


def _setting(setting: Setting) -> Facts:
    parts = {"lambda" if name == "lam" else name: value for name, value in vars(setting).items()}
    return {name: value for name, value in parts.items() if value is not None}


def _pairs(values: Facts) -> str:
    return _table([{"name": name, "value": value} for name, value in values.items()])


def _table(rows: list[Facts], digits: str = ".6g") -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names)]
    lines += [[_text(row.get(name, ""), digits) for name in names] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: Any, digits: str = ".6g") -> str:
    """Users' text stays text: it opens no markup, link or formula."""
    if isinstance(value, dict):
        return ", ".join(f"{_text(name)}: {_text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    text = format(value, digits) if isinstance(value, float) else str(value)
    text = "".join(x if x.isprintable() else " " for x in text.replace("\n", "\\n"))
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
