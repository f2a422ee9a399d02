"""The Python API: what the commands do, returning pandas frames.

Heavy libraries are imported by the functions that need them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from oodsweep.analysis.content import Content, Table
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.manifest import Manifest
from oodsweep.sweeps.folder import default_folder
from oodsweep.sweeps.progress import Listener

if TYPE_CHECKING:
    from oodsweep.sweeps.preview import Preview

__all__ = ["InputError", "OodsweepError", "Results", "clean", "plan", "report", "run", "status"]


@dataclass(frozen=True)
class Results:
    folder: Path
    tables: dict[str, pd.DataFrame]
    """By name: `trials`, `best`, `robustness` or `detection`, and the report's others."""
    headline: pd.DataFrame
    """The best models or detectors, formatted for printing."""
    findings: list[str]
    warnings: list[str]
    complete: bool
    """Whether every cell has a result."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


def run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    store: str | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Results:
    """Run or resume a study: a file, or a shipped study's name. `overrides` has dotted keys."""
    from oodsweep.sweeps.study_file import load_study

    loaded = load_study(study, overrides)  # First, so that a typo is reported at once.
    from oodsweep.sweeps.driver import drive
    from oodsweep.sweeps.plan import make_plan

    folder = Path(out or default_folder(loaded.name)).expanduser()
    content = drive(
        make_plan(loaded),
        folder,
        listener or Listener(),
        address=address,
        store=store,
        retry_failed=retry_failed,
    )
    return _results(folder, content)


def plan(
    study: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    store: str | None = None,
) -> "Preview":
    """Check a study, and say what `run` would do. Trains nothing."""
    from oodsweep.sweeps.study_file import load_study

    loaded = load_study(study, overrides)
    from oodsweep.sweeps.plan import make_plan
    from oodsweep.sweeps.preview import preview

    folder = Path(out or default_folder(loaded.name)).expanduser()
    return preview(make_plan(loaded, partial=True), folder, store)


def status(folder: str | Path) -> pd.DataFrame:
    """A row a cell: its state, how many trials have ended in which way, and the first error."""
    rows = []
    for cell in Manifest.load(Path(folder)).cells:
        states = [trial.state for trial in cell.trials]
        errors = [cell.error, *(trial.error for trial in cell.trials)]
        rows.append(
            cell.model_dump(include={"id", "model", "method", "size", "seed", "state"})
            | {"trials": cell.budget}
            | {state: states.count(state) for state in ("complete", "pruned", "failed")}
            | {"error": next(filter(None, errors), "")}
        )
    return pd.DataFrame(rows)


def report(folder: str | Path) -> Results:
    """Write the tables, figures and report again, from stored outputs."""
    from oodsweep.analysis.report import write_report

    return _results(Path(folder), write_report(folder))


def clean(folder: str | Path, *, dry_run: bool = False) -> pd.DataFrame:
    """Free stored work that the current study does not use. Returns each `file` and its `bytes`."""
    from oodsweep.sweeps import cleaning

    freed = cleaning.clean(Path(folder), dry_run=dry_run)
    return pd.DataFrame(sorted(freed.items()), columns=["file", "bytes"])


def _results(folder: Path, content: Content) -> Results:
    items = (item for section in content.sections for item in section.items)
    tables = {item.name: item.frame for item in items if isinstance(item, Table)}
    complete = all(cell.state == "done" for cell in Manifest.load(folder).cells)
    return Results(folder, tables, content.headline, content.findings, content.warnings, complete)
