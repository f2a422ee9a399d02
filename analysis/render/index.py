"""Records which files a report wrote, so that no other file is ever removed."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from oodsweep.core.errors import InputError
from oodsweep.core.schema import digest_of
from oodsweep.core.storage.manifest import Manifest
from oodsweep.core.storage.store import write_atomically

REPORT_FILE = "report.html"
REPORT_INDEX = ".report-files.json"

_OURS = re.compile(r"(tables|figures)/[\w-]+\.(csv|tex|png|pdf)")

Entries = set[tuple[str, str]]
"""Names, each with the digest of what was written under it."""


def replace_files(folder: Path, files: Mapping[str, bytes], index_name: str) -> list[str]:
    """Write the files, and remove those that an earlier call wrote and this one does not.

    A file whose content is not what was written may hold the user's work. It stays, and its name
    is returned by every call until it is gone.
    """
    index = folder / index_name
    earlier = _read_index(index) or (_linked(folder) if index_name == REPORT_INDEX else set())
    current = {(name, digest_of(data)) for name, data in files.items()}
    # Listed before they are written, so that an interruption leaves no file unaccounted for.
    write_atomically(index, json.dumps(sorted(earlier | current)).encode())
    outdated = {(name, digest) for name, digest in earlier if name not in files}
    for name, digest in outdated:
        with contextlib.suppress(OSError):
            if digest_of((folder / name).read_bytes()) == digest:
                (folder / name).unlink()
    for name, data in files.items():
        write_atomically(folder / name, data)
    left = {(name, digest) for name, digest in outdated if (folder / name).exists()}
    write_atomically(index, json.dumps(sorted(current | left)).encode())
    return sorted({name for name, _ in left})


def withdraw_outdated_report(folder: Path, manifest: Manifest) -> None:
    """Remove the report of another version of the study, before `manifest` replaces its own.

    A run may stop before it writes a report, and the old one would then pass for the new study's.
    """
    with contextlib.suppress(InputError):
        last = Manifest.load(folder)
        same_cells = {cell.name for cell in last.cells} == {cell.name for cell in manifest.cells}
        if same_cells and last.has_same_study(manifest):
            return
    if (folder / REPORT_INDEX).exists():
        replace_files(folder, {}, REPORT_INDEX)
        (folder / REPORT_FILE).unlink(missing_ok=True)


def _read_index(path: Path) -> Entries:
    """Read an index. One that is missing or damaged lists nothing, so nothing is removed."""
    try:
        entries = json.loads(path.read_bytes())
        return {(name, str(digest)) for name, digest in entries if _OURS.fullmatch(name)}
    except (OSError, ValueError, TypeError):
        return set()


def _linked(folder: Path) -> Entries:
    """Recover the index from the files that the page names, as `cp run/*` loses hidden files."""
    try:
        page = (folder / REPORT_FILE).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return set()
    links = re.findall(r' (?:href|data-file)="([^"]*)"(?: data-digest="(\w*)")?', page)
    return {(unquote(name), digest) for name, digest in links if _OURS.fullmatch(unquote(name))}
