"""Loads and checks all the data of a study, and pairs each ID set with its OOD sets."""

from dataclasses import dataclass, field, replace

from oodsweep.core.data.audit import fingerprints, new_rows, questions_on_known_contexts
from oodsweep.core.data.diagnostics import Diagnostics, ReadColumns
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.groups import covering
from oodsweep.core.data.labels import class_names, match_labels
from oodsweep.core.data.names import listed
from oodsweep.core.data.sampling import subsample
from oodsweep.core.data.sets import DataSet, load_set, without_training_rows
from oodsweep.core.data.shifts import shifts_of
from oodsweep.core.errors import InputError, UnreachableError
from oodsweep.core.metrics import METRICS
from oodsweep.core.storage.manifest import Manifest, PairingRecord
from oodsweep.core.tasks import TASKS, Task
from oodsweep.sweeps.config.kind import kind_of
from oodsweep.sweeps.config.study import HELD_OUT, Study
from oodsweep.sweeps.planning.draws import Draws

NOTABLE_SHARE = 0.01
"""The share of questions on training contexts from which a test set draws a warning."""


@dataclass
class Datasets:
    """A study's data. `load_datasets` fills it, and planning makes the cells from it."""

    task: Task
    splits: dict[str, Examples] = field(default_factory=dict)
    """By `<set>/<split>`."""
    ids: dict[str, str] = field(default_factory=dict)
    """Each ID set that could be read, with the name of the data entry that it is made from."""
    pairings: list[PairingRecord] = field(default_factory=list)
    ood_dev: str | None = None
    """A split, in which `{id}` stands for the ID set."""
    draws: dict[str, Draws] = field(default_factory=dict)
    """Of the ID sets that draw their held-out classes. `splits` has such a set whole."""
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    """By ID set, each class as its files write it."""
    columns: dict[str, ReadColumns] = field(default_factory=dict)
    """By ID set, the columns that its training data was read from."""
    carved_tests: set[str] = field(default_factory=set)
    """The ID sets whose test split was carved from train."""
    unknown_train: dict[str, Examples] = field(default_factory=dict)
    """By ID set, the rows of no class that a detector may learn from."""
    by_position: list[str] = field(default_factory=list)
    """The ID sets that keep the splits of a stored run: see `Manifest.by_position`."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unreachable: list[UnreachableError] = field(default_factory=list)
    _samples: dict[tuple[str, int, int], Examples] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        """Say whether a set was loaded. One that could not be fetched was not."""
        return any(split.startswith(f"{name}/") for split in self.splits)

    def as_ood(self, name: str) -> str:
        """Name the split that stands for a set when it is OOD."""
        return f"{name}/ood" if f"{name}/ood" in self.splits else f"{name}/test"

    def tests_of(self, id_name: str) -> list[str]:
        """Name the splits that an ID set's models are tested on: its own, then the OOD sets'."""
        return [f"{id_name}/test", *(p.data for p in self.pairings if p.id == id_name)]

    def meet(self, *splits: str) -> bool:
        """Whether it matters that these splits share rows, as it does not between two folds."""
        sets = {split.partition("/")[0] for split in splits}
        made = {name for x in self.pairings if x.source for name in (x.id, x.ood)} & sets
        return len(made) < 2 or any(sets == {x.id, x.ood} for x in self.pairings)

    def ood_dev_of(self, id_name: str) -> list[str]:
        """Name the OOD split that settings are chosen with, in a list that may be empty."""
        return [self.ood_dev.replace("{id}", id_name)] if self.ood_dev else []

    def sample(self, split: str, size: int, seed: int) -> Examples:
        """Return a nested subsample of a split, which every model of that size and seed shares."""
        if size >= len(self.splits[split]):
            return self.splits[split]
        if (split, size, seed) not in self._samples:
            whole = self.splits[split]
            sample = subsample(whole, size, seed, self.task.strata(whole))
            name, _, part = split.partition("/")
            if part == "dev" and name not in self.by_position:
                sample = covering(sample, whole, seed)
            self._samples[split, size, seed] = sample
        return self._samples[split, size, seed]


def load_datasets(study: Study, stored: Manifest | None = None) -> Datasets:
    """Read and check the data. A set that cannot be fetched is listed in `unreachable`.

    `stored` is the manifest of a run that is being resumed. A set that it has split by position
    stays so, unless its training data has changed and its finished work is of no use anyway.
    """
    if stored is None or not stored.by_position:
        return _load(study, [])
    datasets = _load(study, stored.by_position)
    digests = {name: rows.digest for name, rows in datasets.splits.items()}
    same = [
        name
        for name in stored.by_position
        if digests.get(f"{name}/train") == stored.splits[f"{name}/train"].digest
    ]
    return datasets if same == stored.by_position else _load(study, same)


def _load(study: Study, by_position: list[str]) -> Datasets:
    datasets, predicts = Datasets(TASKS[study.task]), kind_of(study).predicts
    datasets.by_position = by_position
    ood = [name for id_name in study.id for name in study.ood_of(id_name)]
    ood += [study.ood_dev] if study.ood_dev in study.data else []
    for name in dict.fromkeys([*study.id, *ood]):
        # Where classes are drawn, a row without a label might be of an unknown one.
        needs_labels = predicts or (name in study.id and study.data[name].held_share)
        try:
            found = load_set(
                name,
                study.data[name],
                task=datasets.task if needs_labels else None,
                as_id=name in study.id,
                as_ood=name in ood,
                by_position=name in by_position,
            )
        except UnreachableError as error:
            datasets.unreachable.append(error)
            continue
        datasets.notes += found.notes
        datasets.warnings += found.warnings
        ids = [name] if name in study.id and not study.data[name].leave_out else []
        if study.data[name].is_shifted:
            ids += _add_shifts(study, datasets, name, found)
        for id_name in ids:
            datasets.ids[id_name], datasets.spellings[id_name] = name, found.spellings
            datasets.carved_tests |= {id_name} if found.carves_test else set()
            datasets.columns |= {id_name: found.columns} if found.columns else {}
            if found.unknown_train:
                datasets.unknown_train[id_name] = Examples(found.unknown_train.joined())
        splits = found.splits if name in (*ids, *ood) else {}
        is_tested = name in ood and name != study.ood_dev
        if "oracle" in study.select and is_tested and "dev" not in splits and study.data[name].dev:
            spec = study.data[name].model_copy(update={"ood": study.data[name].dev})
            dev = load_set(name, spec, task=datasets.task, as_id=False, as_ood=True).splits["ood"]
            splits = splits | {"dev": dev}
        for split, examples in splits.items():
            examples = replace(examples, domain=None)
            if not predicts:
                examples = Examples(text=examples.joined(), label=examples.label)
            datasets.splits[f"{name}/{split}"] = examples
    if not predicts and study.ood_dev in study.data and datasets.has(study.ood_dev):
        datasets.ood_dev = chooser = datasets.as_ood(study.ood_dev)
        diagnostics = Diagnostics(f"{study.ood_dev} (`ood_dev`)")
        for name in filter(datasets.has, study.id):
            dev, train = datasets.splits[chooser], datasets.splits[f"{name}/train"]
            datasets.splits[chooser] = without_training_rows(dev, train, diagnostics)
        datasets.notes += diagnostics.notes
    elif study.ood_dev == HELD_OUT:
        datasets.ood_dev = "{id}/held_out_dev"
        datasets.warnings.append(
            "Settings are chosen on dev rows of the held-out classes. Scores on their test rows "
            "are likely to be higher than on classes that were never seen."
        )
    for name, entry in datasets.ids.items():
        datasets.pairings += [
            _pair(study, datasets, name, o) for o in filter(datasets.has, study.ood_of(entry))
        ]
        if study.data[entry].unknown and not predicts:
            unknown = PairingRecord(id=name, ood=f"{name}-unknown", data=f"{name}/unknown")
            datasets.pairings.append(unknown)
        if study.data[entry].name_examples and not study.data[entry].held_share:
            raise InputError(f"`name_examples` of '{name}' needs `hold_out: {{share: ...}}`.")
        held_out = PairingRecord(id=name, ood=f"{name}-held-out", data=f"{name}/held_out")
        if not predicts and study.data[entry].held_labels:
            datasets.pairings.append(held_out)
        share = study.data[entry].held_share
        if share:
            _check_drawing(study, name)
        counted_rows = _check_repeats(datasets, name)
        if share:
            datasets.draws[name] = draws = Draws.of(name, datasets.splits, share, study.all_seeds)
            datasets.notes += draws.notes(datasets.splits[f"{name}/test"])
            if name in by_position:
                datasets.notes.append(
                    f"{name} keeps the splits of its stored run, whose final model learns from "
                    "train alone. A run into a new folder learns from, and calibrates on, all rows."
                )
            datasets.splits |= draws.held_out(datasets.splits)
            datasets.pairings.append(held_out)
            for seed in study.all_seeds:  # Refuses a draw that leaves no test row that counts.
                draws.narrowed(datasets.splits | counted_rows, None, seed)
    return datasets


def _add_shifts(study: Study, datasets: Datasets, name: str, found: DataSet) -> list[str]:
    """Add the sets that an entry's `leave_out` or `shifts` makes, and return the new ID sets."""
    holds_aside = "ood_dev" in study.select and not study.ood_dev
    shifts = shifts_of(name, study.data[name], found, datasets.task, holds_aside=holds_aside)
    for shift in shifts:
        for split, rows in shift.splits.items():
            if split == f"{shift.ood}/dev" and "oracle" not in study.select:
                continue
            if split in datasets.splits or split.partition("/")[0] in study.data:
                raise InputError(f"'{name}' makes {split}, and that name is taken. Rename one.")
            if not len(rows):
                raise InputError(f"'{name}' has too few rows to make {split}. {shift.description}")
            datasets.splits[split] = rows
        if shift.id != name and datasets.task.has_classes:
            classes = class_names(shift.splits[f"{shift.id}/train"])
            tested = class_names(shift.splits[f"{shift.ood}/test"])
            if len(classes) < 2 or set(tested) - set(classes):
                raise InputError(
                    f"{shift.id} would be trained on only {listed(classes)}, and tested on "
                    f"{listed(tested)} in {shift.ood}. Drop the classes of one side with `labels`."
                )
        made = {"source": name, "shift": shift.description, "domain": shift.domain}
        data = f"{shift.ood}/test"
        datasets.pairings.append(PairingRecord(id=shift.id, ood=shift.ood, data=data, **made))
        datasets.notes.append(f"{shift.id} → {shift.ood}. {shift.description}")
    return [shift.id for shift in shifts if shift.id != name]


def _check_drawing(study: Study, name: str) -> None:
    """Refuse `hold_out: {share: ...}` in a study that cannot use it."""
    if kind_of(study).predicts:
        raise InputError(f"'{name}' draws held-out classes, which only a detection study tests.")
    if study.ood_dev == HELD_OUT:
        raise InputError(
            f"'{name}' draws classes of its own to choose with. Leave out `ood_dev: {HELD_OUT}`."
        )


def _pair(study: Study, datasets: Datasets, id_name: str, name: str) -> PairingRecord:
    """Pair an ID set with an OOD set, once it is clear that its models can be scored there."""
    split, collapse = datasets.as_ood(name), {}
    train, examples = datasets.splits[f"{id_name}/train"], datasets.splits[split]
    if (train.pair is None) != (examples.pair is None):
        raise InputError(f"Of '{id_name}' and '{name}', only one holds pairs of texts.")
    if kind_of(study).predicts:
        _check_apart(study, datasets, id_name, name)
    if kind_of(study).predicts and datasets.task.has_classes:
        collapse = match_labels(class_names(train), examples, id_name=id_name, name=name)
    if metric := kind_of(study).ranking_metric:
        try:
            datasets.task.check_set(train, examples, METRICS[metric])
        except InputError as error:
            raise InputError(f"'{name}' cannot test models of '{id_name}': {error}") from None
    return PairingRecord(id=id_name, ood=name, data=split, collapse=collapse)


def _check_apart(study: Study, datasets: Datasets, id_name: str, name: str) -> None:
    """Refuse an OOD set that is a part of the ID set, such as one domain of the training file.

    Leaving out the rows that are in train would not mend that: the others were only carved off.
    """
    keys = fingerprints(datasets.splits[datasets.as_ood(name)])
    train, *others = (
        set(fingerprints(datasets.splits[f"{id_name}/{split}"]))
        for split in ("train", "dev", "test")
    )
    trained_on, inside = (
        sum(key in seen for key in keys) / len(keys) for seen in (train, train.union(*others))
    )
    is_sampled = study.data[datasets.ids[id_name]].limit  # Some carved rows are then in no split.
    if trained_on > 0.5 and (inside > 0.95 or is_sampled):
        raise InputError(
            f"{trained_on:.0%} of the rows of '{name}' are in {id_name}/train, so it is not out of "
            "distribution. Take them out, as with `PATH#COLUMN!=VALUE`, or use `leave_out`."
        )


def _check_repeats(datasets: Datasets, name: str) -> dict[str, Examples]:
    """Say how many test rows will not count in the scores of an ID set, as `ScoredRows` decides.

    Returns:
        By test split, the rows that count.

    Raises:
        InputError: If a test split has no such row.
    """
    remedies = {
        f"{name}/train": "Give test data that is not trained on.",
        f"{name}/dev": "Leave out `dev`, and a tenth of train is set aside in its place.",
    } | dict.fromkeys(datasets.ood_dev_of(name), "Give `ood_dev` a separate corpus.")
    tests = {split: datasets.splits[split] for split in datasets.tests_of(name)}
    places: dict[str, list[str]] = {split: [] for split in tests}
    for source, remedy in remedies.items():
        if source not in datasets.splits:
            raise InputError(f"`ood_dev` is {HELD_OUT}, but '{name}' has no held-out dev rows.")
        seen = set(fingerprints(datasets.splits[source]))
        for split, examples in tests.items():
            tests[split] = examples.take(new_rows(examples, seen))
            if len(tests[split]) < len(examples):
                places[split].append(source)
            if not len(tests[split]):
                where = " or ".join(places[split])
                raise InputError(f"Every row of {split} is in {where}, so none counts. {remedy}")
    for split, examples in tests.items():
        total = len(datasets.splits[split])
        if places[split]:
            datasets.warnings.append(
                f"{total - len(examples):,} of the {total:,} rows of {split} are also in "
                f"{' or '.join(places[split])}. Such rows do not count in a score, and the table "
                "`repeated_rows` has the scores with them, to compare with published figures."
            )
        shared = questions_on_known_contexts(datasets.splits[f"{name}/train"], examples)
        if shared >= NOTABLE_SHARE * len(examples):
            datasets.warnings.append(
                f"{shared:,} questions of {split} are about a context of {name}/train. They count "
                "in its scores, which are thus for new questions and not for new passages alone."
            )
    return tests
