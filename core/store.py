"""Finished work, keyed by what determines it, in a folder or at an fsspec URI."""

import contextlib
import os
import posixpath
import uuid
from pathlib import Path
from typing import TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from oodsweep.core.columns import Columns, from_parquet, to_parquet
from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import OodsweepError
from oodsweep.core.schema import Schema

RecordT = TypeVar("RecordT", bound=Schema)


class StoreError(OodsweepError):
    """A file could not be written, as when the disk is full."""


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a local file, so that readers see all of the old content or all of the new."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StoreError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


class Store:
    """Files by relative name, such as `trials/<key>.json`. A file that exists is whole."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self._files, self._root = fsspec.core.url_to_fs(self.location, use_listings_cache=False)

    def exists(self, name: str) -> bool:
        return self._files.exists(self._path(name))

    def read(self, name: str) -> bytes:
        with self._files.open(self._path(name), "rb") as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        if isinstance(self._files, LocalFileSystem):
            write_atomically(Path(self._path(name)), content)
            return
        try:
            self._files.pipe_file(self._path(name), content)  # An object appears when complete.
        except OSError as error:
            raise StoreError(f"Could not write {name} to the store: {error}.") from error

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def sizes(self, folder: str) -> dict[str, int]:
        """The bytes of every file under a folder, by name."""
        found = self._files.find(self._path(folder), detail=True)
        return {posixpath.relpath(path, self._root): info["size"] for path, info in found.items()}

    def read_record(self, name: str, schema: type[RecordT]) -> RecordT | None:
        try:
            return schema.model_validate_json(self.read(name))
        except FileNotFoundError:
            return None

    def write_record(self, name: str, record: Schema) -> None:
        self.write(name, record.model_dump_json().encode())

    def read_columns(self, name: str) -> Columns:
        return from_parquet(self.read(name))

    def write_columns(self, name: str, columns: Columns) -> None:
        self.write(name, to_parquet(columns))

    def read_examples(self, digest: str) -> Examples:
        return Examples.from_bytes(self.read(examples_file(digest)))

    def write_examples(self, examples: Examples) -> None:
        if not self.exists(examples_file(examples.digest)):
            self.write(examples_file(examples.digest), examples.to_bytes())

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)


def examples_file(digest: str) -> str:
    return f"examples/{digest}.json.gz"
