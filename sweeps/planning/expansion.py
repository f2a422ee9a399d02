"""Expanding a study into its cells: one for each training, size and seed of each ID set."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.sampling import subsample_shots
from oodsweep.core.errors import InputError
from oodsweep.core.methods import network_class
from oodsweep.core.methods.base import Context, Method
from oodsweep.core.metrics import METRICS
from oodsweep.core.models.architecture import count_parameters, has_task_head
from oodsweep.core.models.config import ModelConfig, ModelRef
from oodsweep.core.plugins.loading import plugin_with_files
from oodsweep.core.plugins.options import value_text
from oodsweep.core.schema import key_of
from oodsweep.core.storage.manifest import CellRecord
from oodsweep.core.tasks import TASKS
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.inputs import makes_own_inputs
from oodsweep.sweeps.config.kind import kind_of
from oodsweep.sweeps.config.seeds import SeedRule
from oodsweep.sweeps.config.study import Study
from oodsweep.sweeps.config.trainings import Training, trainings_of
from oodsweep.sweeps.planning.automatic import LENGTH, MAX_LENGTHS, auto_search, fitting_length
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.planning.checks import check_cells
from oodsweep.sweeps.planning.datasets import Datasets
from oodsweep.sweeps.planning.method_inputs import has_frozen_models, with_method_inputs


@dataclass(frozen=True)
class Sample:
    """The data of every cell of one size and seed."""

    size: int
    """0 for a method that reads no examples."""
    seed: int
    shots: int | None
    data: dict[str, Examples]
    drawn: dict[str, Any] = field(default_factory=dict)
    """Where classes are drawn, the fields of the cell's record that say how."""

    @property
    def place(self) -> str:
        role = self.drawn.get("role") or f"seed{self.seed}"
        return f"n{self.size}/{role}{self.drawn.get('fold', '')}"


class Expansion:
    """Makes the cells of one ID set. Each kind of study has a subclass, which `make_plan` uses.

    Args:
        study: The study.
        datasets: All its data.
        refs: Its resolved models by title. One that could not be fetched is missing.
        name: The name of the ID set.
        checked: Whether the cells' models and plug-ins are tried.
    """

    def __init__(
        self, study: Study, datasets: Datasets, refs: dict[str, ModelRef], name: str, checked: bool
    ) -> None:
        self.study, self.datasets, self.refs, self.id = study, datasets, refs, name
        self.checked = checked
        self.train = datasets.splits[f"{name}/train"]
        self.task = TASKS[study.task]
        self.classes = tuple(self.task.head_outputs(self.train))
        self.tests = datasets.tests_of(name)
        self.kind = kind_of(study)
        self._max_lengths: dict[str, int] = {}

    def cells(self) -> list[Cell]:
        """Make and check all the cells. Raises `InputError` for the first that cannot work."""
        cells = []
        for training in trainings_of(self.study):
            if training.model.title in self.refs and has_frozen_models(training.method, self.refs):
                has_sizes = training.method.learns or not self.kind.predicts
                without_size = [self.sample(0, seed) for seed in self.study.all_seeds]
                samples = self.samples_of(training) if has_sizes else without_size
                cells += self._cells(training, samples)
        cells += self.cells_without_model()
        if self.checked:
            self.datasets.notes += check_cells(cells)
        return cells

    def cells_without_model(self) -> list[Cell]:
        """A hook: the cells that the kind adds after those of the trainings."""
        return []

    def samples_of(self, training: Training) -> list[Sample]:
        """A hook: the samples that a training has cells for. By default, `samples`."""
        return self.samples

    def repeats(self, size: int, shots: int | None = None) -> list[Sample]:
        """A hook: the samples of one size, or one number of shots. By default, one a seed."""
        return [self.sample(size, seed, shots) for seed in self.study.all_seeds]

    def context(self, training: Training) -> Context:
        """A hook: what the training's method is told of its model and the data."""
        return Context(
            study=training.study,
            model=self.refs[training.model.title],
            id=self.id,
            train=self.train,
            classes=self.classes,
            tests=self.tests,
            judge=None,
            note=self.datasets.notes.append,
        )

    def finish(self, cell: Cell, training: Training, method: Method, context: Context) -> Cell:
        """A hook: return the cell with what this kind of study measures, such as its `extras`.

        Args:
            cell: A new cell of a model.
            training: The training that it belongs to.
            method: The training's method, with its options resolved for this data.
            context: What `context` returned.
        """
        raise NotImplementedError

    @cached_property
    def samples(self) -> list[Sample]:
        """The samples of every size and seed, the smallest first."""
        if self.study.shots:
            most = max(Counter(self.train.label or [None]).values())
            if max(self.study.shots) > most:
                raise InputError(
                    f"No class of '{self.id}' has {max(self.study.shots):,} examples: the most is "
                    f"{most:,}."
                )
            return [each for shots in sorted(self.study.shots) for each in self.repeats(0, shots)]
        count = len(self.train)
        sizes = sorted({count if size == "all" else size for size in self.study.sizes})
        if sizes[-1] > count:
            raise InputError(
                f"Size {sizes[-1]:,} is larger than the {count:,} training examples of "
                f"'{self.id}'. Use a smaller size, or `all`."
            )
        return [each for size in sizes for each in self.repeats(size)]

    def sample(self, size: int, seed: int, shots: int | None = None) -> Sample:
        """Draw `size` training examples, or `shots` a class, and cap dev as the study asks."""
        train, dev = f"{self.id}/train", f"{self.id}/dev"
        others = [dev, *self.tests, *self.datasets.ood_dev_of(self.id)]
        data = {split: self.datasets.splits[split] for split in others}
        if shots:
            data[train] = subsample_shots(self.train, shots, seed)
            size = len(data[train])
        else:
            data[train] = self.datasets.sample(train, size or len(self.train), seed)
        limit = self.study.dev_limit or math.inf
        if self.study.dev_ratio and 0 < self.study.dev_ratio * size < limit:
            data[dev] = self.datasets.sample(dev, math.ceil(self.study.dev_ratio * size), seed)
        elif self.study.dev_limit:
            data[dev] = self.datasets.sample(dev, self.study.dev_limit, 0)
        return Sample(size, seed, shots, data)

    def _cells(self, training: Training, samples: list[Sample]) -> list[Cell]:
        """Make a training's cells. A size that one seed cannot take is left out for all seeds."""
        context = self.context(training)
        if "max_length" in training.left_out:
            length = self._max_length(training.model.title)
            training = replace(training, settings=training.settings.updated({"max_length": length}))
        method = training.method.resolved(context)
        cells = [self._cell(training, method, context, sample) for sample in samples]
        refused: dict[int, str] = {}
        for cell in cells:
            if cell.config and (reason := method.too_many(cell.config, cell.train)):
                refused.setdefault(cell.record.size, reason)
        kept = [cell for cell in cells if cell.record.size not in refused]
        if refused:
            smallest, sizes = min(refused), dict.fromkeys(cell.record.size for cell in kept)
            why = f"at {smallest:,} examples of '{self.id}', {refused[smallest]}"
            if not kept:
                raise InputError(f"{training.series} can take none of the sizes: {why}.")
            taken = ", ".join(map(str, sizes))
            self.datasets.warnings.append(f"{training.series} takes only the sizes {taken}: {why}.")
        return kept

    def _max_length(self, title: str) -> int:
        """The `max_length` of the model with this title, where the study gives none."""
        if title not in self._max_lengths:
            splits = [self.train, *(self.datasets.splits[name] for name in self.tests)]
            length = self._max_lengths[title] = fitting_length(self.refs[title], splits)
            if length != MAX_LENGTHS[0]:
                self.datasets.notes.append(
                    f"{self.id}: max_length is {length} for {title}, to suit texts and model."
                )
        return self._max_lengths[title]

    def _cell(self, training: Training, method: Method, context: Context, sample: Sample) -> Cell:
        study, model, ref = self.study, training.model, context.model
        search = training.search and training.search.at(sample.shots or sample.size)
        train, dev = sample.data[f"{self.id}/train"], sample.data[f"{self.id}/dev"]
        auto = auto_search(study, training, search, ref, len(train)) if search else None
        if auto and search and search.transfer is None and not search.has_choices:
            search = search.model_copy(update={"transfer": True})
        tuned = list(auto.start) if auto else []
        options = method.stored()
        later = {name: options.pop(name) for name in method.after_training if name in options}
        known = tuple(x for x in self.classes if x not in sample.drawn.get("unknown", ()))
        metric = self.kind.ranking_metric
        config = ModelConfig(
            method=method.name,
            model=ref,
            max_length=method.tokens_read(training.settings.max_length),
            seed=sample.seed if method.learns else 0,
            classes=tuple(method.outputs(context, self.task, known)) if method.needs_labels else (),
            target_scale=self.task.target_scale(train) if method.learns else None,
            metric=metric,
            answer_unit=self.task.scoring_unit(dev),
            options=options,
            replaces_head=(method.trains and has_task_head(ref)) or None,
            plugin=plugin_with_files(type(method), [options, later, search and search.space]),
            task=None if study.task == method.task else study.task,
            task_plugin=TASKS.origin(study.task),
            metric_plugin=METRICS.origin(metric) if metric else None,
        )
        config = with_method_inputs(config, method, self.train, self.refs)
        if config.plugin and makes_own_inputs(network_class(config)):
            config = config.model_copy(update={"own_inputs": True})
        settings = training.settings if method.descends else None
        engine = self._engine(training, takes_steps=settings is not None)
        fixed = settings.model_dump(exclude_none=True) if settings else {}
        varied = [*(search.space if search else fixed), *tuned, *["steps"] * (LENGTH in tuned)]
        fixed = {name: value for name, value in fixed.items() if name not in varied}
        # The cell's name ends in a hash of all that decides its search, so that an edited study
        # gets a new Optuna study.
        identity = [config, fixed, search and search.identity, train.digest, dev.digest]
        identity += [auto.start] if auto else []
        identity += [later] if later else []
        identity += [engine.precision] if engine.precision != "auto" else []
        identity += [] if engine.fast_paths else ["stock"]
        variety = "".join(f"-{value_text(value)}" for value in training.swept.values())
        place = f"{self.id}/{model.title}/{training.title}{variety}/{sample.place}"
        record = CellRecord(
            name=f"{place}/{key_of(*identity)[:8]}",
            id=self.id,
            model=model.title,
            checkpoint=model.name,
            revision=ref.revision,
            parameters=count_parameters(ref),
            method=training.title,
            series=training.series,
            size=sample.size,
            seed=sample.seed,
            shots=sample.shots,
            options=training.swept,
            dev_rows=len(dev),
            settings=fixed,
            space=search.space if search else {},
            budget=search.budget if search else 0,
            tuned=tuned,
            **sample.drawn,
        )
        steps = method.snapshot_steps(training.study)
        cell = Cell(
            record,
            sample.data,
            config,
            settings,
            search,
            study.resources_of(model),
            engine,
            s=steps or (),
            by_step=steps is not None,
            after_training=later,
            variants=training.variants,
            auto=auto,
            seed_rule=study.seeds if isinstance(study.seeds, SeedRule) else None,
        )
        return self.finish(cell, training, method, context)

    def _engine(self, training: Training, *, takes_steps: bool) -> EngineSettings:
        engine, hours = self.study.engine_of(training.model), self.study.budget.hours
        if not takes_steps:  # Only sharded weights bear on scoring, which is always in float32.
            if not engine.shards_weights and engine.type != "auto":
                return EngineSettings(fast_paths=engine.fast_paths)
            return engine.model_copy(
                update={"precision": "auto", "activation_checkpointing": False}
            )
        if hours:  # Checkpoint often enough for a training longer than the budget to advance.
            seconds = min(engine.checkpoint_seconds, 3600 * hours / 5)
            return engine.model_copy(update={"checkpoint_seconds": seconds})
        return engine
