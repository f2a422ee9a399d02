"""Opening a study's MLflow experiment: on the user's server, or in the run folder's database."""

import logging
import os
import sqlite3
import threading
from pathlib import Path

from oodsweep.core.schema import key_of
from oodsweep.sweeps.run_folder.layout import run_name
from oodsweep.sweeps.search.optuna_storage import sqlite_url
from oodsweep.sweeps.tracking.database import ARTIFACTS, MLFLOW_FILE, prepare_database
from oodsweep.sweeps.tracking.experiment import Experiment

RUN_TAG = "oodsweep.run"
"""On a server, it tells apart the runs of run folders whose studies have the same name."""
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
"""Without these variables, MLflow contacts outside addresses."""

_DEFAULTS = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # The sync tries again by itself. MLflow would take minutes, and could make a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    # A pool keeps connections for the life of the process, even to a file that has been replaced.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
}
_RUNS_VIEW = {"mlflow.experimentKind": "custom_model_development"}
"""Without this tag, the UI opens an experiment on its traces, in place of its runs."""


def configure_mlflow() -> None:
    """Keep MLflow quiet and off the network. Call this before importing it."""
    os.environ.update(QUIET)
    for variable, value in _DEFAULTS.items():
        os.environ.setdefault(variable, value)
    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.ERROR)


class Connection:
    """A client and the study's experiment, for the sync. Whatever is missing is created.

    Args:
        folder: The run folder.
        name: The study's name, which is also its experiment's.
        server: A tracking server's URL, or None for the folder's database.
        notes: Gets a message for the user if the database had to be made anew.
        stopping: Is set when writing should stop.

    Attributes:
        client: MLflow's client, for runs and for the model registry.
        experiment: The study's runs.
        for_files: Where the run that holds the report lies. MLflow keeps an absolute path to an
            experiment's files, and cannot change it. So if the run folder has been moved or
            copied, this is an experiment of its own. Otherwise it is `experiment`.
        artifacts: The folder that has the runs' files, or None on a server.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        server: str | None,
        notes: list[str],
        stopping: threading.Event,
    ) -> None:
        configure_mlflow()
        from mlflow import MlflowClient

        folder = folder.resolve()
        self._keeper: sqlite3.Connection | None = None
        if not server:
            notes += filter(None, [prepare_database(folder / MLFLOW_FILE)])
            # While one connection stays open, SQLite does not fold its log in after every call.
            self._keeper = sqlite3.connect(folder / MLFLOW_FILE, check_same_thread=False)
            self._keeper.execute("PRAGMA user_version").fetchall()
        url = server or sqlite_url(folder / MLFLOW_FILE)
        self.client = MlflowClient(url, url)
        self.artifacts = None if server else folder / ARTIFACTS
        location = self.artifacts.as_uri() if self.artifacts else None
        scope = {RUN_TAG: run_name(folder, name)} if server else {}

        experiment_id = self._find_or_create(name, location)
        self.experiment = self.for_files = Experiment(self.client, experiment_id, scope, stopping)
        if location and self.client.get_experiment(experiment_id).artifact_location != location:
            files_id = self._find_or_create(f"{name} files {key_of(location)[:6]}", location)
            self.for_files = Experiment(self.client, files_id, scope, stopping)

    @property
    def has_moved(self) -> bool:
        """Whether the study's runs keep their files at a place where the run folder once was."""
        return self.for_files is not self.experiment

    def tag_experiment(self, tags: dict[str, str]) -> None:
        """Set those of the tags that the study's experiment does not have yet."""
        held = self.client.get_experiment(self.experiment.id).tags
        for name, text in tags.items() - held.items():
            self.client.set_experiment_tag(self.experiment.id, name, text)

    def close(self) -> None:
        """Fold SQLite's log into the database, so that a copy of that one file is complete."""
        if self._keeper:
            self._keeper.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._keeper.close()
            self._keeper = None

    def _find_or_create(self, name: str, location: str | None) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            return self.client.create_experiment(name, location, _RUNS_VIEW)
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id
