"""What the methods that predict a class have in common."""

import numpy as np
import torch
import torch.nn.functional as functional

from oodsweep.core.batches import Batch
from oodsweep.core.columns import ragged
from oodsweep.core.data.examples import Examples
from oodsweep.core.model_config import Probe, Recipe
from oodsweep.core.networks.base import Method, Outputs


def targets(recipe: Recipe, examples: Examples) -> np.ndarray:
    """Each example's class number. A label that is no class, as OOD sets may have, gives -1."""
    numbers: dict[str | None, int] = {name: n for n, name in enumerate(recipe.classes)}
    labels = examples.label or [None] * len(examples)
    return np.array([numbers.get(label, -1) for label in labels], dtype=np.int64)


class Classifier(Method):
    needs_labels = True

    def logits(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def row_losses(self, batch: Batch) -> torch.Tensor:
        logits = self.logits(batch).float()
        return functional.cross_entropy(logits, batch.tensor("target"), reduction="none")

    def probe_prediction(self, batch: Batch, probe: Probe) -> Outputs:
        logits = self.logits(batch)
        names = (self.recipe.classes[number] for number in logits.argmax(-1).tolist())
        return {"prediction": ragged(names), "logits": logits}
