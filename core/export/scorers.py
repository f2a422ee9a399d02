"""StoredScores and their fitted statistics, to and from files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oodsweep.core.columns import Columns, from_parquet, to_parquet
from oodsweep.core.detectors.base import Scorer
from oodsweep.core.errors import InputError


def rebuild_scorer(kind: str, settings: Mapping[str, Any]) -> Scorer:
    """Only the installed scorers can be named, so a file cannot bring code of its own."""
    for scorer in _descendants(Scorer):
        if scorer.__name__ == kind:
            return scorer.model_validate(settings)
    raise InputError(f"This version of oodsweep has no scorer '{kind}'. Upgrade oodsweep.")


def save_statistics(fitted: Columns, export: Path, term: int) -> dict[str, str]:
    """A Parquet file an array, as their lengths differ."""
    files = {name: f"statistics/{term}-{name}.parquet" for name in fitted}
    for name, file in files.items():
        (export / file).parent.mkdir(exist_ok=True)
        (export / file).write_bytes(to_parquet({name: fitted[name]}))
    return files


def load_statistics(files: Mapping[str, str], export: Path) -> Columns:
    return {name: from_parquet((export / file).read_bytes())[name] for name, file in files.items()}


def _descendants(base: type[Scorer]) -> Iterator[type[Scorer]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)
