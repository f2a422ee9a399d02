"""What `plan` and the report show of each split."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from oodsweep.core.batches import lengths_of
from oodsweep.core.data.audit import repeats
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.summary import word_quantiles
from oodsweep.core.manifest import AuditRecord
from oodsweep.core.methods import method_class
from oodsweep.core.model_config import ModelConfig, ModelRef
from oodsweep.core.models import load_tokenizer, model_kind
from oodsweep.core.schema import digest_of, key_of
from oodsweep.sweeps.planning.cells import Cell

SAMPLE_ROWS = 1000
_SHOWN = 120


def audit_splits(splits: Mapping[str, Examples], cells: Iterable[Cell]) -> dict[str, AuditRecord]:
    within, across = repeats(splits)
    truncated = _truncated(splits, cells)
    return {
        name: AuditRecord(
            example=_example(rows),
            words=word_quantiles(rows),
            duplicates=within[name],
            shared=across[name],
            truncated=truncated[name],
        )
        for name, rows in splits.items()
    }


def _example(examples: Examples) -> str:
    row = examples.take([len(examples) // 2])
    texts = [" ".join(text.split()) for text in (*row.text, *(row.pair or ()))]
    most = _SHOWN // len(texts)
    shown = " | ".join(text if len(text) <= most else f"{text[: most - 1]}…" for text in texts)
    outcome = row.answers[0][0] if row.answers else row.label[0] if row.label else None
    return f"{shown} → {outcome}" if outcome else shown


def _truncated(
    splits: Mapping[str, Examples], cells: Iterable[Cell]
) -> dict[str, dict[str, float]]:
    """Models that share a tokenizer and a way to encode are measured once."""
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    measured: dict[tuple[str, str], float] = {}
    for cell in cells:
        for name in cell.data:
            if (config := cell.config) is None or cell.record.series in shares[name]:
                continue
            how = method_class(config.method).encoding(config)
            key = key_of([_tokenizer(x) if isinstance(x, ModelRef) else x for x in how]), name
            if key not in measured:
                measured[key] = _share_too_long(config, splits[name])
            shares[name][cell.record.series] = measured[key]
    return shares


@cache
def _tokenizer(model: ModelRef) -> tuple[str, str]:
    backend = load_tokenizer(model).backend_tokenizer
    backend.no_truncation()  # Every call sets its own.
    return model_kind(model), digest_of(backend.to_str().encode())


def _share_too_long(config: ModelConfig, examples: Examples) -> float:
    """A row that takes one more token when it may was cut; or, for a question, split in windows."""
    sample = examples.take(np.random.default_rng(0).permutation(len(examples))[:SAMPLE_ROWS])
    # More words than that need no tokenising, which is slow for just those texts.
    words = np.array([len(text.split()) for text in sample.joined()])
    unsure = sample.take(np.flatnonzero(words <= config.max_length))
    too_long = len(sample) - len(unsure)
    if len(unsure):
        roomier = config.model_copy(update={"max_length": config.max_length + 1})
        rows = method_class(config.method).encode(roomier, unsure)
        owners = rows.get("example", np.arange(len(unsure)))
        too_long += len(set(owners[lengths_of(rows) > config.max_length]))
    return 100 * too_long / len(sample)
