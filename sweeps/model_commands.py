"""The commands that take a result away from a run: `export`, `predict` and `ui`."""

import typer

app = typer.Typer()
