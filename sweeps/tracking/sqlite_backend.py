"""An experiment's runs in the run folder's `mlflow.db`, written straight to MLflow's tables.

MLflow's client has no call that takes several runs, and spends about 40 ms on each. Here a batch
is one transaction. The tests hold this to what the client writes and reads.
"""

import contextlib
import math
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from oodsweep.sweeps.tracking.client_backend import CONTEXT_TAG, dataset_fields
from oodsweep.sweeps.tracking.entries import Entry, Input

ARTIFACTS = "mlflow-artifacts"

_NAME_TAG = "mlflow.runName"
_METRIC = "(run_uuid, key, value, is_nan, step, timestamp) VALUES (?, ?, ?, ?, ?, ?)"


class SqliteBackend:
    def __init__(self, database: Path, experiment: str) -> None:
        self._database, self._experiment = database, int(experiment)
        self._artifacts = artifact_root(database)

    def read(self) -> list[Entry]:
        with _transaction(self._database) as db:
            found = db.execute(
                "SELECT run_uuid, name, status, start_time, end_time FROM runs "
                "WHERE experiment_id = ? AND lifecycle_stage = 'active'",
                [self._experiment],
            )
            runs = {
                run: Entry(name, status, started, ended, {}, id=run)
                for run, name, status, started, ended in found
            }
            for table, part, value in [
                ("tags", "tags", "value"),
                ("params", "params", "value"),
                ("latest_metrics", "scores", "CASE WHEN NOT is_nan THEN value END"),
            ]:
                for run, key, held in db.execute(f"SELECT run_uuid, key, {value} FROM {table}"):
                    if run in runs:
                        getattr(runs[run], part)[key] = math.nan if held is None else held
            for run, name, digest in db.execute(
                "SELECT destination_id, name, digest FROM inputs "
                "JOIN datasets ON source_id = dataset_uuid"
            ):
                if run in runs:
                    runs[run].inputs.append(Input(name, digest))
        return list(runs.values())

    def steps(self, run_id: str, metric: str) -> set[int]:
        with _transaction(self._database) as db:
            query = "SELECT step FROM metrics WHERE run_uuid = ? AND key = ?"
            return {step for (step,) in db.execute(query, [run_id, metric])}

    def write(self, changes: Sequence[Entry]) -> None:
        for change in changes:
            change.id = change.id or uuid.uuid4().hex
        with _transaction(self._database) as db:
            self._write_runs(db, changes)
            _write_values(db, changes)
            self._write_inputs(db, changes)

    def _write_runs(self, db: sqlite3.Connection, changes: Sequence[Entry]) -> None:
        db.executemany(
            "INSERT INTO runs (run_uuid, name, status, start_time, end_time, experiment_id, "
            "artifact_uri, user_id, source_type, source_name, source_version, entry_point_name, "
            "lifecycle_stage) VALUES (:id, :name, :status, :started, :ended, :experiment, "
            ":root || '/' || :id || '/artifacts', 'unknown', 'UNKNOWN', '', '', '', 'active') "
            "ON CONFLICT (run_uuid) DO UPDATE "
            "SET name = :name, status = :status, start_time = :started, end_time = :ended",
            (vars(c) | {"experiment": self._experiment, "root": self._artifacts} for c in changes),
        )

    def _write_inputs(self, db: sqlite3.Connection, changes: Sequence[Entry]) -> None:
        db.executemany(
            "INSERT OR IGNORE INTO datasets (dataset_uuid, experiment_id, name, digest, "
            "dataset_source_type, dataset_source, dataset_profile) "
            "VALUES (:id, :experiment, :name, :digest, :source_type, :source, :profile)",
            (
                dataset_fields(used) | {"id": uuid.uuid4().hex, "experiment": self._experiment}
                for used in {used for change in changes for used in change.inputs}
            ),
        )
        query = "SELECT name, digest, dataset_uuid FROM datasets WHERE experiment_id = ?"
        ids = {
            Input(name, digest): id for name, digest, id in db.execute(query, [self._experiment])
        }
        links = [(uuid.uuid4().hex, used, c.id) for c in changes for used in c.inputs]
        db.executemany(
            "INSERT INTO inputs (input_uuid, source_type, source_id, destination_type, "
            "destination_id) VALUES (?, 'DATASET', ?, 'RUN', ?)",
            ((link, ids[used], run) for link, used, run in links),
        )
        db.executemany(
            "INSERT INTO input_tags (input_uuid, name, value) VALUES (?, ?, ?)",
            ((link, CONTEXT_TAG, used.context) for link, used, _ in links),
        )


def artifact_root(database: Path) -> str:
    return (database.parent / ARTIFACTS).absolute().as_uri()


def create_schema(url: str) -> None:
    from mlflow.store.db.utils import _initialize_tables, create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(url)
    with engine.connect() as connection:  # Its many migrations need not each wait for the disk.
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    _initialize_tables(engine)
    engine.dispose()


def relocate(database: Path) -> None:
    """MLflow keeps absolute paths to artefacts, which a moved or downloaded folder breaks."""
    with _transaction(database) as db:
        values = {"location": artifact_root(database), "name": ARTIFACTS}
        db.execute(
            "UPDATE experiments SET artifact_location = :location "
            "WHERE artifact_location LIKE 'file:%/' || :name AND artifact_location != :location",
            values,
        )
        here = ":location || '/' || run_uuid || '/artifacts'"
        db.execute(
            f"UPDATE runs SET artifact_uri = {here} "
            f"WHERE artifact_uri LIKE 'file:%/' || :name || '/%' AND artifact_uri != {here}",
            values,
        )


def flush(database: Path) -> None:
    """While others keep connections, a copy of the one file would lack the last runs."""
    with _transaction(database) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _write_values(db: sqlite3.Connection, changes: Sequence[Entry]) -> None:
    tags = [(c.id, *pair) for c in changes for pair in (c.tags | {_NAME_TAG: c.name}).items()]
    db.executemany(
        "INSERT OR REPLACE INTO tags (run_uuid, key, value) VALUES (?, ?, ?)",
        (tag for tag in tags if tag[2]),
    )
    db.executemany(
        "DELETE FROM tags WHERE run_uuid = ? AND key = ?", (tag[:2] for tag in tags if not tag[2])
    )
    db.executemany(
        "INSERT INTO params (run_uuid, key, value) VALUES (?, ?, ?)",
        ((change.id, *pair) for change in changes for pair in change.params.items()),
    )
    now = int(1000 * time.time())
    points = [
        (change.id, name, 0 if math.isnan(value) else value, math.isnan(value), step, now)
        for change in changes
        for name, value, step in change.points()
    ]
    db.executemany(f"INSERT OR IGNORE INTO metrics {_METRIC}", points)
    db.executemany(
        f"INSERT INTO latest_metrics {_METRIC} ON CONFLICT (key, run_uuid) DO UPDATE SET "
        "value = excluded.value, is_nan = excluded.is_nan, step = excluded.step, "
        "timestamp = excluded.timestamp WHERE excluded.step >= step",
        points,
    )


@contextlib.contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as db, db:
        db.execute("PRAGMA synchronous = NORMAL")  # A power cut may lose a batch, which is redone.
        db.execute("PRAGMA cache_size = -65536")
        yield db
