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
    pair: Annotated[str | None, typer.Option(help="The second text, or the context.")] = None,
    label: Annotated[str | None, typer.Option(help="The label column.")] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD[=NEW]", help="A label to keep, or to rename. Others are dropped."
        ),
    ] = None,
    group: Annotated[str | None, typer.Option(help="A column to break scores down by.")] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", help="table, json, lines, labelled_lines, documents.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1251.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The character between columns.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether row 1 names the columns.")] = None,
    quoting: Annotated[bool | None, typer.Option(help="Whether quotes enclose fields.")] = None,
    quote: Annotated[
        str | None, typer.Option(metavar="CHARACTER", help='What quotes a field, if not ".')
    ] = None,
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
