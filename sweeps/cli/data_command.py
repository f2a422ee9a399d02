"""The `data` command."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def data(
    path: Annotated[str, typer.Argument(help="A file, a folder or a glob.")],
    text: Annotated[
        list[str] | None, typer.Option(help="A text column, by name or number. Several are joined.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The label column.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how a data file is read."""
    from oodsweep.core.data.summary import summarise
    from oodsweep.sweeps.cli.data_summary import show_data

    summary = summarise(path, text=text or [], label=label)
    print(summary.model_dump_json(indent=2)) if as_json else show_data(summary)
