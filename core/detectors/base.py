"""The base classes of detectors, and the registry that studies name them from.

A `Scorer` turns a model's outputs into one number for each text. A `Detector` is a weighted sum of
scorers. Most detectors are a single scorer, so `Scorer` is itself a `Detector`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from oodsweep.core.errors import InputError
from oodsweep.core.methods import Method
from oodsweep.core.models.config import OutputSpec
from oodsweep.core.plugins.loading import Plugin, is_current, plugin_of, plugin_with_files
from oodsweep.core.plugins.options import Options
from oodsweep.core.plugins.registry import Registry
from oodsweep.core.schema import key_of, stored_as
from oodsweep.core.storage.columns import Columns

Terms = list[tuple["Scorer", float]]


class Detector(Options):
    """A plug-in hook for a detector that is a weighted sum of scorers: f(x) = Σ weight × scorer.

    Subclass it, write `terms`, and decorate it with `register_detector`. Its pydantic fields are
    its options. A study may list several values for one, and each is tried without training again.
    Planning makes one instance for each combination of values.
    """

    @property
    def standardise(self) -> bool:
        """Whether each scorer is given mean 0 and deviation 1 on ID dev before it is weighted.

        Planning reads it once. Override it if the scorers have different scales.
        """
        return False

    def terms(self, method: type[Method] | None) -> Terms:
        """Say which scorers make up the detector. Planning calls it once, before any training.

        Args:
            method: The class of the method whose model the detector reads, or None if it reads
                the text alone. Pass it on to each scorer's own `terms`, which finds its pass.

        Returns:
            (scorer, weight) pairs.

        Raises:
            ValueError: If the method does not give the columns that a scorer needs.
        """
        raise NotImplementedError


class Scorer(Detector):
    """A plug-in hook that gives each text one number, higher for OOD, from NumPy arrays.

    Subclass it, write `score` and perhaps `fit`, and decorate it with `register_detector`. Its
    pydantic fields are its options. It is immutable: whatever it learns, `fit` returns.

    Attributes:
        needs: The columns of a method's outputs that it reads, such as `logits` or `features`.
            The columns `text` and `label` are always there.
        reference: The ID split that `fit` is given, or None if there is nothing to fit.
        needs_labels: Whether every row of that split must have a label.
        version: Part of the key of its stored scores. Raise it when a change alters them.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    reference: ClassVar[Literal["train", "dev"] | None] = None
    needs_labels: ClassVar[bool] = False
    version: ClassVar[int] = 1
    internal: ClassVar[tuple[str, ...]] = ("spec", "pretrained", "plugin")

    spec: OutputSpec | None = stored_as("probe", default=None)
    """The forward pass that gives the columns in `needs`. Planning sets it."""
    pretrained: bool = False
    """Whether the pass runs on the model as it was before training."""
    plugin: Plugin | None = None
    """The plug-in file that defines the class, or None for a built-in one."""

    def fit(self, reference: Columns) -> Columns:
        """Learn what `score` needs from in-distribution texts.

        A worker calls it before scoring, and `export` calls it again to save the result, so it must
        be deterministic. It is not called if the class has no `reference`.

        Args:
            reference: The columns in `needs`, and `text` and `label`, with a row for each example
                of the split that the attribute `reference` names.

        Returns:
            Arrays of one or two dimensions, by name. Their lengths may differ. `export` refuses
            to save training texts among them, unless it is given `--with-texts`.
        """
        return {}

    @property
    def learns_unknown(self) -> bool:
        """Whether `fit_unknown` is to be called. The study's data must then have such rows."""
        return False

    def fit_unknown(self, unknown: Columns) -> Columns:
        """Learn from texts that are labelled as none of the classes. It is called after `fit`.

        Args:
            unknown: The columns in `needs`, and `text`, for the rows that the data entry's
                `unknown` names, without those of its test file. There may be no row.

        Returns:
            Arrays to add to those of `fit`, under other names.
        """
        return {}

    def prepared(self, fitted: Columns) -> Columns:
        """Precompute whatever makes `score` faster. A `Predictor` calls it once, on loading.

        Args:
            fitted: What `fit` returned.

        Returns:
            What `score` is then given as `fitted`. A sweep does not call this hook, so `score`
            must also work without the additions.
        """
        return fitted

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        """Score texts. A worker calls it for each split, and a `Predictor` for each batch.

        Args:
            fitted: What `fit` returned, or an empty dictionary.
            outputs: The columns in `needs`, and `text`, with a row for each text to score.

        Returns:
            One finite number for each row, higher for OOD. It must not depend on the other rows.
        """
        raise NotImplementedError

    def score_reference(self, fitted: Columns, reference: Columns) -> np.ndarray:
        """Score the rows that were fitted. A worker calls it in place of `score` for that split.

        Override it if a row would otherwise match itself, as a nearest neighbour does.

        Args:
            fitted: What `fit` returned.
            reference: What `fit` was given.

        Returns:
            One finite number for each row.
        """
        return self.score(fitted, reference)

    def terms(self, method: type[Method] | None) -> Terms:
        if self.needs and method is None:
            raise ValueError(f"it needs a `method` that gives {' and '.join(self.needs)}")
        spec = method.output(*self.needs) if method and self.needs else None
        return [(self.model_copy(update={"spec": spec}), 1.0)]

    @property
    def key(self) -> str:
        """The scorer's name in a manifest, which changes with its class, version and fields."""
        return f"{type(self).__name__}-{key_of(self.version, self)[:12]}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name and fields, since a worker must load a plug-in to find its class."""
        return rebuild_scorer, (type(self).__name__, dict(self))


@dataclass(frozen=True)
class Registered:
    """An entry of the registry: a detector's class, with the arguments of `register_detector`."""

    kind: type[Detector]
    method: str | None
    options: Mapping[str, Any]
    always: bool
    helps_ensemble: str | None


@dataclass(frozen=True)
class Variant:
    """One combination of a detector's options, resolved into its scorers."""

    terms: Terms
    options: dict[str, Any]
    """The options whose values differ between the detector's settings."""
    standardise: bool = False


DETECTORS: Registry[Registered] = Registry("detector", "oodsweep.core.detectors")
D = TypeVar("D", bound=type[Detector])


def register_detector(
    name: str,
    *,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    always: bool = False,
    helps_ensemble: str | None = None,
) -> Callable[[D], D]:
    """A class decorator that lets studies name a `Scorer`, or any other `Detector`.

    Args:
        name: What studies call it. A class can have several.
        method: The method that it reads unless a study gives another; None for the text alone.
        options: This name's own defaults.
        always: Whether every detection study has it, as a baseline.
        helps_ensemble: A detector that shares its training, and is added if there is an ensemble.
    """

    def register(kind: D) -> D:
        entry = Registered(kind, method, options or {}, always, helps_ensemble)
        DETECTORS.add(name, entry, plugin_of(kind))
        return kind

    return register


def variants_of(
    name: str, method: type[Method] | None, study: Mapping[str, Any], given: Mapping[str, Any]
) -> list[Variant]:
    """List every setting of a detector that a study asks for.

    Args:
        name: The detector's name in the registry.
        method: The method whose model it reads, or None.
        study: The study's keys, from which some detectors take their defaults.
        given: The options of the study's entry. A list of values is swept.

    Raises:
        ValueError: If an option is invalid, or the method lacks a column.
    """
    entry, variants = DETECTORS[name], []
    options = entry.kind.from_study(study, {**entry.options, **given})
    for detector, swept in entry.kind.sweep(options):
        terms = []
        for scorer, weight in detector.terms(method):
            plugin = plugin_with_files(type(scorer), scorer.stored())
            terms.append((scorer.model_copy(update={"plugin": plugin}), weight))
        variants.append(Variant(terms, swept, detector.standardise))
    return variants


def rebuild_scorer(kind: str, settings: Mapping[str, Any]) -> Scorer:
    """Recreate a scorer from its class's name and its fields, as a manifest or export has them.

    Only subclasses of `Scorer` that are already imported can be named, so a file runs no code.
    """
    plugin = settings.get("plugin") and Plugin.model_validate(settings["plugin"])
    if plugin:
        plugin.load()
    DETECTORS.import_ours()
    for scorer in reversed(list(_descendants(Scorer))):
        if scorer.__name__ == kind:
            origin = plugin_of(scorer)
            if is_current(origin) and (origin and origin.digest) == (plugin and plugin.digest):
                return scorer.model_validate(settings)
    raise InputError(f"This version of oodsweep has no scorer '{kind}'. Upgrade oodsweep.")


def _descendants(base: type[Scorer]) -> Iterator[type[Scorer]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)
