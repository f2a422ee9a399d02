"""Writes any text so that LaTeX prints it, and says how wide it will be."""

import re

from anyascii import anyascii

from oodsweep.analysis.wrapping import character_width, printable

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        # At the start of a row, these would be read as arguments of the line break before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "→": r"$\rightarrow$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"$^\dagger$",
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
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|(?<=[`!?])(?=`)")
"""Between these characters, TeX would join two into one, as it does `--` into a dash."""
_BOLD = 1.15
"""How much wider a bold digit of Computer Modern is."""
_WIDENING = {5: 1.42, 6: 1.25, 7: 1.16, 8: 1.08, 9: 1.04}
"""How much wider its letters are in the designs for small sizes than in that for 10 points."""


def escape(text: str) -> str:
    """Make any text safe to typeset: nothing in it is read as a command."""
    return _BEYOND_PDFLATEX.sub(_for_each_engine, _escape_symbols(printable(text)))


def text_width(text: str, size: int, bold: bool = False) -> float:
    """Return the most that a text takes in Computer Modern, in points. Times is narrower."""
    widening = _WIDENING.get(size, 1.03) * (_BOLD if bold else 1)
    return size * widening * sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character.isascii():
        is_plain = character.isalnum() or character in " .,:;()[]/-+=*?!'"
        return (
            character_width(character, "cmr10") if is_plain else 0.4 if character == "_" else 0.85
        )
    if ord(character) in _ESCAPES:
        return 1.0 if character == "→" else 0.8
    return max(1.2 * (character in "…—"), 1.0, sum(map(_character_width, anyascii(character))))


def _escape_symbols(text: str) -> str:
    return _LIGATURE.sub("{}", text.translate(_ESCAPES))


def _for_each_engine(match: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX get the characters, and pdfLaTeX their spelling in Latin letters."""
    latin = _escape_symbols(anyascii(match[0])) or "?"
    return rf"\ifdefined\Umathcode {match[0]}\else{{}}{latin}\fi{{}}"
