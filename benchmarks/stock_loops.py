"""Plain batched PyTorch loops on stock Hugging Face models, with dynamic padding."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoTokenizer

from oodsweep.core.methods.diffusion.process import Process, sinusoid


class Stock:
    def __init__(self, name: str, texts: list[str], max_length: int) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForMaskedLM.from_pretrained(name)
        self.ids = self.tokenizer(texts, truncation=True, max_length=max_length)["input_ids"]
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=5e-5, fused=True)
        self.process = Process((1e-4, 0.02), 1000)
        self.scale = float(self.model.get_input_embeddings().weight.detach().std())

    def train(self, loss_of: Callable[[Any], Tensor], batches: list[list[int]]) -> None:
        self.model.train()
        for rows in batches:
            loss_of(self._padded(rows)).backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()

    def prompt_loss(self, batch: Any) -> Tensor:
        """From the whole vocabulary's logits at every position, as the stock head gives them."""
        words = self.tokenizer.convert_tokens_to_ids(["terrible", "great"])
        logits = self.model(**batch).logits[batch["input_ids"] == self.tokenizer.mask_token_id]
        return functional.cross_entropy(logits[:, words], torch.arange(len(logits)) % 2)

    def diffusion_loss(self, batch: Any) -> Tensor:
        t = torch.randint(1, 1001, (len(batch["input_ids"]),))
        return self._reconstruction(batch, t).sum() / batch["attention_mask"].sum()

    @torch.no_grad()
    def diffusion_scores(self, count: int, t: int, batch_size: int) -> Tensor:
        """In batches of texts of like length."""
        self.model.eval()
        order, scores = sorted(range(count), key=lambda row: len(self.ids[row])), []
        for start in range(0, count, batch_size):
            batch = self._padded(order[start : start + batch_size])
            losses = self._reconstruction(batch, torch.full((len(batch["input_ids"]),), t))
            scores.append(losses.sum(1) / batch["attention_mask"].sum(1))
        return torch.cat(scores)

    def _reconstruction(self, batch: Any, t: Tensor) -> Tensor:
        ids, mask, bert = batch["input_ids"], batch["attention_mask"], self.model.bert
        x0 = bert.embeddings.word_embeddings(ids) / self.scale
        x0 = x0 + 1e-4 * torch.randn_like(x0)
        xt, time = self.process.forward(x0, t, torch.randn_like(x0)), sinusoid(t, x0.shape[-1])
        with bert.embeddings.LayerNorm.register_forward_hook(lambda _, __, out: out + time):
            hidden = bert(inputs_embeds=xt * self.scale, attention_mask=mask).last_hidden_state
        logits = self.model.cls(hidden).flatten(0, 1)
        entropy = functional.cross_entropy(logits, ids.flatten(), reduction="none")
        return ((hidden - x0).square().mean(-1) + entropy.view_as(ids)) * mask

    def _padded(self, rows: list[int]) -> Any:
        return self.tokenizer.pad({"input_ids": [self.ids[r] for r in rows]}, return_tensors="pt")
