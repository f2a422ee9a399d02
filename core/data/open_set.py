"""`hold_out: {share: ...}`: classes, drawn by a seed, that play the unknown."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names
from oodsweep.core.data.names import listed
from oodsweep.core.data.sampling import limited, shuffled
from oodsweep.core.errors import InputError

MOST_CHOICE_ROWS = 1_000
_FEWEST_KNOWN = 2


@dataclass(frozen=True)
class Draw:
    """A set of which some classes are unknown."""

    unknown: tuple[str, ...]
    splits: dict[str, Examples]


def draw_for_test(splits: Mapping[str, Examples], share: float, seed: int) -> Draw:
    """`train`, `dev` and `test` of all other classes, and the drawn ones' test rows as `held_out`.

    Test rows of a class that train lacks are `held_out` too. No training or dev row of an unknown
    class is kept, so none can have a part in a choice.
    """
    classes = class_names(splits["train"])
    unknown = _drawn(classes, class_names(splits["test"]), share, f"unknown {seed}")
    if not unknown:
        raise InputError(
            f"`hold_out` needs at least {_FEWEST_KNOWN + 1} classes to draw from, and test rows of "
            f"them. Train has {listed(classes) or 'no labels'}."
        )
    known = {None, *classes} - set(unknown)
    result = {split: _of(splits[split], known) for split in ("train", "dev", "test")}
    if empty := [split for split, examples in result.items() if not len(examples)]:
        raise InputError(
            f"With seed {seed}, `hold_out` draws {listed(unknown)}, which leaves no {empty[0]} "
            "rows. Give more data, or a smaller share."
        )
    held_out = _of(splits["test"], set(class_names(splits["test"])) - known)
    return Draw(unknown, result | {"held_out": held_out})


def draw_for_choice(known: Mapping[str, Examples], share: float, seed: int) -> Draw | None:
    """A second draw, among the known classes of `draw_for_test`, to choose a detector with.

    It has `train` and `dev` without the classes drawn, and a sample of their training rows as
    `held_out_dev`. It reads no test row. None if there are too few classes or rows.
    """
    classes = class_names(known["train"])
    unknown = _drawn(classes, classes, share, f"choosing {seed}")
    rest = {None, *classes} - set(unknown)
    result = {split: _of(known[split], rest) for split in ("train", "dev")}
    if not unknown or not len(result["dev"]):
        return None
    return Draw(
        unknown, result | {"held_out_dev": limited(_of(known["train"], unknown), MOST_CHOICE_ROWS)}
    )


def _drawn(
    classes: Sequence[str], eligible: Collection[str], share: float, seed: str
) -> tuple[str, ...]:
    """The known classes' number is the one that is rounded, as in TEXTOIR."""
    count = max(1, len(classes) - round(len(classes) * (1 - share)))
    count = max(0, min(count, len(classes) - _FEWEST_KNOWN))
    order = [classes[index] for index in shuffled(len(classes), seed)]
    return tuple(sorted([name for name in order if name in eligible][:count]))


def _of(examples: Examples, labels: Collection[str | None]) -> Examples:
    wanted = set(labels)
    given = examples.label or [None] * len(examples)
    return examples.take(row for row, label in enumerate(given) if label in wanted)
