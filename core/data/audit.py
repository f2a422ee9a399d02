"""Texts that occur more than once, within a split or across splits."""

from collections import Counter
from collections.abc import Mapping
from itertools import permutations

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.names import bare

NOTABLE_SHARE = 0.01


def fingerprints(examples: Examples) -> list[tuple[str, str]]:
    """For each example, what is left without case, accents, spacing and punctuation."""
    seconds = examples.pair or [""] * len(examples)
    # Questions share contexts, and then share one copy here too.
    reduced = {second: bare(second) for second in set(seconds)}
    pairs = zip(examples.text, seconds, strict=True)
    return [(bare(first) or first, reduced[second]) for first, second in pairs]


def duplicates(examples: Examples) -> int:
    """How many examples repeat an earlier one. Rows without text repeat nothing."""
    keys = [key for key in fingerprints(examples) if any(key)]
    return len(keys) - len(set(keys))


def repeats(splits: Mapping[str, Examples]) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    """For each split: its duplicates; and by other split, how many of its rows occur there too."""
    counts = {name: Counter(map(hash, fingerprints(rows))) for name, rows in splits.items()}
    across: dict[str, dict[str, int]] = {name: {} for name in counts}
    for name, other in permutations(counts, 2):
        if shared := counts[name].keys() & counts[other].keys():
            across[name][other] = sum(counts[name][key] for key in shared)
    return {name: own.total() - len(own) for name, own in counts.items()}, across


def overlap_warnings(train: Examples, others: dict[str, Examples], *, id_name: str) -> list[str]:
    """A warning for each split of which 1% or more is also in the training split."""
    seen = set(fingerprints(train))
    contexts = set(map(bare, set(train.pair or ()))) if train.answers is not None else set()
    warnings = []
    for name, examples in others.items():
        shared, what = sum(key in seen for key in fingerprints(examples)), "also occur"
        if contexts and examples.pair and shared < NOTABLE_SHARE * len(examples):
            known = {pair for pair in set(examples.pair) if bare(pair) in contexts}
            shared, what = sum(pair in known for pair in examples.pair), "have a context that is"
        if shared and shared >= NOTABLE_SHARE * len(examples):
            warnings.append(
                f"{name}: {shared:,} of {len(examples):,} examples ({shared / len(examples):.0%}) "
                f"{what} in the training data of {id_name}, so scores on it do not measure "
                "unseen text alone."
            )
    return warnings
