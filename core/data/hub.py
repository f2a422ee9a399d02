"""Data sets on the Hugging Face hub, fetched with `datasets`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from oodsweep.core.data.formats.arrow import dataset_table
from oodsweep.core.data.table import Remarks, Table
from oodsweep.core.errors import InputError, UnreachableError
from oodsweep.core.schema import key_of

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Remote:
    """One split of a hub data set."""

    repository: str
    split: str
    config: str | None = None
    revision: str | None = None
    files: str | None = None
    """A glob of the split's files, so that nothing else is downloaded."""
    first: int | None = None
    """How many rows to stream from a JSON Lines file that is too large to download."""


def fetch(remote: Remote, remarks: Remarks) -> Table:
    if remote.first:
        return _first_rows(remote, remarks)
    options: dict[str, Any] = {}
    if remote.files:
        options = {"data_files": {remote.split: remote.files}, "verification_mode": "no_checks"}
    loaded = load(remote.repository, remote.config, remote.revision, remarks, **options)
    if remote.split not in loaded:
        raise remarks.error(f"{remote.repository} has no split '{remote.split}'.")
    return dataset_table(loaded[remote.split], remarks)


def load(
    repository: str, config: str | None, revision: str | None, remarks: Remarks, **options: Any
) -> Any:
    """A `DatasetDict`: from the hub if it answers, else from the cache."""
    import datasets

    obstacle = _obstacle(repository, revision)
    try:
        with _quiet(offline=obstacle is not None):
            return datasets.load_dataset(repository, config, revision=revision, **options)
    except Exception as error:  # The library lets through what its HTTP client and parsers raise.
        if obstacle is None and isinstance(error, ValueError):
            raise remarks.error(f"{repository} cannot be loaded: {error}") from None
        raise _unreachable(repository, obstacle or _reason(error), remarks) from None


def _first_rows(remote: Remote, remarks: Remarks) -> Table:
    """The start of a large file, streamed once and then kept in the hub's cache."""
    import datasets
    from huggingface_hub import cached_assets_path

    from oodsweep.core.data.formats.arrow import read_parquet

    key = key_of(remote.repository, remote.revision, remote.files, remote.first)
    cached = cached_assets_path("oodsweep") / f"{key}.parquet"
    if not cached.exists():
        if obstacle := _obstacle(remote.repository, remote.revision):
            raise _unreachable(remote.repository, obstacle, remarks)
        try:
            with _quiet(offline=False):
                stream = datasets.load_dataset(
                    "text", data_files=_address(remote), split="train", streaming=True
                )
                rows = [_review(row["text"]) for row in islice(stream, remote.first)]
                partial = cached.with_suffix(".partial")
                datasets.Dataset.from_list(rows).to_parquet(partial)
                partial.replace(cached)
        except Exception as error:
            raise _unreachable(remote.repository, _reason(error), remarks) from None
    remarks.note(f"only the first {remote.first:,} rows of {remote.files} are read.")
    return read_parquet(cached.read_bytes(), remarks)


def _review(line: str) -> dict[str, Any]:
    import json

    record = json.loads(line)
    return {"text": record["text"], "rating": float(record["rating"])}


def _address(remote: Remote) -> str:
    revision = f"@{remote.revision}" if remote.revision else ""
    return f"hf://datasets/{remote.repository}{revision}/{remote.files}"


def _obstacle(repository: str, revision: str | None) -> str | None:
    """Why the hub cannot be used. One short request, as the library retries for minutes."""
    from huggingface_hub import HfApi, constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    try:
        HfApi().dataset_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        return _reason(error)
    return None


def _reason(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is not None:
        return f"the hub answered {status}"
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def _unreachable(repository: str, reason: str, remarks: Remarks) -> InputError:
    return UnreachableError(
        f"{remarks.subject}: {repository} cannot be fetched from the hub ({reason}) and is not "
        "cached. Check the name and the connection (`hf auth login` for a gated set), or give "
        "local files as `train`, `dev` and `test` beside `source`."
    )


@contextmanager
def _quiet(*, offline: bool) -> Iterator[None]:
    """Silences `datasets` and the hub client, and keeps them off the network if asked to."""
    import datasets
    from huggingface_hub import constants, utils

    with ExitStack() as stack:
        for name in ("datasets", "huggingface_hub"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        for library in (datasets, utils):
            if not library.are_progress_bars_disabled():
                library.disable_progress_bars()
                stack.callback(library.enable_progress_bars)
        for settings in (datasets.config, constants) if offline else ():
            stack.callback(setattr, settings, "HF_HUB_OFFLINE", settings.HF_HUB_OFFLINE)
            settings.HF_HUB_OFFLINE = True
        yield
