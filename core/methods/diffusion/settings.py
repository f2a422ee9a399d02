"""The `diffusion` section of a study."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from oodsweep.core.schema import Schema, Several


class DiffusionSettings(Schema):
    """Each noise and β is a training. One training serves every s, t and λ."""

    noise: Several[Literal["word", "block"]] = Field(
        ["word"], min_length=1, description="Noise word embeddings, or the whole embedding block."
    )
    beta: Several[tuple[float, float]] = Field(
        [(1e-4, 0.02)], min_length=1, description="The first and last β of a linear schedule."
    )
    timesteps: int = Field(1000, ge=2, le=100_000, description="T, the number of noise levels.")
    s: Several[Annotated[int, Field(ge=1)]] = Field(
        [], description="Training steps at which snapshots are scored; the last by default."
    )
    t: Several[int] = Field([700], min_length=1, description="Noise levels to score at, 1 to T.")
    lam: Several[Annotated[float, Field(ge=0, le=1)]] = Field(
        [0.99], alias="lambda", min_length=1, description="The loss's weight in `diffusion_maha`."
    )
    score: Literal["mse+ce", "ce"] = Field("mse+ce", description="The reconstruction loss.")
    draws: int = Field(1, ge=1, description="Noise draws that a score is the mean of.")
    features: Literal["clean", "noised"] = Field(
        "clean", description="The pass that gives the Mahalanobis term's features."
    )
    mix: Literal["standardised", "raw"] = Field(
        "standardised", description="Whether terms are standardised on ID dev before λ mixes them."
    )

    @field_validator("beta", mode="before")
    @classmethod
    def _one_schedule(cls, value: Any) -> Any:
        flat = isinstance(value, list) and value and not isinstance(value[0], list | tuple)
        return [value] if flat else value

    @model_validator(mode="after")
    def _check_ranges(self) -> "DiffusionSettings":
        for t in self.t:
            if not 1 <= t <= self.timesteps:
                raise ValueError(f"t must lie in 1..{self.timesteps}, and {t} does not")
        for first, last in self.beta:
            check_schedule(first, last)
        return self


def check_schedule(first: float, last: float) -> None:
    if not 0 < first <= last < 1:
        raise ValueError(f"beta needs 0 < first ≤ last < 1, and is [{first}, {last}]")
