"""`optuna.db`: one persistent Optuna study a cell, written by the driver alone."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import optuna
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy.exc import SQLAlchemyError

from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.extras import missing
from oodsweep.core.store import write_atomically
from oodsweep.core.trials import TrialResult
from oodsweep.sweeps.config.space import Params, Search
from oodsweep.sweeps.credentials import first_line, redacted
from oodsweep.sweeps.search.sampler import direction, recorded_distribution

OPTUNA_FILE = "optuna.db"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path.absolute()))}"


def create_database(path: Path, create: Callable[[str], object]) -> None:
    """Make a SQLite database in WAL mode. It appears whole, as half a schema cannot be opened."""
    if path.exists():
        return
    partial = path.with_name(f".{path.name}.partial")
    for stale in (partial, *(Path(f"{p}-{x}") for p in (path, partial) for x in ("wal", "shm"))):
        stale.unlink(missing_ok=True)
    create(sqlite_url(partial))
    with contextlib.closing(sqlite3.connect(partial)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    partial.replace(path)


def open_storage(folder: Path) -> RDBStorage:
    create_database(folder / OPTUNA_FILE, lambda url: RDBStorage(url).engine.dispose())
    return RDBStorage(sqlite_url(folder / OPTUNA_FILE))


@contextlib.contextmanager
def optuna_storage(folder: Path, url: str | None = None) -> Iterator[BaseStorage]:
    """The database at `url`, or else the folder's. Its faults in the block become one message."""
    where = redacted(url, url) if url else folder / OPTUNA_FILE
    try:
        storage = _connect(url) if url else open_storage(folder)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except UpdateFinishedTrialError:
        raise OodsweepError(
            f"Another process is running the same cells in the Optuna database {where}. Run "
            "the same command again once it has finished."
        ) from None
    except (StorageInternalError, SQLAlchemyError, sqlite3.Error) as error:
        advice = "" if url else " Is its disk full?"
        raise OodsweepError(
            f"Could not use the Optuna database {where}: {_cause(error, url)}.{advice} Finished "
            "trials are kept: run the same command to resume."
        ) from None


def _connect(url: str) -> RDBStorage:
    try:
        # A server drops connections that idle through a long trial.
        return RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
    except Exception as error:
        cause = _cause(error, url)
        if isinstance(error, ImportError) and url.startswith("postgresql:"):
            cause = f"it {missing('postgres')}"
        raise InputError(f"Cannot open the Optuna database {redacted(url, url)}: {cause}") from None


def _cause(error: BaseException, url: str | None) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return first_line(error, url).rstrip(".")


def snapshot(folder: Path) -> bytes:
    """The folder's Optuna storage at one moment, as a SQLite file."""
    with contextlib.closing(sqlite3.connect(folder / OPTUNA_FILE)) as connection:
        return connection.serialize()


def restore_snapshot(folder: Path, content: bytes) -> None:
    for suffix in ("wal", "shm"):
        (folder / f"{OPTUNA_FILE}-{suffix}").unlink(missing_ok=True)
    write_atomically(folder / OPTUNA_FILE, content)


def scratch_copy(folder: Path, names: list[str]) -> BaseStorage:
    """These studies of a run folder, in memory, where writing to them changes nothing."""
    copy = InMemoryStorage()
    if (folder / OPTUNA_FILE).exists():
        storage = open_storage(folder)
        for name in set(names) & set(optuna.get_all_study_names(storage)):
            optuna.copy_study(from_study_name=name, from_storage=storage, to_storage=copy)
    return copy


@dataclass
class StoredTrial:
    """A trial in Optuna. One that is run again after failing gets a new number in its slot."""

    number: int
    slot: str
    """The trial's ordinal in the search, or `enqueued-<number>` for one that a user added."""
    params: Params
    state: TrialState
    rivals: list[list[float]] | None = None
    """What pruning compares it with. Kept, as trials enqueued later must not change that."""

    def fits(self, result: TrialResult | None) -> bool:
        """Whether this entry can stand for a result, or for a trial that has yet to run."""
        return self.state in (TrialState.RUNNING, result and _STATES[result.state])


class CellStudy:
    def __init__(self, storage: BaseStorage, name: str, search: Search, minimise: bool) -> None:
        self._storage, self._search = storage, search
        optuna.create_study(
            storage=storage, study_name=name, direction=direction(minimise), load_if_exists=True
        )
        self._study = storage.get_study_id_from_name(name)
        self.entries = {
            trial.user_attrs["slot"]: _entry(trial)
            for trial in storage.get_all_trials(self._study, deepcopy=False)
            if "slot" in trial.user_attrs and trial.state != TrialState.WAITING
        }
        """The latest entry of each slot."""

    def waiting(self) -> dict[int, Params]:
        """The parameters given to `study.enqueue_trial`, by trial number."""
        trials = self._storage.get_all_trials(self._study, False, (TrialState.WAITING,))
        return {trial.number: trial.system_attrs.get("fixed_params", {}) for trial in trials}

    def accept(self, number: int, params: Params) -> StoredTrial:
        """Start a waiting trial. Its state changes last, so a kill leaves it waiting."""
        trial = self._id(number)
        entry = StoredTrial(number, f"enqueued-{number}", params, TrialState.RUNNING)
        for name, value in params.items():
            if name not in self._storage.get_trial_params(trial):
                distribution = recorded_distribution(self._search, name, value)
                self._storage.set_trial_param(trial, name, float(value), distribution)
        self._storage.set_trial_user_attr(trial, "slot", entry.slot)
        self._storage.set_trial_state_values(trial, TrialState.RUNNING)
        self.entries[entry.slot] = entry
        return entry

    def reject(self, number: int, reason: str) -> None:
        self._storage.set_trial_user_attr(self._id(number), "error", reason)
        self._storage.set_trial_state_values(self._id(number), TrialState.FAIL)

    def start(self, slot: str, params: Params, rivals: list[list[float]] | None) -> StoredTrial:
        """Add a running trial, with its parameters, in one transaction."""
        trial = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={n: recorded_distribution(self._search, n, v) for n, v in params.items()},
            user_attrs={"slot": slot} | ({} if rivals is None else {"rivals": rivals}),
        )
        added = self._storage.create_new_trial(self._study, template_trial=trial)
        number = self._storage.get_trial_number_from_id(added)
        self.entries[slot] = StoredTrial(number, slot, params, TrialState.RUNNING, rivals)
        return self.entries[slot]

    def finish(self, entry: StoredTrial, result: TrialResult) -> None:
        trial = self._id(entry.number)
        for check, score in enumerate(result.checks.values()):
            self._storage.set_trial_intermediate_value(trial, check, score)
        if result.error:
            self._storage.set_trial_user_attr(trial, "error", result.error)
        entry.state = _STATES[result.state]
        values = None if result.dev_score is None else [result.dev_score]
        self._storage.set_trial_state_values(trial, entry.state, values)

    def abandon(self, entry: StoredTrial) -> None:
        self.reject(entry.number, "The budget was lowered before this trial finished.")
        entry.state = TrialState.FAIL

    def _id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study, number)


def _entry(trial: FrozenTrial) -> StoredTrial:
    notes = trial.user_attrs
    return StoredTrial(trial.number, notes["slot"], trial.params, trial.state, notes.get("rivals"))
