"""Freeing stored work that the current study does not use."""

from pathlib import Path

from oodsweep.core.errors import InputError
from oodsweep.core.manifest import Manifest
from oodsweep.core.store import examples_file
from oodsweep.core.trials import Snapshots, result_file, snapshots_file
from oodsweep.sweeps.folder import locked

STORE_FOLDERS = ("examples", "tokens", "trials", "snapshots", "weights", "outputs", "scores")


def clean(folder: Path, *, dry_run: bool = False) -> dict[str, int]:
    """Delete what neither the report nor a later run of this study needs.

    Returns the bytes of each such file. Tokens go too, being quick to make again.
    """
    Manifest.load(folder)
    with locked(folder):
        manifest = Manifest.load(folder)
        if any(cell.state == "pending" for cell in manifest.cells):
            raise InputError(
                f"The study in {folder} is unfinished, so it is not yet known what it uses. "
                "Finish it with `oodsweep run` first."
            )
        store = manifest.open_store(folder)
        used = {examples_file(split.digest) for split in manifest.splits.values()}
        for cell in manifest.cells:
            used |= set(cell.files)
            used |= {output.file for output in cell.outputs}
            used |= {file for files in cell.signals.values() for file in files.values()}
            for trial in cell.trials:
                used |= {result_file(trial.key), snapshots_file(trial.key)}
                if trial is cell.best or cell.state == "failed":
                    kept = store.read_record(snapshots_file(trial.key), Snapshots) or Snapshots()
                    used |= set(kept.files.values())
        stored = {name: size for part in STORE_FOLDERS for name, size in store.sizes(part).items()}
        unused = {name: size for name, size in stored.items() if name not in used}
        for name in [] if dry_run else unused:
            store.delete(name)
        return unused
