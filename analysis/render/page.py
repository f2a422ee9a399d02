"""Renders `report.html`: one file, with its figures, tables, style and script inside."""

import base64
import json
import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml
from markupsafe import Markup, escape

from oodsweep.analysis.audit import LEGEND, audit_table
from oodsweep.analysis.content import Content, Plot
from oodsweep.analysis.paper_table import PaperTable
from oodsweep.analysis.render.files import Rendered
from oodsweep.analysis.render.values import exact, informative, is_numeric, plain_values, rounded
from oodsweep.core.schema import digest_of
from oodsweep.core.storage.manifest import Manifest

MOST_ROWS = 2000
"""The further rows of a longer table are shown on request, so that the page opens quickly."""


def render_page(manifest: Manifest, content: Content, rendered: list[list[Rendered]]) -> bytes:
    """Fill the template `page.html`. `rendered` has the files of each section of `content`."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment.filters["with_code"] = _with_code
    plots = (one for part in rendered for one in part if isinstance(one.item, Plot))
    leading = next((one for one in plots if one.item.name == content.summary.figure), None)
    cells = manifest.cells
    models = sorted({(c.model, c.checkpoint, c.revision or "") for c in cells if c.checkpoint})
    splits = audit_table(manifest).assign(digest=[x.digest for x in manifest.splits.values()])
    page = environment.get_template("page.html").render(
        manifest=manifest,
        content=content,
        summary=content.summary,
        figure=_item(leading) if leading else None,
        done=sum(cell.state == "done" for cell in cells),
        trials=sum(len(cell.trials) for cell in cells),
        sections=[
            (section, list(map(_item, part)))
            for section, part in zip(content.sections, rendered, strict=True)
        ],
        failures=_failures(manifest),
        splits=_grid(splits.drop(columns=["example", "digest"])),
        examples=_grid(splits[["split", "example", "digest"]]),
        legend=LEGEND,
        models=_grid(pd.DataFrame(models, columns=["model", "checkpoint", "revision"])),
        versions=_grid(
            pd.DataFrame(sorted(manifest.versions.items()), columns=["package", "version"])
        ),
        study=yaml.safe_dump(manifest.study, sort_keys=False, allow_unicode=True),
    )
    return page.encode(errors="replace")


def _with_code(text: str) -> Markup:
    """Escape a text, and mark up what stands between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _item(rendered: Rendered) -> dict[str, Any]:
    """Prepare a table or figure for the template."""
    item, (first, *_) = rendered.item, rendered.files.values()
    files = [
        # The PNG is the picture that the page shows, and is not stored twice.
        (name, digest_of(data), None if name.endswith(".png") else _packed(data))
        for name, data in rendered.files.items()
    ]
    view: dict[str, Any] = {"caption": item.caption, "files": files}
    if isinstance(item, Plot):
        width = round(item.figure.get_figwidth() * 112)
        return view | {"kind": "figure", "png": base64.b64encode(first).decode(), "width": width}
    if isinstance(item, PaperTable):
        return view | {"kind": "latex", "source": b"\n".join(rendered.files.values()).decode()}
    columns = dict.fromkeys([*item.leading, *item.frame])
    grid = _grid(item.frame[[name for name in columns if name not in item.csv_only]])
    return view | {"kind": "table" if item.shown else "folded", "grid": grid}


def _grid(frame: pd.DataFrame) -> dict[str, Any]:
    """Prepare a table: each cell is its text and, for a number, the exact value to sort by."""
    headers, columns, characters = [], [], 0
    shown, shared = informative(frame)
    for name, column in shown.items():
        numeric = is_numeric(column)
        keys = [exact(value) if numeric else None for value in plain_values(column)]
        headers.append((str(name), numeric))
        texts = rounded(column)
        columns.append(zip(texts, keys, strict=True))
        # In print, headings wrap at `_`, and texts of over 12 characters wrap anywhere.
        unbroken = [*str(name).replace("_", "_ ").split(), *(text[:12] for text in texts)]
        characters += max(map(len, unbroken)) + 1
    rows = list(zip(*columns, strict=True))
    rest = _packed(json.dumps(rows[MOST_ROWS:]).encode()) if len(rows) > MOST_ROWS else None
    grid = {"headers": headers, "rows": rows[:MOST_ROWS], "rest": rest}
    return grid | {"total": len(frame), "shared": shared, "characters": characters}


def _packed(data: bytes) -> str:
    """Compress data into text that `unpack` in `page.js` reads."""
    return base64.b64encode(zlib.compress(data)).decode()


def _failures(manifest: Manifest) -> dict[str, list[str]]:
    """List the cells and trials that failed under each error."""
    places = defaultdict(list)
    for cell in manifest.cells:
        if cell.state == "failed":
            places[cell.error or "No cause was recorded."].append(cell.name)
        for trial in cell.trials:
            if trial.state == "failed":
                error = trial.error or "No cause was recorded."
                places[error].append(f"{cell.name}, trial {trial.number}")
    return places
