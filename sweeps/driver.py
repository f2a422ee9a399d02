"""The driver: the process that runs or resumes a study, from its plan to its report.

Workers write results to the store. The driver alone writes the manifest, the log, Optuna's database
and MLflow's.
"""

import contextlib
import errno
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from optuna.storages import RDBStorage

from oodsweep.analysis.content import Content
from oodsweep.analysis.render.index import withdraw_outdated_report
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.models.copies import share_model
from oodsweep.core.storage.manifest import OWN_STORE, Manifest
from oodsweep.core.storage.store import DamagedError, StoreError, write_atomically
from oodsweep.sweeps.cluster.environment import worker_variables
from oodsweep.sweeps.cluster.startup import ray_cluster
from oodsweep.sweeps.config.loading import to_yaml
from oodsweep.sweeps.planning.plan import Plan
from oodsweep.sweeps.run_folder.backup import Backup
from oodsweep.sweeps.run_folder.layout import FETCHED_FILE, RESOLVED_FILE, locked, store_location
from oodsweep.sweeps.run_folder.log import RunLog
from oodsweep.sweeps.run_folder.options import RunOptions
from oodsweep.sweeps.run_folder.ownership import path_from
from oodsweep.sweeps.run_folder.receipt import Receipt
from oodsweep.sweeps.run_folder.repairs import Repairs
from oodsweep.sweeps.scheduling.cell_run import CellRun
from oodsweep.sweeps.scheduling.deadline import Deadline, StopJobsError
from oodsweep.sweeps.scheduling.job_queue import JobQueue
from oodsweep.sweeps.scheduling.progress import Listener
from oodsweep.sweeps.search.optuna_storage import optuna_storage
from oodsweep.sweeps.search.setting_studies import record_settings
from oodsweep.sweeps.tracking.sync import MlflowSync

SAVE_EVERY = 2.0
"""Seconds between writes of the manifest, which `status` reads."""


def drive(
    plan: Plan,
    folder: Path,
    options: RunOptions,
    listener: Listener,
    source: Path,
    started: float,
    receipt: Receipt,
) -> Content:
    """Do all that is left of a planned study, and write its report.

    Args:
        plan: The study, with its data and cells.
        folder: The run folder, which is locked for the length of the run.
        options: The cluster, store and databases to use.
        listener: Is told of progress.
        source: The study's file.
        started: When the study's budget began to count, by `time.monotonic`.
        receipt: Is written if the run leaves nothing for another to do or to mend.

    Returns:
        The report's content, with any warnings about the run itself.
    """
    with _explaining_a_full_disk(), locked(folder):
        manifest = plan.manifest(store_location(folder, options.store))
        manifest = manifest.model_copy(update={"study_file": path_from(folder, source)})
        log = RunLog(folder, [options.address, options.optuna, options.mlflow])
        with log.of_run(manifest):
            backup, sync = Backup.of_run(folder, manifest), MlflowSync(folder, options.mlflow)
            with _as_bad_input(manifest):
                repairs = Repairs(backup)
                warnings = [] if options.optuna else backup.restore_optuna()
            with optuna_storage(folder, options.optuna) as storage:
                with _as_bad_input(manifest):  # Before any work, which `clean` might take.
                    backup.begin(manifest)
                (folder / FETCHED_FILE).unlink(missing_ok=True)
                withdraw_outdated_report(folder, manifest)
                deadline = Deadline(plan.study.budget.hours, started)
                driver = _Driver(plan, options, manifest, backup, sync, listener, log, deadline)
                try:
                    content = driver.complete(storage, repairs)
                finally:
                    sync.stop()
            warnings = [*driver.warnings(), *warnings, *repairs.warnings()]
            warnings += filter(None, [sync.finish()])
            if driver.is_complete and not warnings:
                receipt.write(plan.inputs, plan.cells, content)
            content.warnings += warnings
            for warning in content.warnings:
                log.warning(warning)
            return content


def execute(sweep: JobQueue, tick: Callable[[], None], address: str | None) -> None:
    """Run the queue's jobs on Ray, calling `tick` every moment. Tests replace this function."""
    with ray_cluster(address, worker_variables(sweep.store.location)) as embedded:
        # Imported only now, because Ray reads its settings from the environment on import.
        from oodsweep.sweeps.cluster.store_check import check_shared_store
        from oodsweep.sweeps.cluster.tune_runner import run_jobs

        if not embedded:
            check_shared_store(sweep.store)
        run_jobs(sweep, tick)


@contextlib.contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    """Give a clear error if Ray's or another library's own files fill a disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OodsweepError(f"A disk is full: {error}. Free some space, then resume.") from None


@contextlib.contextmanager
def _as_bad_input(manifest: Manifest) -> Iterator[None]:
    """For the first uses of the store: if one that the user gave fails then, it is bad input."""
    try:
        yield
    except StoreError as error:
        raise error if manifest.store == OWN_STORE else InputError(str(error)) from None


@dataclass
class _Driver:
    """Works through the queue of jobs, and passes each change of a cell to all that record it."""

    plan: Plan
    options: RunOptions
    manifest: Manifest
    backup: Backup
    sync: MlflowSync
    listener: Listener
    log: RunLog
    deadline: Deadline

    def complete(self, storage: RDBStorage, repairs: Repairs) -> Content:
        """Do the work and write the report. After a damaged file, start over from the store."""
        folder, store = self.backup.folder, self.backup.store
        self.records = {cell.name: cell for cell in self.manifest.cells}
        write_atomically(folder / RESOLVED_FILE, to_yaml(self.manifest.study).encode())
        retry, by_seed = self.options.retry_failed, bool(self.deadline.hours)
        while True:
            try:
                self.plan.prepare(store)
                self.sweep = JobQueue(self.plan.cells, storage, store, retry, by_seed=by_seed)
                self._search_and_score()
                content = self._report()
                record_settings(storage, self.manifest, store)
                return content
            except DamagedError as error:
                repairs.mend(self.manifest, error)

    @property
    def is_complete(self) -> bool:
        """Whether every cell has a result, and the budget has kept no further job from running."""
        return not self.deadline.passed and all(c.state == "done" for c in self.manifest.cells)

    def warnings(self) -> list[str]:
        """What the user should know of this run, besides the report's warnings."""
        searches = (run.search for run in self.sweep.runs if run.search)
        rejected = [text for search in searches for text in search.rejected]
        return [*self.deadline.warnings(self.manifest), *rejected]

    def _search_and_score(self) -> None:
        """Take in the stored work, and start Ray only if that leaves any to do."""
        self.sweep.on_change = self._update_record
        self.sweep.catch_up()
        self._save(back_up=True)
        if not self.sweep.running:
            return
        for model in self.plan.models if self.options.address else []:
            share_model(model, self.sweep.store)
        self.listener.begin(self.manifest, self.sweep.progress())
        for cell in (cell for cell in self.manifest.cells if cell.state == "pending"):
            self.sync.update(cell)
        self.sweep.on_change = self._announce
        self.sweep.on_warning = self._warn
        try:
            with contextlib.suppress(StopJobsError):
                execute(self.sweep, self._tick, self.options.address)
        finally:
            self.listener.end()
            self._save(back_up=True)

    def _report(self) -> Content:
        from oodsweep.analysis.report import write_report

        return write_report(self.backup.folder)

    def _warn(self, text: str) -> None:
        self.log.warning(text)
        self.listener.warn(text)

    def _update_record(self, run: CellRun) -> None:
        self.records[run.cell.record.name] = run.record()

    def _announce(self, run: CellRun) -> None:
        """Update a cell's record, and tell the log, the listener and MLflow if it has changed."""
        before = self.records.get(run.cell.record.name, run.cell.record)
        self._update_record(run)
        after = self.records[before.name]
        if after != before:
            self.log.change(before, after, self.backup.store)
            self.listener.change(before, after)
            self.sync.update(after)

    def _tick(self) -> None:
        """Called at every step of Ray Tune's loop."""
        self.deadline.check()
        if self.sweep.only_guesses_left:
            raise StopJobsError
        if time.monotonic() - self.saved_at > SAVE_EVERY:
            self._save(back_up=self.backup.is_due)
            self.listener.progress(self.sweep.progress())

    def _save(self, *, back_up: bool) -> None:
        """Write the manifest. With `back_up`, also exchange records with the store."""
        names = (cell.record.name for cell in self.plan.cells)
        cells = [self.records[name] for name in names if name in self.records]
        self.manifest = self.manifest.model_copy(update={"cells": cells})
        self.manifest.save(self.backup.folder)
        if back_up:
            self.backup.save(self.manifest)
            self.sweep.spared = self.backup.wanted_by_others()
        self.saved_at = time.monotonic()
