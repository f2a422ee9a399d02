"""Pieces of English sentences."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """`1 seed`, `1,024 examples`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """`a, b and c`, without repeats. What goes beyond `most` items is counted."""
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)
