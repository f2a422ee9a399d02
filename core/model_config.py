"""What determines a network and a pass over data. These values make up the store's keys."""

from typing import Any

from pydantic import Field

from oodsweep.core.manifest import Metric
from oodsweep.core.schema import Schema


class ModelRef(Schema):
    source: str = Field(exclude=True)
    """A hub id or a folder. Left out of keys, which a moved folder must not change."""
    revision: str
    """The hub's commit, or a hash of the folder's files."""


class ModelConfig(Schema):
    """A model, the method that it is used with, and how text is fed to it."""

    method: str
    model: ModelRef
    max_length: int
    seed: int = 0
    classes: tuple[str, ...] = ()
    metric: Metric | None = None
    """What ranks trials on ID dev. None means the loss."""
    options: dict[str, Any] = {}
    """The method's own settings, in the form of its `Options` class."""


class OutputSpec(Schema):
    """A forward pass that gives per-example outputs; `OutputRecord` lists their columns."""

    name: str
    t: int | None = None
    draws: int | None = None
    judge: ModelRef | None = None
    """The causal model that rates generated text."""
    samples: int | None = None
    reverse_steps: int | None = None
