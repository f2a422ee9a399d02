"""Texts that occur more than once, within a split or across splits."""

from collections import Counter, defaultdict
from collections.abc import Mapping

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
    keys = {name: [hash(key) for key in fingerprints(rows)] for name, rows in splits.items()}
    places: dict[int, int] = defaultdict(int)  # A bit for each split that has the text.
    within = {}
    for bit, (name, own) in enumerate(keys.items()):
        distinct = set(own)
        within[name] = len(own) - len(distinct)
        for key in distinct:
            places[key] |= 1 << bit
    across = {}
    for name, own in keys.items():
        patterns = Counter(places[key] for key in own)
        counts = {
            other: sum(count for pattern, count in patterns.items() if pattern >> bit & 1)
            for bit, other in enumerate(keys)
        }
        across[name] = {other: count for other, count in counts.items() if count and other != name}
    return within, across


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
