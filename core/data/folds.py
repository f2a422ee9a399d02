"""Folds for cross-fitting: every row is scored by a fit that has not seen it."""

from collections.abc import Iterator

import numpy as np

from oodsweep.core.data.audit import fingerprints
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names
from oodsweep.core.data.sampling import lot_of

Fit = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to score, and of the reference rows that their fit may use."""


def first_rows(examples: Examples) -> list[int]:
    """The numbers of the rows that repeat no earlier text."""
    firsts: dict[object, int] = {}
    for row, key in enumerate(fingerprints(examples)):
        firsts.setdefault(key, row)
    return list(firsts.values())


def distinct(examples: Examples) -> Examples:
    """The first example of each text."""
    return examples.take(first_rows(examples))


def fold_numbers(examples: Examples, count: int) -> np.ndarray:
    """Deal distinct examples into `count` folds, class by class, and return each one's fold.

    A fold thus takes as few rows from a class as it can, which matters when a class has five.
    """
    labels = examples.label or [None] * len(examples)
    lots = [lot_of(text, "fold") for text in examples.joined()]
    order = sorted(range(len(examples)), key=lambda row: (labels[row] or "", lots[row]))
    return np.argsort(order) % count


def fits_by_row(scored: Examples, reference: Examples, count: int) -> Iterator[Fit]:
    """For each of `count` folds of `scored`, its rows and the reference rows with other texts.

    Rows with the same text are in one fold.
    """
    firsts = distinct(scored)
    fold_of = dict(zip(fingerprints(firsts), fold_numbers(firsts, count).tolist(), strict=True))
    folds = np.array([fold_of[key] for key in fingerprints(scored)])
    reference_folds = np.array([fold_of.get(key, -1) for key in fingerprints(reference)])
    for fold in np.unique(folds):
        yield np.flatnonzero(folds == fold), np.flatnonzero(reference_folds != fold)


def fits_by_class(scored: Examples, reference: Examples, count: int) -> Iterator[Fit]:
    """For each of at most `count` groups of classes, its rows and those of the other classes.

    Each row is then scored as a text of an unknown class would be.
    """
    group_of = {name: number % count for number, name in enumerate(class_names(scored))}
    groups, reference_groups = (
        np.array([group_of.get(label or "", -1) for label in examples.label or ()])
        for examples in (scored, reference)
    )
    for group in np.unique(groups):
        yield np.flatnonzero(groups == group), np.flatnonzero(reference_groups != group)
