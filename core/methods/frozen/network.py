"""A pretrained model as it is, for its sentence features."""

from typing import Any

from transformers import AutoModel

from oodsweep.core.batches import Batch
from oodsweep.core.model_config import ModelConfig, OutputSpec
from oodsweep.core.models import load_model, model_kind
from oodsweep.core.networks.base import Network, Outputs


class FrozenNetwork(Network):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        model = load_model(AutoModel, config.model, new_head=False)
        self.model = model.get_encoder() if model_kind(config.model) == "encoder-decoder" else model

    def exported_model(self) -> Any:
        """Whole, since an encoder that was cut from its decoder cannot load alone."""
        return load_model(AutoModel, self.config.model, new_head=False)

    def output_features(self, batch: Batch, spec: OutputSpec) -> Outputs:
        with self.packed(batch):
            return {"features": batch.mean(self.model(**batch.inputs()).last_hidden_state)}
