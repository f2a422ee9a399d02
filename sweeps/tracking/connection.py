"""Opening a run's MLflow experiment: on the user's server, or in the run folder's database."""

import logging
import os
from pathlib import Path

from oodsweep.sweeps.run_folder.databases import set_aside_if_damaged
from oodsweep.sweeps.run_folder.layout import run_name
from oodsweep.sweeps.search.optuna_storage import create_database, sqlite_url
from oodsweep.sweeps.tracking.client_backend import ClientBackend
from oodsweep.sweeps.tracking.entries import Backend
from oodsweep.sweeps.tracking.sqlite_backend import (
    SqliteBackend,
    artifact_root,
    create_schema,
    relocate,
)

MLFLOW_FILE = "mlflow.db"
RUN_TAG = "oodsweep.run"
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
_RUNS_VIEW = {"mlflow.experimentKind": "custom_model_development"}


class Connection:
    """Creates whatever is missing. A damaged database is set aside, and `notes` says so."""

    def __init__(self, folder: Path, name: str, server: str | None, notes: list[str]) -> None:
        os.environ.update(QUIET)
        for variable, value in _DEFAULTS.items():
            os.environ.setdefault(variable, value)
        for noisy in ("mlflow", "alembic"):
            logging.getLogger(noisy).setLevel(logging.ERROR)
        from mlflow import MlflowClient

        self.database = None if server else folder / MLFLOW_FILE
        # On a server, other run folders may have experiments of the same name.
        self.scope = {RUN_TAG: run_name(folder, name)} if server else {}
        if self.database:
            if kept := set_aside_if_damaged(self.database):
                notes.append(
                    f"{self.database} was damaged, and is made anew. Notes, tags and registered "
                    f"models of your own are only in the damaged file, kept as {kept.name}."
                )
            create_database(self.database, create_schema)
            relocate(self.database)
        url = server or sqlite_url(folder / MLFLOW_FILE)
        self.client = MlflowClient(url, url)
        self._release()
        found = self.client.get_experiment_by_name(name)
        if found is None:
            location = artifact_root(self.database) if self.database else None
            self.experiment = self.client.create_experiment(name, location, _RUNS_VIEW)
        else:
            self.experiment = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)
        self._tags = found.tags if found else {}
        self.backend: Backend = (
            SqliteBackend(self.database, self.experiment)
            if self.database
            else ClientBackend(self.client, self.experiment, self.scope)
        )

    def tag_experiment(self, tags: dict[str, str]) -> None:
        for name, text in tags.items() - self._tags.items():
            self.client.set_experiment_tag(self.experiment, name, text)
        self._tags = self._tags | tags
        self._release()

    def _release(self) -> None:
        """MLflow keeps connections for the life of the process, even to a file that is replaced."""
        if self.database:
            self.client._tracking_client.store.engine.dispose()
