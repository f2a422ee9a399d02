"""Tables as LaTeX, for the `booktabs` package."""

import re
from collections.abc import Iterable

import pandas as pd
from anyascii import anyascii

from oodsweep.analysis.render.values import is_numeric, rounded

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as arguments of the line break before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "→": r"$\rightarrow$",
        "±": r"$\pm$",
        "−": "$-$",
        "β": r"$\beta$",
        "λ": r"$\lambda$",
        "γ": r"$\gamma$",
        "σ": r"$\sigma$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)
_BEYOND_PDFLATEX = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿ–—…‘’“”]+")
"""What pdfLaTeX may refuse without further packages."""


def escape(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return _BEYOND_PDFLATEX.sub(_for_each_engine, printable.translate(_ESCAPES))


def _for_each_engine(match: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX get the characters, and pdfLaTeX their spelling in Latin letters."""
    latin = anyascii(match[0]).translate(_ESCAPES) or "?"
    return rf"\ifdefined\Umathcode {match[0]}\else{{}}{latin}\fi{{}}"


def to_latex(frame: pd.DataFrame, caption: str) -> bytes:
    """A `tabular` to `\\input`, below its caption as a comment."""
    columns = [column for _, column in frame.items()]
    alignment = "".join("r" if is_numeric(column) else "l" for column in columns)
    lines = [
        f"% {escape(caption)}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _row(map(str, frame.columns)),
        r"\midrule",
        *map(_row, zip(*map(rounded, columns), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"
