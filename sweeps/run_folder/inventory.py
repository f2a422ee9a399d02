"""Which files of a store oodsweep wrote, and which of them a study uses."""

import re

from oodsweep.core.jobs.trials import Snapshots, TrialResult, result_file, snapshots_file
from oodsweep.core.models.copies import copy_folder
from oodsweep.core.schema import Schema
from oodsweep.core.storage.columns import is_marked
from oodsweep.core.storage.manifest import Manifest
from oodsweep.core.storage.store import Store, StoreError, examples_file

_KEY = "[0-9a-f]{24}"
_NAMES = {
    "examples": rf"{_KEY}\.json\.gz",
    "weights": rf"{_KEY}-{_KEY}\.safetensors",
    **dict.fromkeys(["tokens", "outputs", "scores"], rf"{_KEY}\.parquet"),
    **dict.fromkeys(["trials", "snapshots", "curves"], rf"{_KEY}\.json"),
    "features": rf"{_KEY}/{_KEY}\.parquet",
    "checkpoints": rf"{_KEY}/(journal\.json|\d+/.+\.(safetensors|pt|py|digest))",
    "models": rf"{_KEY}/[^/]+",
    "probes": "[0-9a-f]{32}(-[0-9a-f]{32})?",
}
"""By folder of the store, a pattern of the names that oodsweep gives its files there."""
_PARTIAL = re.compile(r"/\.([^/]+)\.[0-9a-f]{32}\.partial$")
_RECORDS: dict[str, type[Schema]] = {"trials": TrialResult, "snapshots": Snapshots}
_FOOTER = 2**18
"""How many of a file's last bytes surely hold the whole Parquet footer, if it is ours."""


def files_named_like_ours(store: Store) -> dict[str, int]:
    """By name, the size of each file that is named as ours are, including half-written ones."""
    return {
        name: size
        for folder, pattern in _NAMES.items()
        for name, size in store.sizes(folder).items()
        if re.fullmatch(f"{folder}/{pattern}", _PARTIAL.sub(r"/\1", name))
    }


def is_ours(store: Store, name: str, size: int) -> bool:
    """Whether oodsweep wrote a file that is named like ours.

    Another program may also name a file by one hash, so such a file must prove ours by its content.
    """
    folder, _, rest = name.partition("/")
    try:
        if _PARTIAL.search(name):
            return True
        if name.endswith(".parquet"):
            return size > 0 and is_marked(store.read_part(name, max(0, size - _FOOTER), size))
        if folder == "examples":
            digest = rest.partition(".")[0]
            return store.read_examples(digest).digest == digest
        return folder not in _RECORDS or store.read_record(name, _RECORDS[folder]) is not None
    except (StoreError, FileNotFoundError, TypeError):
        return False


def result_files(manifest: Manifest) -> set[str]:
    """The data, outputs and weights that the report and exports read."""
    files = {examples_file(split.digest) for split in manifest.splits.values()}
    for cell in manifest.cells:
        files |= {examples_file(split.digest) for split in cell.splits.values()}
        files |= {*cell.files, *(output.file for output in cell.outputs)}
        files |= {file for by_split in cell.scorers.values() for file in by_split.values()}
        files |= set(filter(None, [cell.weights, *(d.weights for d in cell.definitions.values())]))
        files |= {examples_file(d.unknown) for d in cell.definitions.values() if d.unknown}
    return files


def used_files(manifest: Manifest, store: Store) -> set[str]:
    """All that a finished study needs of its store.

    Besides names of files, the set holds two kinds of prefix: the folder of a model's copy, and
    `weights/<trial>` for a trial whose list of weights is lost.
    """
    used = result_files(manifest)
    for cell in manifest.cells:
        used |= {copy_folder(cell.revision)} if cell.revision else set()
        best = cell.best
        for trial in cell.trials:
            used |= {result_file(trial.key), snapshots_file(trial.key)}
            if trial is best or cell.state == "failed":
                kept = store.read_record(snapshots_file(trial.key), Snapshots)
                used |= set(kept.files.values()) if kept else {f"weights/{trial.key}"}
    return used
