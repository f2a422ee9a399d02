"""From a file's bytes to its text."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oodsweep.core.data.table import Remarks

MAX_FILE_BYTES = 4 * 2**30
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")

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


def read_bytes(path: Path, remarks: Remarks) -> bytes:
    """The content of a file, decompressed."""
    try:
        with path.open("rb") as file:
            start = file.peek(10)
            opener = next((use for magic, use in _OPENERS.items() if re.match(magic, start)), None)
            stream = opener(file) if opener else file
            blocks, size = [], path.stat().st_size if opener is None else 0
            while size <= MAX_FILE_BYTES and (block := stream.read(2**22)):
                blocks.append(block)
                size += len(block) if opener else 0
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise remarks.error(f"the file cannot be read: {error}.") from None
    if size > MAX_FILE_BYTES:
        raise remarks.error(f"the file holds more than {MAX_FILE_BYTES:,} bytes. Split it.")
    return b"".join(blocks)


def decode(content: bytes, encoding: str | None, remarks: Remarks) -> str:
    """The text, in the given encoding or else in Unicode or Windows-1252."""
    encoding = encoding or _wide_encoding(content)
    try:
        text = content.decode(encoding or "utf-8")
    except LookupError:
        raise remarks.error(f"`encoding` '{encoding}' is not a known encoding.") from None
    except UnicodeDecodeError as error:
        if encoding:
            raise remarks.error(
                f"byte {error.start:,} is not valid {encoding}. Set `encoding` to the right one."
            ) from None
        text = content.decode("latin-1") if _is_binary(content) else _western(content, remarks)
    if _is_binary(text[:4096].encode(errors="replace")):
        raise remarks.error("this is not a text file. Save it as CSV, JSON Lines, xlsx or Parquet.")
    if "\0" in text:
        remarks.warn("NUL characters are removed; the file may be damaged.")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\0", "")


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


def _western(content: bytes, remarks: Remarks) -> str:
    mixed = content.decode("utf-8", "surrogateescape")
    stray = len(content) - len(mixed.encode("utf-8", "ignore"))
    high = len(content) - len(mixed.encode("ascii", "ignore"))
    if high > 2 * stray:
        remarks.warn(f"the file is UTF-8 but for {stray:,} bytes, read as Windows-1252.")
        return _STRAY.sub(lambda byte: _WESTERN[ord(byte[0]) - 0xDC00], mixed)
    # Western text has its accents one or two at a time; other scripts have runs of such bytes.
    if sum(map(len, re.findall(rb"[\x80-\xff]{4,}", content))) > max(high / 3, 12):
        from charset_normalizer import from_bytes

        guess = from_bytes(content[:200_000]).best()
        hint = f", perhaps to {guess.encoding}" if guess else ""
        raise remarks.error(f"the file is neither UTF-8 nor Windows-1252. Set `encoding`{hint}.")
    remarks.note("not UTF-8, so read as Windows-1252; `encoding` sets another.")
    return codecs.charmap_decode(content, "strict", _WESTERN)[0]


def split_lines(text: str) -> list[str]:
    """Lines end at LF, CRLF or CR: never at U+0085, U+2028 or a form feed."""
    lines = text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]
