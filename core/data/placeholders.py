"""Values in a label column that are not classes, or may not be."""

from collections import Counter, defaultdict
from statistics import median_high

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import renamed
from oodsweep.core.data.names import MISSING_VALUES, counted, is_number, listed
from oodsweep.core.data.spec import DataSpec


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
    single = [label for label, count in counts.items() if count == 1 and label not in doubtful]
    if single and median_high(counts.values()) >= 4:
        diagnostics.warn(f"only one row each has {listed(single, 5)} as its label. Is it a class?")
