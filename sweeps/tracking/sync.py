"""Keeping MLflow up to date from a thread, so that the sweep neither waits for it nor needs it."""

import threading
from collections.abc import Callable
from pathlib import Path

from oodsweep.analysis.run import Run
from oodsweep.core.errors import InputError
from oodsweep.core.manifest import CellRecord
from oodsweep.core.store import Store
from oodsweep.sweeps.credentials import first_line
from oodsweep.sweeps.tracking.tracker import Tracker

LOOK_EVERY = 0.5
RETRY_AFTER = 30.0
"""Seconds, once MLflow has failed."""


def check_server(url: str | None) -> None:
    if url and not url.startswith(("http://", "https://")):
        raise InputError("--mlflow takes the URL of a tracking server, such as http://host:5000.")


class MlflowSync:
    def __init__(self, folder: Path, name: str, store: Store, server: str | None = None) -> None:
        self._open: Callable[[], Tracker] = lambda: Tracker(folder, name, store, server)
        self._tracker: Tracker | None = None
        self._changed: dict[str, CellRecord] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)
        self._folder, self._server = folder, server

    def update(self, cell: CellRecord) -> None:
        self._changed[cell.name] = cell
        ended = any(trial.state != "running" for trial in cell.trials)
        if ended and self._thread.ident is None:  # Any earlier, it would slow the workers' start.
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def finish(self) -> str | None:
        """Catch up with the run folder and its report. Returns a warning if that failed."""
        self.stop()
        try:
            run = Run(self._folder)
            (self._tracker or self._open()).finish(run.manifest, _scores(run))
        except Exception as error:
            cause = first_line(error, self._server)[:300]
            return f"MLflow is not up to date, and will catch up on the next run: {cause}"
        return None

    def _follow(self) -> None:
        while not self._stopping.is_set():
            if not self._changed:
                self._stopping.wait(LOOK_EVERY)
                continue
            name, cell = self._changed.popitem()
            try:
                self._tracker = self._tracker or self._open()
                self._tracker.add_trials(cell)
            except Exception:  # `finish` tries again, and reports what it meets.
                self._tracker = None  # It may not know of a run that it has just made.
                self._changed.setdefault(name, cell)
                self._stopping.wait(RETRY_AFTER)


def _scores(run: Run) -> dict[str, dict[str, float]]:
    if run.manifest.kind == "detection":
        from oodsweep.analysis.detection.tables import cell_scores as detection_scores

        return detection_scores(run)
    from oodsweep.analysis.tables import cell_scores

    return {cell.name: cell_scores(run, cell) for cell in run.done}
