"""Loads a data set as a study uses it: read, cleaned, split and sampled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oodsweep.core.data.audit import duplicates, fingerprints
from oodsweep.core.data.diagnostics import Diagnostics, ReadColumns
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.groups import covering, with_every_group
from oodsweep.core.data.labels import class_names
from oodsweep.core.data.names import counted, listed
from oodsweep.core.data.reading import concatenate
from oodsweep.core.data.relabelling import keep_rows, relabelled, spellings, with_renamed_targets
from oodsweep.core.data.sampling import DATA_SEED, limited, split_by_text, split_off
from oodsweep.core.data.sources import Readers, split_readers
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.errors import InputError
from oodsweep.core.tasks import Task

_HELD_OUT = {"test": "held_out", "dev": "held_out_dev"}


@dataclass(frozen=True)
class DataSet:
    """The splits of one entry of a study's `data`, with what was said while they were read."""

    splits: dict[str, Examples]
    """`train`, `dev` and `test` as ID; `ood`, or else `test`, as OOD.

    Where `hold_out` names labels, also `held_out`, and `held_out_dev` if dev has rows with them.
    Where the entry names `unknown` labels, their rows are the split `unknown`.
    Where `hold_out` gives a share, the splits are whole, as planning draws the classes for each
    seed.
    """
    notes: list[str]
    warnings: list[str]
    spellings: dict[str, str]
    """Each class as the user's files write it, such as `Card Fee` for `card fee`."""
    columns: ReadColumns | None = None
    """The columns of the first table that was read: of train, in an ID set."""
    carves_test: bool = False
    """Whether its test split was carved from train."""
    unknown_train: Examples | None = None
    """The rows of `unknown` that a detector may learn from: all but those of the test file."""


def load_set(
    name: str,
    spec: DataSpec,
    *,
    task: Task | None,
    as_id: bool,
    as_ood: bool,
    by_position: bool = False,
) -> DataSet:
    """Read the splits that a set's roles need, and no others. Planning and `init` call it.

    Args:
        name: The set's name in the study, for messages.
        spec: Its entry in the study's `data`.
        task: The task whose targets every row must have. None in a detection study, where labels
            are optional.
        as_id: Whether models train on it. It then gets `train`, `dev` and `test`.
        as_ood: Whether it is an OOD set.
        by_position: Whether to carve a test split as stored runs of earlier formats have it: see
            `Manifest.by_position`.

    Raises:
        InputError: If the data cannot be read, or cannot serve in these roles.
    """
    diagnostics = Diagnostics(name)
    if task and not task.has_classes and (spec.holds_out or (spec.labels and not task.has_labels)):
        raise diagnostics.error(f"`labels` and `hold_out` need classes, and {task.name} has none.")
    try:
        readers = split_readers(spec, task, diagnostics, as_id=as_id)
        needed = _needed(readers, spec, as_id, as_ood, diagnostics)
        splits = {split: readers[split]() for split in needed}
        splits = {
            split: _cleaned(examples, spec, task, diagnostics.about(f"{name} {split}"))
            for split, examples in splits.items()
        }
    except InputError as error:
        if str(error).startswith(name):
            raise
        raise type(error)(f"{name}: {error}") from None
    if len({examples.pair is None for examples in splits.values()}) > 1 and task:
        raise diagnostics.error("only some splits hold pairs of texts. Set `text` and `pair`.")
    carves_test = as_id and "test" not in splits
    unknown_train = None
    if as_id:
        unknown_train = _unknown_rows(splits, ("train", "dev"), spec, diagnostics)
        splits = _without_unknown(splits, spec, diagnostics)
        splits = _completed(splits, task, spec, by_position, diagnostics)
    elif "train" in splits:
        splits = {"test": splits["train"]}
        diagnostics.note("it has no test split, so all of train stands for it as OOD.")
    if spec.held_labels:
        splits = _hold_out(splits, spec.held_labels, diagnostics)
    if as_id and task is None:
        splits = _only_known_classes(splits, spec, diagnostics)
    for split, examples in splits.items():
        splits[split] = _finished(split, examples, spec, diagnostics.about(f"{name} {split}"))
        if task and split == "dev" and not by_position:
            splits[split] = covering(splits[split], examples, DATA_SEED)
    if as_id and task and task.has_classes and len(classes := class_names(splits["train"])) < 2:
        raise diagnostics.error(f"train has only the class {listed(classes)}.")
    for split in ("dev", "held_out_dev"):
        if as_id and split in splits:
            about = diagnostics.about(f"{name} {split}")
            splits[split] = without_training_rows(splits[split], splits["train"], about)
    names = sorted({label for examples in splits.values() for label in class_names(examples)})
    spelt = spellings(names, spec, diagnostics)
    columns = next(iter(diagnostics.columns), None)
    return DataSet(
        splits, diagnostics.notes, diagnostics.warnings, spelt, columns, carves_test, unknown_train
    )


def without_training_rows(dev: Examples, train: Examples, diagnostics: Diagnostics) -> Examples:
    """Drop the dev rows whose text is in train, since they would reward memorising.

    Test rows are not dropped here. They are left out of scores: see `ScoredRows`.

    Raises:
        InputError: If no row is left.
    """
    seen = set(fingerprints(train))
    is_new = [key not in seen for key in fingerprints(dev)]
    if not any(is_new):
        raise diagnostics.error(
            "every row is also in train, so none is left to choose settings on. Give other data "
            "for it; without `dev`, a tenth of train is set aside."
        )
    return keep_rows(dev, is_new, "whose text is in train", diagnostics)


def _needed(
    readers: Readers, spec: DataSpec, as_id: bool, as_ood: bool, diagnostics: Diagnostics
) -> list[str]:
    """Name the splits to read. A set with only `train` is divided as ID, and taken whole as OOD."""
    undivided = "train" in readers and not {"dev", "test"} & set(readers)
    test = "train" if undivided else "test"
    needed = ["train", *(["dev"] if "dev" in readers else []), test] if as_id else []
    if as_ood:
        needed.append("ood" if "ood" in readers else test)
    for split in needed:
        if split not in readers:
            on_hub = spec.source and "/" in spec.source and not spec.paths()
            fix = f"`splits: {{{split}: NAME}}`" if on_hub else f"`{split}: PATH`"
            raise diagnostics.error(
                f"an {'ID' if as_id else 'OOD'} set needs a {split} split, and this one has "
                f"{listed(readers) or 'no split of a usual name'}. Add {fix}."
            )
    return list(dict.fromkeys(needed))


def _require_labels(
    key: str, labels: Sequence[str], splits: dict[str, Examples], diagnostics: Diagnostics
) -> None:
    """Refuse a key of the data entry that names labels which no split has."""
    present = sorted({label for examples in splits.values() for label in class_names(examples)})
    missing = listed(sorted(set(labels) - set(present)))
    if missing:
        raise diagnostics.error(f"`{key}` names {missing}, but the labels are {listed(present)}.")


def _without_unknown(
    splits: dict[str, Examples], spec: DataSpec, diagnostics: Diagnostics
) -> dict[str, Examples]:
    """Move the rows that `unknown` names out of every split, into the split `unknown`."""
    if not spec.unknown:
        return splits
    _require_labels("unknown", spec.unknown_labels, splits, diagnostics)
    result = {}
    for split, examples in splits.items():
        is_known = [label not in spec.unknown_labels for label in examples.targets()]
        about = diagnostics.about(f"{diagnostics.subject} {split}")
        result[split] = keep_rows(examples, is_known, "of no class, which are OOD", about)
    unknown = _unknown_rows(splits, list(splits), spec, diagnostics)
    assert unknown is not None
    return result | {"unknown": unknown}


def _unknown_rows(
    splits: dict[str, Examples], names: Sequence[str], spec: DataSpec, diagnostics: Diagnostics
) -> Examples | None:
    """The rows of the named splits whose label `unknown` names, or None if there are none."""
    labels, parts = spec.unknown_labels, []
    for examples in (splits[name] for name in names if labels and name in splits):
        rows = [row for row, label in enumerate(examples.targets()) if label in labels]
        if rows:
            parts.append(examples.take(rows))
    return concatenate(parts, diagnostics) if parts else None


def _completed(
    splits: dict[str, Examples],
    task: Task | None,
    spec: DataSpec,
    by_position: bool,
    diagnostics: Diagnostics,
) -> dict[str, Examples]:
    """Carve test and dev from train, where the user has not given them.

    A file that test is carved from is divided by text, so that rows keep their splits as it
    grows. Otherwise dev is an exact, stratified tenth. Both keep every group, except in a stored
    run that goes on `by_position`.
    """
    splits, by_text = dict(splits), "test" not in splits and not by_position
    carved: list[str] = []
    for split, share, word in [("test", 0.2, "fifth"), ("dev", 0.1, "tenth")]:
        if split not in splits:
            splits["train"], splits[split] = (
                split_by_text(splits["train"], share, split, task, spec.held_labels)
                if by_text
                else split_off(splits["train"], share, task)
            )
            if not by_position:
                splits["train"], splits[split] = with_every_group(
                    splits["train"], splits[split], task
                )
            rows = counted(len(splits[split]), "row")
            carved.append(
                f"{split} is a seeded {word} of {'the rest' if carved else 'train'} ({rows})"
            )
    if carved:
        by_context = task is not None and task.pair_is_context
        how = "by a hash of each text" if by_text else "stratified, with equal texts on one side"
        how = "split by context" if by_context else how
        diagnostics.note(f"{' and '.join(carved)}, {how}.")
    return splits


def _cleaned(
    examples: Examples, spec: DataSpec, task: Task | None, diagnostics: Diagnostics
) -> Examples:
    """Drop the rows without text or a needed target, and apply the entry's `labels`."""
    has_text = [bool(text) for text in examples.text]
    if examples.pair is not None:
        has_text = [a and bool(b.strip()) for a, b in zip(has_text, examples.pair, strict=True)]
    examples = keep_rows(examples, has_text, "without text", diagnostics)
    if task is not None:
        labelled = examples.labelled()
        if not any(labelled):
            raise diagnostics.error("no row has a label. Give a labelled split in its place.")
        examples = keep_rows(examples, labelled, "without a label", diagnostics)
        examples = with_renamed_targets(examples, task, spec.renames, diagnostics)
    examples = relabelled(examples, spec, diagnostics)
    if examples.label is not None and not class_names(examples):
        return replace(examples, label=None)
    return examples


def _hold_out(
    splits: dict[str, Examples], labels: Sequence[str], diagnostics: Diagnostics
) -> dict[str, Examples]:
    """Drop these classes from train, and move their test and dev rows to splits of their own."""
    held = set(labels)
    _require_labels("hold_out", labels, splits, diagnostics)
    result = {}
    for split, examples in splits.items():
        here = diagnostics.about(f"{diagnostics.subject} {split}")
        out = [label in held for label in examples.label or [None] * len(examples)]
        if split == "test" and not any(out):
            raise here.error(f"no row is labelled {listed(sorted(held))}, so none is held out.")
        if split == "train" and examples.label is None:
            here.note("it has no labels, so all of it is taken to be of the known classes.")
        result[split] = keep_rows(examples, [not x for x in out], "of the held-out classes", here)
        if split in _HELD_OUT and any(out):
            result[_HELD_OUT[split]] = examples.take(row for row, x in enumerate(out) if x)
    return result


def _only_known_classes(
    splits: dict[str, Examples], spec: DataSpec, diagnostics: Diagnostics
) -> dict[str, Examples]:
    """Make sure that a detection study scores only rows of train's classes as in-distribution.

    Some tools mark an out-of-scope text by giving it no label, so an unlabelled row among labelled
    ones is dropped from dev and test. It may stay in train, unless classes are held out: it could
    be of one of those.

    Raises:
        InputError: If test has a class that train lacks. Only the user knows whether that is an
            unknown class or another spelling of a known one.
    """
    splits, known = dict(splits), set(class_names(splits["train"]))
    for split in ("train", "dev", "test") if spec.holds_out else ("dev", "test"):
        examples, about = splits[split], diagnostics.about(f"{diagnostics.subject} {split}")
        if examples.label is None:
            continue
        labelled = [label is not None for label in examples.label]
        why = "without a label, which may be out of distribution"
        splits[split] = examples = keep_rows(examples, labelled, why, about)
        unseen = sorted(set(class_names(examples)) - known)
        if not (known and unseen) or spec.held_share:  # `Draws` holds such classes out.
            continue
        is_known = [label in known for label in examples.label or ()]
        if split == "test":
            held = [x if x.isidentifier() else repr(x) for x in (*spec.held_labels, *unseen)]
            fix = ", ".join(held if len(held) <= 12 else [*held[:12], "..."])
            raise about.error(
                f"train lacks {listed(unseen)}, the label of {is_known.count(False):,} of "
                f"{counted(len(examples), 'row')}, so they are not in-distribution. Set "
                f"`hold_out: [{fix}]` to test on them as OOD, or rename or drop them with `labels`."
            )
        why = f"labelled {listed(unseen)}, which train lacks"
        splits[split] = keep_rows(examples, is_known, why, about)
    return splits


def _finished(split: str, examples: Examples, spec: DataSpec, diagnostics: Diagnostics) -> Examples:
    """Apply `limit` to a split, drop questions that cannot be trained on, and note its repeats."""
    if not len(examples):
        raise diagnostics.error(
            "there are too few distinct rows to make this split. Give more data."
        )
    if split != "train" and spec.limit and spec.limit < len(examples):
        diagnostics.note(f"a seeded sample of {spec.limit:,} from {counted(len(examples), 'row')}.")
        examples = limited(examples, spec.limit)
    if examples.span is not None and (lost := examples.span.count(None)):
        why = "whose answer is not in the context"
        if split == "train":
            examples = keep_rows(
                examples, [span is not None for span in examples.span], why, diagnostics
            )
        else:
            say = diagnostics.warn if lost > len(examples) / 20 else diagnostics.note
            say(f"kept {counted(lost, 'question')} {why}.")
    repeats = duplicates(examples)
    if repeats:
        diagnostics.note(f"{counted(repeats, 'duplicate')} kept.")
    if split == "train" and examples.label and len(examples) >= 50:
        singles = sum(count == 1 for count in Counter(examples.label).values())
        if singles > len(examples) / 2:
            diagnostics.warn("most labels occur only once. Is `label` the right column?")
    return examples
