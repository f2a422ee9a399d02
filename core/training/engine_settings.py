"""The `engine` section of a study."""

from typing import Literal

from pydantic import Field, model_validator

from oodsweep.core.schema import Schema


class EngineSettings(Schema):
    """How a training is carried out. The global batch, and so the maths, stay the same."""

    type: Literal["plain", "deepspeed"] = Field("plain", description="`deepspeed` shards.")
    workers: int = Field(1, ge=1, description="DeepSpeed's ranks, each with its own `resources`.")
    zero_stage: Literal[1, 2, 3] = Field(
        2, description="Shards the optimiser (1), gradients too (2), or weights too (3)."
    )
    offload: bool = Field(False, description="Keeps DeepSpeed's optimiser state in RAM.")
    accumulation: int = Field(1, ge=1, description="Parts that a rank takes its rows in.")
    activation_checkpointing: bool = Field(
        False, description="Computes activations again in the backward pass, to save memory."
    )
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto", description="`auto` is fp32 on a CPU, and on a GPU bf16, or else fp16."
    )
    fast_paths: bool = Field(True, description="`false` computes with the stock model alone.")
    checkpoint_seconds: float = Field(600, ge=0, description="Time between a trial's checkpoints.")

    @model_validator(mode="after")
    def _needs_deepspeed(self) -> "EngineSettings":
        if self.type == "plain" and (self.workers > 1 or self.offload):
            raise ValueError("`workers` and `offload` need `type: deepspeed`")
        return self
