"""Sets a `PaperTable` in LaTeX, within a given width and the height of a page.

Text keeps its size. To fit the width, names are wrapped, and then the columns that still have no
room move to a further tier below the others. What is too tall for a page goes into further files.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from oodsweep.analysis.layout import Layout
from oodsweep.analysis.paper_table import Cell, PaperTable
from oodsweep.analysis.render.latex_text import escape, text_width
from oodsweep.analysis.wrapping import printable, wrap

DEFAULT_WIDTH = 345.0
"""The line of LaTeX's `article` class, in points. Most journals' pages are wider."""
MOST_HEIGHT = 470.0
"""The points that one file may take, which leaves room for a caption on a page of `article`."""
_POINTS_PER_INCH = 72.27
_LEAST_GAP, _MOST_GAP = 6, 12
"""The points between two columns."""
_RULE_HEIGHT = 6.0
"""The points that a rule of `booktabs` takes, with the space around it."""
_MISSING = Cell("–")
_MARKED = re.compile(r"«([^ ]+)»")


@dataclass
class _Column:
    """A column: its cells by block and row, and the points that it is given."""

    heading: str
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)
    width: float = 0.0

    @property
    def is_prose(self) -> bool:
        return any(cell.is_prose for cell in self.cells.values())

    def best_rows(self) -> set[tuple[str, str]]:
        """The rows with the highest merit in their block, where at least two compete."""
        merits = {row: cell.merit for row, cell in self.cells.items() if cell.merit is not None}
        rivals = Counter(block for block, _ in merits)
        best = {block: merit for (block, _), merit in sorted(merits.items(), key=lambda x: x[1])}
        return {
            row for row, merit in merits.items() if rivals[row[0]] > 1 and merit == best[row[0]]
        }


def to_latex(table: PaperTable, layout: Layout) -> list[bytes]:
    """Return the files of a table: none if it has no cell, and several if it is taller than a page.

    Each is meant for `\\input`, and needs the package `booktabs`. In a document that also loads
    `graphicx`, it shrinks if the line is narrower than the width that it was set for.
    """
    return _Typesetter(table, layout).files()


def _columns_of(table: PaperTable) -> list[_Column]:
    """Collect the columns that have cells. Two that have the same heading stay apart."""
    columns: dict[tuple[str, int], _Column] = {}
    seen: Counter[tuple[str, str, str]] = Counter()
    for block, row, heading, cell in table.entries:
        column = columns.setdefault((heading, seen[block, row, heading]), _Column(heading))
        seen[block, row, heading] += 1
        if cell:
            column.cells[block, row] = cell
    return [column for column in columns.values() if column.cells]


class _Typesetter:
    """Lays out one table. All lengths are in points."""

    def __init__(self, table: PaperTable, layout: Layout) -> None:
        self.table, self.columns = table, _columns_of(table)
        self.room = layout.width * _POINTS_PER_INCH if layout.width else DEFAULT_WIDTH
        self.size = int(layout.font_size)  # Computer Modern has whole sizes only.
        self.small, self.leading = max(5, self.size - 2), self.size + 2
        self.measure = partial(text_width, size=self.size)
        self.blocks: dict[str, dict[str, None]] = {}
        for block, row, *_ in table.entries:
            self.blocks.setdefault(block, {})[row] = None
        self.best = {id(column): column.best_rows() for column in self.columns}

    def files(self) -> list[bytes]:
        pages: list[list[str]] = []
        used = math.inf
        for tier in self._tiers():
            for tabular, height in self._tabulars(tier):
                if used + height > MOST_HEIGHT:
                    pages.append([])
                    used = 0
                pages[-1].append(tabular)
                used += height + self.leading
        return [self._file(page, number, len(pages)) for number, page in enumerate(pages, 1)]

    def _tiers(self) -> list[list[_Column]]:
        """Divide the columns evenly into the fewest groups that fit beside the rows' names."""
        for column in self.columns:
            column.width = self._least_width(column)
        room = self.room - min(self._names_width(), 0.3 * self.room)
        for count in range(1, len(self.columns) + 1):
            step = math.ceil(len(self.columns) / count)
            tiers = [self.columns[at : at + step] for at in range(0, len(self.columns), step)]
            if step == 1 or all(_total(tier) <= room for tier in tiers):
                return tiers
        return []

    def _least_width(self, column: _Column) -> float:
        """Return the room for a column's numbers, and for the words of its heading unless long."""
        if column.is_prose:
            return 0.35 * self.room
        cells = (self._cell_width(column, row) for row in column.cells)
        words = map(self.measure, re.split(r" |(?<=[_/-])", printable(column.heading)))
        in_four_lines = min(self.measure(column.heading) / 4, 0.3 * self.room)
        return max(*cells, min(max(words), 0.3 * self.room), in_four_lines)

    def _cell_width(self, column: _Column, row: tuple[str, str]) -> float:
        cell, is_best = column.cells[row], row in self.best[id(column)]
        return text_width(_signed(cell.text), self.size, is_best) + text_width(
            _signed(cell.note), self.small
        )

    def _names_width(self) -> float:
        names = (name for rows in self.blocks.values() for name in rows)
        return max(map(self.measure, [self.table.stub, *names]))

    def _widths(self, tier: list[_Column]) -> tuple[list[float], int]:
        """Share the spare room: first among names, then prose and headings, and then the gaps.

        Returns:
            The width of the names and of each column, and the gap between two columns.
        """
        spare = self.room - _total(tier)
        has_prose = any(column.is_prose for column in tier)
        widths = [min(self._names_width(), spare, 0.3 * self.room if has_prose else spare)]
        spare -= widths[0]
        for column in tier:
            wanted = math.inf if column.is_prose else self.measure(column.heading)
            extra = min(spare, max(0, wanted - column.width))
            widths.append(column.width + extra)
            spare -= extra
        return widths, min(_MOST_GAP, _LEAST_GAP + int(spare / len(tier)))

    def _tabulars(self, tier: list[_Column]) -> Iterator[tuple[str, float]]:
        """Yield a tier as `tabular`s with their heights, each of which fits on a page."""
        widths, gap = self._widths(tier)
        sides = ["l", *("l" if column.is_prose else "c" for column in tier)]
        headings = [self.table.stub, *(column.heading for column in tier)]
        heading, heading_height = self._row(
            [self._stack(*each, "b") for each in zip(headings, widths, sides, strict=True)]
        )
        opening = [
            rf"\setlength{{\tabcolsep}}{{{gap / 2:g}pt}}%",
            rf"\fitline{{\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}",
            r"\toprule",
            heading,
        ]
        closing = [r"\bottomrule", r"\end{tabular}}"]
        frame_height = heading_height + 2 * _RULE_HEIGHT
        body: list[str] = []
        height = frame_height
        for block, names in self.blocks.items():
            title, title_height = self._title(block, len(sides), sum(widths) + gap * len(tier))
            rows = [
                self._data_row(tier, widths, (block, name))
                for name in names
                if any((block, name) in column.cells for column in tier)
            ]
            whole = title_height + sum(row_height for _, row_height in rows)
            for number, (row, row_height) in enumerate(rows):
                # A block is only divided if it is too tall for a page of its own.
                if body and height + (row_height if number else whole) > MOST_HEIGHT:
                    yield "\n".join([*opening, *body, *closing]), height
                    body, height = [], frame_height
                if not (number and body):
                    body, height = [*body, *title], height + title_height
                body, height = [*body, row], height + row_height
        yield "\n".join([*opening, *body, *closing]), height

    def _title(self, block: str, span: int, room: float) -> tuple[list[str], float]:
        """Return the rule and the lines that open a block, and their height."""
        # Italic letters are up to a tenth wider.
        lines = wrap(block, max(room, 0.6 * self.room) / 1.1, self.measure) if block else []
        rows = [
            rf"\multicolumn{{{span}}}{{@{{}}l@{{}}}}{{\textit{{{escape(x)}}}}} \\" for x in lines
        ]
        return [r"\midrule", *rows], _RULE_HEIGHT + self.leading * len(rows)

    def _data_row(
        self, tier: list[_Column], widths: list[float], row: tuple[str, str]
    ) -> tuple[str, float]:
        cells = [self._stack(row[1], widths[0], "l", "t")]
        for column, width in zip(tier, widths[1:], strict=True):
            cell = column.cells.get(row, _MISSING)
            if cell.is_prose:
                cells.append(self._stack(cell.text, width, "l", "t", has_marks=True))
                continue
            text = escape(_signed(cell.text))
            if row in self.best[id(column)]:
                text = rf"\textbf{{{text}}}"
            cells.append((text + rf"\aside{{{escape(_signed(cell.note))}}}" * bool(cell.note), 1))
        return self._row(cells)

    def _row(self, cells: Sequence[tuple[str, int]]) -> tuple[str, float]:
        """Join cells, each with its number of lines, into a row and its height."""
        lines = max(count for _, count in cells)
        space = 2 if lines > 1 else 0  # It tells a wrapped name from the next row's.
        ending = rf" \\\addlinespace[{space}pt]" if space else r" \\"
        return " & ".join(text for text, _ in cells) + ending, self.leading * lines + space

    def _stack(
        self, text: str, width: float, side: str, anchor: str, has_marks: bool = False
    ) -> tuple[str, int]:
        """Wrap a text into lines, of which the top (`t`) or the bottom (`b`) is on the row's."""

        def measure(line: str) -> float:
            return self.measure(_MARKED.sub(r"\1", line) if has_marks else line)

        lines = wrap(text, width + 1e-6, measure)
        set_lines = list(map(_underlined if has_marks else escape, lines))
        if len(lines) == 1:
            return set_lines[0], 1
        return rf"\stack{{{anchor}}}{{{side}}}{{" + r"\\".join(set_lines) + "}", len(lines)

    def _file(self, tabulars: list[str], number: int, count: int) -> bytes:
        part = f" Part {number} of {count}." * (count > 1)
        body = "\n\\par\\medskip\n".join(tabulars)
        lines = [
            f"% \\caption{{{escape(self.table.caption)}{part}}}",
            rf"\par\begingroup\centering\fontsize{{{self.size}}}{{{self.leading}}}\selectfont",
            rf"\def\aside#1{{{{\fontsize{{{self.small}}}{{{self.small}}}\selectfont#1}}}}%",
            r"\def\stack#1#2#3{\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}%",
            r"\providecommand{\resizebox}[3]{#3}% With graphicx, a narrow line shrinks it.",
            r"\def\fitline{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}}%",
            body,
            *[rf"\par\smallskip\aside{{{part.strip()}}}"] * bool(part),
            r"\par\endgroup",
        ]
        return "".join(f"{line}\n" for line in lines).encode()


def _total(columns: list[_Column]) -> float:
    return sum(column.width + _LEAST_GAP for column in columns)


def _signed(numbers: str) -> str:
    """Give negative numbers a minus sign in place of the hyphen."""
    return re.sub(r"(?<!e)-(?=\d)", "−", numbers)


def _underlined(line: str) -> str:
    """Escape a line, and underline the words that stand between `«` and `»`."""
    parts = map(escape, _MARKED.split(line))
    return "".join(rf"\underline{{\smash{{{x}}}}}" if n % 2 else x for n, x in enumerate(parts))
