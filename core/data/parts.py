"""Choosing one split from a file or a folder that holds several."""

from dataclasses import dataclass

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.names import SPLIT_NAMES, counted, label_name, listed
from oodsweep.core.data.table import RawTable


@dataclass
class Part:
    """What is wanted of a file."""

    name: str | None = None
    """What follows `#` in its path."""
    split: str | None = None
    """The split that the file was given as; None to read all of it."""
    found: bool = False
    """Whether `name` has chosen a key, a sheet or a folder."""

    def choose(self, names: list[str], kind: str, diagnostics: Diagnostics) -> list[str]:
        """Which of a file's keys, sheets or splits to read."""
        if self.name is not None and "=" not in self.name and not self.found:
            if self.name not in names:
                raise diagnostics.error(f"there is no {kind} '{self.name}', only {listed(names)}.")
            self.found = True
            return [self.name]
        splits = [name for name in names if name.lower() in SPLIT_NAMES]
        if len(names) == 1 and not splits:
            return names
        wanted = "test" if self.split == "ood" else self.split
        chosen = [name for name in splits if wanted in (None, SPLIT_NAMES[name.lower()])]
        if not chosen or (wanted and len(chosen) > 1):
            raise diagnostics.error(
                f"which {kind} of {listed(names)}? End the path with it, as in `#{names[0]}`."
            )
        if len(chosen) < len(names):
            diagnostics.note(
                f"read {listed(chosen)} of {listed(names)}; `PATH#NAME` reads another."
            )
        elif len(chosen) > 1:
            diagnostics.note(f"read {listed(chosen)} together; `PATH#NAME` reads one.")
        return chosen

    def rows(self, table: RawTable) -> RawTable:
        """The rows that `column=value` or a column of split names picks."""
        diagnostics = table.diagnostics
        if self.name is not None and not self.found:
            given, _, value = self.name.rpartition("=")
            if not given and not table.named(["split"]):
                raise diagnostics.error(
                    f"there is no part '{value}'. To pick rows, write `PATH#COLUMN={value}`."
                )
            column = table.find(given or "split", "PATH#COLUMN=VALUE")
            values = [label_name(cell) for cell in table.columns[column]]
            wanted = [label_name(value)]
        elif column := self._split_column(table):
            values = [label_name(cell) for cell in table.columns[column]]
            present = [name for name in dict.fromkeys(values) if name]
            wanted = [*self.choose(present, f"value of '{column}'", Diagnostics(diagnostics.title))]
        else:
            return table
        rows = [row for row, name in enumerate(values) if name in wanted]
        if not rows:
            raise diagnostics.error(
                f"no row has {listed(wanted)} in '{column}', only {listed(dict.fromkeys(values))}."
            )
        diagnostics.note(
            f"kept the {counted(len(rows), 'row')} of {len(table):,} with {listed(wanted)} "
            f"in '{column}'."
        )
        return table.take(rows)

    def _split_column(self, table: RawTable) -> str:
        if self.split is None or self.found:
            return ""
        for column in table.named(["split", "set", "subset", "partition", "fold"]):
            names = {label_name(cell) for cell in set(map(str, table.columns[column]))}
            if len(names & set(SPLIT_NAMES)) > 1:
                return column
        return ""
