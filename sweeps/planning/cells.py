"""A cell: one ID set, model, method, training size and seed, with all that it must produce."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from oodsweep.core.data.examples import Examples
from oodsweep.core.detectors.base import Variant
from oodsweep.core.manifest import CellRecord, OutputRecord, ScorerRecord, TermRecord, VariantRecord
from oodsweep.core.measurements import ModelState, Pass, Scoring
from oodsweep.core.model_config import ModelConfig, OutputSpec
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings
from oodsweep.core.trials import Snapshots, Trial
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.space import Params, Search


@dataclass(frozen=True)
class Extra:
    """A pass that is wanted for its own sake, not by a detector."""

    spec: OutputSpec
    splits: list[str]
    every_snapshot: bool = False


@dataclass
class Measurements:
    """The work of scoring a cell, and the records that say where its results lie."""

    passes: dict[str, Pass] = field(default_factory=dict)
    scores: list[Scoring] = field(default_factory=list)
    outputs: list[OutputRecord] = field(default_factory=list)
    scorers: dict[str, dict[str, str]] = field(default_factory=dict)
    variants: list[VariantRecord] = field(default_factory=list)
    definitions: dict[str, ScorerRecord] = field(default_factory=dict)
    weights: str | None = None

    def add_pass(self, wanted: Pass, split: str, s: int | None) -> None:
        self.passes[wanted.file] = wanted
        spec = wanted.spec
        record = OutputRecord(name=spec.name, data=split, s=s, t=spec.t, file=wanted.file)
        if record not in self.outputs:
            self.outputs.append(record)


@dataclass(frozen=True)
class Cell:
    record: CellRecord
    """How the manifest describes the cell before any work."""
    data: dict[str, Examples]
    """By split. The ID set's train and dev are this cell's own subsamples."""
    config: ModelConfig | None = None
    """None for detectors without a model."""
    settings: TrainSettings | None = None
    """None if nothing is trained."""
    search: Search | None = None
    """None if there are no trials."""
    resources: Resources = field(default_factory=Resources)
    engine: EngineSettings = field(default_factory=EngineSettings)
    s: tuple[int, ...] = ()
    """The steps to keep snapshots at, if not just the last."""
    variants: list[tuple[str, Variant]] = field(default_factory=list)
    """Each setting of each detector."""
    extras: list[Extra] = field(default_factory=list)
    token_cost: float = 1.0
    """The weights that a token is multiplied by, on its way through the network."""

    @property
    def train(self) -> Examples:
        return self.data[f"{self.record.id}/train"]

    @property
    def dev(self) -> Examples:
        return self.data[f"{self.record.id}/dev"]

    def trial(self, params: Params, rivals: list[list[float]] | None = None) -> Trial:
        assert self.config is not None
        return Trial(
            config=self.config,
            settings=self.settings and self.settings.updated(params),
            train=self.train.digest if self.settings else None,
            dev=self.dev.digest,
            rivals=rivals,
        )

    def steps_to_score(self, snapshots: Snapshots) -> list[int]:
        return list(self.s) or [snapshots.steps]

    def measurements(self, snapshots: Snapshots | None) -> Measurements:
        """What to compute with the winner's snapshots, or with no trained weights at all."""
        weights: dict[int | None, str | None] = {None: None}
        if snapshots is not None:
            has_s = self.record.method == "diffusion"
            steps = self.steps_to_score(snapshots)
            weights = {(s if has_s else None): snapshots.files[s] for s in steps}
        found = Measurements(weights=list(weights.values())[-1])
        for s, file in weights.items():
            network = ModelState(config=self.config, weights=file) if self.config else None
            for detector, variant in self.variants:
                self._add_variant(found, detector, variant, network, s)
            for extra in self.extras:
                if network and (extra.every_snapshot or s == list(weights)[-1]):
                    for split in extra.splits:
                        wanted = Pass(network, extra.spec, self.data[split].digest)
                        found.add_pass(wanted, split, s)
        return found

    def _add_variant(
        self,
        found: Measurements,
        detector: str,
        variant: Variant,
        network: ModelState | None,
        s: int | None,
    ) -> None:
        terms = []
        for scorer, weight in variant.terms:
            name = scorer.key if s is None else f"{scorer.key}-s{s}"
            terms.append(TermRecord(scorer=name, weight=weight))
            if name in found.scorers:
                continue
            found.scorers[name] = {}
            reference = scorer.reference and getattr(self, scorer.reference).digest
            found.definitions[name] = ScorerRecord(
                kind=type(scorer).__name__,
                settings=scorer.model_dump(mode="json", exclude_none=True),
                weights=network.weights if network else None,
                reference=reference,
            )
            for split, examples in self.data.items():
                if split == f"{self.record.id}/train":
                    continue
                scores = Scoring(network, scorer, examples.digest, reference)
                found.scores.append(scores)
                found.scorers[name][split] = scores.file
                found.passes |= {source.file: source for source in scores.passes}
                if scores.passes and not scorer.pretrained:
                    found.add_pass(scores.passes[0], split, s)
        found.variants.append(
            VariantRecord(
                detector=detector,
                s=s,
                t=variant.t,
                lam=variant.lam,
                terms=terms,
                standardise=variant.standardise,
            )
        )

    @cached_property
    def trial_cost(self) -> float:
        """A rough measure of one trial's work, for ordering and for the time left."""
        cost = self._pass_cost(self.dev)
        if self.settings is not None:
            rows = self.settings.total_steps(len(self.train)) * self.settings.batch_size
            cost += 4 * self._pass_cost(self.train) * rows / len(self.train)
        return cost

    @cached_property
    def score_cost(self) -> float:
        specs = {scorer.spec for _, variant in self.variants for scorer, _ in variant.terms}
        tested = [rows for split, rows in self.data.items() if not split.endswith("/train")]
        return sum(map(self._pass_cost, tested)) * max(1, len(specs)) * max(1, len(self.s))

    def _pass_cost(self, examples: Examples) -> float:
        sample = examples.take(range(0, len(examples), math.ceil(len(examples) / 50))).joined()
        longest = self.config.max_length if self.config else 1
        tokens = sum(min(longest, 2 + len(text) / 4) for text in sample) / len(sample)
        return len(examples) * tokens * self.token_cost
