"""From a file's bytes to its text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.text import Source, Text

MAX_FILE_BYTES = 4 * 2**30
MAX_EXPANSION = 100
"""Of a compressed file, once it has given `FREE_BYTES`. Prose expands three- to sixfold."""
FREE_BYTES = 64 * 2**20
BLOCK_BYTES = 2**20
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")

_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_MOST_GUESSING_BLOCKS = 32
_SAMPLE = re.compile(r"[^\r\n]{0,20}[^\0-\x7f][^\r\n]{0,30}")
_STRAYS = "oodsweep.strays"


def _as_western(error: Any) -> tuple[str, int]:
    """Windows-1252 as browsers read it: its five unassigned bytes keep their Latin-1 meaning."""
    stray = error.object[error.start : error.start + 1]
    return stray.decode("cp1252", "ignore") or stray.decode("latin-1"), error.start + 1


codecs.register_error(_STRAYS, _as_western)


def open_bytes(path: Path, diagnostics: Diagnostics, *, hold: bool = True) -> Source:
    """The content of a file, decompressed and checked: held in memory, or read at each use."""
    source, held, size = partial(_unpacked, path, diagnostics), io.BytesIO(), 0
    for block in blocks(source):
        check_size(path.stat().st_size, size := size + len(block), diagnostics, held=hold)
        if hold:
            held.write(block)
    return partial(io.BytesIO, held.getvalue()) if hold else source


@contextmanager
def _unpacked(path: Path, diagnostics: Diagnostics) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            start = file.peek(10)
            opener = next((use for magic, use in _OPENERS.items() if re.match(magic, start)), None)
            yield opener(file) if opener else file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise diagnostics.error(f"the file cannot be read: {error}.") from None


def check_size(packed: int, size: int, diagnostics: Diagnostics, *, held: bool = True) -> None:
    """A pipe has no `packed` size to compare with."""
    if packed and size > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise diagnostics.error(
            f"the file expands to over {MAX_EXPANSION} times its size, as real data hardly does. "
            "If you trust it, unpack it, or save it as CSV."
        )
    if held and max(packed, size) > MAX_FILE_BYTES:
        raise diagnostics.error(f"the file holds more than {MAX_FILE_BYTES:,} bytes. Split it.")


def blocks(source: Source) -> Iterator[bytes]:
    with source() as file:
        while block := file.read(BLOCK_BYTES):
            yield block


def decode(source: Source, encoding: str | None, diagnostics: Diagnostics) -> Text:
    """The text in the given encoding, or else in the likeliest."""
    codec = (
        _known(encoding, source, diagnostics) if encoding else guess_encoding(source, diagnostics)
    )
    errors = _STRAYS if not encoding and codec.lower().startswith("utf-8") else "strict"
    try:
        damaged = sum("\0" in piece for piece in codecs.iterdecode(blocks(source), codec, errors))
    except UnicodeError as error:
        near = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:30]
        raise diagnostics.error(
            f"the file is not valid {codec} near {near!r}. Set `encoding` to the right one."
        ) from None
    if damaged:
        diagnostics.warn("NUL characters are removed; the file may be damaged.")
    return Text(source, codec, errors)


def strays_in(source: Source) -> int | None:
    """How many bytes are not UTF-8; None if that is half of those beyond ASCII, or more."""
    decoder, high, stray = codecs.getincrementaldecoder("utf-8")("ignore"), 0, 0
    for block in blocks(source):
        high += len(block) - len(block.decode("ascii", "ignore"))
        stray += len(block) - len(decoder.decode(block).encode())
    return stray if 2 * stray < high or not high else None


def guess_encoding(source: Source, diagnostics: Diagnostics) -> str:
    """UTF-8, or else what chardet says.

    To chardet one stray byte rules UTF-8 out, which would garble every accent in the file.
    """
    stray, start = strays_in(source), next(blocks(source), b"")[:4096]
    if stray is not None and start.count(0) <= 4 + len(start) / 50:
        if stray:
            diagnostics.warn(f"the file is UTF-8 but for {stray:,} bytes, read as Windows-1252.")
        return "utf-8"

    import chardet

    telling = (block for block in blocks(source) if b"\0" in block or not block.isascii())
    content = b"".join(islice(telling, _MOST_GUESSING_BLOCKS))
    content = content.replace(b"\x1a", b" ")  # DOS's end mark would make a short file binary.
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(content, encoding_era=era, max_bytes=len(content), prefer_superset=True)
    if (encoding := found["encoding"]) is None:
        raise diagnostics.error(
            "this is not a text file. Save it as CSV, JSON Lines, xlsx or Parquet; or if it is "
            "text, set `encoding`."
        )
    text, shown = content.decode(encoding, "replace"), ""
    if first := re.search(r"[^\0-\x7f]", text):
        sample = _SAMPLE.findall(text, max(0, first.start() - 20), first.end() + 30)[0]
        shown = f", which gives '{sample.strip()}'"
    say = diagnostics.note if encoding.lower().startswith("utf") else diagnostics.warn
    say(f"not UTF-8, so read as {encoding}{shown}; `encoding` sets another.")
    return encoding


def _known(encoding: str, source: Source, diagnostics: Diagnostics) -> str:
    try:
        b" ".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise diagnostics.error(f"`encoding` '{encoding}' is not a known encoding.") from None
    name = codecs.lookup(encoding).name
    marked = next(blocks(source), b"").startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"))
    return f"{name}-le" if name in ("utf-16", "utf-32") and not marked else encoding
