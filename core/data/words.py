"""What counts as a word, in any script.

Chinese, Japanese, Thai and their like put no spaces between words, so each of their characters
counts as one, as in CMRC 2018 and MLQA. Text that only quotes such a script is split at its spaces.
"""

import regex

MARK = r"[\p{M}--[\u0300-\u036f\u20d0-\u20ff\ufe00-\ufe0f]]"
"""A combining mark that spells, as Hindi's vowel signs do: no accent, and no part of an emoji."""

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_UNSPACED = "".join(rf"\p{{{script}}}" for script in _SCRIPTS)
_CHARACTER = regex.compile(rf"[{_UNSPACED}]\p{{M}}*")
_WORD = regex.compile(rf"{_CHARACTER.pattern}|[^\s{_UNSPACED}]+")
_MARK = regex.compile(MARK, regex.VERSION1)


def is_unspaced(text: str) -> bool:
    """Whether the characters of scripts without spaces are at least as many as the other words."""
    if text.isascii() or not _CHARACTER.search(text):
        return False
    others = sum(not _CHARACTER.search(piece) for piece in text.split())
    return len(_CHARACTER.findall(text)) >= others


def has_marks(text: str) -> bool:
    return not text.isascii() and _MARK.search(text) is not None


def split_words(text: str) -> list[str]:
    return split_characters(text) if is_unspaced(text) else text.split()


def split_characters(text: str) -> list[str]:
    """Each character of a script without spaces, with its marks; and the words between them."""
    return _WORD.findall(text)
