"""Naming a text's class from the very pass that a detector scores it with."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from oodsweep.core.calibration.calibrated import Calibrated, Term
from oodsweep.core.calibration.stored_scores import ScorerKey, in_fold
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.folds import fits_by_row
from oodsweep.core.data.labels import class_names
from oodsweep.core.detectors.neighbours import unit_length
from oodsweep.core.logistic import fit_logistic
from oodsweep.core.storage.columns import Columns, take
from oodsweep.core.storage.manifest import CellRecord, Manifest
from oodsweep.core.storage.scored_rows import ScoredRows
from oodsweep.core.storage.store import Store

HEAD_C = 30.0
"""The inverse penalty of the head. Features of unit length need far less than the usual."""
HEAD_FOLDS = 5
_ABSENT = -1e6
"""The logit of a class that a fit had no example of."""
MOST_REGRESSED = 1000
"""With more classes than this, a logistic regression takes too long."""


@dataclass(frozen=True)
class Labeller:
    """Names a text's class, with the probability softmax(logits / temperature).

    The logits are the network's own, or those of a linear head on its features. The report makes
    one through `StoredLabels`, and a `Predictor` from an export's files.
    """

    classes: tuple[str, ...]
    head: Columns
    """`weight` and `bias`, a row a class, on features of unit length. Empty for own logits."""
    temperature: float = 1.0

    def logits(self, outputs: Columns) -> np.ndarray:
        """The logits for the outputs of a pass, before the temperature is applied."""
        if not self.head:
            return outputs["logits"].astype(float)
        return unit_length(outputs["features"]) @ self.head["weight"].T + self.head["bias"]

    def label(self, outputs: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, by its number, and that class's probability."""
        logits = self.logits(outputs) / self.temperature
        return logits.argmax(1), 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)


def fit_head(features: np.ndarray, targets: np.ndarray) -> Columns:
    """Fit a linear head on features, given their class numbers, and return it as `Labeller.head`.

    It is a multinomial logistic regression. With very many classes, a logit is instead the cosine
    to the class's mean.
    """
    import sklearn.linear_model  # noqa: F401  It loads the libraries whose threads are limited.
    from threadpoolctl import threadpool_limits

    if targets.max() >= MOST_REGRESSED:
        sums = np.zeros((targets.max() + 1, features.shape[1]))
        np.add.at(sums, targets, unit_length(features))
        return {"weight": unit_length(sums), "bias": np.zeros(len(sums))}
    # The fit alternates between three thread pools, whose idle threads spin. On two busy cores that
    # makes it tens of times slower than one thread.
    with threadpool_limits(1):
        model = fit_logistic(unit_length(features), targets, C=HEAD_C, max_iter=1000)
    weight, bias = model.coef_, model.intercept_.astype(float)
    if len(weight) == 1:  # For two classes, scikit-learn keeps the second's logit alone.
        weight, bias = np.r_[0 * weight, weight], np.r_[0.0, bias]
    return {"weight": weight, "bias": bias}


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Temperature scaling (Guo et al. 2017).

    As in Platt (1999), 1 / (n + 2) of each target goes to the other classes, so that a dev set
    without a mistake does not make every probability 1.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    rows, classes = logits.shape
    wanted = np.where(logits > _ABSENT, 1 / (rows + 2) / (classes - 1), 0.0)
    wanted[np.arange(rows), targets] = 1 - 1 / (rows + 2)

    def loss(log_temperature: float) -> float:
        return -float((wanted * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


class _Fitted(NamedTuple):
    labeller: Labeller
    dev_logits: np.ndarray
    """For each dev row, from a fit that has not seen it."""

    def logits_for(self, classes: tuple[str, ...]) -> np.ndarray:
        """`dev_logits`, with a column for each of `classes`, which include the labeller's own."""
        logits = np.full((len(self.dev_logits), len(classes)), _ABSENT)
        logits[:, [classes.index(name) for name in self.labeller.classes]] = self.dev_logits
        return logits


class StoredLabels:
    """Fits the labellers of a run's detectors, and applies them to stored outputs.

    Args:
        manifest: The run's manifest.
        store: The run's store.
    """

    def __init__(self, manifest: Manifest, store: Store) -> None:
        self._manifest, self._store = manifest, store
        self._cells = {cell.name: cell for cell in manifest.cells}
        self._rows = ScoredRows(manifest, store)
        self._fitted = cache(self._fit)

    def labeller(self, detector: Calibrated) -> tuple[Term, Labeller] | None:
        """The term whose pass names the class, if any does. A trained classifier comes first."""
        for term in sorted(detector.terms, key=lambda term: not self._classes(term.cell)):
            fitted = self._fitted(self._first_reader(term.key))
            if fitted:
                return term, fitted.labeller
        return None

    def probabilities(self, detector: Calibrated, split: str) -> np.ndarray | None:
        """Each row's probability of each of the labeller's classes; None if it names no class.

        On a cross-fitted dev split they come from fits that left the row out.
        """
        from scipy.special import softmax

        found = self.labeller(detector)
        file = found and self._file(found[0].key, split)
        if not found or not file:
            return None
        term, labeller = found
        fitted = self._fitted(self._first_reader(term.key))
        if fitted and split == f"{detector.id}/dev":
            logits = fitted.dev_logits
        else:
            rows = self._rows.numbers(detector.id, split, self._cells[term.cell])
            logits = labeller.logits(take(self._store.read_columns(file), rows))
        return softmax(logits / labeller.temperature, axis=1)

    def predict(self, detector: Calibrated, split: str) -> Columns | None:
        """`prediction` and `probability` for each row; None if the detector names no class."""
        found, probabilities = self.labeller(detector), self.probabilities(detector, split)
        if found is None or probabilities is None:
            return None
        names = np.array(found[1].classes, dtype=object)
        return {"prediction": names[probabilities.argmax(1)], "probability": probabilities.max(1)}

    def truth(self, detector: Calibrated, split: str) -> np.ndarray:
        """Each row's label, or None."""
        examples = self._rows.examples(detector.id, split, self._cells[detector.terms[0].cell])
        return np.array(examples.label or [None] * len(examples), dtype=object)

    def _classes(self, cell: str) -> tuple[str, ...]:
        """The classes of the cell's own logits, if its model is a classifier."""
        return tuple((self._cells[cell].config or {}).get("classes", ()))

    def _file(self, key: ScorerKey, split: str) -> str | None:
        """The outputs of a scorer's pass. Snapshots of a language model are not classifiers."""
        cell = self._cells[key[0]]
        settings = cell.definitions[key[1]].settings if key[1] in cell.definitions else {}
        if "probe" not in settings or settings.get("pretrained"):
            return None
        wanted = (settings["probe"]["name"], split, None)
        return next((x.file for x in cell.outputs if (x.name, x.data, x.s) == wanted), None)

    def _first_reader(self, key: ScorerKey) -> ScorerKey:
        """The cell's first scorer with the same pass and reference. Those share one labeller."""
        cell = self._cells[key[0]]
        inputs = {
            scorer: (self._file((cell.name, scorer), f"{cell.id}/dev"), definition.reference)
            for scorer, definition in cell.definitions.items()
        }
        return cell.name, next((x for x in inputs if inputs[x] == inputs[key[1]]), key[1])

    def _fit(self, key: ScorerKey) -> _Fitted | None:
        """Fit a head if the scorer's pass has no logits, and then the temperature on dev."""
        cell, classes = self._cells[key[0]], self._classes(key[0])
        files = {part: self._file(key, f"{cell.id}/{part}") for part in ("train", "dev")}
        if files["dev"] is None:
            return None
        outputs, dev = self._store.read_columns(files["dev"]), self._examples(cell, "dev")
        reference = cell.definitions[key[1]].reference
        if classes and "logits" in outputs:
            labeller = Labeller(classes, {})
            logits = labeller.logits(outputs)
        elif files["train"] and reference and "features" in outputs:
            train = self._store.read_examples(str(reference))
            features, classes = (
                self._store.read_columns(files["train"])["features"],
                class_names(train),
            )
            if len(classes) < 2 or len(train) != len(features):
                return None
            labeller = _with_head(features, train, classes)
            logits = labeller.logits(outputs)
            if cell.cross_fitted and not self._manifest.folds_of(cell):
                count = min(HEAD_FOLDS, math.ceil(HEAD_FOLDS * len(dev) / len(train)))
                for rows, others in fits_by_row(dev, train, count):
                    without = _with_head(features[others], train.take(others), classes)
                    logits[rows] = without.logits(take(outputs, rows))
        else:
            return None
        folds = [self._fitted(in_fold(key, cell, x)) for x in self._manifest.folds_of(cell)]
        if folds:
            logits = np.concatenate([x.logits_for(classes) for x in folds if x])
        rows, targets = _numbered(dev.label, classes)
        # A row whose class was absent from its fit says nothing about how sure the model should be.
        possible = logits[rows, targets] > _ABSENT
        if not possible.any():
            return _Fitted(labeller, logits) if len(rows) else None
        temperature = fit_temperature(logits[rows[possible]], targets[possible])
        return _Fitted(replace(labeller, temperature=temperature), logits)

    def _examples(self, cell: CellRecord, part: str) -> Examples:
        return self._store.read_examples(self._manifest.split(f"{cell.id}/{part}", cell).digest)


def _with_head(features: np.ndarray, examples: Examples, classes: tuple[str, ...]) -> Labeller:
    """A labeller for `classes`, with a head fitted on examples that may lack some of them."""
    rows, targets = _numbered(examples.label, classes)
    present, numbers = np.unique(targets, return_inverse=True)
    weight, bias = np.zeros((len(classes), features.shape[1])), np.full(len(classes), _ABSENT)
    bias[present] = 0
    if len(present) > 1:
        head = fit_head(features[rows], numbers)
        weight[present], bias[present] = head["weight"], head["bias"]
    return Labeller(classes, {"weight": weight, "bias": bias})


def _numbered(labels: list[str | None] | None, classes: tuple[str, ...]) -> np.ndarray:
    """The rows that have one of the classes, above the numbers of those."""
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    pairs = [(row, numbers[x]) for row, x in enumerate(labels or ()) if x in numbers]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2).T
