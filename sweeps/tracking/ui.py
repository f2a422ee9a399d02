"""Serving MLflow's UI for a run folder, on loopback only."""

import contextlib
import errno
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps.cluster.watchdog import marks, watched_folder
from oodsweep.sweeps.run_folder.layout import is_running, locked
from oodsweep.sweeps.search.optuna_storage import sqlite_url
from oodsweep.sweeps.tracking.connection import configure_mlflow
from oodsweep.sweeps.tracking.database import ARTIFACTS, MLFLOW_FILE
from oodsweep.sweeps.tracking.links import view_path
from oodsweep.sweeps.tracking.server_app import APP_NAME, install_app
from oodsweep.sweeps.tracking.sync import MlflowSync
from oodsweep.sweeps.tracking.views import WINNERS, view_tag

if TYPE_CHECKING:
    from mlflow.entities import Experiment

HOST = "127.0.0.1"
USUAL_PORT = 5000

_SERVER_VARIABLES = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Its processes would take 2 GB.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "QueuePool",
}


def serve(
    folder: Path, port: int | None, ready: Callable[[str], None], warn: Callable[[str], None]
) -> None:
    """Run `mlflow server` on a run folder's database until interrupted. `oodsweep ui` calls this.

    A watchdog ends the server's processes when this one ends, however it ends.

    Args:
        folder: The run folder.
        port: The port to listen on. With None it is 5000 if that is free, and with 0 any free one.
        ready: Is given the address of the Winners view, once the server answers.
        warn: Is given a message if the database could not be brought up to date, or was made anew.

    Raises:
        InputError: If the folder is no run folder, or the port is taken.
        OodsweepError: If the server ends by itself.
    """
    folder = folder.expanduser().resolve()
    manifest = Manifest.load(folder)
    with _listen(port) as reserved:
        port = reserved.getsockname()[1]
        experiment = synced_experiment(folder, manifest, warn)
    with watched_folder() as scratch, contextlib.suppress(KeyboardInterrupt):
        log = Path(scratch) / "server.log"
        install_app(log.parent, experiment.experiment_id, experiment.tags[view_tag(WINNERS)])
        server = _start_server(folder, port, log)
        while server.poll() is None and not _answers(port):
            time.sleep(0.1)
        if server.poll() is None:
            ready(f"http://{HOST}:{port}/{view_path(experiment.experiment_id, WINNERS)}")
            server.wait()
        last_lines = "\n".join(log.read_text("utf-8", "replace").splitlines()[-5:])
        raise OodsweepError(f"MLflow's server has ended:\n{last_lines}")


def synced_experiment(
    folder: Path, manifest: Manifest, warn: Callable[[str], None]
) -> "Experiment":
    """The study's experiment, which is brought up to date unless a run is doing that."""
    if not is_running(folder):
        with locked(folder):
            warning = MlflowSync(folder).finish()
        if warning:
            warn(warning)
    configure_mlflow()
    from mlflow import MlflowClient

    database, experiment = folder / MLFLOW_FILE, None
    try:
        if database.exists():
            experiment = MlflowClient(sqlite_url(database)).get_experiment_by_name(manifest.name)
    except Exception as error:  # It may be MLflow's, SQLAlchemy's or Alembic's.
        raise InputError(
            f"{database} cannot be read: {error}. Delete it to have it rebuilt."
        ) from None
    if experiment is None or view_tag(WINNERS) not in experiment.tags:
        raise InputError(f"The run has not written to {database} yet. Try again later.")
    return experiment


def _start_server(folder: Path, port: int, log: Path) -> subprocess.Popen[bytes]:
    """Start the server, with its output in `log` and the log's folder as its own."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--backend-store-uri", sqlite_url(folder / MLFLOW_FILE), "--workers", "1"]
    command += ["--default-artifact-root", (folder / ARTIFACTS).as_uri(), "--no-serve-artifacts"]
    command += ["--app-name", APP_NAME]
    # The app's start-up only clears away the Docker containers and sessions of MLflow's assistant.
    command += ["--uvicorn-opts", "--lifespan off --no-access-log"]
    with log.open("wb") as output:
        return subprocess.Popen(
            command,
            env=os.environ | _SERVER_VARIABLES | marks(str(log.parent)),
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches us alone.
        )


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return socket.create_server((HOST, 0))
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
