"""Putting the report, its tables and figures, and the study file in the one run that holds them."""

import shutil
from collections.abc import Iterable

from oodsweep.analysis.render.index import REPORT_FILE
from oodsweep.analysis.run import Run
from oodsweep.sweeps.run_folder.layout import RESOLVED_FILE
from oodsweep.sweeps.tracking.connection import Connection

_FILES = (RESOLVED_FILE, REPORT_FILE)
_FOLDERS = ("figures", "tables")


def log_report(connection: Connection, run_id: str, run: Run) -> None:
    """Make the files of an MLflow run equal to the run folder's.

    A table or figure of an earlier report is deleted, as its numbers would pass for this one's.
    Other artifacts, such as registered models, stay.
    """
    # The client cannot delete an artifact. This is what `mlflow gc` uses.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    client = connection.client
    files = get_artifact_repository(client.get_run(run_id).info.artifact_uri, client.tracking_uri)
    for name in _FILES:
        if (run.folder / name).exists():
            files.log_artifact(str(run.folder / name))
    for name in _FOLDERS:
        if (run.folder / name).exists():
            files.log_artifacts(str(run.folder / name), name)
    held = [each.path for each in files.list_artifacts() if each.path in _FILES]
    held += [each.path for name in _FOLDERS for each in files.list_artifacts(name)]
    for path in held:
        if not (run.folder / path).exists():
            files.delete_artifacts(path)


def remove_copies(connection: Connection, run_ids: Iterable[str]) -> None:
    """Delete the copies of the report that these runs have, in a run folder of an older format."""
    if connection.artifacts is None:
        return
    for run_id in run_ids:
        files = connection.artifacts / run_id / "artifacts"
        for name in _FILES:
            (files / name).unlink(missing_ok=True)
        shutil.rmtree(files / "figures", ignore_errors=True)
