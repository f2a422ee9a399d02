"""The `init` command, which writes a study file to start from."""

from pathlib import Path
from typing import Annotated, Any

import typer

from oodsweep.core.errors import InputError
from oodsweep.sweeps.cli.printing import say, warn
from oodsweep.sweeps.cli.reading_options import entry_keys, reads_a_file

app = typer.Typer()
_GROUP = "For `robustness`: groups, of which the worst is scored."
_LEAVE_OUT = "For `robustness`: domains, of which each is left out in turn."
_DATE = "For `robustness`: dates, to train on the past."


@app.command()
@reads_a_file("label", "labels", "classes")
def init(
    name: Annotated[str, typer.Argument(help="A shipped study, `intents` or `robustness`.")],
    to: Annotated[Path | None, typer.Option(help="Where to.", show_default="NAME.yaml")] = None,
    train: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Labelled texts. Several are joined.")
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="FILE", show_default="a fifth of --train")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A sentence encoder.", show_default="by the texts' language")
    ] = None,
    unknown: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label for texts to reject.")
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help=_GROUP)] = None,
    leave_out: Annotated[str | None, typer.Option(metavar="COLUMN", help=_LEAVE_OUT)] = None,
    date: Annotated[str | None, typer.Option(metavar="COLUMN", help=_DATE)] = None,
    **reading: Any,
) -> None:
    """Copy a shipped study out, or write one for your data: `intents` or `robustness`."""
    from oodsweep.sweeps.config.shipped import copy_study, write_study

    entry = entry_keys(reading) | ({"unknown": unknown} if unknown else {})
    columns = {"group": group, "leave_out": leave_out, "date": date}
    columns = {key: column for key, column in columns.items() if column}
    if columns and name != "robustness":
        raise InputError("--group, --leave-out and --date are for `init robustness`.")
    if name not in ("intents", "robustness"):
        if entry or train or test or model:
            raise InputError(
                f"Only `init intents` and `init robustness` read data. Copy '{name}', and edit its "
                "`data`."
            )
        path = copy_study(name, to)
        return say(f"Wrote {path}. Edit it, then: oodsweep run {path}")
    if not train:
        raise InputError(f"`init {name}` needs --train, a file of texts with their labels.")
    from oodsweep.sweeps.config.intents import intents_study
    from oodsweep.sweeps.config.robustness import robustness_study

    folder = to if to and to.is_dir() else (to or Path()).parent
    study_of = intents_study if name == "intents" else robustness_study
    content, data = study_of(folder, train, test, entry | columns, model)
    warn(data.warnings, data.notes)
    path = write_study(name, content.encode(), to)
    return say(f"Wrote {path}. Next: oodsweep run {path}")
