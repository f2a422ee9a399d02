"""A cell: one ID set, model, method, training size and seed, with all that it must produce."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from oodsweep.core.data.examples import Examples
from oodsweep.core.detectors.base import Scorer, Variant
from oodsweep.core.jobs.measurements import LeftOut, ModelState, Pass, Scoring
from oodsweep.core.jobs.trials import Snapshots, Trial
from oodsweep.core.methods import Method, method_of
from oodsweep.core.methods.base import Extra
from oodsweep.core.models.config import ModelConfig
from oodsweep.core.storage.manifest import (
    AS_UNKNOWN,
    UNKNOWN_TRAIN,
    CellRecord,
    OutputRecord,
    ScorerRecord,
    TermRecord,
    VariantRecord,
)
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.seeds import FIRST_SEEDS, SeedRule
from oodsweep.sweeps.config.space import SEARCHABLE, Params, Search
from oodsweep.sweeps.planning.automatic import AutoSearch


@dataclass
class Measurements:
    """The work of scoring a cell, and the records that say where its results lie.

    `passes`, by their files, and `scores` are the work. The rest goes into the `CellRecord`.
    """

    passes: dict[str, Pass] = field(default_factory=dict)
    scores: list[Scoring] = field(default_factory=list)
    outputs: list[OutputRecord] = field(default_factory=list)
    scorers: dict[str, dict[str, str]] = field(default_factory=dict)
    variants: list[VariantRecord] = field(default_factory=list)
    definitions: dict[str, ScorerRecord] = field(default_factory=dict)
    config: ModelConfig | None = None
    weights: str | None = None

    def add_pass(self, wanted: Pass, split: str, s: int | None) -> None:
        self.passes[wanted.file] = wanted
        spec = wanted.spec
        options = spec.model_dump(mode="json", exclude={"name"})
        record = OutputRecord(name=spec.name, data=split, s=s, options=options, file=wanted.file)
        if record not in self.outputs:
            self.outputs.append(record)


@dataclass(frozen=True)
class Shortlist:
    """Says that a cell takes its first settings from other cells. See `search/transfer.py`."""

    count: int
    """How many of the settings in its space it tries."""
    sources: tuple[int, ...]
    """The places, in the plan, of the cells whose rankings it needs, the smallest size first."""
    from_same_size: bool
    """Whether its one source is the first seed at its own size."""
    takes_winner: bool = False
    """Whether it must train that source's winner and choose nothing, having no dev of its own."""


@dataclass(frozen=True)
class Cell:
    """What planning hands to the scheduler for one cell. It holds no results."""

    run_class: ClassVar[str] = "oodsweep.sweeps.scheduling.cell_run:CellRun"
    """The class that takes it through its stages. A kind of study may have its own."""
    keeps_every_trial: ClassVar[bool] = False
    """Whether the weights of all its complete trials are stored, and not only the winner's."""

    record: CellRecord
    """How the manifest describes the cell before any work."""
    data: dict[str, Examples]
    """By split. The ID set's train and dev are this cell's own subsamples."""
    config: ModelConfig | None = None
    """None for detectors without a model."""
    settings: TrainSettings | None = None
    """None if no optimiser steps are taken."""
    search: Search | None = None
    """None if there are no trials."""
    resources: Resources = field(default_factory=Resources)
    engine: EngineSettings = field(default_factory=EngineSettings)
    s: tuple[int, ...] = ()
    """The steps to keep snapshots at, if not just the last."""
    by_step: bool = False
    """Whether results name the step of their snapshot, as `s`."""
    after_training: dict[str, Any] = field(default_factory=dict)
    """Options that trials leave out, and that the winner is scored with."""
    variants: list[tuple[str, Variant]] = field(default_factory=list)
    """Each setting of each detector."""
    extras: list[Extra] = field(default_factory=list)
    """Passes that are wanted for their own sake, such as predictions."""
    auto: AutoSearch | None = None
    """None if nothing is left to the automatic search."""
    seed_rule: SeedRule | None = None
    """The study's, if it has one. The cell then runs only if its seed turns out to be needed."""
    shortlist: Shortlist | None = None
    """None if it searches its whole space. The scheduler fills it in."""

    @property
    def train(self) -> Examples:
        return self.data[f"{self.record.id}/train"]

    @property
    def dev(self) -> Examples:
        return self.data[f"{self.record.id}/dev"]

    @property
    def all_rows(self) -> list[Examples]:
        """All the examples that its jobs read from the store."""
        return list(self.data.values())

    @property
    def is_optional(self) -> bool:
        """Whether its seed runs only if the first seeds differ too much."""
        return self.seed_rule is not None and self.record.seed >= FIRST_SEEDS

    @cached_property
    def method(self) -> Method | None:
        return method_of(self.config) if self.config else None

    @property
    def trains(self) -> bool:
        """Whether its trials store weights."""
        return bool(self.method and self.method.trains)

    def settings_with(self, params: Params) -> TrainSettings | None:
        """The cell's training settings, with those among a trial's `params` in their place."""
        settings = {name: value for name, value in params.items() if name in SEARCHABLE}
        return self.settings and self.settings.updated(settings)

    def trial(self, params: Params, rivals: list[list[float]] | None = None) -> Trial:
        """Describe one of the cell's trials.

        Args:
            params: Its values of the searched training settings and options of the method.
            rivals: For median pruning, the dev scores at each check of each earlier trial.
        """
        assert self.config is not None
        assert self.method is not None
        config = self.config
        searched = {name: value for name, value in params.items() if name not in SEARCHABLE}
        if searched:
            method = self.method.checked(config.options | searched)
            options = method.stored()
            config = config.model_copy(update={"options": options})
        return Trial(
            config=config,
            settings=self.settings_with(params),
            train=self.train.digest if self.method.learns else None,
            dev=self.dev.digest,
            rivals=rivals,
            precision=None if self.engine.precision == "auto" else self.engine.precision,
            stock=not self.engine.fast_paths or None,
        )

    def steps_to_score(self, snapshots: Snapshots) -> list[int]:
        return list(self.s) or [snapshots.steps]

    def measurements(self, winner: Trial | None, snapshots: Snapshots | None) -> Measurements:
        """List the passes and scores that the cell must produce.

        Args:
            winner: Its best trial, or None if it runs no trials.
            snapshots: The winner's stored weights, or None if the method stores none.
        """
        weights: dict[int | None, str | None] = {None: None}
        if snapshots is not None:
            steps = self.steps_to_score(snapshots)
            weights = {(s if self.by_step else None): snapshots.files[s] for s in steps}
        config = winner.config if winner else self.config
        if config and self.after_training:
            config = config.model_copy(update={"options": config.options | self.after_training})
        found = Measurements(config=config, weights=list(weights.values())[-1])
        # With no weights to hold them, the examples themselves are part of the model's state.
        examples = winner.train if winner and snapshots is None else None
        for s, file in weights.items():
            network = ModelState(config=config, weights=file, examples=examples) if config else None
            for detector, variant in self.variants:
                self._add_variant(found, detector, variant, network, s)
            for extra in self.extras:
                if network and (extra.every_snapshot or s == list(weights)[-1]):
                    for split in extra.splits:
                        wanted = Pass(network, extra.spec, self.data[split].digest)
                        found.add_pass(wanted, split, s)
        return found

    def _left_out(self, split: str, scorer: Scorer) -> LeftOut | None:
        """What a scorer is fitted without when it scores a split."""
        part = split.removeprefix(f"{self.record.id}/")
        if part == "unknown" and scorer.learns_unknown:
            return "unknown"
        has_fold_cells = self.method and self.method.learns
        if not (self.record.cross_fitted and scorer.reference) or has_fold_cells:
            return None
        return "rows" if part == "dev" else "classes" if part == AS_UNKNOWN else None

    def _add_variant(
        self,
        found: Measurements,
        detector: str,
        variant: Variant,
        network: ModelState | None,
        s: int | None,
    ) -> None:
        """Add one setting of a detector, and any of its scorers that `found` lacks."""
        terms, unknown_train = [], f"{self.record.id}/{UNKNOWN_TRAIN}"
        for scorer, weight in variant.terms:
            name = scorer.key if s is None else f"{scorer.key}-s{s}"
            terms.append(TermRecord(scorer=name, weight=weight))
            if name in found.scorers:
                continue
            found.scorers[name] = {}
            reference = scorer.reference and getattr(self, scorer.reference).digest
            unknown = self.data[unknown_train].digest if scorer.learns_unknown else None
            found.definitions[name] = ScorerRecord(
                kind=type(scorer).__name__,
                settings=scorer.stored(),
                weights=network.weights if network else None,
                reference=reference,
                unknown=unknown,
            )
            for split, examples in self.data.items():
                if split in (f"{self.record.id}/train", unknown_train):
                    continue
                left_out = self._left_out(split, scorer)
                scores = Scoring(network, scorer, examples.digest, reference, left_out, unknown)
                found.scores.append(scores)
                found.scorers[name][split] = scores.file
                found.passes |= {source.file: source for source in scores.passes}
                if scores.passes and not scorer.pretrained:
                    found.add_pass(scores.passes[0], split, s)
                    if scorer.reference:
                        found.add_pass(scores.passes[1], f"{self.record.id}/{scorer.reference}", s)
        found.variants.append(
            VariantRecord(
                detector=detector,
                s=s,
                options=variant.options,
                terms=terms,
                standardise=variant.standardise,
            )
        )
