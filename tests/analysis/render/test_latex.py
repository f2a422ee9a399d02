import re
import string

import numpy as np
import pytest

from oodsweep.analysis.layout import Layout
from oodsweep.analysis.paper_table import Cell, PaperTable, score
from oodsweep.analysis.render.latex import to_latex
from oodsweep.analysis.render.latex_text import escape
from oodsweep.analysis.scale import Scale
from support.latex import compiled, needs_pdflatex, overflows

AWKWARD = [
    string.punctuation,
    "[a]",
    "*",
    "情感・データ" * 4,
    "Świetny «ą» þ",
    "a→b ±β≥γ",
    "😀\u200b",
]
AWKWARD += ["".join(map(chr, range(start, start + 32))) for start in range(0xA0, 0x180, 32)]
AWKWARD += [
    "–—…‘’“”" * 5,
    "＄＆＃｛＼",
    "W" * 60,
    "%&@_" * 12,
    "Щёлково Ελλάδα عربي",
    "\\end{tabular}\n",
]
AWKWARD += ["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 linear_probe"]


def table_of(rows, headings, blocks=("",)):
    random = np.random.default_rng(0)
    entries = [
        (block, row, heading, score(random.uniform(-100, 100), random.uniform(0, 20)))
        for block in blocks
        for row in rows
        for heading in headings
    ]
    return PaperTable("scores", "見出し\n\\stop 100%", "Method", entries)


def lines_of(*entries):
    [file] = to_latex(PaperTable("scores", "Caption", "Method", list(entries)), Layout())
    return file.decode().splitlines()


def test_the_best_of_each_block_and_column_is_bold_and_means_that_print_alike_tie():
    errors = Scale(sign=-1, point=0.01)
    lines = lines_of(
        ("few", "a", "F1", score(70.04, 1.25)),
        ("few", "a", "RMSE", score(0.5, scale=errors)),
        ("few", "b", "F1", score(69.96)),
        ("few", "b", "RMSE", score(0.25, scale=errors)),
        ("few", "c", "F1", score(-3)),
        ("all", "alone", "F1", score(90)),
    )
    assert r"Method & F1 & RMSE \\" in lines
    assert r"a & \textbf{70.0}\aside{$\pm$1.2} & 0.500 \\" in lines
    assert r"b & \textbf{70.0} & \textbf{0.250} \\" in lines
    assert r"c & $-$3.0 & – \\" in lines
    assert r"alone & 90.0 & – \\" in lines


def test_empty_columns_go_and_a_set_named_like_a_heading_keeps_its_own():
    lines = lines_of(
        ("", "a", "Mean", Cell("1")), ("", "a", "gap", None), ("", "a", "Mean", Cell("2"))
    )
    assert {r"Method & Mean & Mean \\", r"a & 1 & 2 \\"} <= set(lines)


def test_text_stays_text():
    assert escape("[a] \\input{x} 5% $&#~^\nb--c?`") == (
        r"{[}a{]} \textbackslash{}input\{x\} 5\% \$\&\#"
        r"\textasciitilde{}\textasciicircum{} b-{}-c?{}`"
    )


def test_a_table_that_is_divided_keeps_every_cell_once():
    table = table_of([f"method {n}" for n in range(50)], string.ascii_lowercase, ("x", "y"))
    files = to_latex(table, Layout(3.03))
    assert f"Part {len(files)} of {len(files)}" in files[-1].decode()
    text = b"".join(files).decode().replace("$-$", "-")
    printed = re.findall(r"(-?\d+\.\d)\}?\\aside\{\$\\pm\$(\d+\.\d)\}", text)
    assert sorted(printed) == sorted((cell.text, cell.note[1:]) for *_, cell in table.entries)


@pytest.mark.slow
@needs_pdflatex
@pytest.mark.parametrize(
    ("width", "font_size"), [(None, 9), (3.03, 9), (3.03, 6), (2.0, 7), (3.03, 10.5), (6.3, 14)]
)
def test_any_names_and_any_number_of_them_fit_the_width_and_the_page(tmp_path, width, font_size):
    prose = [("set", "t = 5", "Text", Cell(f"a «b» {name} " * 3, is_prose=True)) for name in "W%"]
    interval = Cell("-100.0*", " [-1,000.0; +1,000.0]")
    tables = [
        table_of(AWKWARD, ["a", "b"]),
        table_of(["a", "b"], AWKWARD),
        table_of(["a", "b"], ["c"], AWKWARD),
        table_of([f"method {n}" for n in range(45)], [f"set {n}" for n in range(12)]),
        PaperTable("x", "", "Method", [("", AWKWARD[-1], name, interval) for name in "abc"]),
        *(PaperTable("x", "", "", [entry]) for entry in prose),
    ]
    files = [file for table in tables for file in to_latex(table, Layout(width, font_size))]
    assert overflows(compiled(tmp_path, files, f"{width}in" if width else "345pt")) == []


@pytest.mark.slow
@needs_pdflatex
def test_a_table_that_does_not_fit_is_noticed_unless_graphicx_shrinks_it(tmp_path):
    wide = to_latex(table_of("ab", "abcdefgh"), Layout(6.3))
    tall = [b"\n".join(to_latex(table_of(map(str, range(80)), "a"), Layout()))]
    assert "Overfull \\hbox" in overflows(compiled(tmp_path, wide, "3.03in"))[0]
    assert "Float too large" in overflows(compiled(tmp_path, tall))[0]
    assert overflows(compiled(tmp_path, wide, "3.03in", r"\usepackage{graphicx}")) == []


@pytest.mark.slow
@needs_pdflatex
def test_pdflatex_spells_other_scripts_in_latin_letters(tmp_path):
    log = compiled(tmp_path, to_latex(table_of(["情感"], "a"), Layout()), preamble=r"\showoutput")
    assert "QingGan" in "".join(re.findall(r"OT1/cmr/m/n/9 (.)\n", log))
