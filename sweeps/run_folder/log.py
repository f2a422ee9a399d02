"""`oodsweep.log`: what each run of a folder did, with the tracebacks of what failed."""

import contextlib
import re
import textwrap
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from oodsweep.core.errors import OodsweepError
from oodsweep.core.jobs.trials import TrialResult, result_file
from oodsweep.core.storage.manifest import CellRecord, Manifest, TrialRecord
from oodsweep.core.storage.store import Store
from oodsweep.sweeps.credentials import redacted

LOG_FILE = "oodsweep.log"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class RunLog:
    """Appends to a run folder's log. A failure to write it never stops a run.

    Args:
        folder: The run folder.
        urls: The addresses that the run was given. Their credentials are kept out of the log.
    """

    def __init__(self, folder: Path, urls: Iterable[str | None] = ()) -> None:
        self._file, self._urls = folder / LOG_FILE, list(filter(None, urls))

    @contextlib.contextmanager
    def of_run(self, manifest: Manifest) -> Iterator[None]:
        """Record the start of a run, and how the block ends."""
        versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
        self._add("INFO", f"Started '{manifest.name}' on the store {manifest.store}. {versions}.")
        try:
            yield
        except KeyboardInterrupt:
            self._add("INFO", "Stopped.")
            raise
        except Exception as error:
            self._add("ERROR", f"{error}\n{traceback.format_exc()}")
            raise
        self._add("INFO", "Finished.")

    def unchanged(self) -> None:
        self._add("INFO", "Nothing has changed since the last run, which finished.")

    def warning(self, text: str) -> None:
        self._add("WARNING", text)

    def change(self, before: CellRecord, after: CellRecord, store: Store) -> None:
        """Record the trials that ended between two states of a cell, and the cell if it did."""
        states = {trial.number: trial.state for trial in before.trials}
        for trial in after.trials:
            if trial.state in ("running", states.get(trial.number)):
                continue
            what = f"{after.title} trial {trial.number} {trial.params}"
            if trial.state == "failed":
                self._add("ERROR", f"{what} failed: {trial.error}\n{_traceback(trial, store)}")
            else:
                self._add("INFO", f"{what} is {trial.state}: dev score {trial.dev_score}.")
        if after.state == "failed" != before.state:
            self._add("ERROR", f"{after.title} has no result: {after.error}")
        elif after.state == "done" != before.state:
            self._add("INFO", f"{after.title} is done.")

    def _add(self, level: str, text: str) -> None:
        """Further lines of an entry are indented, so that no text can pass for an entry."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        for url in self._urls:
            text = redacted(text, url)
        shown = textwrap.indent(_CONTROL.sub(" ", redacted(text)), "    ")
        with (
            contextlib.suppress(OSError),
            self._file.open("a", encoding="utf-8", errors="backslashreplace") as file,
        ):
            file.write(f"{now} {level} {shown.strip()}\n")


def tracebacks(cell: CellRecord, open_store: Callable[[], Store]) -> str:
    """The tracebacks of a cell's failed trials. Trials that failed alike share one."""
    numbers: defaultdict[str, list[str]] = defaultdict(list)
    try:
        for trial in (trial for trial in cell.trials if trial.state == "failed"):
            numbers[_traceback(trial, open_store()) or f"{trial.error}\n"].append(str(trial.number))
    except OodsweepError as error:  # `status` must work without the store.
        return f"The tracebacks cannot be read. {error}"
    return redacted("\n".join(f"Trial {', '.join(n)}:\n{text}" for text, n in numbers.items()))


def _traceback(trial: TrialRecord, store: Store) -> str:
    result = store.read_record(result_file(trial.key), TrialResult)
    return (result.traceback if result else None) or ""
