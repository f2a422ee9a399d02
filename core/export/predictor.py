"""Applying an export to new text. Only exports that hold a network import torch."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oodsweep.core.columns import Columns
from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.formats.chunks import MOST_ROWS
from oodsweep.core.data.names import counted
from oodsweep.core.data.reading import texts_of
from oodsweep.core.data.table import RawTable
from oodsweep.core.detectors.confidence import log_sum_exp
from oodsweep.core.errors import InputError
from oodsweep.core.export.detector import LoadedDetector
from oodsweep.core.export.inputs import open_texts
from oodsweep.core.export.record import ExportRecord
from oodsweep.core.model_config import OutputSpec
from oodsweep.core.plugins import load_plugin

if TYPE_CHECKING:
    from oodsweep.core.export.networks import LoadedNetwork

DEFAULT_TOKENS = 5
_ROWS_A_PASS = 512
_RESULTS = {
    "classifier": {"prediction": "str", "probability": "float64"},
    "qa": {"prediction": "str", "score": "float64"},
    "detector": {"score": "float64", "ood": "boolean"},
}


class Predictor:
    """An export, loaded.

    Results have `row` (from 1), `text`, `pair` if there is one, and then:

    | Kind | Columns |
    |---|---|
    | classifier | `prediction`, `probability` |
    | qa | `prediction`, `score` |
    | detector | `score`, `ood`, and `tokens` if it has a diffusion loss |

    A row without text has missing values there.
    """

    def __init__(
        self, folder: str | Path, *, device: str | None = None, plugins: Iterable[str | Path] = ()
    ) -> None:
        for plugin in plugins:
            load_plugin(plugin)
        self.folder = Path(folder).expanduser()
        self.record = record = ExportRecord.load(self.folder)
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
        """A row a text; a Series keeps its index. `pairs` are second texts, or contexts."""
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
        """The results for a file, a part at a time. `keep` copies other columns, as text.

        `reading` takes a data entry's `text`, `pair`, `format`, `encoding`, `delimiter`, `header`
        and `quoting`. `diagnostics` receives the notes and warnings; without it, Python warns.
        """
        said = diagnostics or Diagnostics()
        portions = open_texts(str(path), self.record, reading, keep, said)
        first, empty = 1, 0
        for portion in portions:
            frame = self._frame(portion.examples, first, tokens)
            for place, (name, values) in enumerate(portion.kept.items(), 1):
                cells = pd.array([None if x is None else str(x) for x in values], dtype="str")
                frame.insert(place, f"input_{name}" if name in frame else name, cells)
            first, empty = first + len(frame), empty + len(frame) - len(_usable(portion.examples))
            yield frame
        if empty:
            said.warn(f"{counted(empty, 'row')} without text got no result.")
        for warning in said.warnings if diagnostics is None else []:
            warnings.warn(warning, stacklevel=2)

    def explain(self, texts: str | Iterable[str | None]) -> pd.DataFrame:
        """`row`, `token`, `word` and `loss` of each token. A row's mean is its diffusion loss."""
        if self.detector is None or self.record.explained is None:
            raise InputError(f"{self.folder} has no diffusion loss, so it scores no tokens.")
        examples, found = self._examples(texts, None), []
        for rows in self._passes(examples):
            _, losses = self.detector.measure(examples.take(rows).text, explain=True)
            found += [
                (row + 1, token, word, loss)
                for row, parts in zip(rows, losses or [], strict=True)
                for token, word, _, loss in parts
            ]
        return pd.DataFrame(found, columns=["row", "token", "word", "loss"])

    def outputs(self, examples: Examples) -> Columns:
        """What a model's `prediction` pass gives, as in the sweep."""
        network = self.networks[0]
        return network.run(OutputSpec(name="prediction"), examples, network.encode(examples))

    def _examples(self, texts: Any, pairs: Any) -> Examples:
        given = {"text": texts} | ({} if pairs is None else {"pair": pairs})
        if any(isinstance(x, pd.DataFrame | dict | Path) for x in given.values()):
            raise InputError("Give a text or a column of texts. `predict_file` reads files.")
        columns = {
            name: [values] if isinstance(values, str) else [_or_none(x) for x in values]
            for name, values in given.items()
        }
        if len(counts := {len(values) for values in columns.values()}) > 1:
            raise InputError(f"`texts` and `pairs` differ in length: {sorted(counts)}.")
        if self.record.kind != "detector" and self.record.pairs != (pairs is not None):
            needs = "pairs of texts: give" if self.record.pairs else "single texts: leave out"
            raise InputError(f"This model reads {needs} `pairs`.")
        pair = None if pairs is None else "pair"
        table = RawTable(columns, Diagnostics())
        return texts_of(table, ["text"], pair, questions=self.record.kind == "qa")

    def _passes(self, examples: Examples) -> Iterator[list[int]]:
        rows, size = _usable(examples), _ROWS_A_PASS if self.networks else MOST_ROWS
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _frame(self, examples: Examples, first: int, tokens: int) -> pd.DataFrame:
        explains = tokens > 0 and self.record.explained is not None
        types = _RESULTS[self.record.kind] | ({"tokens": "str"} if explains else {})
        results = {name: np.full(len(examples), None) for name in types}
        for rows in self._passes(examples):
            for name, values in self._results(examples.take(rows), tokens).items():
                results[name][rows] = values
        given = {"text": examples.text} | ({} if examples.pair is None else {"pair": examples.pair})
        frame = pd.DataFrame({"row": np.arange(first, first + len(examples))} | given | results)
        return frame.astype(dict.fromkeys(given, "str") | types)

    def _results(self, examples: Examples, tokens: int) -> Columns:
        if self.detector:
            return self.detector.judge(examples.joined(), tokens)
        outputs = self.outputs(examples)
        if self.record.kind == "qa":
            return {name: outputs[name] for name in _RESULTS["qa"]}
        probability = np.exp(outputs["logits"].max(axis=1) - log_sum_exp(outputs["logits"]))
        return {"prediction": outputs["prediction"], "probability": probability}


def _usable(examples: Examples) -> list[int]:
    """The rows that a study would keep."""
    seconds = examples.pair or examples.text
    return [row for row, text in enumerate(examples.text) if text and seconds[row].strip()]


def _or_none(value: Any) -> Any:
    return None if value is pd.NA or value is pd.NaT else value
