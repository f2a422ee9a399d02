"""The MLflow sync: a parent run for each cell, and a child run for each trial.

It holds nothing that the manifest and the store do not, so it can be deleted and rebuilt. Runs
are found by a tag, and values are logged with the trial's own times, so repeating is harmless.
"""

import contextlib
import logging
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oodsweep.core.manifest import CellRecord, Manifest, TrialRecord
from oodsweep.core.store import Store
from oodsweep.core.trials import TrialResult, result_file
from oodsweep.sweeps.run_folder.layout import run_name
from oodsweep.sweeps.search.optuna_storage import create_database, sqlite_url

MLFLOW_FILE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
KEY_TAG = "oodsweep.key"
RUN_TAG = "oodsweep.run"
REPORT_KEY = "report"
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
"""Without these MLflow contacts outside addresses."""

_DEFAULTS = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # The sync tries again by itself. MLflow would take minutes, and could make a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
_RUN_STATUS = {"complete": "FINISHED", "done": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class Tracker:
    """Writes to the tracking server at `server`, or else to the run folder's own database."""

    def __init__(self, folder: Path, name: str, store: Store, server: str | None = None) -> None:
        os.environ.update(QUIET)
        for variable, value in _DEFAULTS.items():
            os.environ.setdefault(variable, value)
        for noisy in ("mlflow", "alembic"):
            logging.getLogger(noisy).setLevel(logging.ERROR)
        from mlflow import MlflowClient

        self.folder, self.store, self.server = folder, store, server
        # On a server, other run folders may have experiments of the same name.
        self.scope = {RUN_TAG: run_name(folder, name)} if server else {}
        location = None if server else (folder / ARTIFACTS).absolute().as_uri()
        if location:
            create_database(folder / MLFLOW_FILE, _create_schema)
            _relocate(folder / MLFLOW_FILE, location)
        self.client = MlflowClient(server or sqlite_url(folder / MLFLOW_FILE))
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}  # Opens the runs view.
            self.experiment = self.client.create_experiment(name, location, tags)
        else:
            self.experiment = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)
        self.runs = {run.data.tags.get(KEY_TAG): run for run in self._existing()}
        self._synced: set[str] = set()

    def add_trials(self, cell: CellRecord) -> None:
        for trial in cell.trials:
            key = _trial_key(cell, trial)
            if trial.state != "running" and key not in self._synced:
                if key not in self.runs or self.runs[key].info.status == "RUNNING":
                    self._add_trial(cell, trial)
                self._synced.add(key)

    def finish(self, manifest: Manifest, scores: Mapping[str, Mapping[str, float]]) -> None:
        """Give each cell its winner, scores and report, and leave no run open."""
        current = {REPORT_KEY}
        for cell in manifest.cells:
            self.add_trials(cell)
            current |= {cell.name, *(_trial_key(cell, trial) for trial in cell.trials)}
            if cell.trials or cell.state != "pending":
                self._finish_cell(cell, scores.get(cell.name, {}))
        for key, run in self.runs.items():
            if key is not None and key not in current:
                self._tag(run, {"current": "false", "winner": "false"})
                if run.info.status == "RUNNING":
                    self.client.set_terminated(run.info.run_id, "KILLED")
        if self.server:
            self._upload_report()
        else:  # MLflow keeps its connections, so a copy of the one file would lack the last runs.
            with contextlib.closing(sqlite3.connect(self.folder / MLFLOW_FILE)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _finish_cell(self, cell: CellRecord, scores: Mapping[str, float]) -> None:
        run = self._parent(cell)
        values = {_metric_name(name): value for name, value in scores.items()}
        if best := cell.best:
            values |= {f"best/{name}": value for name, value in best.params.items()}
            values["dev_score"] = best.dev_score or 0.0
        now = time.time()
        changed = [(k, v, now, 0) for k, v in values.items() if run.data.metrics.get(k) != v]
        self._log(run, metrics=changed)
        self._tag(run, {"current": "true"} | ({"error": cell.error} if cell.error else {}))
        if not cell.error and "error" in run.data.tags:
            self.client.delete_tag(run.info.run_id, "error")
        for trial in cell.trials:
            if child := self.runs.get(_trial_key(cell, trial)):
                self._tag(child, {"current": "true", "winner": str(trial is best).lower()})
        if not self.server:
            self._attach_report(run)
        if run.info.status != (status := _RUN_STATUS.get(cell.state, "KILLED")):
            self.client.set_terminated(run.info.run_id, status)

    def _add_trial(self, cell: CellRecord, trial: TrialRecord) -> None:
        result = self.store.read_record(result_file(trial.key), TrialResult)
        if result is None or result.state != trial.state:
            return
        tags = {"mlflow.parentRunId": self._parent(cell).info.run_id, "level": "trial"}
        tags |= {"state": trial.state} | ({"error": result.error} if result.error else {})
        name = f"{cell.title} trial {trial.number}"
        run = self._run(_trial_key(cell, trial), name, tags, result.started)
        end = result.started + result.seconds
        metrics = [("seconds", result.seconds, end, 0)]
        metrics += [("train_loss", loss, end, step) for step, loss in result.losses.items()]
        final = {} if result.dev_score is None else {result.steps: result.dev_score}
        metrics += [("dev_score", v, end, step) for step, v in (result.checks | final).items()]
        self._log(run, metrics, _cell_params(cell) | cell.settings | trial.params)
        self.client.set_terminated(run.info.run_id, _RUN_STATUS[trial.state], int(1000 * end))

    def _parent(self, cell: CellRecord) -> Any:
        run = self._run(cell.name, cell.title, {"level": "cell"}, time.time())
        if not run.data.params:
            self._log(run, params=_cell_params(cell))
            run.data.params.update(_cell_params(cell))
        return run

    def _run(self, key: str, name: str, tags: dict[str, str], started: float) -> Any:
        if key not in self.runs:
            tags = {name: text[:5000] for name, text in tags.items()}
            tags |= {KEY_TAG: key, "current": "true", "winner": "false"} | self.scope
            self.runs[key] = self.client.create_run(
                self.experiment, int(1000 * started), tags, name
            )
        return self.runs[key]

    def _log(self, run: Any, metrics: Any = (), params: Mapping[str, object] | None = None) -> None:
        from mlflow.entities import Metric, Param

        if metrics or params:
            self.client.log_batch(
                run.info.run_id,
                [Metric(name, value, int(1000 * at), step) for name, value, at, step in metrics],
                [Param(name, str(value)) for name, value in (params or {}).items()],
            )

    def _tag(self, run: Any, tags: Mapping[str, str]) -> None:
        for name, text in tags.items():
            if run.data.tags.get(name) != text[:5000]:
                self.client.set_tag(run.info.run_id, name, text[:5000])

    def _attach_report(self, run: Any) -> None:
        """Hard links, since every cell shares the one report."""
        target = self.folder / ARTIFACTS / run.info.run_id / "artifacts"
        shutil.rmtree(target / "figures", ignore_errors=True)
        for file in [*self.folder.glob("report.html"), *self.folder.glob("figures/*.png")]:
            link = target / file.relative_to(self.folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            try:
                link.hardlink_to(file)
            except OSError:
                shutil.copyfile(file, link)

    def _upload_report(self) -> None:
        """In a run of its own, since a server would keep a copy for every cell."""
        run = self._run(REPORT_KEY, "report", {"level": "report"}, time.time())
        self.client.log_artifact(run.info.run_id, str(self.folder / "report.html"))
        for file in self.folder.glob("figures/*.png"):
            self.client.log_artifact(run.info.run_id, str(file), "figures")
        self.client.set_terminated(run.info.run_id)

    def _existing(self) -> Iterator[Any]:
        token, ours = None, "".join(f"tags.`{tag}` = '{text}'" for tag, text in self.scope.items())
        while True:
            page = self.client.search_runs(
                [self.experiment], ours, max_results=5000, page_token=token
            )
            yield from page
            if not (token := page.token):
                return


def _create_schema(url: str) -> None:
    from mlflow.store.db.utils import _initialize_tables, create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(url)
    with engine.connect() as connection:  # Its many migrations need not each wait for the disk.
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    _initialize_tables(engine)
    engine.dispose()


def _relocate(database: Path, location: str) -> None:
    """MLflow keeps absolute paths to artefacts, which a moved or downloaded folder breaks."""
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        values = {"location": location, "name": ARTIFACTS}
        connection.execute(
            "UPDATE experiments SET artifact_location = :location "
            "WHERE artifact_location LIKE 'file:%/' || :name AND artifact_location != :location",
            values,
        )
        here = ":location || '/' || run_uuid || '/artifacts'"
        connection.execute(
            f"UPDATE runs SET artifact_uri = {here} "
            f"WHERE artifact_uri LIKE 'file:%/' || :name || '/%' AND artifact_uri != {here}",
            values,
        )


def _trial_key(cell: CellRecord, trial: TrialRecord) -> str:
    return f"{cell.name}#{trial.number}-{trial.key[:8]}"


def _cell_params(cell: CellRecord) -> dict[str, Any]:
    names = {"id", "model", "revision", "method", "size", "seed"}
    options = {name: tuple(v) if isinstance(v, list) else v for name, v in cell.options.items()}
    return cell.model_dump(include=names, exclude_none=True) | options


def _metric_name(name: str) -> str:
    return re.sub(r"[^\w\-/ ]", "_", name)[:250]
