"""What the score stage stores for each example, and the files that hold it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from oodsweep.core.detectors.base import Scorer
from oodsweep.core.methods import method_of
from oodsweep.core.models.config import ModelConfig, OutputSpec
from oodsweep.core.schema import Schema, key_of, stored_as

VERSION = 1
"""The version of the code that runs passes. Raise it when a change alters outputs."""
FOLDS = 20
"""Of a scorer that is cross-fitted."""
LeftOut = Literal["rows", "classes", "unknown"]
"""What a cross-fitted scorer is fitted without: the reference rows that it scores, all reference
rows of their classes, or the examples of no class that it scores."""


class ModelState(Schema):
    """All that determines a network's outputs: its config, and what it has learnt."""

    config: ModelConfig = stored_as("recipe")
    weights: str | None = None
    """A store file, or None for the pretrained weights."""
    examples: str | None = None
    """The digest of the training examples, for a method that reads them and stores no weights."""


@dataclass(frozen=True)
class Pass:
    """One of a network's passes, to be run on the examples whose digest is `data`."""

    network: ModelState
    spec: OutputSpec
    data: str

    @cached_property
    def file(self) -> str:
        versions = VERSION, method_of(self.network.config).version
        return f"outputs/{key_of(versions, self.network, self.spec, self.data)}.parquet"


@dataclass(frozen=True)
class Scoring:
    """A scorer's scores on some examples, after fitting it on the reference examples."""

    network: ModelState | None
    scorer: Scorer
    data: str
    reference: str | None
    left_out: LeftOut | None = None
    unknown: str | None = None
    """The digest of the examples of no class, if the scorer learns from those too."""

    def pass_over(self, data: str) -> Pass | None:
        """The pass that the scorer reads for these examples, or None if it reads only text."""
        if self.network is None or self.scorer.spec is None:
            return None
        network = ModelState(config=self.network.config) if self.scorer.pretrained else self.network
        return Pass(network, self.scorer.spec, data)

    @cached_property
    def passes(self) -> list[Pass]:
        digests = filter(None, [self.data, self.reference, self.unknown])
        return list(filter(None, map(self.pass_over, digests)))

    @cached_property
    def file(self) -> str:
        sources = [source.file for source in self.passes]
        how: list[str | int] = [self.left_out, FOLDS] if self.left_out else []
        how += [self.unknown] if self.unknown else []
        return f"scores/{key_of(self.scorer.key, self.data, self.reference, sources, *how)}.parquet"
