"""Freeing stored work that the current study does not use."""

from pathlib import Path

from oodsweep.core.errors import InputError
from oodsweep.core.manifest import Manifest
from oodsweep.core.model_copies import copy_folder
from oodsweep.core.store import Store, examples_file
from oodsweep.core.trials import Snapshots, result_file, snapshots_file
from oodsweep.sweeps.run_folder.backup import RUNS, Backup
from oodsweep.sweeps.run_folder.layout import locked

STORE_FOLDERS = (
    *("examples", "tokens", "models", "probes"),
    *("trials", "checkpoints", "snapshots", "weights", "outputs", "scores"),
)


def clean(folder: Path, *, dry_run: bool = False) -> dict[str, int]:
    """Delete what neither the report nor a later run needs, of any study that uses the store.

    Returns the bytes of each such file. Tokens go too, being quick to make again.
    """
    Manifest.load(folder)
    with locked(folder):
        manifest = Manifest.load(folder)
        if _unfinished(manifest):
            raise InputError(
                f"The study in {folder} is unfinished, so it is not yet known what it uses. "
                "Finish it with `oodsweep run` first."
            )
        backup = Backup.of_run(folder, manifest)
        store = backup.store
        # Listed first: a run records itself in the store before it writes anything else there.
        stored = {name: size for part in STORE_FOLDERS for name, size in store.sizes(part).items()}
        used = _used(manifest, store)
        for other in backup.others():
            if _unfinished(theirs := other.manifest()):
                raise InputError(
                    f"The run '{other.name}' shares this store and is unfinished, so it is not yet "
                    f"known what it uses. Finish it, or give it up by deleting {RUNS}/{other.name} "
                    f"from {store.location}."
                )
            used |= _used(theirs, store)
        unused = {
            name: size
            for name, size in stored.items()
            if name not in used and name.rpartition("/")[0] not in used
        }
        for name in [] if dry_run else unused:
            store.delete(name)
        return unused


def _unfinished(manifest: Manifest) -> bool:
    return any(cell.state == "pending" for cell in manifest.cells)


def _used(manifest: Manifest, store: Store) -> set[str]:
    """Files, and the folders of models."""
    used = {examples_file(split.digest) for split in manifest.splits.values()}
    for cell in manifest.cells:
        used |= set(cell.files)
        used |= {copy_folder(cell.revision)} if cell.revision else set()
        used |= {output.file for output in cell.outputs}
        used |= {file for files in cell.scorers.values() for file in files.values()}
        for trial in cell.trials:
            used |= {result_file(trial.key), snapshots_file(trial.key)}
            if trial is cell.best or cell.state == "failed":
                kept = store.read_record(snapshots_file(trial.key), Snapshots) or Snapshots()
                used |= set(kept.files.values())
    return used
