"""The engine that takes optimiser steps on one device."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from oodsweep.core.batches import Batch, seed_of
from oodsweep.core.columns import Columns
from oodsweep.core.methods.base import Method, Outputs
from oodsweep.core.recipe import Probe
from oodsweep.core.training.rows import UsedRows
from oodsweep.core.training.settings import TrainSettings


def make_optimizer(weights: Sequence[torch.Tensor], settings: TrainSettings) -> torch.optim.AdamW:
    matrices = [weight for weight in weights if weight.ndim > 1]
    vectors = [weight for weight in weights if weight.ndim <= 1]
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": settings.weight_decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=True)


class Engine:
    """Plain PyTorch: float32 on a CPU, and mixed precision on a GPU."""

    def __init__(self, method: Method, device: torch.device) -> None:
        self.method = method.to(device)
        self.device = device
        self.pad_id: int = method.tokenizer.pad_token_id or 0
        self.used: UsedRows | None = None
        self._table_is_stale = False

    def start(self, settings: TrainSettings, rows: Columns) -> None:
        """Get ready to train on these rows."""
        self.settings, self.trained = settings, list(self.method.parameters())
        if self.method.fast and (tokens := self.method.used_tokens(rows)) is not None:
            table = self.method.model.get_input_embeddings()
            self.used = UsedRows(table, np.union1d(tokens, [self.pad_id]))
            self.trained = [self.used.weight if w is table.weight else w for w in self.trained]
        self.optimizer = make_optimizer(self.trained, settings)
        self.scaler = torch.amp.GradScaler(enabled=self.precision == torch.float16)

    @property
    def precision(self) -> torch.dtype:
        if self.device.type != "cuda":
            return torch.float32
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def step(self, rows: Columns, seeds: Sequence[int], learning_rate: float) -> float:
        """One update on a batch. Returns its loss, as a mean over the method's units."""
        if not self.method.training or not self.method.model.training:
            self.method.train()
        self.seed_dropout(seeds)
        with self.autocast(), self.used.in_use() if self.used else nullcontext():
            loss = self.method(self.batch(rows, seeds)) / int(self.method.units(rows).sum())
        self.scaler.scale(loss).backward()
        if self.settings.max_grad_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.trained, self.settings.max_grad_norm, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.used:
            self.used.decay *= 1 - learning_rate * self.settings.weight_decay
            self._table_is_stale = True
        return loss.item()

    @torch.no_grad()
    def probe(self, rows: Columns, seeds: Sequence[int], probe: Probe) -> Outputs:
        """Always in float32, as lower precision would make scores depend on the batch."""
        self._refresh_table()
        self.method.eval()
        return self.method(self.batch(rows, seeds), probe)

    def weights(self) -> dict[str, torch.Tensor]:
        """The parameters, under the Hugging Face model's own names."""
        self._refresh_table()
        parameters = self.method.model.named_parameters()
        return {name: weight.detach().cpu().contiguous() for name, weight in parameters}

    def batch(self, rows: Columns, seeds: Sequence[int]) -> Batch:
        return Batch.of(rows, seeds, self.pad_id, self.device)

    def _refresh_table(self) -> None:
        if self.used and self._table_is_stale:
            self.used.write_back()
            self._table_is_stale = False

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def seed_dropout(self, seeds: Sequence[int]) -> None:
        """Dropout depends on the batch's seeds alone, so there is no random state to carry."""
        torch.default_generator.manual_seed(seed_of(*seeds))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed_of(*seeds))
