"""One ONNX graph for a whole export: from tokens to the columns that `predict` gives.

torch exports the network, which may then be quantised. The scorers, the head and the threshold are
appended node by node, so that they keep their precision, and the threshold can be moved later.
"""

import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from oodsweep.core.detectors.base import Scorer
from oodsweep.core.detectors.confidence import Energy, Entropy, MaxLogit, MaxSoftmax
from oodsweep.core.detectors.mahalanobis import Mahalanobis, RelativeMahalanobis
from oodsweep.core.detectors.neighbours import Cosine, Neighbour, unit_length
from oodsweep.core.errors import InputError
from oodsweep.core.export.predictor import Predictor
from oodsweep.core.methods.finetune.network import FinetuneNetwork
from oodsweep.core.methods.frozen.head import PooledClassifier
from oodsweep.core.methods.frozen.network import FrozenNetwork
from oodsweep.core.networks.base import Network
from oodsweep.core.storage.columns import Columns

OPSET = 18
THRESHOLD = "threshold"
"""The name of the graph's constant that `ood` compares the score with."""
_TYPES = {"str": TensorProto.STRING, "float64": TensorProto.DOUBLE, "boolean": TensorProto.BOOL}


def whole_graph(predictor: Predictor, *, int8: bool) -> onnx.ModelProto:
    """Build the graph of a loaded export. `int8` quantises the network's weights.

    Raises:
        InputError: If the export has a part that has no ONNX form.
    """
    record = predictor.record
    _check_supported(predictor)
    model = _network_graph(predictor.networks[0].engine.network, int8)
    graph, logits = _Appender(model.graph), "logits"
    results = {}
    if predictor.detector:
        detector, terms = predictor.detector, []
        for term, scorer, fitted in zip(
            record.terms, detector.scorers, detector.fitted, strict=True
        ):
            centred = graph("Sub", _SCORES[type(scorer)](graph, scorer, fitted), term.mean)
            terms.append(graph("Mul", centred, term.weight / term.scale))
        results["score"] = graph("Sum", *terms)
        results["ood"] = graph(
            "Greater", results["score"], graph.constant(record.threshold, THRESHOLD)
        )
        if detector.labeller and detector.labeller.head:
            head = detector.labeller.head
            logits = graph("Add", graph("MatMul", graph.unit(), head["weight"].T), head["bias"])
    if record.labels:
        temperature = record.labeller.temperature if record.labeller else 1.0
        probabilities = graph("Softmax", graph("Div", graph.double(logits), temperature), axis=1)
        number = graph("ArgMax", probabilities, axis=1, keepdims=0)
        results["probability"] = graph.reduce("Max", probabilities)
        results["label"] = graph("Gather", np.array(record.labels, dtype=object), number)
        if record.task:
            classes = np.array(predictor.networks[0].config.classes, dtype=object)
            results["prediction"] = graph("Gather", classes, number)
    del model.graph.output[:]
    for name, kind in record.columns().items():
        model.graph.node.append(helper.make_node("Identity", [results[name]], [name]))
        model.graph.output.append(helper.make_tensor_value_info(name, _TYPES[kind], ["texts"]))
    return model


def set_threshold(file: Path, threshold: float) -> None:
    """Give the graph in `file` another threshold."""
    model = onnx.load(file)
    constant = next(each for each in model.graph.initializer if each.name == THRESHOLD)
    constant.CopyFrom(numpy_helper.from_array(np.array(threshold), THRESHOLD))
    onnx.save(model, file)


def _check_supported(predictor: Predictor) -> None:
    record, networks = predictor.record, [each.engine.network for each in predictor.networks]
    scorers = predictor.detector.scorers if predictor.detector else []
    lacking = [f"the scorer {type(x).__name__}" for x in scorers if type(x) not in _SCORES]
    for network in networks:
        is_known = isinstance(network, FrozenNetwork | FinetuneNetwork)
        if not (is_known and network.is_trusted() and network.tokenizer.is_fast):
            lacking.append(f"the method '{network.config.method}' on this model")
        if sum(weight.numel() for weight in network.parameters()) > 500_000_000:
            lacking.append("a model of over 2 GB")
    if len(networks) > 1:
        lacking.append("a detector of several networks")
    if record.pairs or (record.task and record.kind != "classifier"):
        lacking.append("a model of pairs, or of another task than classification")
    if lacking:
        raise InputError(
            f"There is no ONNX form of {lacking[0]}. Leave out --onnx, or choose another with "
            "--detector or --method, such as frozen_knn or finetune."
        )


@dataclass
class _TracedBatch:
    """Stands in for a `Batch`, whose own bookkeeping in NumPy cannot be traced."""

    ids: torch.Tensor
    attention: torch.Tensor
    rows: Columns = field(default_factory=dict)

    @property
    def mask(self) -> torch.Tensor:
        return self.attention.bool()

    @property
    def host_mask(self) -> torch.Tensor:
        return self.mask

    def inputs(self) -> dict[str, torch.Tensor]:
        return {"input_ids": self.ids, "attention_mask": self.attention}

    def at(self, positions: Any) -> Any:
        return positions

    def pick(self, values: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        return values[torch.arange(values.shape[0]), positions]


class _Traced(torch.nn.Module):
    """A network as a function from tokens to `features`, and to `logits` if it is a classifier."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network: Any = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> tuple[Any, ...]:
        batch: Any = _TracedBatch(input_ids, attention_mask)
        if isinstance(self.network, FinetuneNetwork):
            return self.network.logits_and_features(batch)[::-1]
        features = self.network.features(batch)
        if isinstance(self.network, PooledClassifier):
            return features, self.network.logits_of(features)
        return (features,)


def _network_graph(network: Network, int8: bool) -> onnx.ModelProto:
    network.allow_fast = False
    network.model.set_attn_implementation("eager")  # ONNX Runtime runs that form faster.
    ids = torch.full((2, 5), 5)
    mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    sizes = {0: "texts", 1: "tokens"}
    is_classifier = isinstance(network, FinetuneNetwork | PooledClassifier)
    # The exporter reports on its own workings. What it makes is checked against `predict`.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Traced(network).eval(),
                (ids, mask),
                input_names=["input_ids", "attention_mask"],
                output_names=["features", "logits"] if is_classifier else ["features"],
                dynamic_shapes=(sizes, sizes),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(
            f"torch cannot put this model in ONNX: {cause} Leave out --onnx."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    if not int8:
        return model
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    del model.graph.value_info[:]  # The quantiser infers shapes of its own.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        # torch's exporter has optimised the graph already, so only the shapes are left to infer.
        quant_pre_process(model, file, skip_optimization=True, skip_symbolic_shape=True)
        quantize_dynamic(file, file, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
        return onnx.load(file)


class _Appender:
    """Appends nodes to a graph. An operand is the name of a value, or else a constant."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph

    def __call__(self, operator: str, *operands: Any, outputs: int = 1, **attributes: Any) -> str:
        """Append a node, and return the name of its first output."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        names = [f"oodsweep.{len(self._graph.node)}.{number}" for number in range(outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def constant(self, value: Any, name: str = "") -> str:
        name = name or f"oodsweep.constant.{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.array(value), name))
        return name

    def double(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def reduce(self, how: str, value: str) -> str:
        """One number for each row of a matrix."""
        return self(f"Reduce{how}", value, [1], keepdims=0)

    def unit(self) -> str:
        """The features at unit length, in float64."""
        return self("LpNormalization", self.double("features"), axis=1)


def _neighbours(graph: _Appender, scorer: Neighbour, fitted: Columns) -> str:
    unit = graph("LpNormalization", "features", axis=1)
    cosines = graph("MatMul", unit, fitted["unit"].T)
    nearest = graph.double(graph("TopK", cosines, [min(scorer.k, len(fitted["unit"]))], outputs=2))
    score = graph("Neg", graph.reduce("Mean", nearest))
    if "unknown" not in fitted:
        return score
    to_unknown = graph("MatMul", unit, unit_length(fitted["unknown"]).astype(np.float32).T)
    lead = graph("Sub", graph.reduce("Max", graph.double(to_unknown)), graph.reduce("Max", nearest))
    return graph("Add", score, graph("Mul", graph("Max", lead, 0.0), scorer.unknown_weight))


def _mahalanobis(graph: _Appender, scorer: Mahalanobis, fitted: Columns, prefix: str = "") -> str:
    means = fitted["overall_mean" if prefix else "means"]
    whiten, centre = fitted[f"{prefix}whiten"], means.mean(axis=0)
    features = graph.unit() if scorer.normalise else graph.double("features")
    white, centres = (
        graph("MatMul", graph("Sub", features, centre), whiten),
        (means - centre) @ whiten,
    )
    # |x − c|² = |x|² + |c|² − 2 x·c, of which only the last two terms depend on the class.
    by_class = graph("Add", graph("MatMul", white, -2 * centres.T), np.square(centres).sum(axis=1))
    return graph("Add", graph.reduce("SumSquare", white), graph.reduce("Min", by_class))


def _relative_mahalanobis(graph: _Appender, scorer: Mahalanobis, fitted: Columns) -> str:
    overall = _mahalanobis(graph, scorer, fitted, "overall_")
    return graph("Sub", _mahalanobis(graph, scorer, fitted), overall)


def _max_softmax(graph: _Appender, *_: Any) -> str:
    return graph("Sub", 1.0, graph.reduce("Max", graph("Softmax", graph.double("logits"), axis=1)))


def _entropy(graph: _Appender, *_: Any) -> str:
    log_p = graph("LogSoftmax", graph.double("logits"), axis=1)
    return graph("Neg", graph.reduce("Sum", graph("Mul", graph("Exp", log_p), log_p)))


_SCORES: dict[type[Scorer], Callable[..., str]] = {
    Neighbour: _neighbours,
    Cosine: _neighbours,
    Mahalanobis: _mahalanobis,
    RelativeMahalanobis: _relative_mahalanobis,
    MaxSoftmax: _max_softmax,
    Entropy: _entropy,
    Energy: lambda graph, *_: graph("Neg", graph.reduce("LogSumExp", graph.double("logits"))),
    MaxLogit: lambda graph, *_: graph("Neg", graph.reduce("Max", graph.double("logits"))),
}
"""For each scorer's class, what appends its `score` to a graph and returns the result's name."""
