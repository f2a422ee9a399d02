"""The cells of a detection study."""

from dataclasses import replace
from functools import cached_property

from oodsweep.core.detectors.text import for_scripts_in
from oodsweep.core.errors import InputError
from oodsweep.core.methods.base import Context, Method
from oodsweep.core.storage.manifest import UNKNOWN_TRAIN, CellRecord, Role, SplitRecord
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.trainings import Training, trainings_of
from oodsweep.sweeps.kinds.detection import JUDGE, Detection
from oodsweep.sweeps.kinds.detection.cross_fitting import CrossFitting
from oodsweep.sweeps.kinds.detection.ranges import with_ranges
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.planning.expansion import Expansion, Sample
from oodsweep.sweeps.planning.model_check import check_judge


class DetectionExpansion(Expansion):
    """Adds the detectors that need no model, the draws of held-out classes, and ranges."""

    kind: Detection

    def cells_without_model(self) -> list[Cell]:
        return [self._text_cell(sample) for sample in self.samples_of(None)]

    def samples_of(self, training: Training | None) -> list[Sample]:
        """Where classes are drawn, cross-fit. `training` is None for detectors without a model."""
        if self.id not in self.datasets.draws or self.id in self.datasets.by_position:
            return self.samples
        learns = training is not None and training.method.learns
        return [x for each in self.samples for x in self._layout.samples(each, learns=learns)]

    @cached_property
    def _layout(self) -> CrossFitting:
        any_learns = any(training.method.learns for training in trainings_of(self.study))
        with_names = bool(self.study.data[self.id].name_examples)
        return CrossFitting(
            self.datasets, self.id, any_learns, self.kind.has_ensemble(), with_names
        )

    def repeats(self, size: int, shots: int | None = None) -> list[Sample]:
        """Where classes are drawn, add a sample with all classes and one to choose settings with.

        Classes are held out after rows are sampled, so a size counts the rows of all classes.
        """
        study, draws = self.study, self.datasets.draws.get(self.id)
        if draws is None:
            return super().repeats(size, shots)
        repeats: list[tuple[Role | None, int]] = [(None, seed) for seed in study.all_seeds]
        repeats.append(("final", study.all_seeds[0]))
        if not study.ood_dev and sum(len(each.variants) for each in trainings_of(study)) > 1:
            repeats.append(("choice", 0))
        samples, chooser = [], f"{self.id}/held_out_dev"
        for role, seed in repeats:
            whole = self.sample(size, seed, shots)
            data = draws.narrowed(whole.data | {chooser: self.datasets.splits[chooser]}, role, seed)
            own = {name: rows for name, rows in data.items() if name.startswith(f"{self.id}/")}
            splits = {n: SplitRecord(digest=x.digest, rows=len(x)) for n, x in own.items()}
            drawn = {"role": role, "unknown": draws.unknown(role, seed), "splits": splits}
            samples.append(replace(whole, data=data, drawn=drawn))
        return samples

    def context(self, training: Training) -> Context:
        judge = self.refs.get(JUDGE)
        if judge:
            check_judge(judge)
        return replace(super().context(training), judge=judge)

    def finish(self, cell: Cell, training: Training, method: Method, context: Context) -> Cell:
        cell = replace(cell, extras=[] if cell.record.role else method.extras(context))
        return with_ranges(self._with_unknown(cell), self.study, training, self.datasets)

    def _with_unknown(self, cell: Cell) -> Cell:
        """Give the cell the rows of no class, if one of its detectors learns from them."""
        learners = [
            name
            for name, variant in cell.variants
            if any(scorer.learns_unknown for scorer, _ in variant.terms)
        ]
        if not learners:
            return cell
        if self.id not in self.datasets.unknown_train:
            raise InputError(
                f"The detector '{learners[0]}' learns from rows of no class, and the training data "
                f"of '{self.id}' has none. Name their label in its `unknown`."
            )
        rows = self.datasets.unknown_train[self.id]
        return replace(cell, data=cell.data | {f"{self.id}/{UNKNOWN_TRAIN}": rows})

    def _text_cell(self, sample: Sample) -> Cell:
        """The cell of the detectors that read the text alone, which every detection study has."""
        data = sample.data.values()
        variants = [
            (name, for_scripts_in(variant, data)) for name, variant in self.kind.text_variants()
        ]
        record = CellRecord(
            name=f"{self.id}/none/{sample.place}",
            id=self.id,
            model="none",
            method="none",
            series=" and ".join(dict.fromkeys(name for name, _ in variants)),
            size=sample.size,
            seed=sample.seed,
            shots=sample.shots,
            **sample.drawn,
        )
        cell = Cell(record, sample.data, resources=Resources(gpu=0), variants=variants)
        return self._with_unknown(cell)
