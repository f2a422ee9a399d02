"""Calibration of a whole run. Scores are reached through `DevScores`, which has no test data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oodsweep.core.calibration import ensemble
from oodsweep.core.calibration.calibrated import (
    BASELINES,
    ENSEMBLE,
    Calibrated,
    Member,
    Reason,
    Term,
    mean_and_scale,
    weighted_sum,
)
from oodsweep.core.calibration.setting import Setting
from oodsweep.core.calibration.stored_scores import DevScores
from oodsweep.core.manifest import CellRecord, DetectionRecord, Manifest, VariantRecord
from oodsweep.core.metrics.detection import auroc, threshold
from oodsweep.core.store import Store


def calibrate(manifest: Manifest, store: Store) -> list[Calibrated]:
    """Every setting of every detector of the done cells, and the ensembles.

    They are ordered by ID set, size, seed, model and detector, with the defaults first.
    """
    study = manifest.detection or DetectionRecord()
    groups: dict[tuple[str, int, int], list[CellRecord]] = defaultdict(list)
    for cell in manifest.cells:
        if cell.state == "done":
            groups[cell.id, cell.size, cell.seed].append(cell)

    results = []
    for (id_set, _, _), cells in sorted(groups.items()):
        dev = DevScores(manifest, store, id_set)
        rivals: dict[tuple[str, str], list[Calibrated]] = defaultdict(list)
        for cell in cells:
            for variant in cell.variants:
                rivals[cell.model, variant.detector].append(_fit(cell, variant, dev, study))
        group = [each for key in sorted(rivals) for each in _select(rivals[key])]
        members = [each for each in group if each.selected and each.detector not in BASELINES]
        if study.ensemble and members:
            group.append(_fit_ensemble(members, dev, study))
        results += group
    return results


def _fit(
    cell: CellRecord, variant: VariantRecord, dev: DevScores, study: DetectionRecord
) -> Calibrated:
    terms = []
    for record in variant.terms:
        if record.weight:
            key = (cell.name, record.scorer)
            scaling = mean_and_scale(dev.id_dev([key])[key]) if variant.standardise else (0.0, 1.0)
            terms.append(Term(*key, record.weight, *scaling))
    inside, outside = _dev_scores(terms, dev)
    return Calibrated(
        id=cell.id,
        model=cell.model,
        detector=variant.detector,
        size=cell.size,
        seed=cell.seed,
        cell=cell.name,
        setting=Setting(
            cell.noise,
            cell.beta,
            variant.s,
            variant.options.get("t"),
            variant.options.get("lambda"),
        ),
        terms=tuple(terms),
        dev_auroc=None if outside is None else auroc(inside, outside),
        threshold=threshold(inside, study.acceptance),
    )


def _select(rivals: list[Calibrated]) -> list[Calibrated]:
    """The settings of one detector, with the highest dev AUROC selected."""
    ordered = sorted(rivals, key=lambda each: (each.setting.preference(), each.cell))
    winner = max(ordered, key=lambda each: each.dev_auroc or 0.0)  # The first of equals.
    reason: Reason = "ood_dev"
    if len(ordered) == 1:
        reason = "only"
    elif winner.dev_auroc is None:
        reason = "default"
    elif sum(each.dev_auroc == winner.dev_auroc for each in ordered) > 1:
        reason = "tie"
    return [replace(each, reason=reason) if each is winner else each for each in ordered]


def _fit_ensemble(members: list[Calibrated], dev: DevScores, study: DetectionRecord) -> Calibrated:
    standardised = [list(_standardised(member.terms, dev)) for member in members]
    scores = [_dev_scores(terms, dev) for terms in standardised]
    ood_columns = [outside for _, outside in scores if outside is not None]
    weights = ensemble.choose_weights(
        np.column_stack([inside for inside, _ in scores]),
        np.column_stack(ood_columns) if ood_columns else None,
    ).tolist()
    terms = [
        replace(term, weight=weight * term.weight)
        for weight, own in zip(weights, standardised, strict=True)
        for term in own
        if weight
    ]
    inside, outside = _dev_scores(terms, dev)
    return Calibrated(
        id=members[0].id,
        model="all",
        detector=ENSEMBLE,
        size=members[0].size,
        seed=members[0].seed,
        cell=None,
        setting=Setting(),
        terms=tuple(terms),
        dev_auroc=None if outside is None else auroc(inside, outside),
        threshold=threshold(inside, study.acceptance),
        reason="default" if outside is None else "ood_dev",
        members=tuple(
            Member(member.model, member.detector, member.setting, weight)
            for member, weight in zip(members, weights, strict=True)
        ),
    )


def _standardised(terms: Sequence[Term], dev: DevScores) -> Iterator[Term]:
    """Terms that sum to (f − mean f) / sd f on ID dev, where f is the sum of those given."""
    raw = dev.id_dev([term.key for term in terms])
    _, scale = mean_and_scale(weighted_sum(terms, raw))
    for term in terms:
        yield replace(term, weight=term.weight / scale, mean=float(raw[term.key].mean()))


def _dev_scores(terms: Sequence[Term], dev: DevScores) -> tuple[np.ndarray, np.ndarray | None]:
    keys = [term.key for term in terms]
    outside = dev.ood_dev(keys)
    inside = weighted_sum(terms, dev.id_dev(keys))
    return inside, None if outside is None else weighted_sum(terms, outside)
