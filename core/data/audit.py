"""Texts that occur more than once, within a split or across splits."""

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
    """How many examples repeat an earlier one."""
    return len(examples) - len(set(fingerprints(examples)))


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
