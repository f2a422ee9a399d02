"""The score stage: store per-example outputs of winners, and the scorers computed from them."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.folds import fits_by_class, fits_by_row
from oodsweep.core.errors import OodsweepError
from oodsweep.core.jobs.measurements import FOLDS, Pass, Scoring
from oodsweep.core.storage.columns import Columns, ragged, take
from oodsweep.core.storage.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.inference import fit, infer
from oodsweep.core.training.inputs import load_inputs


def run_passes(
    passes: Sequence[Pass],
    store: Store,
    device: torch.device,
    on_progress: Callable[[float], None] = lambda share: None,
    options: EngineSettings | None = None,
    kind: type[Engine] = Engine,
) -> None:
    """Run the passes that the store lacks, and load each network only once.

    Args:
        passes: The passes that a cell needs.
        store: Where the weights and examples lie, and where the outputs go.
        device: Where to compute.
        on_progress: Is given the share of the passes that are done.
        options: The study's `engine` section.
        kind: The class of engine. If it has several ranks, each of them must make this call.
    """
    network = engine = None
    for done, wanted in enumerate(sorted(passes, key=lambda each: each.network.weights or ""), 1):
        if not kind.any_rank(not store.exists(wanted.file)):
            continue
        if engine is None or wanted.network != network:
            network, engine = wanted.network, None  # Free the old one first.
            engine = kind.of(network.config, device, options)
            if network.weights:
                engine.load_weights(store, network.weights)
            if network.examples:
                fit(engine, *load_inputs(store, network.config, network.examples), store)
        inputs = load_inputs(store, wanted.network.config, wanted.data)
        outputs = infer(engine, wanted.spec, *inputs, store=store)
        if engine.rank == 0:
            store.write_columns(wanted.file, outputs)
        on_progress(done / len(passes))


def run_scorers(wanted: Sequence[Scoring], store: Store) -> None:
    """Score from stored passes, fitting each scorer once."""
    groups: dict[tuple[str, str | None], list[Scoring]] = defaultdict(list)
    for scores in wanted:
        weights = scores.network.weights if scores.network else None
        groups[scores.scorer.key, weights].append(scores)
    for group in groups.values():
        scorer, fitted = group[0].scorer, fit_scorer(group[0], store)
        for scores in group:
            score = scorer.score_reference if scores.data == scores.reference else scorer.score
            outputs = _outputs(scores, scores.data, store)
            values = _cross_fitted(scores, store) if scores.left_out else score(fitted, outputs)
            if np.shape(values) != outputs["text"].shape:
                raise OodsweepError(f"{type(scorer).__name__} must give one score for each text.")
            if not np.isfinite(values).all():
                raise OodsweepError(f"{type(scorer).__name__} gave a score that is not finite.")
            store.write_columns(scores.file, {"score": values})


def _cross_fitted(scores: Scoring, store: Store) -> np.ndarray:
    """Score each fold of the rows with the scorer fitted without them, or without their classes."""
    scorer = scores.scorer
    refit: Callable[[Columns], Columns]
    if scores.left_out == "unknown":
        source, refit, fixed = scores.unknown, scorer.fit_unknown, _fit_known(scores, store)
    else:
        source, refit, fixed = scores.reference, scorer.fit, _fit_unknown(scores, store)
    digests = scores.data, str(source)
    scored, reference = (store.read_examples(digest) for digest in digests)
    outputs, fitted_on = (_outputs(scores, digest, store) for digest in digests)
    fits = fits_by_class if scores.left_out == "classes" else fits_by_row
    values = np.empty(len(scored))
    for rows, others in fits(scored, reference, FOLDS):
        values[rows] = scorer.score(fixed | refit(take(fitted_on, others)), take(outputs, rows))
    return values


def fit_scorer(scores: Scoring, store: Store) -> Columns:
    """What the scorer learns from its examples, whose passes have been stored."""
    return _fit_known(scores, store) | _fit_unknown(scores, store)


def _fit_known(scores: Scoring, store: Store) -> Columns:
    if scores.reference is None:
        return {}
    return scores.scorer.fit(_outputs(scores, scores.reference, store))


def _fit_unknown(scores: Scoring, store: Store) -> Columns:
    if scores.unknown is None:
        return {}
    return scores.scorer.fit_unknown(_outputs(scores, scores.unknown, store))


def text_columns(examples: Examples) -> Columns:
    """What a scorer sees of the examples themselves."""
    labels = examples.label or [None] * len(examples)
    return {"text": ragged(examples.text), "label": ragged(labels)}


def _outputs(scores: Scoring, data: str, store: Store) -> Columns:
    source = scores.pass_over(data)
    stored = store.read_columns(source.file) if source else {}
    return text_columns(store.read_examples(data)) | stored
