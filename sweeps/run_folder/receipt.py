"""The receipt of a finished run, with which running it again needs no torch, Ray or MLflow.

It has hashes of all that the run read and of the files that it wrote, and what the run returned.
If any hash differs, the receipt is ignored, and the study is planned and resumed as usual.
"""

import contextlib
import importlib.metadata
import json
import site
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import oodsweep
from oodsweep.analysis.content import Content, Section, Summary, Table, frames_of
from oodsweep.analysis.render.index import REPORT_FILE, REPORT_INDEX
from oodsweep.core.errors import OodsweepError
from oodsweep.core.plugins.loading import ENTRY_POINTS, load_plugin
from oodsweep.core.schema import digest_of, key_of
from oodsweep.core.storage.manifest import MANIFEST_FILE, Manifest
from oodsweep.core.storage.store import Store, write_atomically
from oodsweep.sweeps.config.loading import resolved
from oodsweep.sweeps.config.study import Study
from oodsweep.sweeps.planning.inputs import read_inputs
from oodsweep.sweeps.planning.scoring_check import scoring_plugins
from oodsweep.sweeps.run_folder.backup import Backup
from oodsweep.sweeps.run_folder.inventory import used_files
from oodsweep.sweeps.run_folder.layout import (
    FETCHED_FILE,
    RESOLVED_FILE,
    RUNS,
    locked,
    store_location,
)
from oodsweep.sweeps.run_folder.log import RunLog
from oodsweep.sweeps.run_folder.options import RunOptions

if TYPE_CHECKING:  # Its module imports torch.
    from oodsweep.sweeps.planning.cells import Cell

RECEIPT_FILE = ".receipt.json"
HASHED_UP_TO = 2**24
"""Bytes. A larger file, such as one of weights, is known by its size and modification time."""
_OUTPUTS = (
    *(MANIFEST_FILE, RESOLVED_FILE, FETCHED_FILE, REPORT_FILE, REPORT_INDEX, "tables", "figures"),
    *("optuna.db", "optuna.db-wal", "mlflow.db", "mlflow.db-wal", "mlflow-artifacts"),
)
"""The files and folders that a run writes or removes, besides its store and its log."""


class Receipt:
    """Reads and writes the receipt of one call of `run`.

    Args:
        study: The study, as it was loaded.
        source: Its file.
        folder: The run folder.
        options: The run's options.
    """

    def __init__(self, study: Study, source: Path, folder: Path, options: RunOptions) -> None:
        self._study, self._folder, self._options = study, folder, options
        self._file = folder / RECEIPT_FILE
        places = [str(source.resolve()), str(folder.resolve())]  # MLflow keeps the folder's path.
        # As text, because `key_of` sorts keys, and their order in a study may order its trials.
        settings = repr([resolved(study), study.model_dump(mode="json", exclude_unset=True)])
        plugins = [load_plugin(path) for path in study.plugins]
        self._call = key_of(settings, plugins, places, _software())

    @property
    def applies(self) -> bool:
        """A server's database may have changed unseen, as when a trial is enqueued in Optuna."""
        return not (self._options.optuna or self._options.mlflow)

    def write(self, inputs: str, cells: "list[Cell]", content: Content) -> None:
        """Record a run that has left nothing to do. The caller holds the folder's lock.

        Args:
            inputs: The digest of the plan's `Inputs`.
            cells: The plan's cells.
            content: The report's content.
        """
        if not self.applies:
            return
        # Without a receipt, the next run is only slower.
        with contextlib.suppress(OodsweepError, OSError, TypeError, ValueError):
            result = {
                "tables": {name: _packed(x) for name, x in frames_of(content.sections).items()},
                "headline": _packed(content.headline),
                "answer": content.summary.answer,
                "findings": content.findings,
                "warnings": content.warnings,
            }
            receipt = {
                "call": self._call,
                "outputs": _outputs(self._folder, Manifest.load(self._folder)),
                "inputs": key_of(inputs, self._plugins(lambda: cells)),
                "result": result,
                "checksum": key_of(result),
            }
            write_atomically(self._file, json.dumps(receipt).encode())

    def read(self) -> Content | None:
        """What the last run returned, if nothing that it read or wrote has changed since."""
        if not self.applies or self._options.retry_failed or not self._file.exists():
            return None
        # Whatever goes wrong here, an ordinary run meets it too, and explains or mends it.
        with locked(self._folder), contextlib.suppress(Exception):
            receipt, manifest = json.loads(self._file.read_bytes()), Manifest.load(self._folder)
            if self._holds(receipt, manifest):
                result = receipt["result"]
                tables = [Table(name, _unpacked(x), "") for name, x in result["tables"].items()]
                content = Content(
                    summary=Summary(result["answer"]),
                    findings=result["findings"],
                    sections=[Section("", items=tables)],
                    warnings=result["warnings"],
                    headline=_unpacked(result["headline"]),
                )
                RunLog(self._folder).unchanged()
                return content
        return None

    def _holds(self, receipt: dict[str, Any], manifest: Manifest) -> bool:
        """Compare the hashes, the quickest first."""
        if (
            receipt["call"] != self._call
            or receipt["checksum"] != key_of(receipt["result"])
            or manifest.store != store_location(self._folder, self._options.store)
            or receipt["outputs"] != _outputs(self._folder, manifest)
        ):
            return False
        inputs = read_inputs(self._study, manifest)
        plugins = self._plugins(lambda: inputs.cells(checked=False))
        return receipt["inputs"] == key_of(inputs.digest, plugins)

    def _plugins(self, cells: Callable[[], "list[Cell]"]) -> list[Any]:
        """All that plug-ins contribute to the study.

        That is more than their code: an option may name a file, and a hook may compute an option.
        So a study with plug-ins is expanded into cells again, although nothing is rehearsed.
        """
        if not self._study.plugins and not importlib.metadata.entry_points(group=ENTRY_POINTS):
            return []
        found: list[Any] = [scoring_plugins(self._study)]
        for cell in cells():
            found += [cell.record, cell.config, cell.after_training, cell.s]
            found += [(x.spec, list(x.splits), x.every_snapshot) for x in cell.extras]
            for name, variant in cell.variants:
                kinds = [type(scorer).__name__ for scorer, _ in variant.terms]
                found += [name, kinds, variant.terms, variant.options, variant.standardise]
        return found


@cache
def _software() -> str:
    """A hash of Python's and every package's version, and of our own code, which may be edited."""
    # Not all of `sys.path`, to which importing setuptools adds.
    installed = importlib.metadata.distributions(path=site.getsitepackages())
    versions = sorted(f"{x.name} {x.version}" for x in installed)
    packages = [Path(oodsweep.__file__).parent / name for name in ("analysis", "core", "sweeps")]
    files = sorted(file for package in packages for file in package.rglob("*.*"))
    code = [digest_of(x.read_bytes()) for x in files if "__pycache__" not in x.parts]
    return key_of(sys.version, versions, code)


def _outputs(folder: Path, manifest: Manifest) -> str:
    """A hash of the run folder's files, and of those that the run uses in its store."""
    own, backup = Store(folder), Backup.of_run(folder, manifest)
    written = {name: size for each in _OUTPUTS for name, size in own.sizes(each).items()}
    # SQLite leaves an empty log beside a database that is open for reading.
    written = {name: size for name, size in written.items() if size or not name.endswith("-wal")}

    store, used = backup.store, used_files(manifest, backup.store)
    stored = store.sizes(f"{RUNS}/{backup.name}")
    for part in {name.partition("/")[0] for name in used}:
        stored |= {name: size for name, size in store.sizes(part).items() if name in used}
    return key_of(_fingerprints(own, written), _fingerprints(store, stored))


def _fingerprints(store: Store, sizes: dict[str, int]) -> dict[str, Any]:
    return {
        name: (size, store.modified(name)) if size > HASHED_UP_TO else digest_of(store.read(name))
        for name, size in sizes.items()
    }


def _packed(frame: pd.DataFrame) -> dict[str, Any]:
    """A table as JSON values. Raises `TypeError` or `ValueError` if they would not give it back."""
    parts = frame.to_dict("split") | {"dtypes": list(map(str, frame.dtypes)), "attrs": frame.attrs}
    packed = json.loads(json.dumps(parts))
    if not _unpacked(packed).equals(frame):
        raise ValueError(f"JSON cannot hold the table with the columns {list(frame)}.")
    return packed


def _unpacked(packed: dict[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(packed["data"], packed["index"], packed["columns"], dtype=object)
    frame = frame.astype(dict(zip(packed["columns"], packed["dtypes"], strict=True)))
    frame.attrs = packed["attrs"]
    return frame
