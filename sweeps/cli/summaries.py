"""Prints what `run`, `plan` and `status` say when they are done."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich.filesize import decimal

from oodsweep.analysis.audit import LEGEND
from oodsweep.sweeps import api
from oodsweep.sweeps.cli.printing import counted, duration, say, show_table, warn
from oodsweep.sweeps.run_folder.layout import is_running

if TYPE_CHECKING:
    from oodsweep.sweeps.scheduling.dry_run import Preview

_SERIES = ["id", "model", "method"]


def ending(results: api.Results) -> str:
    """Say how a run ended. If it returned with cells still to do, its budget was used up."""
    if results.complete:
        return "Finished"
    pending = (api.status(results.folder)["state"] == "pending").any()
    return "Stopped by its budget" if pending else "Finished with failures"


def show_results(results: api.Results) -> None:
    """Print a run's best models, answer, warnings and failures, and where its report is."""
    show_table(results.headline, floats=".1f")
    for sentence in results.answer:
        say(sentence)
    warn(results.warnings)
    _show_failures(api.status(results.folder))
    say(str(results.report), "Report", "bold")


def show_preview(preview: "Preview") -> None:
    """Print a plan: how the data was read, the work that is left, and what it will cost."""
    cells = preview.cells
    for note in preview.notes:
        say(note)
    audit = preview.audit
    if len(audit):
        facts = audit.drop(columns="example")
        show_table(facts.loc[:, (facts != "").any()], most=len(audit))
        say(LEGEND)
        show_table(audit[["split", "example"]], most=len(audit))
    totals = cells.groupby(_SERIES, sort=False).agg(
        sizes=("size", lambda sizes: ", ".join(map(str, sorted(set(sizes))))),
        cells=("size", "count"),
        trials=("trials", "sum"),
        done=("trials_done", "sum"),
        steps=("steps", lambda steps: f"{steps.sum():,}"),
        **{"time in jobs": ("seconds", lambda seconds: duration(seconds.sum()))},
        **{"memory a rank": ("memory", lambda needs: decimal(needs.max()) if needs.any() else "")},
    )
    if (cells["engine"] != "plain").any():
        totals["engine"] = cells.groupby(_SERIES, sort=False)["engine"].last()
    show_table(totals.reset_index())
    warn(preview.warnings)
    for message in preview.unchecked:
        say(message, "Not checked", "yellow")
    if preview.unchecked:
        say("The counts below leave out the cells that need these.")
    trials, done = cells["trials"].sum(), cells["trials_done"].sum()
    finished = (cells["next"] == "done").sum()
    say(f"{counted(len(cells), 'cell')}, of which {finished:,} done.")
    say(f"{counted(trials, 'trial')}, of which {done:,} done.")
    retrained = (cells["next"] == "retrain").sum()
    if retrained:
        say(f"{counted(retrained, 'winner')} will be trained again: s is new, or weights are gone.")
    scored = (cells["next"] == "score").sum()
    if scored:
        say(f"{counted(scored, 'cell')} will be scored without training.")
    failed = (cells["next"] == "failed").sum()
    if failed:
        say(f"{counted(failed, 'cell')} failed before, and will stay so without --retry-failed.")
    say(f"Disk: about {decimal(int(cells['disk'].sum()))} more, for the winners' weights.")
    _show_cost(preview)


def _show_cost(preview: "Preview") -> None:
    left, hardware = preview.forecast, preview.forecast.hardware
    if not left.seconds:
        return
    devices = counted(round(hardware.cpus), "core")
    if left.on_gpus:
        devices = counted(max(1, round(hardware.gpus)), "GPU")
    where = "" if left.on_gpus and not hardware.gpus else f"{hardware.name}'s "
    steps = counted(sum(left.steps), "optimiser step")
    say(f"Time: about {duration(left.seconds)} for {steps}, on {where}{devices}.")
    most = preview.most
    if most.seconds > left.seconds:
        money = "" if most.money is None else f", at a cost of {most.money:,.2f}"
        say(
            "That is the least, as the run adds trials or seeds while it needs them. "
            f"The most is {duration(most.seconds)} for {sum(most.steps):,} steps{money}. "
            "`budget.trials` and `budget.hours` cap it."
        )
    if not left.timed:
        say("Some models could not be timed on this machine, so their speed is assumed.")
    if left.money is not None:
        say(f"Cost: about {left.money:,.2f}, at {left.price:g} an hour.")
    if preview.hours and (runs := math.ceil(left.seconds / 3600 / preview.hours)) > 1:
        say(f"With a budget of {preview.hours:g} hours, that takes about {runs:,} runs.")


def show_status(folder: Path) -> None:
    """Print how far a run has come, by series."""
    cells = api.status(folder)
    done = (cells["state"] == "done").sum()
    ended = cells[["complete", "pruned", "failed"]].to_numpy().sum()
    state = "Finished" if done == len(cells) else "Finished with failures"
    if is_running(folder):
        state = "Running"
    elif (cells["state"] == "pending").any():
        state = "Stopped (run the same command to resume)"
    say(f"{done}/{len(cells)} cells, {ended}/{cells['trials'].sum()} trials", state, "bold")
    totals = cells.assign(cells=1, done=cells["state"] == "done").groupby(_SERIES, sort=False)
    counts = ["cells", "done", "trials", "complete", "pruned", "failed"]
    show_table(totals[counts].sum().reset_index())
    _show_failures(cells)


def _show_failures(cells: pd.DataFrame) -> None:
    """Print the errors of the first ten cells that have any."""
    faulty = cells[cells["error"] != ""]
    for cell in faulty.head(10).to_dict("records"):
        what = "no result" if cell["state"] == "failed" else f"{counted(cell['failed'], 'trial')}"
        where = "{id} {model} {method} n={size} seed={seed}".format(**cell)
        say(f"{where}, {what}: {cell['error']}", "Failed", "red")
    if len(faulty) > 10:
        say(f"... and failures in {counted(len(faulty) - 10, 'more cell')}, listed in the report.")
    if cells["failed"].any():
        say("Add --retry-failed to run failed trials again.")
