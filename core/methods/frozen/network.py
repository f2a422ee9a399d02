"""A pretrained model as it is, for its sentence features."""

from transformers import AutoModel

from oodsweep.core.batches import Batch
from oodsweep.core.model_config import Probe, Recipe
from oodsweep.core.models import load_model, model_kind
from oodsweep.core.networks.base import Method, Outputs


class Frozen(Method):
    trains = False

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        model = load_model(AutoModel, recipe.model, new_head=False)
        self.model = model.get_encoder() if model_kind(recipe.model) == "encoder-decoder" else model

    def probe_features(self, batch: Batch, probe: Probe) -> Outputs:
        with self.packed(batch):
            return {"features": batch.mean(self.model(**batch.inputs()).last_hidden_state)}
