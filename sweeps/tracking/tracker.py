"""Bringing MLflow in line with a run folder: a run for each cell, trial and detector setting.

We put nothing in MLflow that the manifest and the store lack, so it can be deleted and rebuilt.
Runs are found by their key tag and only differences are written, so repeating a sync is harmless.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from oodsweep.analysis.render.index import REPORT_FILE
from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated
from oodsweep.core.jobs.trials import TrialResult, result_file
from oodsweep.core.storage.live_curve import Curve, curve_file
from oodsweep.core.storage.manifest import CellRecord, TrialRecord
from oodsweep.sweeps.tracking import links, runs
from oodsweep.sweeps.tracking.connection import Connection
from oodsweep.sweeps.tracking.entries import CURVES, KEY_TAG, Entry
from oodsweep.sweeps.tracking.report_files import log_report, remove_copies
from oodsweep.sweeps.tracking.run_names import RunNames
from oodsweep.sweeps.tracking.scores import TestScores, parent_key
from oodsweep.sweeps.tracking.views import WINNERS, view_tags

_MOST_MEMBERS = 15
"""How many of an ensemble's members are linked, as a description may have 5,000 characters."""


class Tracker:
    """Works out what each MLflow run should hold, and has it written. `MlflowSync` calls it.

    Args:
        connection: The open experiment.
        run: The run folder.

    Attributes:
        held: What each of the study's runs holds, by its key.
        report_run: The ID of the run that has the report's files. Every other run links to it.
    """

    def __init__(self, connection: Connection, run: Run) -> None:
        self._names = RunNames(run.manifest)
        self.connection, self._experiment = connection, connection.experiment
        self.held = self._experiment.held
        files, report = connection.for_files, runs.report_entry()
        if report.key not in files.held:
            files.write([report])
        self.report_run = files.held[report.key].id
        self._report = links.run_path(files.id, self.report_run, f"/artifacts/{REPORT_FILE}")
        self._views = {"All winners": links.view_path(self._experiment.id, WINNERS)}
        held = files.held[report.key]
        report.tags |= self._description(held, {})
        files.write([replace(report, ended=held.ended or report.ended)])

    def begin(self, run: Run) -> None:
        """Retire the runs of cells that the study no longer has, and save its views."""
        cells = {cell.name for cell in run.manifest.cells} | {runs.REPORT_KEY}
        self._retire(key for key in self.held if cells.isdisjoint([key, key.rpartition("#")[0]]))
        self._save_views(run)

    def add(
        self, run: Run, cells: Sequence[CellRecord], scores: TestScores, *, live: bool = True
    ) -> None:
        """Write the runs of some cells, of their trials and of their detectors' settings.

        Args:
            run: The run folder, from whose store results are read.
            cells: The cells as they are now, which may be ahead of the manifest.
            scores: The test scores of those that are done.
            live: Whether trials that are under way are written too, with their losses so far.
        """
        for cell in cells:
            trials = self._trials(run, cell, scores, live)
            if not trials and cell.state == "pending":
                continue
            parent = runs.cell_entry(run, cell, trials, scores.cells.get(cell.name, {}))
            self._experiment.write([self._completed(parent, self._names.of_cell(cell))])
            for entry in trials:
                entry.tags[runs.PARENT_TAG] = self.held[cell.name].id
            self._experiment.write(trials)
        self._experiment.write(self._settings(run, cells, scores))

    def finish(self, run: Run, scores: TestScores) -> None:
        """Write all that the manifest has, and the report's files. Leave no run open."""
        cells, self._names = run.manifest.cells, RunNames(run.manifest)
        self.add(run, cells, scores, live=False)
        current = {runs.setting_key(each.detector) for each in scores.settings}
        current |= {parent_key(each.detector) for each in scores.settings}
        current |= {cell.name for cell in cells}
        current |= {runs.trial_key(cell, trial) for cell in cells for trial in cell.trials}
        current |= {key for key, entry in self.held.items() if entry.id == self.report_run}
        self._retire(self.held.keys() - current)
        still_open = [entry for entry in self.held.values() if entry.status == "RUNNING"]
        self._experiment.write(replace(e, status="KILLED", ended=e.started) for e in still_open)
        self._save_views(run)
        remove_copies(self.connection, {each.id for each in self.held.values()} - {self.report_run})
        log_report(self.connection, self.report_run, run)
        self.connection.close()

    def _trials(self, run: Run, cell: CellRecord, scores: TestScores, live: bool) -> list[Entry]:
        entries, best = [], cell.best
        for trial in cell.trials:
            entry = self._trial(run, cell, trial, live)
            if entry is None:
                continue
            entry.tags |= {"current": "true", "winner": str(trial is best).lower()}
            if trial is best:
                entry.scores |= scores.cells.get(cell.name, {})
                entry.inputs = runs.inputs_of(run.manifest, cell, tested=True)
            entries.append(self._completed(entry, self._names.of_trial(cell, trial), CURVES))
        return entries

    def _trial(self, run: Run, cell: CellRecord, trial: TrialRecord, live: bool) -> Entry | None:
        """A trial's run, without the points that it has already. None if nothing is stored yet."""
        held = self.held.get(runs.trial_key(cell, trial))
        work: TrialResult | Curve | None
        if trial.state == "running":
            work = run.store.read_record(curve_file(trial.key), Curve) if live else None
        elif held and _holds_result(held, trial):  # This spares the store a read.
            return replace(
                held, tags={KEY_TAG: held.key}, scores={"seconds": held.scores["seconds"]}
            )
        else:
            work = run.store.read_record(result_file(trial.key), TrialResult)
            work = work if work and work.state == trial.state else None
        if work is None:
            return None
        entry = runs.trial_entry(run.manifest, cell, trial, work)
        for name, curve in entry.curves.items() if held else []:
            logged = self._experiment.steps(entry.key, name)
            entry.curves[name] = {step: v for step, v in curve.items() if step not in logged}
        return entry

    def _settings(
        self, run: Run, cells: Sequence[CellRecord], scores: TestScores
    ) -> Iterator[Entry]:
        """The runs of detectors' settings. Each must be written before the next is asked for.

        An ensemble comes after its members and its parent, because it needs their runs' IDs.
        """
        by_name = {cell.name: cell for cell in cells}
        inputs = {cell.name: runs.inputs_of(run.manifest, cell, tested=True) for cell in cells}
        selected = [each.detector for each in scores.settings if each.detector.selected]
        for setting in sorted(scores.settings, key=lambda each: each.detector.cell is None):
            detector, parent = setting.detector, parent_key(setting.detector)
            used = sorted({term.cell for term in detector.terms})
            entry = runs.setting_entry(setting, by_name[used[0]], [self.held[n] for n in used])
            entry.inputs, members = inputs[used[0]], {}
            if detector.cell is None:
                above = runs.ensembles_parent(detector, entry, scores.cells.get(parent, {}))
                yield self._completed(above, self._names.of_ensembles_parent(detector))
                members = self._member_links(detector, selected)
            entry.tags[runs.PARENT_TAG] = self.held[parent].id
            yield self._completed(entry, self._names.of_setting(detector), more_links=members)

    def _member_links(self, ensemble: Calibrated, selected: list[Calibrated]) -> dict[str, str]:
        """The addresses of the members that have a weight, by their text, the heaviest first."""
        rivals = {
            (each.model, each.detector): each
            for each in selected
            if (each.id, each.size, each.seed) == (ensemble.id, ensemble.size, ensemble.seed)
        }
        members = sorted(
            (each for each in ensemble.members if each.weight), key=lambda m: -m.weight
        )
        found = {}
        for member in members[:_MOST_MEMBERS]:
            held = self.held[runs.setting_key(rivals[member.model, member.detector])]
            text = f"Member {member.model} {member.detector}, weight {member.weight:.2f}"
            found[text] = links.run_path(self._experiment.id, held.id)
        return found

    def _description(self, held: Entry, more_links: Mapping[str, str]) -> dict[str, str]:
        """The tag of a run's description, with its links brought up to date."""
        line = links.links_text(self._report, {**self._views, **more_links})
        written = held.tags.get(links.DESCRIPTION_TAG, "")
        return {links.DESCRIPTION_TAG: links.with_links(written, line)}

    def _completed(
        self,
        entry: Entry,
        name: str,
        spared: Sequence[str] = (),
        more_links: Mapping[str, str] | None = None,
    ) -> Entry:
        """The entry with its name and its links, and with its outdated metrics withdrawn.

        MLflow cannot delete a metric, so one that the run holds and the entry lacks gets NaN as its
        last value, unless it is among `spared`.
        """
        held = self.held.get(entry.key, entry)
        entry.tags |= self._description(held, more_links or {})
        is_winner = "true" in (entry.tags.get("winner"), entry.tags.get("selected"))
        if is_winner and not self.connection.has_moved:  # Its files would go to the old place.
            entry.files = {links.LINKS_FILE: links.links_text(self._report, self._views)}
        outdated = {metric: math.nan for metric in held.scores if metric not in spared}
        return replace(runs.named(entry, name), scores=outdated | entry.scores)

    def _save_views(self, run: Run) -> None:
        current = (each for each in self.held.values() if each.tags.get("current") == "true")
        longest_name = max((len(each.name) for each in current), default=0)
        self.connection.tag_experiment(view_tags(run, longest_name))

    def _retire(self, keys: Iterable[str]) -> None:
        """Mark runs as no longer part of the study, which takes them out of the saved views."""
        for held in [self.held[key] for key in keys]:
            flags = held.tags.keys() & {"current", "winner", "selected"}
            tags = held.tags | dict.fromkeys(flags, "false") | self._description(held, {})
            self._experiment.write([replace(held, tags=tags)])


def _holds_result(held: Entry, trial: TrialRecord) -> bool:
    """Whether the run is complete, and of this result: a repeated trial differs in seconds."""
    same = held.scores.get("seconds") == trial.seconds and held.tags.get("state") == trial.state
    return same and held.status != "RUNNING" and bool(held.inputs)
