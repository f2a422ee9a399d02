"""From a file's bytes to its text."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.text import Text

MAX_FILE_BYTES = 4 * 2**30
BLOCK_BYTES = 2**20
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
Blocks = Callable[[], Iterable[bytes]]

_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Windows-1252 as browsers read it: its five unassigned bytes keep their Latin-1 meaning.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_CONTROL = re.compile(rb"[\x00-\x07\x0e-\x19]")
_STRAY = re.compile("[\udc80-\udcff]")


def byte_blocks(path: Path, diagnostics: Diagnostics) -> Iterator[bytes]:
    """The content of a file, decompressed."""
    try:
        with path.open("rb") as file:
            start = file.peek(10)
            opener = next((use for magic, use in _OPENERS.items() if re.match(magic, start)), None)
            stream = opener(file) if opener else file
            while block := stream.read(BLOCK_BYTES):
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise diagnostics.error(f"the file cannot be read: {error}.") from None


def read_bytes(path: Path, diagnostics: Diagnostics) -> bytes:
    blocks, size = [], 0
    for block in byte_blocks(path, diagnostics):
        blocks.append(block)
        size += len(block)
        if max(size, path.stat().st_size) > MAX_FILE_BYTES:
            raise diagnostics.error(f"the file holds more than {MAX_FILE_BYTES:,} bytes. Split it.")
    return b"".join(blocks)


def decode(content: bytes, encoding: str | None, diagnostics: Diagnostics) -> str:
    return "".join(decode_blocks(lambda: [content], encoding, diagnostics).pieces())


def decode_blocks(blocks: Blocks, encoding: str | None, diagnostics: Diagnostics) -> Text:
    """The text, in the given encoding or else in Unicode or Windows-1252."""
    start = next(iter(blocks()), b"")[:4096]
    encoding = _known(encoding, start, diagnostics) if encoding else _wide_encoding(start)
    codec, errors = encoding or "utf-8", "strict"
    try:
        damaged = sum("\0" in piece for piece in _decoded(blocks, codec, errors))
    except UnicodeDecodeError as error:
        if encoding:
            raise diagnostics.error(
                f"byte {error.start:,} is not valid {encoding}. Set `encoding` to the right one."
            ) from None
        codec = "latin-1" if _is_binary(start) else _western(blocks, diagnostics)
        errors, damaged = "surrogateescape", any(b"\0" in block for block in blocks())
    if _is_binary(next(_decoded(blocks, codec, errors))[:4096].encode(errors="replace")):
        raise diagnostics.error(
            "this is not a text file. Save it as CSV, JSON Lines, xlsx or Parquet."
        )
    if damaged:
        diagnostics.warn("NUL characters are removed; the file may be damaged.")

    def pieces() -> Iterator[str]:
        decoded = filter(None, _decoded(blocks, codec, errors))
        last = next(decoded, "").lstrip("\ufeff")
        for piece in decoded:
            yield last.replace("\0", "")
            last = piece
        yield last.removesuffix("\x1a").replace("\0", "")

    return Text(pieces)


def _decoded(blocks: Blocks, codec: str, errors: str) -> Iterator[str]:
    """Bytes that `errors` lets through are read as Windows-1252."""
    decoder, position = codecs.getincrementaldecoder(codec)(errors), 0
    for block in chain(blocks(), [b""]):
        position += len(block)
        try:
            piece = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            error.start += position - len(error.object)
            raise
        yield piece if errors == "strict" else _STRAY.sub(_western_character, piece)


def _western_character(stray: re.Match[str]) -> str:
    return _WESTERN[ord(stray[0]) - 0xDC00]


def _known(encoding: str, start: bytes, diagnostics: Diagnostics) -> str:
    try:
        b" ".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise diagnostics.error(f"`encoding` '{encoding}' is not a known encoding.") from None
    name = codecs.lookup(encoding).name
    unmarked = name in ("utf-16", "utf-32") and not start.startswith(tuple(_MARKS))
    return f"{name}-le" if unmarked else encoding


def _is_binary(content: bytes) -> bool:
    start = content[:4096]
    return start.startswith(b"%PDF-") or len(_CONTROL.findall(start)) > 4 + len(start) / 50


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:4096:2], content[1:4096:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    return None


def _western(blocks: Blocks, diagnostics: Diagnostics) -> str:
    """The codec for a file that is not all UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    stray = high = runs = 0
    for block in blocks():
        stray += len(block) - len(decoder.decode(block).encode())
        high += len(block) - len(block.decode("ascii", "ignore"))
        runs += sum(map(len, re.findall(rb"[\x80-\xff]{4,}", block)))
    if high > 2 * stray:
        diagnostics.warn(f"the file is UTF-8 but for {stray:,} bytes, read as Windows-1252.")
        return "utf-8"
    # Western text has its accents one or two at a time; other scripts have runs of such bytes.
    if runs > max(high / 3, 12):
        from charset_normalizer import from_bytes

        guess = from_bytes(next(iter(blocks()))[:200_000]).best()
        hint = f", perhaps to {guess.encoding}" if guess else ""
        raise diagnostics.error(
            f"the file is neither UTF-8 nor Windows-1252. Set `encoding`{hint}."
        )
    diagnostics.note("not UTF-8, so read as Windows-1252; `encoding` sets another.")
    return "cp1252"
