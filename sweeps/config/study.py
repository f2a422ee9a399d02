"""The keys of a study file, and the checks that do not depend on its kind."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from oodsweep.core.data.spec import DataSpec
from oodsweep.core.errors import suggest
from oodsweep.core.methods.diffusion.settings import DiffusionSettings
from oodsweep.core.methods.prompt.templates import BUILT_IN, Prompt
from oodsweep.core.metrics import METRICS
from oodsweep.core.schema import Schema, Several
from oodsweep.core.storage.manifest import Rule
from oodsweep.core.tasks import TASKS
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings
from oodsweep.sweeps.config.budget import Budget
from oodsweep.sweeps.config.entries import DetectorEntry, MethodEntry
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.seeds import SeedRule, Seeds
from oodsweep.sweeps.config.space import Search


def _size(value: Any) -> Any:
    if value != "all" and not (type(value) is int and value >= 1):
        raise ValueError(f"a size is a positive whole number or 'all', not {value!r}")
    return value


def _prompt(value: Any) -> Any:
    if isinstance(value, str):
        if value not in BUILT_IN:
            raise ValueError(f"unknown prompt '{value}'. {suggest(value, BUILT_IN)}")
        return value
    return Prompt.model_validate(value)


Size = Annotated[int | Literal["all"], BeforeValidator(_size)]
PromptChoice = Annotated[str | Prompt, BeforeValidator(_prompt)]

HELD_OUT = "held_out"
"""As `ood_dev`: the dev rows of the ID set's held-out classes."""


class Generation(Schema):
    """Sampling texts from a diffusion model, and rating them."""

    judge: str = Field("openai-community/gpt2", description="The causal model for perplexity.")
    samples: int = Field(100, ge=1, description="Texts to generate, at ID test's lengths.")
    steps: int = Field(100, ge=1, description="Steps of the reverse process, spread over 1..T.")


class Analyses(Schema):
    """The optional analyses of a detection study."""

    restoration: bool = Field(False, description="Restored examples and token statistics.")
    map: bool = Field(False, description="The 2D map of sentence features.")
    generation: Generation | None = Field(None, description="Generation by the reverse process.")


class Model(Schema):
    """An entry of `models`: a name alone, or a name with keys that override the study's."""

    name: str = Field(description="A hub id or a folder.")
    label: str | None = Field(None, description="Its name in tables and figures.")
    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")
    methods: Several[MethodEntry] | None = Field(None, description="Replaces the study's.")
    detectors: Several[DetectorEntry] | None = Field(None, description="Replaces the study's.")
    prompt: PromptChoice | None = Field(None, description="Replaces the study's.")
    train: TrainSettings | None = Field(None, description="Overrides the study's, key by key.")
    search: Search | None = Field(None, description="Overrides the study's, key by key.")
    resources: Resources | None = Field(None, description="Overrides the study's, key by key.")
    engine: EngineSettings | None = Field(None, description="Replaces the study's.")

    short_form = "name"

    @property
    def title(self) -> str:
        """The model's name in tables: its label, its hub id, or the name of its folder."""
        path = Path(self.name)
        return self.label or (path.name if path.is_absolute() else self.name)


class Study(Schema):
    """A study file."""

    name: str = Field(min_length=1, description="Names the report and the MLflow experiment.")
    description: str = Field("", description="A line on what the study asks.")
    kind: Literal["efficiency", "detection"] = Field(description="The question that it answers.")
    task: str = Field(
        "classification",
        description="`classification`, `regression`, `multilabel`, `tokens`, `qa`, or a plug-in's.",
    )
    plugins: Several[str] = Field(
        [], description="Python files with methods, detectors, metrics or tasks."
    )
    data: dict[str, DataSpec] = Field(description="Data sets, by a name of your choice.")
    id: Several[str] = Field(min_length=1, description="The sets to train on, each in turn.")
    ood: Several[str] = Field([], description="The sets to test each ID set against.")
    exclude: list[tuple[str, str]] = Field(
        [], description="Pairs of sets that are not OOD for each other."
    )
    ood_dev: str | None = Field(None, description="The OOD set that settings are chosen with.")
    models: Several[Model] = Field([], description="Hub ids, folders, or entries with overrides.")
    methods: Several[MethodEntry] = Field(
        [MethodEntry(name="finetune")], description="How each model is used."
    )
    prompt: PromptChoice | None = Field(None, description="`sentiment`, `nli`, or your own.")
    detectors: Several[DetectorEntry] = Field(
        [DetectorEntry(name="diffusion"), DetectorEntry(name="diffusion_maha")],
        description="The detectors to compare. `length` and `unigram` are always added.",
    )
    sizes: Several[Size] = Field(["all"], min_length=1, description="Training examples, or `all`.")
    shots: Several[Annotated[int, Field(ge=1)]] = Field(
        [], description="Training examples a class, in place of `sizes`."
    )
    seeds: Seeds = Field(
        [0],
        description="A list of seeds, or {within, most} to add seeds until intervals are narrow.",
    )
    train: TrainSettings = Field(TrainSettings(), description="Training settings.")
    search: Search = Field(Search(), description="The search within each cell.")
    metric: str | None = Field(None, description="What ranks trials; by default the task's own.")
    select: Several[Rule] = Field(
        ["id_dev"],
        min_length=1,
        description="Rules that choose among trials. The first picks the winner.",
    )
    target: float | None = Field(
        None, description="An ID score. The report estimates how many labels reach it."
    )
    dev_ratio: float | None = Field(
        None, gt=0, description="Limits dev to this multiple of the training size."
    )
    dev_limit: int | None = Field(None, ge=1, description="Limits dev to this many rows.")
    baseline: str | None = Field(
        None, description="The series that the others are compared with. By default the first."
    )
    axes: Literal["logit", "probit"] = Field("logit", description="The scale of the baseline fit.")
    diffusion: DiffusionSettings = Field(DiffusionSettings(), description="Diffusion settings.")
    contrastive: Literal["margin", "supervised"] = Field("margin", description="Contrastive loss.")
    acceptance: float = Field(
        95, gt=0, le=100, description="The percentage of ID texts that the threshold accepts."
    )
    analyses: Analyses = Field(Analyses(), description="Optional analyses of a detection study.")
    quote_paper: bool = Field(
        False, description="Whether the report quotes the diffusion paper's numbers."
    )
    resources: Resources = Field(Resources(), description="What each trial reserves.")
    budget: Budget = Field(Budget(), description="The time that a run may take, and its price.")
    engine: EngineSettings = Field(EngineSettings(), description="How trainings are carried out.")

    @model_validator(mode="after")
    def _check_sets(self) -> "Study":
        for name in self.data:
            if "/" in name or not name.strip():
                raise ValueError(f"a data set's name cannot be empty or hold a slash: '{name}'")
        excluded = [name for pair in self.exclude for name in pair]
        chooser = [self.ood_dev] if self.ood_dev not in (None, HELD_OUT) else []
        for name in [*self.id, *self.ood, *excluded, *filter(None, chooser)]:
            if name not in self.data:
                raise ValueError(f"'{name}' is not in `data`. {suggest(name, self.data)}")
        if self.ood_dev in [*self.ood, *self.id]:
            raise ValueError(
                f"'{self.ood_dev}' is `ood_dev`, so it cannot be in `ood` or `id` too: settings "
                "would be chosen on test data"
            )
        return self

    @model_validator(mode="after")
    def _check_task(self) -> "Study":
        if self.task not in TASKS:
            raise ValueError(f"unknown task '{self.task}'. {suggest(self.task, TASKS)}")
        name = self.metric or TASKS[self.task].metric
        known = [other for other, metric in METRICS.items() if self.task in metric.tasks]
        if name not in known:
            raise ValueError(f"the metrics of {self.task} are {', '.join(known)}, not '{name}'")
        low, high = METRICS[name].range
        if self.target is not None and not low <= self.target <= high:
            raise ValueError(f"`target` must lie in the range of {name}, {low:g} to {high:g}")
        if self.shots and (self.sizes != ["all"] or not TASKS[self.task].has_classes):
            raise ValueError("`shots` takes the place of `sizes`, and needs classes")
        return self

    @model_validator(mode="after")
    def _check_models(self) -> "Study":
        titles = ["none", "all"]
        for model in self.models:
            if model.title in titles:
                raise ValueError(f"the name '{model.title}' is taken: give the model a `label`")
            titles.append(model.title)
        return self

    @property
    def all_seeds(self) -> list[int]:
        """The seeds that are listed, or all that the rule may come to run."""
        return list(range(self.seeds.most)) if isinstance(self.seeds, SeedRule) else self.seeds

    def ood_of(self, id_name: str) -> list[str]:
        """The OOD sets that an ID set is tested against: all but itself and excluded ones."""
        apart = [{id_name}, *map(set, self.exclude)]
        return [name for name in self.ood if {id_name, name} not in apart]

    def series_name(self, model: Model) -> str:
        """The model's short name, unless another model has the same."""
        short = [other.label or other.title.split("/")[-1] for other in self.models]
        name = short[self.models.index(model)]
        return name if short.count(name) == 1 else model.title

    def engine_of(self, model: Model) -> EngineSettings:
        return model.engine or self.engine

    def resources_of(self, model: Model) -> Resources:
        return Resources(**given(self.resources) | given(model.resources))


def given(section: Schema | None) -> dict[str, Any]:
    """The keys of a section that the study file sets, without those left at their defaults."""
    return {name: getattr(section, name) for name in section.model_fields_set} if section else {}
