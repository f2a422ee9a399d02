"""Running or resuming a study, from its plan to its report."""

import contextlib
import errno
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from optuna.storages import BaseStorage

from oodsweep.analysis.content import Content
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.manifest import OWN_STORE, Manifest
from oodsweep.core.model_copies import share_model
from oodsweep.core.store import StoreError, write_atomically
from oodsweep.sweeps.cluster.startup import ray_cluster, worker_variables
from oodsweep.sweeps.config.loading import to_yaml
from oodsweep.sweeps.planning.plan import Plan
from oodsweep.sweeps.run_folder.backup import Backup
from oodsweep.sweeps.run_folder.layout import FETCHED_FILE, RESOLVED_FILE, locked, store_location
from oodsweep.sweeps.scheduling.cell_run import CellRun
from oodsweep.sweeps.scheduling.job_queue import JobQueue
from oodsweep.sweeps.scheduling.progress import Listener
from oodsweep.sweeps.search.optuna_storage import optuna_storage
from oodsweep.sweeps.tracking.sync import MlflowSync

SAVE_EVERY = 2.0
"""Seconds between writes of the manifest, which `status` reads."""


def drive(
    plan: Plan,
    folder: Path,
    listener: Listener,
    *,
    address: str | None = None,
    store: str | None = None,
    optuna: str | None = None,
    mlflow: str | None = None,
    retry_failed: bool = False,
) -> Content:
    try:
        with locked(folder):
            manifest = plan.manifest(store_location(folder, store))
            backup = Backup.of_run(folder, manifest)
            if not optuna:
                with _first_contact(manifest):
                    backup.restore_optuna()
            sync = MlflowSync(folder, manifest.name, backup.store, mlflow)
            with optuna_storage(folder, optuna) as storage:
                with _first_contact(manifest):  # Before any work, which `clean` might take.
                    backup.save_manifest(manifest)
                (folder / FETCHED_FILE).unlink(missing_ok=True)
                driver = _Driver(plan, manifest, backup, storage, sync, listener, retry_failed)
                try:
                    driver.search_and_score(address)
                finally:
                    sync.stop()
            return driver.report()
    except OSError as error:  # As from Ray's or Tune's own files.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OodsweepError(f"A disk is full: {error}. Free some space, then resume.") from None


def execute(sweep: JobQueue, tick: Callable[[], None], address: str | None) -> None:
    with ray_cluster(address, worker_variables(sweep.store.location)) as embedded:
        from oodsweep.sweeps.cluster.store_check import (
            check_shared_store,  # Ray reads its settings on import.
        )
        from oodsweep.sweeps.cluster.tune_runner import run_jobs

        if not embedded:
            check_shared_store(sweep.store)
        run_jobs(sweep, tick)


@contextlib.contextmanager
def _first_contact(manifest: Manifest) -> Iterator[None]:
    """A store that was given and fails from the start is bad input."""
    try:
        yield
    except StoreError as error:
        raise error if manifest.store == OWN_STORE else InputError(str(error)) from None


class _Driver:
    def __init__(
        self,
        plan: Plan,
        manifest: Manifest,
        backup: Backup,
        storage: BaseStorage,
        sync: MlflowSync,
        listener: Listener,
        retry_failed: bool,
    ) -> None:
        self.folder, self.manifest, self.models = backup.folder, manifest, plan.models
        self.backup, self.sync, self.listener = backup, sync, listener
        plan.prepare(backup.store)
        write_atomically(self.folder / RESOLVED_FILE, to_yaml(manifest.study).encode())
        self.sweep = JobQueue(plan.cells, storage, backup.store, retry_failed)
        self.records = {cell.name: cell for cell in manifest.cells}
        self.saved = 0.0

    def search_and_score(self, address: str | None) -> None:
        """Ray starts only if there is work for it."""
        self.sweep.on_change = self._note
        self.sweep.catch_up()
        self._save(back_up=True)
        if not self.sweep.running:
            return
        for model in self.models if address else []:
            share_model(model, self.sweep.store)
        self.listener.begin(self.manifest, self.sweep.progress())
        self.sweep.on_change = self._announce
        self.sweep.on_retry = lambda run: self.listener.retry(run.cell.record)
        try:
            execute(self.sweep, self._tick, address)
        finally:
            self.listener.end()
            self._save(back_up=True)

    def report(self) -> Content:
        from oodsweep.analysis.report import write_report

        content = write_report(self.folder)
        for run in self.sweep.runs:
            content.warnings += run.search.rejected if run.search else []
        content.warnings += filter(None, [self.sync.finish()])
        return content

    def _note(self, run: CellRun) -> None:
        self.records[run.cell.record.name] = run.record()

    def _announce(self, run: CellRun) -> None:
        before = self.records[run.cell.record.name]
        self._note(run)
        if (after := self.records[before.name]) != before:
            self.listener.change(before, after)
            self.sync.update(after)

    def _tick(self) -> None:
        if time.monotonic() - self.saved > SAVE_EVERY:
            self._save(back_up=self.backup.is_due)
            self.listener.progress(self.sweep.progress())

    def _save(self, *, back_up: bool) -> None:
        self.manifest = self.manifest.model_copy(update={"cells": list(self.records.values())})
        self.manifest.save(self.folder)
        if back_up:
            self.backup.save(self.manifest)
            self.sweep.spared = self.backup.wanted_by_others()
        self.saved = time.monotonic()
