"""Keeping MLflow up to date from a thread, so that the sweep neither waits for it nor needs it."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.analysis.run import Run
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.storage.manifest import CellRecord
from oodsweep.sweeps.credentials import first_line
from oodsweep.sweeps.run_folder.layout import locked
from oodsweep.sweeps.tracking.connection import Connection, configure_mlflow
from oodsweep.sweeps.tracking.experiment import StoppedError
from oodsweep.sweeps.tracking.runs import trial_key
from oodsweep.sweeps.tracking.scores import TestScores, contest, scores_of
from oodsweep.sweeps.tracking.tracker import Tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient

WRITE_EVERY = 5.0
"""Seconds between the thread's writes of the cells that have changed, or are training."""
RETRY_AFTER = 30.0
"""Seconds that it waits once MLflow has failed."""


def check_server(url: str | None) -> None:
    """Refuse a value of `--mlflow` that is not the URL of a tracking server."""
    if url and not url.startswith(("http://", "https://")):
        raise InputError("--mlflow takes the URL of a tracking server, such as http://host:5000.")


def linked_run(folder: Path, cell: CellRecord, server: str | None) -> tuple["MlflowClient", str]:
    """Bring MLflow up to date, and find the run that an exported model is logged with.

    Args:
        folder: The run folder.
        cell: The cell that was exported.
        server: A tracking server's URL, or None for the folder's database.

    Returns:
        A client for runs and for the registry, and the ID of the run: that of the cell's winner. In
        a folder that has been moved, that run keeps its files at the old path, so it is the
        report's run.
    """
    check_server(server)
    with locked(folder):
        tracker = MlflowSync(folder, server).catch_up()
    key = trial_key(cell, cell.best) if cell.best else cell.name
    if key not in tracker.held:
        raise OodsweepError(f"MLflow has no run for {key}. Run the study again.")
    connection = tracker.connection
    return connection.client, tracker.report_run if connection.has_moved else tracker.held[key].id


class MlflowSync:
    """Follows a run folder in MLflow.

    During a sweep the driver calls `update` for each cell that changes, and a thread does the
    writing. Once the report is written, the driver calls `stop` and `finish`.

    Args:
        folder: The run folder.
        server: A tracking server's URL, or None for the folder's own database.
    """

    def __init__(self, folder: Path, server: str | None = None) -> None:
        configure_mlflow()  # At once, because Ray Tune imports MLflow too.
        self._folder, self._server = folder, server
        self._tracker: Tracker | None = None
        self._notes: list[str] = []  # What to warn the user of.
        self._latest: dict[str, CellRecord] = {}  # By name, the cells that `update` was given.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)

    def update(self, cell: CellRecord) -> None:
        """Have a cell written soon. The folder must already have this run's manifest."""
        self._latest[cell.name] = cell
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        """End the thread, which first completes the one MLflow run that it is writing."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def finish(self) -> str | None:
        """Catch up with the run folder and its report. Returns what to warn of."""
        try:
            self.catch_up()
        except OodsweepError as error:
            self._notes.append(str(error))
        return " ".join(self._notes) or None

    def catch_up(self) -> Tracker:
        """Write all that the run folder has, in the calling thread.

        Raises:
            OodsweepError: If MLflow fails. No result is lost by that.
        """
        self.stop()
        self._stopping.clear()
        try:
            run = Run(self._folder)
            tracker = self._tracker or self._open(run)
            tracker.finish(run, scores_of(run, run.done))
        except Exception as error:
            cause = first_line(error, self._server)[:300]
            raise OodsweepError(
                f"MLflow is not up to date, and will catch up on the next run: {cause}"
            ) from None
        return tracker

    def _open(self, run: Run) -> Tracker:
        name = run.manifest.name
        connection = Connection(self._folder, name, self._server, self._notes, self._stopping)
        return Tracker(connection, run)

    def _follow(self) -> None:
        """The thread's loop, which goes on until it is told to stop."""
        run = None
        written: dict[str, CellRecord] = {}
        while not self._stopping.wait(WRITE_EVERY):
            latest = dict(self._latest)
            due = [c for c in latest.values() if written.get(c.name) is not c or _is_training(c)]
            try:
                run = run or Run(self._folder)
                self._add(run, due, {cell.name: cell for cell in run.manifest.cells} | latest)
                written = latest
            except StoppedError:
                return
            except Exception:  # `finish` tries again, and reports what it meets.
                self._tracker = None  # It may not know of a run that it has just made.
                self._stopping.wait(RETRY_AFTER)

    def _add(self, run: Run, due: list[CellRecord], cells: dict[str, CellRecord]) -> None:
        """Write the cells that are `due`, among all of the study's `cells`.

        Test scores are written for a whole `contest` at once, when its last cell has ended.
        """
        if self._tracker is None:
            self._tracker = self._open(run)
            self._tracker.begin(run)
        undecided = {contest(run, cell) for cell in cells.values() if cell.state == "pending"}
        self._tracker.add(run, [c for c in due if contest(run, c) in undecided], TestScores())
        for decided in {contest(run, cell) for cell in due} - undecided:
            rivals = [cell for cell in cells.values() if contest(run, cell) == decided]
            self._tracker.add(run, rivals, scores_of(run, rivals))


def _is_training(cell: CellRecord) -> bool:
    return any(trial.state == "running" for trial in cell.trials)
