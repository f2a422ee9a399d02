"""What determines a network and a pass over data. These values make up the store's keys."""

from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field, model_validator

from oodsweep.core.metrics import METRICS, Metric
from oodsweep.core.plugins.loading import Plugin
from oodsweep.core.schema import Schema


class ModelRef(Schema):
    """One exact version of a pretrained model."""

    source: str = Field(default="", exclude=True)
    """A hub id or a folder. Left out of keys, which a moved folder must not change."""
    revision: str
    """The hub's commit, or a hash of the folder's files."""
    trained: bool = Field(default=False, exclude=True)
    """Whether it is an export, whose head is the method's own and must be kept."""
    base: "ModelRef | None" = None
    """If the checkpoint holds a peft adapter, the full weights that it is merged into."""


class ModelConfig(Schema):
    """A model, the method that it is used with, and how text is fed to it.

    Planning makes one for each cell, and a network gets it as `config`. It is hashed into stored
    keys, so a new field must default to None.
    """

    method: str
    model: ModelRef
    max_length: int
    seed: int = 0
    classes: tuple[str, ...] = ()
    """The names of the head's outputs, if the method needs labels: usually the sorted classes."""
    target_scale: tuple[float, float] | None = None
    """What `Task.target_scale` says of the training examples."""
    metric: str | None = None
    """What ranks trials on ID dev. None means the loss."""
    answer_unit: str | None = None
    """What `Task.scoring_unit` says of dev. It keeps scores over characters apart from those over
    words."""
    options: dict[str, Any] = {}
    """The fields of the method's class."""
    replaces_head: bool | None = None
    """Whether the checkpoint has a task's head. Results from keeping it have other keys."""
    plugin: Plugin | None = None
    """Where the method comes from, unless it is ours."""
    own_inputs: bool | None = None
    """Set if a plug-in's own code makes the cached tokens or features. It keeps results apart from
    any that were made with a cache that all its options shared."""
    task: str | None = None
    """The task, unless it is the one that the method is written for."""
    task_plugin: Plugin | None = None
    """Where the task comes from, unless it is ours."""
    metric_plugin: Plugin | None = None
    """Where the metric comes from, unless it is ours."""
    groups: tuple[str, ...] | None = None
    """The training data's groups, if the method reads them. A row's `group` is a place in this."""
    frozen_models: dict[str, ModelRef] | None = None
    """The further models that the method consults in training, by the option that names each."""

    @property
    def ranking(self) -> Metric | None:
        """The metric that ranks trials on ID dev, or None if the mean loss does."""
        if self.metric_plugin is not None:
            self.metric_plugin.load()
        return METRICS.require(self.metric, [self.metric_plugin]) if self.metric else None

    @property
    def minimises(self) -> bool:
        """Whether a lower dev score is the better one."""
        return self.ranking is None or not self.ranking.higher_is_better

    def is_better(self, score: float, other: float) -> bool:
        """Whether the dev score `score` is strictly better than `other`."""
        return score < other if self.minimises else score > other


class OutputSpec(Schema):
    """Names one of a network's forward passes, as in `OutputSpec(name="prediction")`.

    The network's method `output_<name>` computes the pass, and `Method.gives` lists its columns.
    Any further keyword is an option of that pass, such as diffusion's `t`.
    """

    model_config = ConfigDict(extra="allow")

    name: str

    if TYPE_CHECKING:

        def __init__(self, *, name: str, **options: Any) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _without_unset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None}

    def option(self, name: str) -> Any:
        return (self.model_extra or {}).get(name)
