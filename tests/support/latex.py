"""Compiles tables with pdfLaTeX, and reads them back."""

import re
import shutil
import subprocess

import pytest

from oodsweep.analysis.paper_table import PaperTable

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")


def compiled(folder, files, width="345pt", preamble=""):
    """The log of an `article` that has each file in a float of its own, in a box of that width.

    `graphicx` is not loaded unless the preamble does, so that nothing can shrink to fit.
    """
    floats = []
    for number, file in enumerate(files):
        (folder / f"{number}.tex").write_bytes(file)
        caption = re.match(r"% (\\caption.*)", file.decode())
        floats.append(
            rf"\begin{{table}}\begin{{minipage}}{{{width}}}\input{{{number}}}\end{{minipage}}"
            rf"\sloppy{caption[1] if caption else ''}\end{{table}}\clearpage"
        )
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\textwidth=500pt {preamble}"
        + "\n".join([r"\begin{document}", *floats, r"\end{document}"]),
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper"]
    result = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stdout[-1500:]
    return (folder / "paper.log").read_text(errors="replace")


def overflows(log):
    """What is wider than its line or taller than its page, or lacks a character."""
    return re.findall(r"Overfull \\[hv]box.*|Float too large.*|Missing character.*", log)


def paper_tables(content):
    items = (item for section in content.sections for item in section.items)
    return {item.name: item for item in items if isinstance(item, PaperTable)}


def cells_of(table):
    """A table's texts by block, row and heading."""
    return {tuple(place): cell.text + cell.note for *place, cell in table.entries if cell}
