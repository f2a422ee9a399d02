"""The one place where the report asks which kind of study a run holds.

Each kind has a package of its name, whose module `kind` provides what `Kind` describes.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, Protocol, cast

from oodsweep.analysis.content import Content
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import Scale


class Kind(Protocol):
    """What the code that is common to all kinds of study needs from each."""

    TRIAL_OPTIONS: tuple[str, ...]
    """The options of a method that the tables of trials always have a column for."""

    def content(self, run: Run, layout: Layout) -> Content:
        """Compute the kind's findings, tables and figures. `write_report` calls it."""

    def dev_scale(self, run: Run) -> Scale:
        """Describe the dev score that ranked trials. The section on the search calls it."""

    def predictions(
        self, run: Run, on_dev: bool
    ) -> Iterator[tuple[dict[str, Any], dict[str, Any], Callable[[], Any]]]:
        """List the per-example results for `oodsweep.predictions`, without reading them.

        Yields:
            For each model and test set, or with `on_dev` its ID dev rows: the columns that name the
            two; its swept options, and whether they are `selected`; and a function that reads the
            numbers of the rows that count, their `Examples`, and the model's columns.
        """


def kind_of(run: Run) -> Kind:
    """Return the module of a run's kind. It is imported only now, as detection needs sklearn."""
    return cast(Kind, import_module(f"oodsweep.analysis.{run.manifest.kind}.kind"))
