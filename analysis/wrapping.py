"""Measures text and breaks it into lines, for figures and for LaTeX tables."""

import re
from collections.abc import Callable
from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path


@cache
def character_width(character: str, family: str) -> float:
    """Return a character's width in a font that Matplotlib has, as a share of the font size.

    A character that the font lacks counts as a square, which a Chinese one is.
    """
    font = font_manager.FontProperties(family=[family], size=1)
    if not font_manager.get_font(font_manager.findfont(font)).get_char_index(ord(character)):
        return 1.0
    # Matplotlib measures ink, so the character stands between two others, to count its margins.
    with_it, without = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"0{character}0", "00")
    )
    return with_it - without


def printable(text: str) -> str:
    """Replace line breaks and other control characters with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def wrap(text: str, room: float, measure: Callable[[str], float]) -> list[str]:
    """Break a text into lines for which `measure` gives at most `room`.

    Lines end at a space where they can. A word that is too long for a line of its own is broken
    after `_`, `-` or `/`, and failing that anywhere.
    """
    pieces: list[str] = []
    for word in re.findall(r"[^ ]+ *", printable(text)):
        fits = measure(word.rstrip()) <= room
        for part in [word] if fits else re.split(r"(?<=[_/-])(?=[^ ])", word):
            pieces += [part] if measure(part.rstrip()) <= room else part
    lines = [""]
    for piece in pieces:
        if piece.strip() and lines[-1] and measure((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]
