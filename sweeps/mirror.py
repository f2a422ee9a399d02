"""Keeping MLflow up to date from a thread, so that the sweep neither waits for it nor needs it."""

import queue
import threading
from collections.abc import Callable
from pathlib import Path

from oodsweep.analysis.run import Run
from oodsweep.core.manifest import CellRecord
from oodsweep.core.store import Store
from oodsweep.sweeps.tracking import Tracker


class Mirror:
    def __init__(self, folder: Path, name: str, store: Store) -> None:
        self._open: Callable[[], Tracker] = lambda: Tracker(folder, name, store)
        self._tracker: Tracker | None = None
        self._changed: queue.SimpleQueue[CellRecord | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)
        self._folder = folder

    def update(self, cell: CellRecord) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._changed.put(cell)

    def stop(self) -> None:
        if self._thread.is_alive():
            self._changed.put(None)
            self._thread.join()

    def finish(self) -> str | None:
        """Catch up with the run folder and its report. Returns a warning if that failed."""
        self.stop()
        try:
            run = Run(self._folder)
            (self._tracker or self._open()).finish(run.manifest, _scores(run))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            return f"MLflow is not up to date, and will catch up on the next run: {cause}"
        return None

    def _follow(self) -> None:
        try:
            self._tracker = self._open()
            while (cell := self._changed.get()) is not None:
                self._tracker.add_trials(cell)
        except Exception:  # `finish` tries again, and reports what it meets.
            self._tracker = None


def _scores(run: Run) -> dict[str, dict[str, float]]:
    if run.manifest.kind == "detection":
        from oodsweep.analysis.detection.tables import cell_scores as detection_scores

        return detection_scores(run)
    from oodsweep.analysis.tables import cell_scores

    return {cell.name: cell_scores(run, cell) for cell in run.done}
