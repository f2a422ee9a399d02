"""Standard fine-tuning: a new classification head, trained with cross-entropy."""

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from oodsweep.core.batches import Batch
from oodsweep.core.columns import Columns
from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.model_config import ModelConfig, OutputSpec
from oodsweep.core.models import load_config, load_model, model_kind
from oodsweep.core.networks.base import Outputs
from oodsweep.core.networks.classifier import Classifier, targets


class FinetuneNetwork(Classifier):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.model = load_model(
            AutoModelForSequenceClassification,
            config.model,
            new_head=True,
            id2label=dict(enumerate(config.classes)),
            label2id={name: number for number, name in enumerate(config.classes)},
        )

    @classmethod
    def check(cls, config: ModelConfig) -> None:
        family = load_config(config.model).model_type
        has_head = family in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
        if model_kind(config.model) == "causal" or not has_head:
            raise InputError(
                f"'{config.model.source}' is a {family} model, and a classifier is fine-tuned "
                "from an encoder. A causal model can be used with `methods: [zero_shot]`."
            )

    @classmethod
    def encode(cls, config: ModelConfig, examples: Examples) -> Columns:
        return super().encode(config, examples) | {"target": targets(config, examples)}

    @property
    def output_layer(self) -> torch.nn.Linear:
        return [layer for layer in self.model.modules() if isinstance(layer, torch.nn.Linear)][-1]

    def used_tokens(self, rows: Columns) -> np.ndarray | None:
        return np.concatenate(rows["input_ids"])

    def logits(self, batch: Batch) -> torch.Tensor:
        with self.packed(batch, batch.at(torch.zeros_like(batch.ids[:, 0]))):
            return self.model(**batch.inputs()).logits

    def logits_and_features(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """The output layer's output and its input."""
        seen: list[torch.Tensor] = []
        with self.output_layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            return self.logits(batch), seen[0]

    def output_logits(self, batch: Batch, spec: OutputSpec) -> Outputs:
        logits, features = self.logits_and_features(batch)
        layer = self.output_layer
        # The point whose logits are all zero, from which ViM measures residuals.
        origin = -(torch.linalg.pinv(layer.weight.double()) @ layer.bias.double())
        return {"logits": logits, "features": features, "origin": origin.expand_as(features)}
