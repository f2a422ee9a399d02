"""Expanding a study into its cells."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names, match_labels
from oodsweep.core.detectors import DETECTORS
from oodsweep.core.detectors.base import Variant
from oodsweep.core.errors import InputError
from oodsweep.core.manifest import CellRecord
from oodsweep.core.methods import method_class
from oodsweep.core.methods.prompt.templates import BUILT_IN, BUILT_IN_CAUSAL, Prompt
from oodsweep.core.model_config import ModelConfig, ModelRef, OutputSpec
from oodsweep.core.models import count_parameters, count_word_parameters, model_kind
from oodsweep.core.schema import key_of
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.space import Search
from oodsweep.sweeps.config.study import Model, Study
from oodsweep.sweeps.planning.cells import Cell, Extra
from oodsweep.sweeps.planning.checks import check_cells
from oodsweep.sweeps.planning.datasets import Datasets

JUDGE = "none"
"""Where `refs` holds the judge of generated text: no model of a study can have this name."""


class Expansion:
    """The cells of one ID set."""

    def __init__(
        self, study: Study, datasets: Datasets, refs: dict[str, ModelRef], name: str
    ) -> None:
        self.study, self.datasets, self.refs, self.id = study, datasets, refs, name
        self.train = datasets.splits[f"{name}/train"]
        self.classes = class_names(self.train)
        self.tests = datasets.tests_of(name)

    def cells(self) -> list[Cell]:
        cells = list(self._cells())
        check_cells(cells)
        return cells

    def _cells(self) -> Iterator[Cell]:
        study, sizes = self.study, self._sizes()
        if not study.is_detection and study.task == "classification":
            for split in ("dev", "test"):
                rows = self.datasets.splits[f"{self.id}/{split}"]
                if match_labels(self.classes, rows, id_name=self.id, name=f"{self.id} {split}"):
                    raise InputError(
                        f"The {split} split of '{self.id}' has other labels than train."
                    )
        for model in study.models:
            if model.title not in self.refs:
                continue
            for method, options in self._methods(model):
                for size in [0] if method == "zero_shot" else sizes:
                    yield from (self._cell(model, method, options, size, s) for s in study.seeds)
        if study.is_detection:
            yield from itertools.starmap(self._plain_cell, itertools.product(sizes, study.seeds))

    def _sizes(self) -> list[int]:
        count = len(self.train)
        sizes = sorted({count if size == "all" else size for size in self.study.sizes})
        if sizes[-1] > count:
            raise InputError(
                f"Size {sizes[-1]:,} is larger than the {count:,} training examples of "
                f"'{self.id}'. Use a smaller size, or `all`."
            )
        return sizes

    def _methods(self, model: Model) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each training that the model needs, with its options."""
        study = self.study
        for method in study.trainings_of(model):
            if method == "diffusion":
                settings = study.diffusion
                for noise, beta in itertools.product(settings.noise, settings.beta):
                    yield method, {"noise": noise, "beta": beta, "timesteps": settings.timesteps}
            elif method in ("prompt", "zero_shot"):
                yield method, self._prompt(model).model_dump()
            else:
                yield method, {"loss": study.contrastive} if method == "contrastive" else {}

    def _prompt(self, model: Model) -> Prompt:
        prompt = model.prompt or self.study.prompt
        assert prompt is not None
        if isinstance(prompt, str):
            causal = model_kind(self.refs[model.title]) == "causal"
            prompt = (BUILT_IN_CAUSAL if causal else BUILT_IN)[prompt]
        if prompt.has_pair != (self.train.pair is not None):
            has, holds = ("has", "single texts") if prompt.has_pair else ("lacks", "pairs")
            raise InputError(f"The prompt {has} {{pair}}, but '{self.id}' holds {holds}.")
        prompt = prompt.for_classes(self.classes)
        words = ", ".join(f"{label} → {word}" for label, word in prompt.words.items())
        self.datasets.notes.append(f"{self.id}: the prompt is {prompt.template!r}, with {words}.")
        return prompt

    def _data(self, size: int, seed: int) -> dict[str, Examples]:
        train, dev = f"{self.id}/train", f"{self.id}/dev"
        others = [dev, *self.tests, *self.datasets.ood_dev_of(self.id)]
        data = {split: self.datasets.splits[split] for split in others}
        if self.study.dev_ratio and size:
            data[dev] = self.datasets.sample(dev, math.ceil(self.study.dev_ratio * size), seed)
        return data | {train: self.datasets.sample(train, size or len(self.train), seed)}

    def _plain_cell(self, size: int, seed: int) -> Cell:
        """The detectors that need no model, which every detection study has."""
        record = CellRecord(
            name=f"{self.id}/none/n{size}/seed{seed}",
            id=self.id,
            model="none",
            method="none",
            series="length and unigram",
            size=size,
            seed=seed,
        )
        variants = self._variants(list(DETECTORS), None)
        return Cell(record, self._data(size, seed), resources=Resources(gpu=0), variants=variants)

    def _cell(
        self, model: Model, method: str, options: dict[str, Any], size: int, seed: int
    ) -> Cell:
        study, ref, data = self.study, self.refs[model.title], self._data(size, seed)
        config = self._config(model, method, options, seed)
        settings = study.train_of(model) if method_class(config.method).trains else None
        search = study.search_of(model) if settings else None if study.is_detection else Search()
        train, dev = data[f"{self.id}/train"], data[f"{self.id}/dev"]

        fixed = settings.model_dump(exclude_none=True) if settings else {}
        fixed = {k: v for k, v in fixed.items() if search and k not in search.space}
        identity = key_of(config, fixed, search and search.identity, train.digest, dev.digest)
        noise, beta = options.get("noise"), options.get("beta")
        variety = f"-{noise}-{beta[0]:g}-{beta[1]:g}" if beta else ""
        record = CellRecord(
            name=f"{self.id}/{model.title}/{method}{variety}/n{size}/seed{seed}/{identity[:8]}",
            id=self.id,
            model=model.title,
            checkpoint=model.name,
            revision=ref.revision,
            parameters=count_parameters(ref),
            method=method,
            series=study.series_name(model, method),
            size=size,
            seed=seed,
            noise=noise,
            beta=beta,
            dev_rows=len(dev),
            settings=fixed,
            space=search.space if search else {},
            budget=search.budget if search else 0,
        )
        skipped = (1 - method_class(config.method).decoded_share) * count_word_parameters(ref)
        return Cell(
            record,
            data,
            config,
            settings,
            search,
            study.resources_of(model),
            study.engine_of(model) if settings else EngineSettings(),
            s=tuple(sorted(study.diffusion.s)) if method == "diffusion" else (),
            variants=self._variants(study.detectors_of(model), method)
            if study.is_detection
            else [],
            extras=self._extras(method),
            token_cost=count_parameters(ref) - skipped,
        )

    def _config(self, model: Model, method: str, options: dict[str, Any], seed: int) -> ModelConfig:
        study, ref = self.study, self.refs[model.title]
        name = "span" if study.task == "qa" else method
        return ModelConfig(
            method=name,
            model=ref,
            max_length=study.train_of(model).max_length,
            seed=seed if method_class(name).trains else 0,
            classes=self.classes if method_class(name).needs_labels else (),
            metric=study.ranking_metric,
            options=options,
        )

    def _variants(self, names: list[str], method: str | None) -> list[tuple[str, Variant]]:
        served = [n for n in names if DETECTORS[n].method == method]
        return [(n, v) for n in served for v in DETECTORS[n].variants(self.study.diffusion)]

    def _extras(self, method: str) -> list[Extra]:
        if not self.study.is_detection:
            return [Extra(OutputSpec(name="prediction"), self.tests)]
        wanted, extras = self.study.analyses, []
        if wanted.map and method in ("diffusion", "mlm", "frozen"):
            extras.append(Extra(OutputSpec(name="features"), self.tests))
        if wanted.restoration and method == "diffusion":
            extras.append(Extra(OutputSpec(name="vocabulary"), [f"{self.id}/train"]))
            levels = self.study.diffusion.t
            extras += [Extra(OutputSpec(name="restoration", t=t), self.tests) for t in levels]
        if wanted.generation and method == "diffusion" and JUDGE in self.refs:
            spec = OutputSpec(
                name="generation",
                judge=self.refs[JUDGE],
                samples=wanted.generation.samples,
                reverse_steps=wanted.generation.steps,
            )
            extras.append(Extra(spec, self.tests[:1], every_snapshot=True))
        return extras
