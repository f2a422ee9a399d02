"""The settings of one training."""

import math
from typing import Any

from pydantic import Field, field_validator, model_validator

from oodsweep.core.schema import Schema

DEFAULT_EPOCHS = 3
BEST_CHECKS = 10


class TrainSettings(Schema):
    """AdamW with a linear decay to zero."""

    learning_rate: float = Field(5e-5, gt=0, description="The peak learning rate.")
    batch_size: int = Field(16, ge=1, description="Examples a step, over all ranks.")
    steps: int | None = Field(None, ge=1, description="Training length, in place of `epochs`.")
    epochs: float | None = Field(
        None, gt=0, description=f"Training length; {DEFAULT_EPOCHS} unless `steps` is given."
    )
    min_steps: int | None = Field(None, ge=1, description="The fewest steps, with `epochs`.")
    weight_decay: float = Field(
        0.01, ge=0, description="Not applied to biases and norms. 0 gives plain Adam."
    )
    warmup: float = Field(0.0, ge=0, lt=1, description="The share of steps that warm up.")
    max_grad_norm: float = Field(1.0, ge=0, description="Gradient clipping; 0 turns it off.")
    max_length: int = Field(128, ge=4, description="Tokens an example, or a QA window.")
    keep_best: bool | None = Field(
        None, description=f"Keeps the best of {BEST_CHECKS} evenly spaced checkpoints on ID dev."
    )

    @field_validator("keep_best")
    @classmethod
    def _false_is_unset(cls, keep_best: bool | None) -> bool | None:
        return keep_best or None

    @model_validator(mode="after")
    def _one_length(self) -> "TrainSettings":
        if self.steps is not None and (self.epochs is not None or self.min_steps is not None):
            raise ValueError("give either `steps`, or `epochs` with an optional `min_steps`")
        return self

    def updated(self, values: dict[str, Any]) -> "TrainSettings":
        """These settings with some replaced. A new length replaces the old, however given."""
        kept = self.model_dump()
        if values.get("steps") is not None:
            kept |= {"epochs": None, "min_steps": None}
        if values.get("epochs") is not None:
            kept |= {"steps": None}
        return TrainSettings(**kept | values)

    def total_steps(self, rows: int) -> int:
        if self.steps is not None:
            return self.steps
        steps = (self.epochs or DEFAULT_EPOCHS) * math.ceil(rows / self.batch_size)
        return max(math.ceil(steps), self.min_steps or 1)

    def rate_at(self, step: int, total: int) -> float:
        """The learning rate of a step, counted from 0."""
        warmup = int(self.warmup * total)
        if step < warmup:
            return self.learning_rate * (step + 1) / (warmup + 1)
        return self.learning_rate * (total - step) / (total - warmup)
