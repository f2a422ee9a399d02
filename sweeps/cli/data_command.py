"""The `data` command."""

from typing import Annotated

import typer

from oodsweep.sweeps.cli import reading_options as reading

app = typer.Typer()


@app.command()
def data(
    path: Annotated[str, typer.Argument(help="A file, a folder or a glob.")],
    text: reading.Text = None,
    pair: reading.Pair = None,
    label: reading.Label = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD[=NEW]", help="A label to keep, or to rename. Others are dropped."
        ),
    ] = None,
    group: Annotated[str | None, typer.Option(help="A column to break scores down by.")] = None,
    file_format: reading.Format = None,
    encoding: reading.Encoding = None,
    delimiter: reading.Delimiter = None,
    header: reading.Header = None,
    quoting: reading.Quoting = None,
    quote: reading.Quote = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how a data file is read. The options are the keys of a study's data entry."""
    from oodsweep.core.data.summary import summarise
    from oodsweep.sweeps.cli.data_summary import show_data

    renames = {item.partition("=")[0]: item.partition("=")[2] or item for item in labels or []}
    summary = summarise(
        path,
        text=text,
        pair=pair,
        label=label,
        labels=renames or None,
        group=group,
        format=file_format,
        encoding=encoding,
        delimiter=delimiter,
        header=header,
        quoting=quoting,
        quote=quote,
    )
    print(summary.model_dump_json(indent=2)) if as_json else show_data(summary)
