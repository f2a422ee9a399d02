"""What the methods that predict a class have in common."""

import numpy as np
import torch
import torch.nn.functional as functional

from oodsweep.core.batches import Batch
from oodsweep.core.columns import ragged
from oodsweep.core.data.examples import Examples
from oodsweep.core.model_config import ModelConfig, OutputSpec
from oodsweep.core.networks.base import Network, Outputs


def targets(config: ModelConfig, examples: Examples) -> np.ndarray:
    """Each example's class number. A label that is no class, as OOD sets may have, gives -1."""
    numbers: dict[str | None, int] = {name: n for n, name in enumerate(config.classes)}
    labels = examples.label or [None] * len(examples)
    return np.array([numbers.get(label, -1) for label in labels], dtype=np.int64)


class Classifier(Network):
    def logits(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def row_losses(self, batch: Batch) -> torch.Tensor:
        logits = self.logits(batch).float()
        return functional.cross_entropy(logits, batch.tensor("target"), reduction="none")

    def output_prediction(self, batch: Batch, spec: OutputSpec) -> Outputs:
        logits = self.logits(batch)
        names = (self.config.classes[number] for number in logits.argmax(-1).tolist())
        return {"prediction": ragged(names), "logits": logits}
