"""Assembles the sections of a detection study's report."""

from oodsweep.analysis.content import (
    Content,
    Section,
    Summary,
    Table,
    frames_of,
    latex_section,
    repeats_section,
)
from oodsweep.analysis.detection import findings
from oodsweep.analysis.detection.comparison import comparison_section
from oodsweep.analysis.detection.decisions import decisions_section
from oodsweep.analysis.detection.distributions import distributions_section
from oodsweep.analysis.detection.feature_map import feature_map_section
from oodsweep.analysis.detection.generation import generation_section
from oodsweep.analysis.detection.latex_tables import latex_tables
from oodsweep.analysis.detection.losses import loss_table, losses_section
from oodsweep.analysis.detection.open_set import OpenSet
from oodsweep.analysis.detection.paper import paper_section
from oodsweep.analysis.detection.repeats import repeat_findings, repeats_table
from oodsweep.analysis.detection.restoration import restoration_section
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.detection.sensitivity import sensitivity_section
from oodsweep.analysis.detection.summary import summary
from oodsweep.analysis.detection.uncertainty import Uncertainty
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.paper_table import datasets_table
from oodsweep.analysis.run import Run


def detection_content(run: Run, layout: Layout = DEFAULT_LAYOUT) -> Content:
    """Run every analysis for which the run has outputs and something to compare."""
    results = DetectionResults(run, layout)
    names = [each.detector for each in results.selected]
    layout.check_order([*names, *(results.label(x.model, x.detector) for x in results.selected)])
    uncertainty, sections, first_screen = Uncertainty(results), [], Summary()
    repeats = repeats_table(results)
    if not results.table.empty:
        losses, open_set = loss_table(results), OpenSet(results)
        first_screen = summary(results, uncertainty, open_set)
        sections = [
            open_set.section(),
            comparison_section(results, uncertainty),
            repeats_section(repeats),
            paper_section(results),
            decisions_section(results),
            distributions_section(results),
            sensitivity_section(results, losses),
            losses_section(results, losses),
            restoration_section(results, losses),
            generation_section(results, losses),
            feature_map_section(results),
        ]
        tables = latex_tables(results, frames_of(sections))
        sections.append(latex_section([*tables, datasets_table(run.manifest)]))
    caption = "Every setting of every detector on every OOD set, for each seed."
    everything = Table("detection", results.table, caption, shown=False)
    sections.append(Section("All detection scores", items=[everything]))
    return Content(
        summary=first_screen,
        findings=[*findings.findings(results, uncertainty), *repeat_findings(results, repeats)],
        sections=[section for section in sections if section.items],
        warnings=list(findings.warnings(results)),
        headline=findings.headline(results),
    )
