"""The engine that takes optimiser steps on one device."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from oodsweep.core.batches import Batch, seed_of
from oodsweep.core.columns import Columns
from oodsweep.core.methods.base import Method, Outputs
from oodsweep.core.recipe import Probe
from oodsweep.core.training.settings import TrainSettings


def make_optimizer(method: Method, settings: TrainSettings) -> torch.optim.AdamW:
    matrices = [weight for weight in method.parameters() if weight.ndim > 1]
    vectors = [weight for weight in method.parameters() if weight.ndim <= 1]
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

    def start(self, settings: TrainSettings) -> None:
        """Get ready to train."""
        self.settings = settings
        self.optimizer = make_optimizer(self.method, settings)
        self.scaler = torch.amp.GradScaler(enabled=self.precision == torch.float16)

    @property
    def precision(self) -> torch.dtype:
        if self.device.type != "cuda":
            return torch.float32
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def step(self, rows: Columns, seeds: Sequence[int], learning_rate: float) -> float:
        """One update on a batch. Returns its loss, as a mean over the method's units."""
        self.method.train()
        self.seed_dropout(seeds)
        with self.autocast():
            loss = self.method(self.batch(rows, seeds)) / int(self.method.units(rows).sum())
        self.scaler.scale(loss).backward()
        if self.settings.max_grad_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.method.parameters(), self.settings.max_grad_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss.item()

    @torch.no_grad()
    def probe(self, rows: Columns, seeds: Sequence[int], probe: Probe) -> Outputs:
        """Always in float32, as lower precision would make scores depend on the batch."""
        self.method.eval()
        return self.method(self.batch(rows, seeds), probe)

    def weights(self) -> dict[str, torch.Tensor]:
        """The parameters, under the Hugging Face model's own names."""
        parameters = self.method.model.named_parameters()
        return {name: weight.detach().cpu().contiguous() for name, weight in parameters}

    def batch(self, rows: Columns, seeds: Sequence[int]) -> Batch:
        return Batch.of(rows, seeds, self.method.tokenizer.pad_token_id or 0, self.device)

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def seed_dropout(self, seeds: Sequence[int]) -> None:
        """Dropout depends on the batch's seeds alone, so there is no random state to carry."""
        torch.default_generator.manual_seed(seed_of(*seeds))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed_of(*seeds))
