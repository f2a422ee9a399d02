"""A file's text, which can be gone through several times without being held whole."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import BinaryIO

HEAD_CHARACTERS = 500_000
Source = Callable[[], AbstractContextManager[BinaryIO]]
"""Opens a file's bytes afresh."""


@dataclass(frozen=True)
class Text:
    """Without a byte order mark, NULs, or the end mark of DOS."""

    source: Source
    codec: str = "utf-8"
    errors: str = "strict"

    @cached_property
    def head(self) -> str:
        """The start, from which formats and delimiters are told."""
        return self.read(HEAD_CHARACTERS)

    def read(self, characters: int = -1) -> str:
        with self.source() as raw, io.TextIOWrapper(raw, self.codec, self.errors, "") as file:
            return _cleaned(file.read(characters).lstrip("\ufeff"))

    def lines(self, newline: str | None = "") -> Iterator[str]:
        """With their ends. `newline` is that of `open`."""
        with self.source() as raw, io.TextIOWrapper(raw, self.codec, self.errors, newline) as file:
            yield from filter(None, map(_cleaned, chain([file.readline().lstrip("\ufeff")], file)))

    def stripped_lines(self) -> Iterator[str]:
        """Lines end at LF or CRLF, and at CR where most do: never at U+0085 or U+2028."""
        mostly_cr = self.head.count("\r") > 2 * self.head.count("\n")
        return map(str.strip, self.lines(None if mostly_cr else "\n"))


def _cleaned(text: str) -> str:
    return text.removesuffix("\x1a").replace("\0", "")
