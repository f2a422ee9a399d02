"""The run folder: its lock, and where its store is."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from oodsweep.core.errors import InputError
from oodsweep.core.manifest import MANIFEST_FILE, Manifest
from oodsweep.core.store import Store

LOCK_FILE = ".lock"
RESOLVED_FILE = "study.resolved.yaml"


def default_folder(study_name: str) -> Path:
    return Path("runs") / (re.sub(r"[^\w.-]+", "-", study_name).strip(".-")[:100] or "study")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer. The system frees the lock when its process dies, however it dies."""
    lock = FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)  # `is_running` holds it for a moment.
    except Timeout:
        raise InputError(
            f"Another oodsweep process is using {folder}. Watch it with `oodsweep status`, or "
            "choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a run folder: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK_FILE).acquire(timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A folder that we cannot write to.
        return False


def store_location(folder: Path, given: str | None) -> str:
    """How the manifest names the store: as given, or as before, or the folder's own."""
    before = Manifest.load(folder).store if (folder / MANIFEST_FILE).exists() else "store"
    if given is None:
        return before
    return given if "://" in given else str(Path(given).expanduser().absolute())


def open_store(folder: Path, location: str) -> Store:
    return Store(location if "://" in location else folder.absolute() / location)
