"""The `oodsweep` command, and those of its subcommands that work on studies and run folders.

`oodsweep.run` and the like are imported on first use, as is all else that is slow to import, so
that `--help` answers at once.
"""

import gc
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import oodsweep
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.sweeps.cli import (
    check_command,
    data_command,
    init_command,
    model_commands,
    registry_commands,
    traffic_commands,
)
from oodsweep.sweeps.cli.printing import counted, duration, say
from oodsweep.sweeps.cli.stopping import stoppable
from oodsweep.sweeps.credentials import redacted, without_environment_secrets

app = typer.Typer(
    help="Hyperparameter sweeps for out-of-distribution studies of language models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Study = Annotated[str, typer.Argument(help="A study file, or the name of a shipped study.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path | None, typer.Option(help="The run folder.", show_default="runs/<name>")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as train.steps=100."),
]
StoreUri = Annotated[
    str | None,
    typer.Option(help="A shared folder or URI for stored work.", show_default="DIR/store"),
]
OptunaUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", envvar="OODSWEEP_OPTUNA", help="A database to use in place of optuna.db."
    ),
]
MlflowUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", envvar="OODSWEEP_MLFLOW", help="A server to use in place of mlflow.db."
    ),
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")]


@app.command()
def run(
    study: Study,
    out: Out = None,
    overrides: Overrides = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to join, in place of the embedded one.")
    ] = None,
    store: StoreUri = None,
    optuna: OptunaUrl = None,
    mlflow: MlflowUrl = None,
    retry_failed: RetryFailed = False,
) -> None:
    """Run a study, or resume it. Exits 0 only when every cell has a result."""
    started = time.monotonic()
    with stoppable("Finished trials are kept. Run the same command to resume."):
        from oodsweep.sweeps.cli.live import LiveProgress
        from oodsweep.sweeps.cli.summaries import ending, show_results

        results = oodsweep.run(
            study,
            out,
            overrides=_parsed(overrides),
            address=address,
            store=store,
            optuna=optuna,
            mlflow=mlflow,
            retry_failed=retry_failed,
            listener=LiveProgress(),
        )
    say(f"{ending(results)} in {duration(time.monotonic() - started)}.")
    show_results(results)
    raise typer.Exit(0 if results.complete else 1)


@app.command(context_settings={"allow_extra_args": True})  # An error must not quote them.
def submit(
    context: typer.Context,
    study: Study,
    address: Annotated[
        str, typer.Option(metavar="URL", help="The cluster's dashboard: http://127.0.0.1:8265.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="An absolute path on the head.")],
    overrides: Overrides = None,
    store: StoreUri = None,
    optuna: OptunaUrl = None,
    mlflow: MlflowUrl = None,
    retry_failed: RetryFailed = False,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable to pass on, as the hub's token always is."),
    ] = None,
    no_files: Annotated[
        bool, typer.Option("--no-files", help="Send no data or models: the head has these paths.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Do not follow the job's log.")] = False,
) -> None:
    """Run or resume a study as a Ray job, with the local code and data files."""
    if context.args:
        raise InputError("submit takes one study, and --env takes a variable's name alone.")

    job = oodsweep.submit(
        study,
        out,
        address=address,
        overrides=_parsed(overrides),
        store=store,
        optuna=optuna,
        mlflow=mlflow,
        retry_failed=retry_failed,
        env=env or [],
        with_files=not no_files,
    )
    for path in job.left:
        say(f"{path} is not on this machine, so it must be on the head.", "Not sent", "yellow")
    say(job.id, "Submitted", "bold")
    status = 0
    if not detach:
        try:
            raise typer.Exit(job.follow(lambda text: print(text, end="", flush=True)))
        except KeyboardInterrupt:
            status = 130
    target = f"--address {redacted(address, address)} {job.id}"
    say(f"The job goes on. Follow it with: ray job logs --follow {target}")
    say(f"Stop it with: ray job stop {target}")
    raise typer.Exit(status)


@app.command()
def fetch(
    store: Annotated[str, typer.Argument(help="The folder or URI that was given as --store.")],
    out: Annotated[Path, typer.Option(help="The run folder to make.")],
    run: Annotated[str | None, typer.Option(help="Which run, if several share the store.")] = None,
) -> None:
    """Make a run's report, tables and databases from its store alone."""
    from oodsweep.sweeps.cli.summaries import show_results

    show_results(oodsweep.fetch(store, out, run=run))


@app.command()
def plan(
    study: Study,
    out: Out = None,
    overrides: Overrides = None,
    store: StoreUri = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to estimate the time for.")
    ] = None,
    price: Annotated[
        float | None, typer.Option(help="Of an hour there, in place of budget.price.")
    ] = None,
) -> None:
    """Check a study, and show its trials, what is done, and the time, money and disk needed."""
    from oodsweep.sweeps.cli.summaries import show_preview

    keys = _parsed(overrides) | ({} if price is None else {"budget.price": price})
    show_preview(oodsweep.plan(study, out, overrides=keys, store=store, address=address))


@app.command()
def status(
    folder: Folder,
    traceback: Annotated[
        bool, typer.Option("--traceback", help="Show the tracebacks of failed trials.")
    ] = False,
) -> None:
    """Show progress and failures, also during a run."""
    from oodsweep.sweeps.cli.summaries import show_status

    show_status(folder)
    for cell in oodsweep.status(folder).to_dict("records") if traceback else []:
        if cell["traceback"]:
            say("\n{id} {model} {method} n={size} seed={seed}\n{traceback}".format(**cell))


@app.command()
def report(
    folder: Folder,
    width: Annotated[
        float | None,
        typer.Option(
            metavar="INCHES",
            help="The width of figures and LaTeX tables, such as 3.03 for a column of ACL.",
        ),
    ] = None,
    font_size: Annotated[float, typer.Option(metavar="POINTS", help="The size of their text.")] = 9,
    order: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A series or detector to put first. Repeat it for more."),
    ] = None,
) -> None:
    """Write the tables, figures and report again."""
    from oodsweep.sweeps.cli.summaries import show_results

    show_results(oodsweep.report(folder, width=width, font_size=font_size, order=order or ()))


@app.command()
def join(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
) -> None:
    """Copy several runs into one folder, and report on them together."""
    from oodsweep.sweeps.cli.summaries import show_results

    show_results(oodsweep.join(folders, out))


@app.command()
def clean(
    folder: Folder,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only name what would go.")] = False,
) -> None:
    """Free stored work that the current study does not use."""
    from rich.filesize import decimal

    freed = oodsweep.clean(folder, dry_run=dry_run)
    if dry_run and len(freed):
        say("\n".join(freed["file"]))
    size = decimal(int(freed["bytes"].sum()))
    say(f"{'Would free' if dry_run else 'Freed'} {size} in {counted(len(freed), 'file')}.")


@app.command()
def studies() -> None:
    """List the shipped studies."""
    from oodsweep.sweeps.config.shipped import shipped_studies
    from oodsweep.sweeps.config.yaml_reader import read_yaml

    found = shipped_studies()
    for name, path in found.items():
        description = read_yaml(path.read_text("utf-8"), name)["description"]
        say(f"{name:{max(map(len, found))}}  {description}")


app.add_typer(init_command.app)
app.add_typer(registry_commands.app)
app.add_typer(check_command.app)
app.add_typer(data_command.app)
app.add_typer(model_commands.app)
app.add_typer(traffic_commands.app)


def _parsed(overrides: list[str] | None) -> dict[str, Any]:
    from oodsweep.sweeps.config.loading import parse_overrides

    return parse_overrides(overrides or [])


def main() -> None:
    """The command's entry point. An error with a known cause is shown without a traceback."""
    gc.set_threshold(100_000)  # Or else collecting garbage takes a third of the start-up.
    try:
        app(prog_name="oodsweep")
    except (OodsweepError, OSError) as error:  # OSError: as when output goes to a full disk.
        say(without_environment_secrets(str(error)), "Error", "bold red", errors=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Or else it takes seconds at the exit.
