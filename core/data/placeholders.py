"""Values in a label column that are not classes, or may not be: marks, lists and measurements."""

import re
from collections import Counter, defaultdict
from statistics import median_high

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import renamed
from oodsweep.core.data.names import MISSING_VALUES, counted, is_number, listed, padded_name
from oodsweep.core.data.spec import DataSpec

_SEPARATOR = re.compile(r"\s*[,;|]\s*|(?<=\d) +(?=\d)")
_IDS = re.compile(r"\d+(, ?[1-9]\d*)+")
_NUMERAL = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?")
_BRACKETS = re.compile(r"\[.*\]|\(.*\)|\{.*\}")


def label_names(
    cells: list[str | None], spec: DataSpec, diagnostics: Diagnostics
) -> list[str | None]:
    """The name in each cell of a label column, with a warning if cells hold several."""
    names = {cell: padded_name(cell) for cell in dict.fromkeys(cells)}
    if several := _several([cell for cell in names if cell]):
        names |= {cell: " ".join(cell.lower().split()) for cell in several}  # No decimal commas.
        if not spec.labels:
            rows = counted(sum(map(set(several).__contains__, cells)), "row")
            diagnostics.warn(
                f"a cell such as {listed(several, 3)} is not one label, and each combination is "
                f"read as a class of its own ({rows}). A row can have only one class: set "
                "`labels` to the classes, which drops the other rows."
            )
    return [names[cell] for cell in cells]


def _several(cells: list[str]) -> list[str]:
    """The cells that list labels: in brackets, or with parts that are labels elsewhere."""
    parts = {
        cell: {
            padded_name(part.strip("'\"[](){} "))
            for part in _SEPARATOR.split(" ".join(cell.split()))
        }
        - {None}
        for cell in cells
    }
    alone = set().union(*(names for names in parts.values() if len(names) == 1))
    lists = [cell for cell, names in parts.items() if len(names) > 1]
    telling = (
        _BRACKETS.fullmatch(cell.strip())
        or parts[cell] <= alone
        or (_IDS.fullmatch(cell) and parts[cell] & alone)
        for cell in lists
    )
    return lists if any(telling) else []


def without_placeholders(examples: Examples, spec: DataSpec, diagnostics: Diagnostics) -> Examples:
    """Takes away the labels that stand for "no label", and warns of doubtful ones."""
    counts = Counter(label for label in examples.label or () if label)
    confirmed = {*(spec.labels or ()), *spec.held_labels}
    marks = [
        label
        for label in sorted(counts.keys() & {"-", "-1", *MISSING_VALUES} - confirmed)
        if _is_placeholder(label, set(counts) - {label}, pairs=examples.pair is not None)
    ]
    for mark in marks:
        diagnostics.note(
            f"'{mark}' means no label in {counted(counts.pop(mark), 'row')} (if it is a class, "
            "list it in `labels`)."
        )
    changes: dict[str, str | None] = dict.fromkeys(marks)
    for label in sorted(counts.keys() - confirmed):
        if label.endswith(".") and label[:-1] in counts:
            diagnostics.note(
                f"read '{label}' as '{label[:-1]}' in {counted(counts[label], 'row')}."
            )
            changes[label] = label[:-1]
            counts[label[:-1]] += counts.pop(label)
    if counts and not spec.labels:
        _warn_of_doubts(counts, confirmed, diagnostics)
    return renamed(examples, changes)


def _is_placeholder(label: str, others: set[str], *, pairs: bool) -> bool:
    """SNLI writes `-` and GLUE `-1`, but both are classes beside `+` and `1`."""
    if label == "-":
        return "+" not in others
    if label == "-1":
        return not others or (pairs and others == {"0", "1", "2"})
    return label.startswith("#") or all(map(is_number, others - MISSING_VALUES))


def _warn_of_doubts(counts: Counter[str], confirmed: set[str], diagnostics: Diagnostics) -> None:
    fix = "Set `labels` to the classes: with it to confirm it, without it to drop its rows."
    doubtful = counts.keys() & MISSING_VALUES
    if "-1" in counts and counts.keys() != {"-1", "1"} and "-2" not in counts:
        doubtful.add("-1")
    for label in sorted(doubtful - confirmed):
        diagnostics.warn(f"'{label}' is read as a class ({counted(counts[label], 'row')}). {fix}")
    spellings = defaultdict(list)
    for label in counts:
        spellings[label.replace("_", " ").replace("-", " ").strip(" .,;:!'\"")].append(label)
    alike = [names for names in spellings.values() if len(names) > 1]
    for names in [names for names in alike if not all(map(is_number, names))][:5]:
        diagnostics.warn(f"{listed(names)} are read as different classes; `labels` can merge them.")
    if _are_measurements(counts):
        diagnostics.warn(
            f"the labels are {len(counts):,} different numbers, such as {listed(counts, 3)}, which "
            "looks like a regression target. Each is read as a class of its own: put them into "
            "bins, or confirm them with `labels`."
        )
        return
    single = [label for label, count in counts.items() if count == 1 and label not in doubtful]
    if single and median_high(counts.values()) >= 4:
        diagnostics.warn(f"only one row each has {listed(single, 5)} as its label. Is it a class?")


def _are_measurements(counts: Counter[str]) -> bool:
    """Many fractions; or many whole numbers with gaps between them, unlike the ids of classes."""
    if len(counts) <= 10 or not all(_NUMERAL.fullmatch(label) for label in counts):
        return False
    values = [float(label.replace(",", ".")) for label in counts]
    if sum(not value.is_integer() for value in values) >= len(values) / 2:
        return True
    return max(values) - min(values) > 2 * len(values) and median_high(counts.values()) < 4
