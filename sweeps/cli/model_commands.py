"""The commands that take a result away from a run: `export`, `predict`, `calibrate` and `ui`."""

import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodsweep.sweeps.cli.printing import counted, say, show_table, warn
from oodsweep.sweeps.cli.reading_options import reads_a_file

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
NewFolder = Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty folder.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A plug-in file to load.")
]
Unseen = Annotated[
    bool, typer.Option("--unseen", help="For an export of format 1 or 2: no row was trained on.")
]
Acceptance = Annotated[
    float | None, typer.Option(help="Move the threshold, to accept this percentage of ID texts.")
]


@app.command()
def export(
    context: typer.Context,
    folder: RunFolder,
    to: NewFolder,
    id: Annotated[str | None, typer.Option(help="The ID set.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, as the tables name it.")] = None,
    method: Annotated[str | None, typer.Option(help="Such as finetune or prompt.")] = None,
    detector: Annotated[str | None, typer.Option(help="Such as diffusion or ensemble.")] = None,
    size: Annotated[str | None, typer.Option(help="The training size, or all.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed.")] = None,
    plugins: Plugins = None,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also put it in MLflow's model registry.")
    ] = None,
    mlflow: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="OODSWEEP_MLFLOW", help="The server to register with."),
    ] = None,
    wheel: Annotated[
        bool, typer.Option("--wheel", help="Add the prediction code, for MLflow to install.")
    ] = False,
    with_texts: Annotated[
        bool, typer.Option("--with-texts", help="Let it hold training texts, as in_context must.")
    ] = False,
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Add one ONNX graph that runs without torch.")
    ] = False,
    int8: Annotated[bool, typer.Option("--int8", help="As --onnx, with 8-bit weights.")] = False,
) -> None:
    """Save a model or a detector. What the options leave open is chosen on dev data."""
    from oodsweep.sweeps.export import exporting

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options: dict[str, Any] = context.params | {"plugins": plugins or []}
    done = exporting.export(**options)
    say(f"{done.title}. {done.choice}", "Chosen", "bold")
    show_table(done.scores.round(1 if done.guarantee else 3))
    for sentence in filter(None, [done.guarantee, done.catch]):
        say(sentence)
    if done.int8_loss is not None:
        show_table(done.int8_loss.round(1))
    warn(done.warnings)
    say(f"It gives the sweep's scores on the {counted(done.checked, 'row')} that were checked.")
    say(str(done.folder), "Export", "bold")
    if done.registered:
        say(done.registered, "Registered", "bold")


@app.command()
@reads_a_file("pair")
def predict(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="An export.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a glob.")],
    out: Annotated[
        Path | None, typer.Option(help="A new .csv, .tsv, .jsonl or .parquet file.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy, such as an id.")] = None,
    acceptance: Acceptance = None,
    tokens: Annotated[int, typer.Option(min=0, help="Words to show for a diffusion score.")] = 5,
    device: Annotated[str | None, typer.Option(help="cpu or cuda. Default: a GPU if any.")] = None,
    plugins: Plugins = None,
    **reading: Any,
) -> None:
    """Apply an export to new text, with one row of results for each row."""
    from oodsweep.core.data.diagnostics import Diagnostics
    from oodsweep.core.export.predictor import Predictor
    from oodsweep.sweeps.cli.results_file import check_target, write_results

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    check_target(out)
    diagnostics, counts = Diagnostics(), Counter[str]()
    predictor = Predictor(folder, device=device, plugins=plugins or [], acceptance=acceptance)
    frames = predictor.predict_file(
        file, keep=keep or [], tokens=tokens, diagnostics=diagnostics, **reading
    )
    frames = _counting(frames, counts)
    write_results(frames, out)
    warn(diagnostics.warnings, diagnostics.notes, errors=True)
    flagged = f", {counts['ood']:,} of them OOD" if "ood" in counts else ""
    say(f"{counted(counts['rows'], 'row')}{flagged}{f': {out}' if out else '.'}", errors=True)


@app.command()
@reads_a_file("pair", "label")
def calibrate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="An exported detector.")],
    to: NewFolder,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Texts that should be accepted.")
    ] = None,
    acceptance: Acceptance = None,
    unseen: Unseen = False,
    plugins: Plugins = None,
    **reading: Any,
) -> None:
    """Copy an export with its threshold moved, or set anew on recent texts. Trains nothing."""
    from oodsweep.sweeps.export import recalibration

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reading.update(acceptance=acceptance, unseen=unseen)
    done = recalibration.calibrate(folder, to, file, plugins=plugins or [], **reading)
    warn(done.warnings, done.notes)
    say(f"{done.guarantee} The old one rejected {done.rejected_before:.1f}% of those.")
    say(str(done.folder), "Export", "bold")


@app.command()
def ui(
    folder: RunFolder,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, show_default="5000, or a free one")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Serve MLflow's UI on a run, to this machine only."""
    import webbrowser

    from oodsweep.sweeps.tracking.ui import serve

    def ready(url: str) -> None:
        say(f"{url} (Ctrl-C stops it)", "MLflow", "bold")
        if browser:
            webbrowser.open(url)

    serve(folder, port, ready, lambda text: warn([text]))


def _counting(frames: Iterable["pd.DataFrame"], counts: Counter[str]) -> Iterator["pd.DataFrame"]:
    """Pass the frames on, and add their rows and OOD rows to `counts`."""
    for frame in frames:
        counts["rows"] += len(frame)
        if "ood" in frame and frame["ood"].dtype == "boolean":
            counts["ood"] += int(frame["ood"].sum())
        yield frame
