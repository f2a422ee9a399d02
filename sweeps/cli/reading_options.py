"""The options that say how a data file is read: the keys of a study's data entry."""

from typing import Annotated

import typer

Text = Annotated[
    list[str] | None, typer.Option(help="A text column, by name or number. Several are joined.")
]
Pair = Annotated[str | None, typer.Option(help="The second text, or the context.")]
Label = Annotated[str | None, typer.Option(help="The label column.")]
Format = Annotated[
    str | None, typer.Option("--format", help="table, json, lines, labelled_lines, documents.")
]
Encoding = Annotated[str | None, typer.Option(help="Such as cp1251.")]
Delimiter = Annotated[str | None, typer.Option(help="The character between columns.")]
Header = Annotated[bool | None, typer.Option(help="Whether row 1 names the columns.")]
Quoting = Annotated[bool | None, typer.Option(help="Whether quotes enclose fields.")]
Quote = Annotated[
    str | None, typer.Option(metavar="CHARACTER", help='What quotes a field, if not ".')
]
