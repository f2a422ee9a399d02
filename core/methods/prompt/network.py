"""Prompt-based fine-tuning (Gao et al. 2021): a class's logit is its word's logit at the mask."""

from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from oodsweep.core.batches import Batch
from oodsweep.core.columns import Columns, ragged
from oodsweep.core.data.examples import Examples
from oodsweep.core.fast_paths.vocabulary import logits_at
from oodsweep.core.methods.prompt.templates import Prompt, fill, word_ids
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.models import load_model, load_tokenizer, model_kind, require_masked_head
from oodsweep.core.networks.backbones import backbone_of
from oodsweep.core.networks.classifier import Classifier, targets


class PromptNetwork(Classifier):
    reads_special_tokens = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        causal = model_kind(config.model) == "causal"
        auto_class = AutoModelForCausalLM if causal else AutoModelForMaskedLM
        self.model = load_model(auto_class, config.model, new_head=False)
        self.words = self.label_words(config)

    @classmethod
    def check(cls, config: ModelConfig) -> None:
        cls.check_model(config)
        cls.label_words(config)
        cls.encode(config, Examples(text=["a"], pair=["a"]))

    @classmethod
    def check_model(cls, config: ModelConfig) -> None:
        require_masked_head(config.model, config.method)

    @staticmethod
    def prompt_of(config: ModelConfig) -> Prompt:
        return Prompt(template=config.options["template"], words=config.options["words"])

    @classmethod
    def label_words(cls, config: ModelConfig) -> list[int]:
        tokenizer = load_tokenizer(config.model)
        return word_ids(cls.prompt_of(config), config.classes, tokenizer, config.model.source)

    @classmethod
    def encode(cls, config: ModelConfig, examples: Examples) -> Columns:
        filled = fill(
            cls.prompt_of(config),
            examples,
            load_tokenizer(config.model),
            config.max_length,
            causal=model_kind(config.model) == "causal",
        )
        return {
            "input_ids": ragged(np.array(ids, dtype=np.int32) for ids, _ in filled),
            "position": np.array([position for _, position in filled]),
            "target": targets(config, examples),
        }

    @classmethod
    def encoding(cls, config: ModelConfig) -> list[Any]:
        return [*super().encoding(config), config.options]

    def used_tokens(self, rows: Columns) -> np.ndarray | None:
        return np.concatenate([*rows["input_ids"], self.words])

    def logits(self, batch: Batch) -> torch.Tensor:
        where = batch.at(batch.tensor("position"))
        if not self.fast:
            return logits_at(self.model, batch.inputs(), where)[:, self.words]
        with self.packed(batch, where):
            hidden = self.model.base_model(**batch.inputs()).last_hidden_state[where]
        head, words = backbone_of(self.model).head(hidden), batch.ids.new_tensor(self.words)
        table = self.model.get_input_embeddings()
        weight = table(words) if head.weight is table.weight else head.weight[words]
        return torch.nn.functional.linear(head.hidden, weight, head.bias[words])  # type: ignore[index]
