"""Errors that are shown to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class OodsweepError(Exception):
    """A run could not go on. The message names the cause."""


class InputError(OodsweepError):
    """The study, a data file or an argument is wrong."""


class UnreachableError(InputError):
    """A model or data set could not be fetched, so nothing about it can be checked."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them all."""
    names = list(known)
    if close := difflib.get_close_matches(word, names):
        swapped = [name for name in close if sorted(name) == sorted(word)]
        return f"Did you mean '{(swapped or close)[0]}'?"
    return f"Choose from: {', '.join(names)}."
