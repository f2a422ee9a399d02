"""What a method declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Self, TypeVar

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.models.config import ModelConfig, ModelRef, OutputSpec
from oodsweep.core.plugins.loading import plugin_of
from oodsweep.core.plugins.options import Options
from oodsweep.core.plugins.registry import Registry
from oodsweep.core.tasks import TASKS, Task


@dataclass(frozen=True)
class Context:
    """What planning knows of one model on one ID set."""

    study: Mapping[str, Any]
    """The study's keys, with the model's own in their place."""
    model: ModelRef
    id: str
    train: Examples
    classes: tuple[str, ...]
    tests: list[str]
    """The splits that are tested: ID test, then the OOD sets."""
    judge: ModelRef | None
    """The model that rates generated text, if the study has one."""
    note: Callable[[str], None]
    """Tells the user of a choice that was made for them."""


@dataclass(frozen=True)
class Extra:
    """A pass that the report needs, though no detector reads it.

    Attributes:
        spec: The pass.
        splits: The splits that it is run on.
        every_snapshot: Whether it is run at every scored step, or only at the last.
    """

    spec: OutputSpec
    splits: list[str]
    every_snapshot: bool = False


class Method(Options):
    """A way to train and apply a model. A subclass declares it, and its `Network` computes.

    Its pydantic fields are its options, which a study can set, list or search. Planning reads the
    class attributes and calls the hooks. None of that needs torch.

    `learns`, `trains` and `descends` say how much training it does. All three are true for
    `finetune`, the first two for `linear_probe`, the first for `in_context`, and none for
    `zero_shot`.

    Attributes:
        name: What studies call it.
        network: The `Network` subclass that carries it out, or "module:Class" to import it late.
        gives: For each `output_<name>` of the network, the columns that it returns. A detector can
            read any method that gives its columns, and efficiency studies need `prediction`.
        train: Default training settings, which a study's override key by key.
        search: The default search space, for options and training settings that are not given.
        scales: Positive options that matter by their order of magnitude, such as a penalty. The
            automatic search steps them up and down by factors of three.
        task: The task that it is written for.
        does_any_task: Whether its network leaves the loss and the decoding to the task, and so can
            do any task that needs only a head on the text.
        learns: Whether it reads the training examples. If not, it has no sizes and no seeds.
        trains: Whether reading them gives weights to store. If not, the examples are read again
            whenever the model is used.
        descends: Whether it gets those weights by optimiser steps, so that `train` applies.
        needs_labels: Whether it is given the ID set's classes, as `config.classes`.
        columns: Further columns of the training data that it reads from a batch: `group`, `weight`
            or both. Planning refuses data that lacks them.
        frozen_models: The options that each name a further model, for a `FrozenModel`. Planning
            fetches those models, and their versions enter the stored keys.
        after_training: Options that are applied to trained weights, so that every value of them
            shares one training. Their default is None.
        decoded_share: The share of tokens that training decodes into the vocabulary. It is used to
            estimate memory.
        trained_share: The share of the model's weights that it trains, to estimate memory and disk.
        version: Part of every stored key. Raise it when a change alters results.
    """

    name: ClassVar[str]
    network: ClassVar[Any]
    gives: ClassVar[Mapping[str, tuple[str, ...]]]
    train: ClassVar[Mapping[str, Any]] = {}
    search: ClassVar[Mapping[str, Any]] = {}
    scales: ClassVar[tuple[str, ...]] = ()
    task: ClassVar[str] = "classification"
    does_any_task: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    trains: ClassVar[bool] = True
    descends: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = False
    columns: ClassVar[tuple[Literal["group", "weight"], ...]] = ()
    frozen_models: ClassVar[tuple[str, ...]] = ()
    after_training: ClassVar[tuple[str, ...]] = ()
    decoded_share: ClassVar[float] = 0.0
    trained_share: ClassVar[float] = 1.0
    version: ClassVar[int] = 1

    @classmethod
    def output(cls, *columns: str, **options: Any) -> OutputSpec:
        """The first pass that gives all these columns. Raises `ValueError` if none does."""
        for name, given in cls.gives.items():
            if set(columns) <= set(given):
                return OutputSpec(name=name, **options)
        raise ValueError(f"'{cls.name}' does not give {' with '.join(columns)}")

    @classmethod
    def snapshot_steps(cls, study: Mapping[str, Any]) -> tuple[int, ...] | None:
        """The steps after which the weights are scored. Results name such a step as `s`.

        Args:
            study: The study's keys.

        Returns:
            The steps, or an empty tuple for the last step alone. None also scores the last step,
            but results then have no `s`.
        """
        return None

    def stages(self) -> Sequence[float]:
        """Divide the training into stages, each with a new optimiser and its own schedule.

        Returns:
            Each stage's share of the steps, in order. A stage with a share of 0 takes no steps,
            and only has its `Network.start_stage` called.
        """
        return [1]

    def resolved(self, context: Context) -> Self:
        """Fill in the options that depend on the model or the data. Planning calls it.

        Args:
            context: What is known of this model on one ID set.

        Returns:
            The method as it is run and keyed.
        """
        return self

    def outputs(self, context: Context, task: Task, known: Sequence[str]) -> Sequence[str]:
        """Name the outputs of the head, for `config.classes`. Planning calls it.

        Args:
            context: What is known of this model on one ID set.
            task: The study's task.
            known: The outputs that the cell's data needs, which a new head gets.
        """
        return known

    def tokens_read(self, max_length: int) -> int:
        """The most tokens that are read of a text, given the study's limit. Planning calls it."""
        return max_length

    def too_many(self, config: ModelConfig, train: Examples) -> str | None:
        """Say why the method cannot take this many examples. Planning then leaves the size out.

        Args:
            config: The cell's config.
            train: The cell's training examples.

        Returns:
            The reason, or None if it can take them.
        """
        return None

    def extras(self, context: Context) -> list[Extra]:
        """The further passes that a detection study's `analyses` need. Planning calls it."""
        wanted = context.study["analyses"].map and "features" in self.gives
        return [Extra(OutputSpec(name="features"), context.tests)] if wanted else []


METHODS: Registry[type[Method]] = Registry("method", "oodsweep.core.methods")
M = TypeVar("M", bound=type[Method])


def register_method(method: M) -> M:
    """A class decorator that lets studies name a method.

    Args:
        method: A subclass of `Method` with a `name`, a `network` and what it `gives`.
    """
    if "name" not in vars(method) or not hasattr(method, "network") or not hasattr(method, "gives"):
        raise InputError(f"{method.__name__} needs a `name` of its own, a `network` and `gives`.")
    METHODS.add(method.name, method, plugin_of(method))
    return method


def method_of(config: ModelConfig) -> Method:
    """The config's method, with its options."""
    if config.plugin is not None:
        config.plugin.load()
    if config.method not in METHODS:
        raise InputError(f"This oodsweep has no method '{config.method}'. Upgrade oodsweep.")
    return METHODS.require(config.method, [config.plugin]).model_validate(config.options)


def task_of(config: ModelConfig) -> Task:
    """The task that the config's model does."""
    if config.task_plugin is not None:
        config.task_plugin.load()
    return TASKS.require(config.task or method_of(config).task, [config.task_plugin])


def network_class(config: ModelConfig) -> Any:
    """The `Network` subclass of the config's method. This imports torch."""
    networks = {} if config.plugin else task_of(config).networks
    network = networks.get(config.method, type(method_of(config)).network)
    return resolve_name(network) if isinstance(network, str) else network
