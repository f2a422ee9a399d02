"""Writes a run's tables, figures and `report.html` from its manifest and stored outputs."""

from dataclasses import replace
from pathlib import Path

from oodsweep.analysis.content import Content, Summary, Table
from oodsweep.analysis.fonts import spelled
from oodsweep.analysis.hardware import mixture_warnings
from oodsweep.analysis.kinds import kind_of
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.prose import listed
from oodsweep.analysis.render.files import render, write_files
from oodsweep.analysis.render.index import REPORT_FILE, REPORT_INDEX
from oodsweep.analysis.render.page import render_page
from oodsweep.analysis.run import Run
from oodsweep.analysis.search.content import search_content
from oodsweep.core.storage.manifest import Manifest
from oodsweep.core.storage.store import write_atomically


def write_report(folder: str | Path, layout: Layout = DEFAULT_LAYOUT) -> Content:
    """Write `tables/`, `figures/` and `report.html` for whatever has finished so far.

    The driver calls it at the end of a run, and so does `oodsweep report`.

    Args:
        folder: The run folder.
        layout: The width, font size and order of the figures and the LaTeX tables.

    Returns:
        What was written, from which the terminal takes its closing table and warnings.
    """
    run = Run(folder)
    manifest = run.manifest
    study, search = kind_of(run).content(run, layout), search_content(run, layout)
    warnings = [*manifest.warnings, *study.warnings, *search.warnings]
    warnings += [*mixture_warnings(manifest.cells), *_without_font(manifest)]
    content = Content(
        summary=_summary(manifest, study),
        findings=[*_progress(manifest), *study.findings],
        sections=[*study.sections, *search.sections],
        warnings=list(dict.fromkeys(warnings)),
        headline=study.headline,
    )
    for item in (item for section in content.sections for item in section.items):
        if isinstance(item, Table):
            item.frame.attrs["decimals"] = study.decimals
    rendered = render(content.sections, layout)
    content.warnings += write_files(run.folder, rendered, REPORT_INDEX)
    write_atomically(run.folder / REPORT_FILE, render_page(manifest, content, rendered))
    return content


def _summary(manifest: Manifest, study: Content) -> Summary:
    """Return the study's own summary, preceded by what is unfinished or has failed."""
    states = {cell.state for cell in manifest.cells}
    steps = {
        "pending": "Run the same command again to finish the study.",
        "failed": "See Failures below; `--retry-failed` runs those trials again.",
    }
    return replace(
        study.summary,
        answer=[*_progress(manifest), *(study.summary.answer or study.findings[:1])],
        next_steps=[*(steps[s] for s in steps if s in states), *study.summary.next_steps],
    )


def _without_font(manifest: Manifest) -> list[str]:
    """Warn of names that figures spell in Latin letters for lack of a font."""
    names = [name for cell in manifest.cells for name in (cell.id, cell.series)]
    names += [pairing.ood for pairing in manifest.pairings]
    lacking = [f"{name} as {spelled(name)}" for name in names if spelled(name) != name]
    return [
        f"Figures spell {listed(lacking)}, as no installed font has the characters. Install one, "
        "such as Noto Sans CJK (`fonts-noto-cjk`), and run `oodsweep report` again."
    ] * bool(lacking)


def _progress(manifest: Manifest) -> list[str]:
    """Say how many cells have results, unless all do."""
    states = [cell.state for cell in manifest.cells]
    if states.count("done") == len(states):
        return []
    failed = f", and {states.count('failed')} failed" if "failed" in states else ""
    done = states.count("done")
    outlook = "Every number may still change." if done else "There is nothing to compare yet."
    return [
        f"This run is incomplete: {done} of {len(states)} cells have results{failed}. {outlook}"
    ]
