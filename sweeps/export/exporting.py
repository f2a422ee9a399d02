"""From a run folder to an export, which appears whole or not at all."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated
from oodsweep.core.errors import InputError
from oodsweep.core.export.record import ExportRecord
from oodsweep.core.plugins.loading import load_plugin
from oodsweep.core.storage.manifest import CellRecord
from oodsweep.sweeps.export import mlflow_model
from oodsweep.sweeps.export.agreement import check_export
from oodsweep.sweeps.export.card import detector_facts, model_facts, render_card
from oodsweep.sweeps.export.choice import Wanted, choose_detector, choose_model
from oodsweep.sweeps.export.staging import new_folder

CARD_FILE = "README.md"


@dataclass(frozen=True)
class Exported:
    """What `export` returns: where the export is, and what its card says."""

    folder: Path
    title: str
    choice: str
    """A sentence that says why this model or detector was chosen."""
    scores: pd.DataFrame
    """A row a split, as on the card."""
    warnings: list[str]
    """The card's, after those of the run, which may quote rows and so are not on the card."""
    checked: int
    """The rows on which the export was seen to give the sweep's scores."""
    guarantee: str | None = None
    """What a detector's threshold promises."""
    registered: str | None = None
    """Such as `models:/intents/1`."""
    int8_loss: pd.DataFrame | None = None
    """With `int8`, the results in float32 and in int8 on the same texts, as on the card."""
    catch: str | None = None
    """What a detector is expected to catch of unknown texts, with intervals."""


def export(
    folder: str | Path,
    to: str | Path,
    *,
    id: str | None = None,
    model: str | None = None,
    method: str | None = None,
    detector: str | None = None,
    size: int | str | None = None,
    seed: int | None = None,
    plugins: Iterable[str | Path] = (),
    register: str | None = None,
    mlflow: str | None = None,
    wheel: bool = False,
    with_texts: bool = False,
    onnx: bool = False,
    int8: bool = False,
) -> Exported:
    """Save a run's model or detector. What the arguments leave open is chosen on dev data.

    Args:
        folder: The run folder.
        to: A new or empty folder.
        id: The ID set that it was trained on, as the report's tables name it.
        model: The model, as the tables name it.
        method: The method, in an efficiency study.
        detector: The detector, in a detection study.
        size: The training size, which may be `all`.
        seed: The seed.
        plugins: The plug-in files, if they are no longer where the study has them.
        register: A name in MLflow's model registry, of which this becomes a new version.
        mlflow: A tracking server's URL, to register with in place of the run's `mlflow.db`.
        wheel: Whether to add oodsweep's prediction code, for an environment that MLflow builds.
        with_texts: Whether it may hold training texts, as an `in_context` model must.
        onnx: Whether to add one ONNX graph that needs neither torch nor oodsweep, for MLflow too.
        int8: Whether to add that graph with 8-bit weights. The card says what they cost.
    """
    run, target = Run(Path(folder).expanduser()), Path(to).expanduser()
    named = [path for path in run.manifest.study.get("plugins", []) if Path(path).is_file()]
    for plugin in list(plugins) or named:
        load_plugin(plugin)
    wanted, results = Wanted(id, model, method, detector, size, seed), DetectionResults(run)
    chosen: CellRecord | Calibrated
    if run.manifest.kind == "detection":
        chosen, reason = choose_detector(results, wanted)
        facts, cell = detector_facts(results, chosen), results.cell_of(chosen)
    else:
        chosen, reason = choose_model(run, wanted)
        facts, cell = model_facts(run, chosen), chosen
    with new_folder(target) as partial:
        from oodsweep.sweeps.export import contents  # It imports torch, so mistakes are told first.

        if isinstance(chosen, Calibrated):
            record = contents.write_detector(results, chosen, partial)
        else:
            record = contents.write_model(run, chosen, partial)
            facts |= contents.head_facts(record, partial)
        holder = contents.holder_of_texts(run, cell, record, partial)
        if holder and not with_texts:
            raise InputError(
                f"{facts['title']} would take training texts into the export, for {holder}. Give "
                "--with-texts to allow that, or choose another with --method or --detector."
            )
        if holder:
            facts["warnings"].append(f"This export holds training texts, for {holder}.")
        record = record.model_copy(update={"card": facts | {"choice": reason}})
        record.save(partial)
        checked = check_export(run, chosen, partial)
        if onnx or int8:
            from oodsweep.sweeps.export.onnx_files import add_onnx

            record.card["onnx"] = add_onnx(run, cell, partial, int8=int8)
        save_export(record, partial, wheel=wheel)
        # Before the folder appears, so that the same command can be run again if this fails.
        uri = register and mlflow_model.register(run.folder, cell, partial, register, mlflow)
    warnings = [*run.manifest.warnings, *facts["warnings"]]
    warnings += filter(None, [facts.get("threshold_warning")])
    return Exported(
        folder=target,
        title=facts["title"],
        choice=reason,
        scores=pd.DataFrame(facts["scores"]),
        warnings=warnings,
        checked=checked,
        guarantee=facts.get("guarantee"),
        registered=uri,
        int8_loss=pd.DataFrame(record.card["onnx"]["losses"]) if int8 else None,
        catch=facts.get("catch"),
    )


def save_export(record: ExportRecord, folder: Path, *, wheel: bool) -> None:
    """Write the record, and then the card and MLflow's files, which a user may edit."""
    record.save(folder)
    (folder / CARD_FILE).write_text(render_card(record, wheel=wheel), encoding="utf-8")
    mlflow_model.write_mlflow_model(record, folder, wheel=wheel)
