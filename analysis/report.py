"""A run's tables, figures and `report.html`, from its manifest and stored outputs alone."""

from pathlib import Path

from oodsweep.analysis.content import Content
from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.pool import pool_runs
from oodsweep.analysis.render.files import render, write_files
from oodsweep.analysis.render.page import render_page
from oodsweep.analysis.run import Run
from oodsweep.analysis.search.content import search_content
from oodsweep.core.manifest import Manifest
from oodsweep.core.store import write_atomically

REPORT_FILE = "report.html"
OPTUNA_FILE = ".report-files.json"


def write_report(folder: str | Path) -> Content:
    """Write `tables/`, `figures/` and `report.html` for whatever has finished so far."""
    run = Run(folder)
    study, search = _study_content(run), search_content(run)
    content = Content(
        findings=[*_progress(run.manifest), *study.findings],
        sections=[*study.sections, *search.sections],
        warnings=list(dict.fromkeys([*run.manifest.warnings, *study.warnings, *search.warnings])),
        headline=study.headline,
    )
    rendered = render(content.sections)
    page = render_page(run.manifest, content, rendered)
    write_files(run.folder, rendered, OPTUNA_FILE)
    write_atomically(run.folder / REPORT_FILE, page)
    return content


def _study_content(run: Run) -> Content:
    if run.manifest.kind == "efficiency":
        return efficiency_content(pool_runs([run]))
    from oodsweep.analysis.detection.content import detection_content

    return detection_content(run)


def _progress(manifest: Manifest) -> list[str]:
    states = [cell.state for cell in manifest.cells]
    if states.count("done") == len(states):
        return []
    failed = f", and {states.count('failed')} failed" if "failed" in states else ""
    return [
        f"This run is incomplete: {states.count('done')} of {len(states)} cells have "
        f"results{failed}. "
        + (
            "Every number may still change."
            if "done" in states
            else "There is nothing to compare yet."
        )
    ]
