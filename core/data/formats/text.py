"""A file's text, which can be gone through several times without being held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

HEAD_CHARACTERS = 500_000


@dataclass(frozen=True)
class Text:
    pieces: Callable[[], Iterable[str]]
    """Gives the text afresh, cut anywhere."""

    @classmethod
    def of(cls, text: str) -> "Text":
        return cls(lambda: [text])

    @cached_property
    def head(self) -> str:
        """The start, from which formats and delimiters are told."""
        head = ""
        for piece in self.pieces():
            head += piece[: HEAD_CHARACTERS - len(head)]
            if len(head) == HEAD_CHARACTERS:
                break
        return head

    def blocks(self) -> Iterator[str]:
        """The text, cut only after LF, CRLF or CR."""
        waiting: list[str] = []
        for piece in self.pieces():
            if end := piece.rfind("\n") + 1 or piece.rfind("\r", 0, -1) + 1:
                yield "".join([*waiting, piece[:end]])
                waiting = []
            waiting.append(piece[end:])
        if rest := "".join(waiting):
            yield rest

    def lines(self) -> Iterator[str]:
        """Lines end at LF or CRLF, and at CR where most do: never at U+0085 or U+2028."""
        mostly_cr, rest = self.head.count("\r") > 2 * self.head.count("\n"), ""
        for block in self.blocks():
            block = block.replace("\r\n", "\n")
            *lines, rest = (rest + (block.replace("\r", "\n") if mostly_cr else block)).split("\n")
            yield from lines
        if rest:
            yield rest

    def after(self, count: int) -> "Text":
        """Without its first characters, which are on its first line."""
        return Text(lambda: (x if n else x[count:] for n, x in enumerate(self.blocks())))

    def __contains__(self, part: str) -> bool:
        return any(part in block for block in self.blocks())
