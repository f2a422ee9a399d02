"""Prompt-based fine-tuning (Gao et al. 2021): a class's logit is its word's logit at the mask."""

from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from oodsweep.core.batches import Batch
from oodsweep.core.columns import Columns, ragged
from oodsweep.core.data.examples import Examples
from oodsweep.core.methods.classifier import Classifier, targets
from oodsweep.core.methods.templates import Prompt, fill, word_ids
from oodsweep.core.methods.vocabulary import logits_at
from oodsweep.core.models import load_model, load_tokenizer, model_kind, require_masked_head
from oodsweep.core.recipe import Recipe

Options = Prompt


class PromptFinetune(Classifier):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        causal = model_kind(recipe.model) == "causal"
        auto_class = AutoModelForCausalLM if causal else AutoModelForMaskedLM
        self.model = load_model(auto_class, recipe.model, new_head=False)
        self.words = self.label_words(recipe)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        cls.check_model(recipe)
        cls.label_words(recipe)
        cls.encode(recipe, Examples(text=["a"], pair=["a"]))

    @classmethod
    def check_model(cls, recipe: Recipe) -> None:
        require_masked_head(recipe.model, recipe.method)

    @staticmethod
    def label_words(recipe: Recipe) -> list[int]:
        tokenizer = load_tokenizer(recipe.model)
        return word_ids(Options(**recipe.options), recipe.classes, tokenizer, recipe.model.source)

    @classmethod
    def encode(cls, recipe: Recipe, examples: Examples) -> Columns:
        filled = fill(
            Options(**recipe.options),
            examples,
            load_tokenizer(recipe.model),
            recipe.max_length,
            causal=model_kind(recipe.model) == "causal",
        )
        return {
            "input_ids": ragged(np.array(ids, dtype=np.int32) for ids, _ in filled),
            "position": np.array([position for _, position in filled]),
            "target": targets(recipe, examples),
        }

    @classmethod
    def encoding(cls, recipe: Recipe) -> list[Any]:
        return [*super().encoding(recipe), recipe.options]

    def logits(self, batch: Batch) -> torch.Tensor:
        positions = torch.arange(batch.ids.shape[1], device=batch.ids.device)
        where = positions == batch.tensor("position")[:, None]
        return logits_at(self.model, batch.inputs(), where)[:, self.words]
