"""The first step of planning: reading a study's data and resolving its models, without torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from oodsweep.core.errors import InputError, UnreachableError
from oodsweep.core.models.config import ModelRef
from oodsweep.core.models.files import resolve_model
from oodsweep.core.schema import key_of
from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps.config.kind import kind_of
from oodsweep.sweeps.config.study import Study
from oodsweep.sweeps.config.trainings import extent, trainings_of
from oodsweep.sweeps.planning.datasets import Datasets, load_datasets
from oodsweep.sweeps.planning.method_inputs import frozen_models

if TYPE_CHECKING:  # Its module imports torch.
    from oodsweep.sweeps.planning.cells import Cell

MAX_CELLS = 50_000
MAX_TRIALS = 1_000_000


@dataclass(frozen=True)
class Inputs:
    """A study, with the data and the models that it names."""

    study: Study
    datasets: Datasets
    models: dict[str, ModelRef]
    """By title."""
    unreachable: list[UnreachableError]
    """An error for each data set or model that could not be fetched."""
    default_sampler: Literal["auto", "given"]
    digest: str
    """A hash of the data as it was read, and of the models' revisions."""

    def cells(self, *, checked: bool = True) -> "list[Cell]":
        """Expand the study into its cells, which imports torch.

        Args:
            checked: Whether to try the cells' models and plug-ins, and raise `InputError` for the
                first that cannot work.
        """
        expansion = resolve_name(kind_of(self.study).expansion)
        arguments = self.study, self.datasets, self.models
        expansions = [expansion(*arguments, name, checked) for name in self.datasets.ids]
        return [cell for each in expansions for cell in each.cells()]


def read_inputs(study: Study, stored: Manifest | None) -> Inputs:
    """Read a study's data and resolve its models.

    Args:
        study: What `load_study` returned.
        stored: The manifest of the run that is being resumed, if any. Its splits and its
            default sampler are kept.

    Raises:
        InputError: For the first fault.
    """
    _check_size(study)
    default_sampler = stored.default_sampler if stored else "auto"
    keeps_default = default_sampler != "auto" and study.search.sampler is None
    if keeps_default:
        search = study.search.model_copy(update={"sampler": default_sampler})
        study = study.model_copy(update={"search": search})
    datasets = load_datasets(study, stored)
    if keeps_default:
        datasets.notes.append(
            "This run folder was begun without the automatic search, and goes on so. Set "
            "`search.sampler: auto` to have settings that the study leaves out found on dev."
        )
    unreachable = list(datasets.unreachable)
    wanted = {model.title: (model.name, model.revision) for model in study.models}
    others = kind_of(study).other_models() | frozen_models(trainings_of(study))
    wanted |= {title: (name, None) for title, name in others.items()}
    models = {}
    for title, (name, revision) in wanted.items():
        try:
            models[title] = resolve_model(name, revision)
        except UnreachableError as error:
            unreachable.append(error)
    digest = _digest(datasets, models)
    return Inputs(study, datasets, models, unreachable, default_sampler, digest)


def _digest(datasets: Datasets, models: dict[str, ModelRef]) -> str:
    rows = {name: examples.digest for name, examples in datasets.splits.items()}
    as_read = [datasets.pairings, datasets.spellings, datasets.columns]
    return key_of(rows, as_read, datasets.notes, datasets.warnings, models)


def _check_size(study: Study) -> None:
    cells, trials = extent(study)
    if cells > MAX_CELLS or trials > MAX_TRIALS:
        raise InputError(
            f"The study has {cells:,} cells and {trials:,} trials. The limits are {MAX_CELLS:,} "
            f"and {MAX_TRIALS:,}: split it into several."
        )
