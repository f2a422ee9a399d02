"""What the score stage stores for each example, and the files that hold it."""

from dataclasses import dataclass
from functools import cached_property

from oodsweep.core.detectors.base import Signal
from oodsweep.core.methods import method_class
from oodsweep.core.model_config import Probe, Recipe
from oodsweep.core.schema import Schema, key_of

VERSION = 1
"""Of inference. Raise it when a change alters outputs."""


class Network(Schema):
    recipe: Recipe
    weights: str | None = None
    """A store file, or None for the pretrained weights."""


@dataclass(frozen=True)
class Pass:
    """A probe's outputs on some examples."""

    network: Network
    probe: Probe
    data: str

    @cached_property
    def file(self) -> str:
        versions = VERSION, method_class(self.network.recipe.method).version
        return f"outputs/{key_of(versions, self.network, self.probe, self.data)}.parquet"


@dataclass(frozen=True)
class Scores:
    """A signal's scores on some examples, after fitting it on the reference examples."""

    network: Network | None
    signal: Signal
    data: str
    reference: str | None

    def pass_over(self, data: str) -> Pass | None:
        if self.network is None or self.signal.probe is None:
            return None
        network = Network(recipe=self.network.recipe) if self.signal.pretrained else self.network
        return Pass(network, self.signal.probe, data)

    @cached_property
    def passes(self) -> list[Pass]:
        return [found for d in (self.data, self.reference) if d and (found := self.pass_over(d))]

    @cached_property
    def file(self) -> str:
        sources = [source.file for source in self.passes]
        return f"scores/{key_of(self.signal.key, self.data, self.reference, sources)}.parquet"
