"""Running or resuming a study, from its plan to its report."""

import time
from collections.abc import Callable
from pathlib import Path

from oodsweep.analysis.content import Content
from oodsweep.core.store import write_atomically
from oodsweep.sweeps.cell_run import CellRun
from oodsweep.sweeps.cluster import ray_cluster
from oodsweep.sweeps.folder import RESOLVED_FILE, locked, open_store, store_location
from oodsweep.sweeps.ledger import open_storage
from oodsweep.sweeps.mirror import Mirror
from oodsweep.sweeps.plan import Plan
from oodsweep.sweeps.progress import Listener
from oodsweep.sweeps.study_file import to_yaml
from oodsweep.sweeps.sweep import Sweep

SAVE_EVERY = 2.0
"""Seconds between writes of the manifest, which `status` reads."""


def drive(
    plan: Plan,
    folder: Path,
    listener: Listener,
    *,
    address: str | None = None,
    store: str | None = None,
    retry_failed: bool = False,
) -> Content:
    with locked(folder):
        driver = _Driver(plan, folder, listener, store_location(folder, store), retry_failed)
        try:
            driver.search_and_score(address)
        finally:
            driver.mirror.stop()
        return driver.report()


def execute(sweep: Sweep, tick: Callable[[], None], address: str | None) -> None:
    with ray_cluster(address):
        from oodsweep.sweeps.runner import run_jobs  # Ray reads its settings on import.

        run_jobs(sweep, tick)


class _Driver:
    def __init__(
        self, plan: Plan, folder: Path, listener: Listener, location: str, retry_failed: bool
    ) -> None:
        self.folder, self.listener = folder, listener
        self.manifest = plan.manifest(location)
        store = open_store(folder, location)
        plan.prepare(store)
        write_atomically(folder / RESOLVED_FILE, to_yaml(self.manifest.study).encode())
        self.mirror = Mirror(folder, plan.study.name, store)
        self.sweep = Sweep(plan.cells, open_storage(folder), store, retry_failed)
        self.records = {cell.name: cell for cell in self.manifest.cells}
        self.saved = 0.0

    def search_and_score(self, address: str | None) -> None:
        """Ray starts only if there is work for it."""
        self.sweep.on_change = self._note
        self.sweep.catch_up()
        self._save()
        if not self.sweep.flights:
            return
        self.listener.begin(self.manifest, self.sweep.standing())
        self.sweep.on_change = self._announce
        try:
            execute(self.sweep, self._tick, address)
        finally:
            self.listener.end()
            self._save()

    def report(self) -> Content:
        from oodsweep.analysis.report import write_report

        content = write_report(self.folder)
        for run in self.sweep.runs:
            content.warnings += run.search.rejected if run.search else []
        content.warnings += filter(None, [self.mirror.finish()])
        return content

    def _note(self, run: CellRun) -> None:
        self.records[run.cell.record.name] = run.record()

    def _announce(self, run: CellRun) -> None:
        before = self.records[run.cell.record.name]
        self._note(run)
        if (after := self.records[before.name]) != before:
            self.listener.change(before, after)
            self.mirror.update(after)

    def _tick(self) -> None:
        if time.monotonic() - self.saved > SAVE_EVERY:
            self._save()
            self.listener.progress(self.sweep.standing())

    def _save(self) -> None:
        self.manifest = self.manifest.model_copy(update={"cells": list(self.records.values())})
        self.manifest.save(self.folder)
        self.saved = time.monotonic()
