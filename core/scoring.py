"""The score stage: store per-example outputs of winners, and the signals computed from them."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch

from oodsweep.core.columns import Columns, ragged
from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import OodsweepError
from oodsweep.core.measurements import Pass, Scores
from oodsweep.core.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import infer
from oodsweep.core.training.inputs import load_inputs
from oodsweep.core.training.weights import build, load_weights


def run_passes(
    passes: Sequence[Pass],
    store: Store,
    device: torch.device,
    on_progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Run the passes that the store lacks, loading each network once."""
    network = engine = None
    for done, wanted in enumerate(sorted(passes, key=lambda each: each.network.weights or ""), 1):
        if store.exists(wanted.file):
            continue
        if engine is None or wanted.network != network:
            network, engine = wanted.network, None  # Free the old one first.
            engine = Engine(build(network.recipe), device)
            if network.weights:
                load_weights(engine.method, store, network.weights)
        inputs = load_inputs(store, wanted.network.recipe, wanted.data)
        store.write_columns(wanted.file, infer(engine, wanted.probe, *inputs))
        on_progress(done / len(passes))


def run_signals(wanted: Sequence[Scores], store: Store) -> None:
    """Score from stored passes, fitting each signal once."""
    groups: dict[tuple[str, str | None], list[Scores]] = defaultdict(list)
    for scores in wanted:
        weights = scores.network.weights if scores.network else None
        groups[scores.signal.key, weights].append(scores)
    for group in groups.values():
        signal, fitted = group[0].signal, fit_signal(group[0], store)
        for scores in group:
            score = signal.score_reference if scores.data == scores.reference else signal.score
            values = score(fitted, _outputs(scores, scores.data, store))
            if not np.isfinite(values).all():
                raise OodsweepError(f"{type(signal).__name__} gave a score that is not finite.")
            store.write_columns(scores.file, {"score": values})


def fit_signal(scores: Scores, store: Store) -> Columns:
    if scores.reference is None:
        return {}
    return scores.signal.fit(_outputs(scores, scores.reference, store))


def text_columns(examples: Examples) -> Columns:
    """What a signal sees of the examples themselves."""
    labels = examples.label or [None] * len(examples)
    return {"text": ragged(examples.text), "label": ragged(labels)}


def _outputs(scores: Scores, data: str, store: Store) -> Columns:
    source = scores.pass_over(data)
    stored = store.read_columns(source.file) if source else {}
    return text_columns(store.read_examples(data)) | stored
