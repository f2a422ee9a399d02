"""Saving a long training on a timer, so that one that is cut off loses little."""

import tempfile
import time
from pathlib import Path

from oodsweep.core.schema import Schema, digest_of, key_of
from oodsweep.core.store import Store, StoreError
from oodsweep.core.training.engine import Engine


class Journal(Schema):
    """How far a trial has got. The schedule, data order and noise all follow from `step`."""

    step: int = 0
    seconds: float = 0.0
    losses: dict[int, float] = {}
    recent: list[float] = []
    """The losses since the last point of `losses`."""
    checks: dict[int, float] = {}
    files: dict[int, str] = {}
    """The snapshots so far."""
    best: tuple[int, float] | None = None
    """With `keep_best`, the step of the best dev score so far, and that score."""


class Checkpoints:
    """One trial's latest checkpoint. Its journal is written last, and makes it count."""

    def __init__(self, store: Store, engine: Engine, *identity: object) -> None:
        self.store, self.engine = store, engine
        options = engine.options
        layout = options.type, options.workers, options.zero_stage, str(engine.precision)
        self.folder = f"checkpoints/{key_of(identity, layout)}"
        self.saved = time.monotonic()

    def restore(self) -> Journal:
        """Put the latest checkpoint, if there is one, into the started engine.

        A damaged one counts as none. Every rank reads every file, so they agree on that.
        """
        journal = self.store.read_record(f"{self.folder}/journal.json", Journal)
        if journal is None:
            return Journal()
        with tempfile.TemporaryDirectory() as scratch:
            names = self.store.sizes(prefix := f"{self.folder}/{journal.step}")
            for name in (name for name in names if not name.endswith(".digest")):
                content, check = self.store.read(name), f"{name}.digest"
                if check in names and self.store.read(check) != digest_of(content).encode():
                    return Journal()
                file = Path(scratch) / Path(name).relative_to(prefix)
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(content)
            self.engine.load(Path(scratch))
        return journal

    def is_due(self) -> bool:
        waited = time.monotonic() - self.saved
        return self.engine.any_rank(waited >= self.engine.options.checkpoint_seconds)

    def save(self, journal: Journal) -> None:
        prefix = f"{self.folder}/{journal.step}/"
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self.engine.save(Path(scratch))
            except Exception as error:  # Each library has its own for a full disk.
                raise StoreError(f"Could not write a checkpoint in {scratch}: {error}") from error
            for file in filter(Path.is_file, Path(scratch).rglob("*")):
                name, content = prefix + file.relative_to(scratch).as_posix(), file.read_bytes()
                self.store.write(name, content)
                self.store.write(f"{name}.digest", digest_of(content).encode())
        self.engine.any_rank(False)  # Every rank's files are there.
        if self.engine.rank == 0:
            self.store.write_record(f"{self.folder}/journal.json", journal)
            self._delete(keep=(prefix, f"{self.folder}/journal.json"))
        self.saved = time.monotonic()

    def discard(self) -> None:
        if self.engine.rank == 0:
            self.store.delete(f"{self.folder}/journal.json")
            self._delete(keep=())

    def _delete(self, keep: tuple[str, ...]) -> None:
        for name in self.store.sizes(self.folder):
            if not name.startswith(keep):
                self.store.delete(name)
