"""The Python API: what the commands do, with results as pandas frames.

Every name here is also `oodsweep.<name>`. Bad input raises `InputError`, and any other fault with a
known cause raises its base class, `OodsweepError`.

torch, Ray, Optuna and MLflow take seconds to import, so only the functions that need them do so.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from oodsweep.analysis.content import Content, frames_of
from oodsweep.analysis.predictions import predictions
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.export.predictor import Predictor
from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps.cluster.ray_job import in_job, require_lasting
from oodsweep.sweeps.config.loading import load_study, resolved
from oodsweep.sweeps.config.shipped import find_study
from oodsweep.sweeps.config.study import Study
from oodsweep.sweeps.credentials import refuse_secrets
from oodsweep.sweeps.export.evaluation import Evaluation, evaluate
from oodsweep.sweeps.export.exporting import Exported, export
from oodsweep.sweeps.export.recalibration import Recalibrated, calibrate
from oodsweep.sweeps.export.suggestion import Suggestions, suggest
from oodsweep.sweeps.run_folder.layout import (
    check_store,
    default_folder,
    readable_manifest,
    require_idle,
)
from oodsweep.sweeps.run_folder.log import tracebacks
from oodsweep.sweeps.run_folder.options import RunOptions
from oodsweep.sweeps.run_folder.ownership import require_same_study
from oodsweep.sweeps.scheduling.progress import Listener

if TYPE_CHECKING:
    from oodsweep.sweeps.cluster.submission import Submission
    from oodsweep.sweeps.planning.plan import Plan
    from oodsweep.sweeps.scheduling.dry_run import Preview

__all__ = [
    "Evaluation",
    "Exported",
    "InputError",
    "OodsweepError",
    "Predictor",
    "Recalibrated",
    "Results",
    "Suggestions",
    "calibrate",
    "clean",
    "evaluate",
    "export",
    "fetch",
    "join",
    "plan",
    "predictions",
    "report",
    "run",
    "status",
    "submit",
    "suggest",
]


@dataclass(frozen=True)
class Results:
    """What a run's report says. `run`, `report` and `fetch` return it.

    Attributes:
        folder: The run folder.
        tables: The report's tables by name, such as `trials`, `best`, `robustness` or `detection`.
        headline: The best models or detectors, formatted for printing.
        answer: What the study found, in the few sentences that open the report.
        findings: The report's conclusions, a sentence or two each.
        warnings: What to know before trusting the scores, and any fault of the run itself.
        complete: Whether every cell has a result. If not, `status` says why.
    """

    folder: Path
    tables: dict[str, pd.DataFrame]
    headline: pd.DataFrame
    answer: list[str]
    findings: list[str]
    warnings: list[str]
    complete: bool

    @property
    def report(self) -> Path:
        """The report's page, to open in a browser."""
        return self.folder / "report.html"


def run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    store: str | None = None,
    optuna: str | None = None,
    mlflow: str | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Results:
    """Run a study and write its report. Calling it again resumes, and repeats no finished work.

    By default the trials run on this machine, and everything is kept in the run folder.

    Args:
        study: The path of a study file, or the name of a shipped study.
        out: The run folder. By default it is `runs/<the study's name>`, which is refused if it
            holds a different study.
        overrides: Values that replace the study's, by dotted key, such as `{"train.steps": 100}`.
        address: A Ray cluster to run on: `auto`, or its head's `HOST:PORT`.
        store: A folder or an `s3://` URI for finished work, in place of `<out>/store`. All nodes
            of a cluster must reach it, and several runs may share it.
        optuna: The URL of a database for Optuna, in place of `<out>/optuna.db`.
        mlflow: The URL of an MLflow tracking server, in place of `<out>/mlflow.db`.
        retry_failed: Whether trials that raised an error in an earlier run are run again.
        listener: An object whose methods are called as the run makes progress.

    Returns:
        The report's tables and findings. A failed trial or cell raises nothing: see `complete`.

    Raises:
        InputError: If the study, its data or an argument is wrong, or the folder is in use.
        OodsweepError: If the run cannot go on, as when the disk is full. Finished work is kept.
    """
    started = time.monotonic()
    if in_job():
        require_lasting("--out", out)
        require_lasting("--store", store)
        address = address or "auto"
    check_store(store)
    if out:
        require_idle(Path(out).expanduser())
    from oodsweep.sweeps.cluster.startup import check_address, head_start, is_fresh
    from oodsweep.sweeps.run_folder.receipt import Receipt

    early = not address and is_fresh()
    loaded = _load(study, overrides)  # First, so that a typo is reported at once.
    check_address(address)
    folder = Path(out or default_folder(loaded.name)).expanduser()
    options = RunOptions(address, store, optuna, mlflow, retry_failed)
    receipt = Receipt(loaded, find_study(study), folder, options)
    if unchanged := receipt.read():
        return _results(folder, unchanged)
    with head_start(loaded, folder, wanted=early):
        from oodsweep.sweeps.driver import drive
        from oodsweep.sweeps.tracking.sync import check_server

        check_server(mlflow)
        made, listener = _checked_plan(loaded, study, out), listener or Listener()
        content = drive(made, folder, options, listener, find_study(study), started, receipt)
    return _results(folder, content)


def submit(
    study: str | Path,
    out: str | Path,
    *,
    address: str,
    overrides: Mapping[str, Any] | None = None,
    store: str | None = None,
    optuna: str | None = None,
    mlflow: str | None = None,
    retry_failed: bool = False,
    env: Iterable[str] = (),
    with_files: bool = True,
) -> "Submission":
    """Start `run` as a job on a Ray cluster, sending this copy of oodsweep and the study's files.

    Args:
        study: The path of a study file, or the name of a shipped study.
        out: The run folder, as an absolute path on the cluster's head.
        address: The URL of the cluster's dashboard, such as `http://127.0.0.1:8265`.
        overrides: Values that replace the study's, by dotted key.
        store: A folder that all nodes share, or an `s3://` URI, for finished work.
        optuna: The URL of a database for Optuna, in place of `<out>/optuna.db`.
        mlflow: The URL of an MLflow tracking server, in place of `<out>/mlflow.db`.
        retry_failed: Whether trials that raised an error in an earlier run are run again.
        env: The names of environment variables to pass to the job. The hub's token always is.
        with_files: Whether to send the study's local data and models. If not, the head must have
            them under the same paths.

    Returns:
        The job, as soon as it is submitted. Its `follow` waits for it, and its `stop` stops it.

    Raises:
        InputError: If the study or an argument is wrong, or the cluster does not take the job.
    """
    loaded = _load(study, overrides)
    from oodsweep.sweeps.cluster import submission
    from oodsweep.sweeps.tracking.sync import check_server

    check_server(mlflow)
    options = RunOptions(address, store, optuna, mlflow, retry_failed)
    return submission.submit(loaded, str(out), options, env, with_files)


def fetch(store: str | Path, out: str | Path, *, run: str | None = None) -> Results:
    """Make a run folder, with its report and databases, from a run's store alone.

    Weights and per-example outputs stay in the store. It may be called while the run goes on.

    Args:
        store: The folder or URI that the run was given as its `store`.
        out: The run folder to make, or one that an earlier `fetch` of this run made.
        run: The run's name in the store, if several share it. The error lists the names.

    Returns:
        The report's tables and findings, for the cells that have finished.
    """
    from oodsweep.sweeps import fetching

    folder = Path(out).expanduser()
    return _results(folder, fetching.fetch(str(store), folder, run))


def plan(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    store: str | None = None,
    address: str | None = None,
) -> "Preview":
    """Check a study, and say what `run` would do with it. Nothing is trained or written.

    Args:
        study: The path of a study file, or the name of a shipped study.
        out: The run folder, as for `run`. Work that is stored there counts as done.
        overrides: Values that replace the study's, by dotted key.
        store: The folder or URI for finished work, as for `run`.
        address: The Ray cluster that the time is estimated for, in place of this machine.

    Returns:
        Its `cells` has a row for each cell, with the trials, disk and memory that it needs, and its
        `audit` a row for each split. `unchecked` names any model or data that was unreachable.

    Raises:
        InputError: For the first fault in the study, its data, its models or its plug-ins.
    """
    loaded = _load(study, overrides)
    from oodsweep.sweeps.cluster.hardware import hardware_at
    from oodsweep.sweeps.scheduling.dry_run import preview

    folder = Path(out or default_folder(loaded.name)).expanduser()
    hardware = hardware_at(address) if address else None
    return preview(_checked_plan(loaded, study, out, partial=True), folder, store, hardware)


def status(folder: str | Path) -> pd.DataFrame:
    """Say how far each cell of a run has got, and why any trial failed.

    Args:
        folder: A run folder, which may be in use.

    Returns:
        A row for each cell: its `id`, `model`, `method`, `size` and `seed`; its `state`, which is
        `pending`, `done` or `failed`; its number of `trials`, and how many are `complete`, `pruned`
        or `failed`; its first `error`; and the `traceback` of each failed trial.
    """
    rows, manifest = [], Manifest.load(Path(folder))
    for cell in manifest.cells:
        states = [trial.state for trial in cell.trials]
        failures = tracebacks(cell, lambda: manifest.open_store(Path(folder)))
        errors = [cell.error, *(trial.error for trial in cell.trials)]
        rows.append(
            cell.model_dump(include={"id", "model", "method", "size", "seed", "state"})
            | {"trials": cell.budget}
            | {state: states.count(state) for state in ("complete", "pruned", "failed")}
            | {"error": next(filter(None, errors), ""), "traceback": failures}
        )
    return pd.DataFrame(rows)


def report(
    folder: str | Path,
    *,
    width: float | None = None,
    font_size: float = 9,
    order: Sequence[str] = (),
) -> Results:
    """Write a run's tables, figures and report again, from its stored outputs. Nothing is trained.

    Args:
        folder: A run folder. If its run is unfinished, the report is of the finished cells.
        width: The width of every figure, and the most that a LaTeX table takes, in inches. By
            default each figure has its own, and tables fit the line of LaTeX's `article` class.
        font_size: The size of the text in figures and LaTeX tables, in points.
        order: The series or detectors that come first in legends and in LaTeX tables.

    Returns:
        The report's tables and findings.
    """
    from oodsweep.analysis.layout import Layout
    from oodsweep.analysis.report import write_report
    from oodsweep.sweeps.run_folder.backup import record_copy

    layout = Layout(width, font_size, (order,) if isinstance(order, str) else tuple(order))
    record_copy(Path(folder))
    return _results(Path(folder), write_report(folder, layout))


def join(folders: Sequence[str | Path], out: str | Path) -> Results:
    """Copy the finished cells of several runs into a new run folder, and report on them together.

    Args:
        folders: Run folders of one kind. A name must mean the same in all of them.
        out: A new or empty folder. `report`, `predictions` and `export` can then read it.

    Returns:
        The joint report's tables and findings.
    """
    from oodsweep.analysis.report import write_report
    from oodsweep.sweeps.run_folder.joining import join_runs

    join_runs(list(map(Path, folders)), Path(out))
    return _results(Path(out), write_report(out))


def clean(folder: str | Path, *, dry_run: bool = False) -> pd.DataFrame:
    """Delete stored work that no finished run on the store uses, such as that of earlier edits.

    Args:
        folder: A run folder.
        dry_run: Whether the files are only listed, and not deleted.

    Returns:
        A row for each such `file`, with its size in `bytes`.

    Raises:
        InputError: If this run, or another that shares its store, is unfinished.
    """
    from oodsweep.sweeps.run_folder import cleaning

    freed = cleaning.clean(Path(folder), dry_run=dry_run)
    return pd.DataFrame(sorted(freed.items()), columns=["file", "bytes"])


def _load(source: str | Path, overrides: Mapping[str, Any] | None) -> Study:
    """Read a study that is fit to be stored."""
    study = load_study(source, overrides)
    refuse_secrets(resolved(study))
    return study


def _checked_plan(
    study: Study, source: str | Path, out: str | Path | None, *, partial: bool = False
) -> "Plan":
    """Plan a study, and refuse it if running it would leak a secret or replace another's report."""
    from oodsweep.sweeps.planning.plan import make_plan

    stored = readable_manifest(Path(out or default_folder(study.name)).expanduser())
    made = make_plan(study, partial=partial, stored=stored)
    for cell in made.cells:  # An option's default, which no study shows, may be a secret too.
        if cell.config and cell.config.plugin:
            refuse_secrets(cell.config.options | {"name": ""}, cell.config.method)
        for detector, variant in cell.variants:
            for scorer in (scorer for scorer, _ in variant.terms if scorer.plugin):
                refuse_secrets(scorer.model_dump(mode="json") | {"name": ""}, detector)
    if not out:
        digests = {name: rows.digest for name, rows in made.datasets.splits.items()}
        require_same_study(default_folder(study.name), find_study(source), resolved(study), digests)
    return made


def _results(folder: Path, content: Content) -> Results:
    complete = all(cell.state == "done" for cell in Manifest.load(folder).cells)
    return Results(
        folder=folder,
        tables=frames_of(content.sections),
        headline=content.headline,
        answer=content.summary.answer,
        findings=content.findings,
        warnings=content.warnings,
        complete=complete,
    )
