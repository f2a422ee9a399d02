"""From the labels in a set's files to its classes."""

from collections.abc import Collection, Sequence

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names, renamed
from oodsweep.core.data.names import counted, label_name, listed, padded_name
from oodsweep.core.data.spec import DataSpec


def settle_zeros(
    splits: dict[str, Examples], spec: DataSpec, diagnostics: Diagnostics
) -> tuple[dict[str, Examples], DataSpec]:
    """`01` is `1`, as spreadsheets drop such zeros, unless one split or `labels` has both."""
    labels = spec.labels or {}
    held = tuple(padded_name(label) or label for label in spec.held_labels)
    for names in [labels, *map(class_names, splits.values())]:
        first: dict[str | None, str] = {}
        for name in names:
            if (
                (twin := first.setdefault(label_name(name), name)) != name
                and name.isdecimal()
                and twin.isdecimal()
            ):
                if not labels:
                    diagnostics.warn(
                        f"{listed([twin, name])} are read as different classes; `labels` can "
                        "merge them."
                    )
                return splits, spec.model_copy(update={"hold_out": held or spec.hold_out})
    update = {
        "labels": {_unpadded(old): _unpadded(new) for old, new in labels.items()} or None,
        "hold_out": tuple(map(_unpadded, held)) or spec.hold_out,
    }
    return {
        split: renamed(rows, {x: _unpadded(x) for x in class_names(rows) if x != _unpadded(x)})
        for split, rows in splits.items()
    }, spec.model_copy(update=update)


def _unpadded(name: str) -> str:
    return str(label_name(name)) if name.isdecimal() else name


def relabelled(examples: Examples, spec: DataSpec, diagnostics: Diagnostics) -> Examples:
    """With the names that `labels` gives, and without the rows whose label it does not list."""
    if spec.labels and examples.label is not None:
        kept = {*spec.labels, *spec.held_labels, None}
        others = sorted(set(class_names(examples)) - kept)
        why = f"labelled {listed(others)}, which `labels` does not list"
        _check_spelling(spec.labels, class_names(examples), diagnostics)
        examples = keep_rows(
            examples, [label in kept for label in examples.label], why, diagnostics
        )
        examples = renamed(examples, spec.labels)
    return examples


def _check_spelling(
    wanted: Collection[str], present: Sequence[str], diagnostics: Diagnostics
) -> None:
    """A misspelt entry of `labels` would drop a whole class."""
    unused = [label for label in wanted if label not in present]
    unlisted = [label for label in present if label not in wanted]
    if unused and unlisted:
        diagnostics.warn(
            f"no row has {listed(unused)} from `labels`, and the rows with {listed(unlisted)} "
            "are dropped. Is that a misspelling?"
        )


def keep_rows(
    examples: Examples, keep: Sequence[bool], why: str, diagnostics: Diagnostics
) -> Examples:
    dropped = len(keep) - sum(keep)
    if not dropped:
        return examples
    if dropped == len(keep):
        raise diagnostics.error(f"no rows are left after dropping {counted(dropped, 'row')} {why}.")
    diagnostics.note(f"dropped {counted(dropped, 'row')} {why}.")
    return examples.take(row for row, kept in enumerate(keep) if kept)


def spellings(classes: Collection[str], spec: DataSpec, diagnostics: Diagnostics) -> dict[str, str]:
    """Each class as its files most often write it. One that `labels` renames has its new name."""
    new = {new for old, new in (spec.labels or {}).items() if old != new}
    found: dict[str, str] = {}
    for (name, cell), _ in diagnostics.spellings.most_common():
        if name and cell:
            found.setdefault(name if name in classes else _unpadded(name), cell.strip())
    return {name: name if name in new else found.get(name, name) for name in classes}
