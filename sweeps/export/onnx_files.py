"""`export --onnx`: adding the folder `onnx` to an export, and measuring it against `predict`."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from tokenizers import Regex, Tokenizer, normalizers

from oodsweep.analysis.run import Run
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.sampling import limited
from oodsweep.core.data.words import split_words
from oodsweep.core.errors import OodsweepError
from oodsweep.core.export.predictor import Predictor
from oodsweep.core.export.record import ONNX_FOLDER, ONNX_GRAPH, ONNX_LOADER
from oodsweep.core.export.statistics import load_calibration
from oodsweep.core.export.traffic import known_classes
from oodsweep.core.networks.base import Network
from oodsweep.core.storage.manifest import CHECK, CellRecord
from oodsweep.sweeps.export import onnx_serving
from oodsweep.sweeps.export.onnx_graph import whole_graph

CHECKED_ROWS, MEASURED_ROWS = 32, 500
"""The most texts that a float32 graph is checked on, and that an int8 graph is measured on."""


def add_onnx(run: Run, cell: CellRecord, folder: Path, *, int8: bool) -> dict[str, Any]:
    """Write the graph, its tokenizer and its loader into an export that is otherwise complete.

    Args:
        run: The run that was exported, for texts to compare on.
        cell: The exported cell.
        folder: The export.
        int8: Whether to quantise the network.

    Returns:
        The facts for the card: the precision, and what int8 costs.

    Raises:
        OodsweepError: If a float32 graph does not give what `predict` does.
    """
    predictor = Predictor(folder, device="cpu")
    examples, source = _new_texts(run, cell, MEASURED_ROWS if int8 else CHECKED_ROWS)
    expected = predictor.predict(examples.text)
    graph = whole_graph(predictor, int8=int8)
    (folder / ONNX_FOLDER).mkdir()
    onnx.save(graph, folder / ONNX_GRAPH)
    tokenizer = _tokenizer(predictor.networks[0].engine.network)
    (folder / ONNX_FOLDER / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    shutil.copyfile(onnx_serving.__file__, folder / ONNX_FOLDER / f"{ONNX_LOADER}.py")
    model = onnx_serving.OnnxModel(folder)
    if not int8:
        _require_agreement(expected, model.predict(expected))
        return {"precision": "float32"}
    # One at a time, as they are served: int8 scales each batch by its own largest value.
    found = pd.concat(
        [pd.DataFrame(model.run([text])) for text in examples.text], ignore_index=True
    )
    truth = np.array(known_classes(predictor.record, examples.label or [None] * len(examples)))
    losses = []
    for name, results in {"float32": expected, "int8": found}.items():
        row: dict[str, Any] = {"precision": name} | _measures(results, expected, truth)
        if predictor.record.calibration and predictor.threshold is not None:
            scores, _ = load_calibration(predictor.record, folder)
            shifts = (results["score"] - expected["score"]).to_numpy(float)
            row["known rejected"] = rejected_after(shifts, scores, predictor.threshold)
        losses.append(row)
    return {"precision": "int8", "texts": f"{len(examples):,} {source}", "losses": losses}


def rejected_after(shifts: np.ndarray, calibration: np.ndarray, threshold: float) -> float:
    """The percentage of calibration scores above the threshold, if they move as measured ones did.

    Few of the measured texts may lie near the threshold, and none if they are training texts. Their
    own decisions would then hide that every score has risen.
    """
    return 100 * float(np.mean([np.mean(calibration + shift > threshold) for shift in shifts]))


def _new_texts(run: Run, cell: CellRecord, most: int) -> tuple[Examples, str]:
    """Texts like new ones, and what to call them. A model of every row has no test to take."""
    if f"{cell.id}/{CHECK}" not in cell.splits:
        test = run.scored.examples(cell.id, f"{cell.id}/test", cell)
        return limited(test, most), "rows of ID test"
    rows = limited(run.store.read_examples(cell.splits[f"{cell.id}/dev"].digest), most)
    starts = [" ".join(words[: len(words) // 2 + 1]) for words in map(split_words, rows.text)]
    return Examples(
        starts, label=rows.label
    ), "training texts, cut in half to make them less familiar"


def _tokenizer(network: Network) -> Tokenizer:
    """The network's tokenizer, with all that is otherwise done to a text before and after it."""
    own, options = network.tokenizer, network.options
    tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    steps = [
        normalizers.Replace(Regex(r"\x1b\[[0-9;]*m|\x00"), ""),
        normalizers.Replace(Regex(r"\r\n?"), "\n"),
        normalizers.NFC(),
        normalizers.Replace("\xa0", " "),
        normalizers.Strip(),
    ]
    if getattr(options, "prefix", None):
        steps.append(normalizers.Prepend(options.prefix))
    if getattr(options, "lowercase", None):
        steps.append(normalizers.Lowercase())
    tokenizer.normalizer = normalizers.Sequence([*steps, *filter(None, [tokenizer.normalizer])])
    tokenizer.enable_truncation(network.config.max_length, direction=own.truncation_side)
    tokenizer.enable_padding(pad_id=own.pad_token_id or 0)
    return tokenizer


def _require_agreement(expected: pd.DataFrame, found: pd.DataFrame) -> None:
    """Labels and `ood` follow from the numbers, and may differ only where those all but tie."""
    for name in found.select_dtypes(float):
        tolerance = 1e-5 + 0.01 * expected[name].std(ddof=0)
        if not np.allclose(found[name], expected[name], rtol=1e-4, atol=tolerance):
            gap = (found[name] - expected[name]).abs().max()
            raise OodsweepError(
                f"The ONNX graph's `{name}` differs from that of `predict` by up to {gap:.3g}. "
                "Nothing was written. Export this model without --onnx."
            )


def _measures(results: pd.DataFrame, expected: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    """A row of the card's table of what int8 costs, in percent."""
    shares = {}
    if "label" in results:
        shares["accuracy"] = (results["label"] == truth)[pd.notna(truth)]
        shares["other label"] = results["label"] != expected["label"]
    if "ood" in results:
        shares["flagged"], shares["other ood"] = results["ood"], results["ood"] != expected["ood"]
    return {name: 100 * float(hits.mean()) for name, hits in shares.items() if len(hits)}
