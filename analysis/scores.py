"""Scores of an efficiency cell, from its stored predictions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from oodsweep.analysis.run import Run
from oodsweep.core.errors import OodsweepError
from oodsweep.core.manifest import CellRecord, Manifest, PairingRecord
from oodsweep.core.metrics.tasks import task_scores

METRICS = {"classification": ("accuracy", "macro_f1"), "qa": ("f1", "exact_match")}
METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "f1": "F1",
    "exact_match": "exact match",
}
PROPORTIONS = ("accuracy", "exact_match")
"""The metrics that count right answers, and so have a binomial interval."""


@dataclass(frozen=True)
class Scores:
    """Every metric of one model on one split."""

    rows: int
    metrics: dict[str, float]
    groups: dict[str, "Scores"]


_known: WeakKeyDictionary[Run, dict[tuple[object, ...], Scores]] = WeakKeyDictionary()


def headline_metric(manifest: Manifest) -> str:
    return manifest.metric or METRICS[manifest.task][0]


def pairings_of(run: Run, cell: CellRecord) -> list[PairingRecord]:
    return sorted((p for p in run.manifest.pairings if p.id == cell.id), key=lambda p: p.ood)


def id_scores(run: Run, cell: CellRecord) -> Scores:
    return _scores(run, cell, f"{cell.id}/test", {})


def ood_scores(run: Run, cell: CellRecord, pairing: PairingRecord) -> Scores:
    return _scores(run, cell, pairing.data, pairing.collapse)


def _scores(run: Run, cell: CellRecord, split: str, collapse: Mapping[str, str]) -> Scores:
    files = [out.file for out in cell.outputs if (out.name, out.data) == ("prediction", split)]
    if not files:
        raise OodsweepError(f"{cell.name} has no predictions for {split}. Run the study again.")
    known = _known.setdefault(run, {})
    key = (files[0], split, *sorted(collapse.items()))
    if key not in known:
        try:
            known[key] = _compute(run, files[0], split, collapse)
        except (OSError, EOFError, KeyError, ValueError) as error:
            raise OodsweepError(
                f"The stored predictions of {cell.name} on {split} cannot be scored: {error}"
            ) from error
    return known[key]


def _compute(run: Run, file: str, split: str, collapse: Mapping[str, str]) -> Scores:
    examples = run.examples(split)
    predictions = run.store.read_columns(file)["prediction"].tolist()
    metrics = task_scores(predictions, examples, collapse)
    members = defaultdict(list)
    for row, group in enumerate(examples.group or []):
        members[group].append(row)
    groups = {}
    for group, rows in sorted(members.items()):
        part = task_scores([predictions[row] for row in rows], examples.take(rows), collapse)
        groups[group] = Scores(len(rows), part, {})
    return Scores(len(examples), metrics, groups)
