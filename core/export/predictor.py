"""Applying an export to new text. Only exports that hold a network import torch."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oodsweep.core.calibration.calibrated import weighted_sum
from oodsweep.core.calibration.conformal import Guarantee, conformal_threshold
from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.formats.chunks import MOST_ROWS
from oodsweep.core.data.names import counted
from oodsweep.core.data.reading import texts_of
from oodsweep.core.data.table import RawTable
from oodsweep.core.errors import InputError
from oodsweep.core.export.detector import LoadedDetector
from oodsweep.core.export.inputs import TextColumns
from oodsweep.core.export.record import ExportRecord
from oodsweep.core.export.statistics import load_calibration
from oodsweep.core.models.config import OutputSpec
from oodsweep.core.plugins.loading import load_plugin
from oodsweep.core.storage.columns import Columns, ragged

if TYPE_CHECKING:
    from oodsweep.core.export.networks import LoadedNetwork

DEFAULT_TOKENS = 5
_ROWS_A_PASS = 512
"""The most texts that are tokenised, and whose outputs are held, at once."""
_TEXT = pd.StringDtype(na_value=np.nan)  # As "str", pandas 2 would turn None into "None".


class Predictor:
    """A loaded export, which `oodsweep predict`, MLflow's server and users' programs call.

    Threads may share one, and get the results that calls in turn would give.

    Results have `row` (from 1), `text`, `pair` if there is one, and then:

    - for a classifier, `prediction`, `probability` and `label`;
    - for question answering, `prediction` and `score`;
    - for a detector, `score` and `ood`, with `label` and `probability` if it names a class, and
      `tokens` if it has a diffusion loss.

    A row without text has missing values there. A frame's `attrs["truncated"]` is the number of
    its texts that were too long to be read whole.

    Args:
        folder: An export.
        device: `cpu`, `cuda` or `cuda:N`. By default a GPU, if there is one.
        plugins: The files of any plug-ins that it needs.
        acceptance: Moves a detector's threshold, to accept this percentage of ID texts.
            `threshold_warning` then says if dev is too small for that.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        device: str | None = None,
        plugins: Iterable[str | Path] = (),
        acceptance: float | None = None,
    ) -> None:
        for plugin in plugins:
            load_plugin(plugin)
        self.folder = Path(folder).expanduser()
        self.record = record = ExportRecord.load(self.folder)
        self.threshold, self.threshold_warning = record.threshold, None
        if acceptance is not None:
            scores, calibration = load_calibration(record, self.folder)
            self.threshold = conformal_threshold(scores, acceptance)
            self.threshold_warning = Guarantee(
                len(scores), acceptance, calibration.source
            ).warning()
        self.networks: list[LoadedNetwork] = []
        if record.networks:
            from oodsweep.core.export import networks

            self.networks = [
                networks.LoadedNetwork(self.folder, each, record.files, device)
                for each in record.networks
            ]
        self.detector = LoadedDetector(self.folder, record, self.networks) if record.terms else None

    def predict(
        self,
        texts: str | Iterable[str | None],
        pairs: str | Iterable[str | None] | None = None,
        *,
        tokens: int = DEFAULT_TOKENS,
    ) -> pd.DataFrame:
        """Apply the export to texts.

        Args:
            texts: One text or several. None stands for a missing one.
            pairs: The second text, or the context, of each.
            tokens: How many words to show for a diffusion score.

        Returns:
            A frame with a row for each text. A Series passes its index on.
        """
        frame = self._frame(self._examples(texts, pairs), 1, tokens)
        return frame.set_axis(texts.index) if isinstance(texts, pd.Series) else frame

    def predict_file(
        self,
        path: str | Path,
        *,
        keep: Sequence[str] = (),
        tokens: int = DEFAULT_TOKENS,
        diagnostics: Diagnostics | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """Apply the export to a file, a folder or a glob, without holding it all in memory.

        Args:
            path: What to read.
            keep: Other columns to copy into the results, as text.
            tokens: How many words to show for a diffusion score.
            diagnostics: Receives notes and warnings. Without it, they are Python warnings.
            reading: A data entry's `text`, `pair`, `format`, `encoding`, `delimiter`, `header`,
                `quoting` and `quote`.

        Yields:
            The results for consecutive parts of the file.
        """
        said = diagnostics or Diagnostics()
        portions = TextColumns(self.record, reading).stream(str(path), keep, said)
        first, empty, truncated = 1, 0, 0
        for portion in portions:
            frame = self._frame(portion.examples, first, tokens)
            # A kept column of true labels keeps its name, so that it is not taken for a result.
            theirs = {"label", "probability"} if self.record.kind == "detector" else {"label"}
            frame = frame.rename(
                columns={x: f"predicted_{x}" for x in theirs & portion.kept.keys()}
            )
            for place, (name, values) in enumerate(portion.kept.items(), 1):
                cells = pd.array([None if x is None else str(x) for x in values], dtype=_TEXT)
                frame.insert(place, f"input_{name}" if name in frame else name, cells)
            first, empty = first + len(frame), empty + len(frame) - len(_usable(portion.examples))
            truncated += frame.attrs["truncated"]
            yield frame
        if self.threshold_warning:
            said.warn(self.threshold_warning)
        if empty:
            said.warn(f"{counted(empty, 'row')} without text got no result.")
        if truncated:
            limit = min(network.config.max_length for network in self.networks)
            said.warn(f"{counted(truncated, 'text')} truncated at max_length, {limit:,} tokens.")
        for warning in said.warnings if diagnostics is None else []:
            warnings.warn(warning, stacklevel=2)

    def explain(self, texts: str | Iterable[str | None]) -> pd.DataFrame:
        """Break a diffusion score down by token. The mean of a row's tokens is its loss.

        Returns:
            A frame with the `row`, `token`, `word` and `loss` of each token.
        """
        if self.detector is None or self.record.explained is None:
            raise InputError(f"{self.folder} has no diffusion loss, so it scores no tokens.")
        examples, found = self._examples(texts, None), []
        for rows in self._passes(examples):
            some = examples.take(rows)
            losses = self.detector.measure(some, self.encode(some), explain=True).losses
            found += [
                (row + 1, token, word, loss)
                for row, parts in zip(rows, losses or [], strict=True)
                for token, word, _, loss in parts
            ]
        return pd.DataFrame(found, columns=["row", "token", "word", "loss"])

    def class_views(self, examples: Examples) -> Columns:
        """What `suggest` needs of examples that all have text. The export must name classes.

        Returns:
            The numbers of the `first` and `second` likeliest class, and the `margin` between their
            probabilities. A detector adds its `score`, and the `features` that it names them from.
        """
        from scipy.special import softmax

        parts = []
        for places in self._passes(examples):
            some, part = examples.take(places), {}
            if self.detector and self.detector.labeller and self.record.labeller:
                some, labeller = Examples(some.joined()), self.detector.labeller
                raw, read, _ = self.detector.measure(some, self.encode(some))
                outputs = read[self.record.labeller.term]
                logits = labeller.logits(outputs) / labeller.temperature
                part = {"score": weighted_sum(self.record.terms, raw)}
                part |= {name: outputs[name] for name in outputs.keys() & {"features"}}
            else:
                logits = self.outputs(some, self.encode(some))["logits"]
            second, first = np.argsort(logits)[:, -2:].T
            lower, higher = np.sort(softmax(logits, axis=1))[:, -2:].T
            parts.append(part | {"first": first, "second": second, "margin": higher - lower})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def encode(self, examples: Examples) -> list[Columns]:
        """Tokenise the examples for each network."""
        return [network.encode(examples) for network in self.networks]

    def outputs(self, examples: Examples, rows: list[Columns]) -> Columns:
        """Run a model's `prediction` pass, as the sweep did, on what `encode` returned."""
        return self.networks[0].run(OutputSpec(name="prediction"), examples, rows[0])

    def _examples(self, texts: Any, pairs: Any) -> Examples:
        """Check the arguments of `predict`, and clean the texts as training did."""
        given = {"text": texts} | ({} if pairs is None else {"pair": pairs})
        if any(isinstance(x, pd.DataFrame | dict | Path) for x in given.values()):
            raise InputError("Give a text or a column of texts. `predict_file` reads files.")
        columns = {
            name: [values] if isinstance(values, str) else [_or_none(x) for x in values]
            for name, values in given.items()
        }
        counts = {len(values) for values in columns.values()}
        if len(counts) > 1:
            raise InputError(f"`texts` and `pairs` differ in length: {sorted(counts)}.")
        if self.record.kind != "detector" and self.record.pairs != (pairs is not None):
            needs = "pairs of texts: give" if self.record.pairs else "single texts: leave out"
            raise InputError(f"This model reads {needs} `pairs`.")
        pair = None if pairs is None else "pair"
        table = RawTable(columns, Diagnostics())
        return texts_of(table, ["text"], pair, questions=self.record.reads_contexts)

    def _passes(self, examples: Examples) -> Iterator[list[int]]:
        """The numbers of the rows that have text, in groups that are run at once."""
        rows, size = _usable(examples), _ROWS_A_PASS if self.networks else MOST_ROWS
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _frame(self, examples: Examples, first: int, tokens: int) -> pd.DataFrame:
        """The results for some examples, whose `row` numbers start at `first`."""
        types, truncated = self.record.columns(tokens > 0), 0
        values = {name: np.full(len(examples), None) for name in types}
        for places in self._passes(examples):
            some = examples.take(places)
            some = Examples(some.joined()) if self.detector else some
            rows = self.encode(some)
            for name, column in self._results(some, rows, tokens).items():
                values[name][places] = column
            cut = (net.truncated(some, own) for net, own in zip(self.networks, rows, strict=True))
            truncated += len(set().union(*cut))
        given = {"text": examples.text} | ({} if examples.pair is None else {"pair": examples.pair})
        # Each column is made with its type, as `astype` would be much of a single text's time.
        columns = {"row": np.arange(first, first + len(examples))}
        columns |= {name: _typed(texts, "str") for name, texts in given.items()}
        columns |= {name: _typed(values[name], kind) for name, kind in types.items()}
        frame = pd.DataFrame(columns, copy=False)
        frame.attrs["truncated"] = truncated
        return frame

    def _results(self, examples: Examples, rows: list[Columns], tokens: int) -> Columns:
        """The result columns for examples that all have text."""
        if self.detector:
            results = self.detector.judge(examples, rows, tokens)
            return results | {"ood": results["score"] > self.threshold}
        outputs = self.outputs(examples, rows)
        results = self.networks[0].engine.network.task.results(outputs)
        labels = self.record.labels
        if labels:
            results["label"] = ragged(labels[number] for number in outputs["logits"].argmax(1))
        return results


def _typed(values: Any, kind: str) -> Any:
    """Make a pandas array of a type from an object array or list, in which None is missing."""
    if kind == "boolean":
        return pd.arrays.BooleanArray(values.astype(bool), pd.isna(values))
    return values.astype(float) if kind == "float64" else pd.array(values, dtype=_TEXT)


def _usable(examples: Examples) -> list[int]:
    """The numbers of the rows that have text: those that a study would keep."""
    seconds = examples.pair or examples.text
    return [row for row, text in enumerate(examples.text) if text and seconds[row].strip()]


def _or_none(value: Any) -> Any:
    """None in place of pandas' own missing values."""
    return None if value is pd.NA or value is pd.NaT else value
