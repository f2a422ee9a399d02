"""The engine that takes optimiser steps on one device, and the interface of any other."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from oodsweep.core.batches import Batch, seed_of
from oodsweep.core.columns import Columns, take
from oodsweep.core.fast_paths.embedding_rows import UsedRows, can_train_by_rows
from oodsweep.core.model_config import OutputSpec
from oodsweep.core.networks.base import Network, Outputs
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.optimizer import make_optimizer, set_learning_rate, trained_weights
from oodsweep.core.training.settings import TrainSettings

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_STATE_FILE = "state.safetensors"


class Engine:
    """Plain PyTorch. An engine of several ranks has every one of them make every call."""

    rank, ranks = 0, 1
    may_shrink = True
    """Whether running out of memory leads to smaller parts of a batch."""

    def __init__(
        self, network: Network, device: torch.device, options: EngineSettings | None = None
    ) -> None:
        self.network, self.device, self.options = network, device, options or EngineSettings()
        self.pad_id: int = network.tokenizer.pad_token_id or 0
        self.used: UsedRows | None = None
        self._table_is_stale = False
        network.allow_fast &= self.options.fast_paths
        if self.options.activation_checkpointing:
            network.model.activation_checkpointing_enable()
        self.place()

    def place(self) -> None:
        self.network.to(self.device)

    @property
    def precision(self) -> torch.dtype:
        if self.options.precision != "auto":
            return _PRECISIONS[self.options.precision]
        if self.device.type != "cuda":
            return torch.float32
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def start(self, settings: TrainSettings, rows: Columns) -> None:
        """Get ready to train on these rows."""
        self.settings, weights = settings, trained_weights(self.network)
        if (
            self.network.fast
            and self.network.is_trusted()
            and (tokens := self.network.used_tokens(rows)) is not None
        ):
            table = self.network.model.get_input_embeddings()
            if can_train_by_rows(table):
                self._table_multiple = weights[table.weight]
                used = self.used = UsedRows(table, np.union1d(tokens, [self.pad_id]))
                weights = {used.weight if w is table.weight else w: m for w, m in weights.items()}
        self.trained, self.optimizer = list(weights), make_optimizer(weights, settings)
        self.scaler = torch.amp.GradScaler(
            self.device.type, enabled=self.precision == torch.float16
        )

    def step(self, rows: Columns, seeds: Sequence[int], learning_rate: float) -> float:
        """One update on a global batch. Returns its loss, as a mean over the method's units."""
        total, mixed = 0.0, self.precision != torch.float32
        for batch, share in self.parts(rows, seeds):
            with (
                torch.autocast(self.device.type, self.precision if mixed else None, mixed),
                self.used.in_use() if self.used else nullcontext(),
            ):
                loss = self.network(batch) * share
            self.scaler.scale(loss).backward()
            total += loss.item()
        if self.used:
            self.used.check_gradient()
        if self.settings.max_grad_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.trained, self.settings.max_grad_norm, foreach=True)
        set_learning_rate(self.optimizer, learning_rate)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.used:
            self.used.decay *= 1 - learning_rate * self._table_multiple * self.settings.weight_decay
            self._table_is_stale = True
        return total

    @property
    def accumulation(self) -> int:
        return 1 if self.network.couples_rows else self.options.accumulation

    def parts(self, rows: Columns, seeds: Sequence[int]) -> Iterator[tuple[Batch, float]]:
        """This rank's parts of a global batch, each with the factor for its summed loss.

        Over all ranks they add up to the batch's mean loss, however it is divided. A part with no
        rows of its own borrows one at no weight, as ranks must keep in step. If the loss compares
        rows, every rank takes them all.
        """
        if not self.network.training or not self.network.model.training:
            self.network.train()
        share, numbers = 1 / int(self.network.units(rows).sum()), np.arange(len(seeds))
        if self.network.couples_rows:
            parts, share = [numbers], share / self.ranks
        else:
            parts = np.array_split(numbers, self.ranks * self.accumulation)[self.rank :: self.ranks]
        for part in parts:
            chosen = part if len(part) else numbers[:1]
            own = [seeds[number] for number in chosen]
            # Dropout depends on the rows' seeds alone, so there is no random state to carry.
            torch.default_generator.manual_seed(seed_of(*own))
            if self.device.type == "cuda":
                torch.cuda.manual_seed(seed_of(*own))
            yield self.batch(take(rows, chosen), own), share if len(part) else 0.0

    def batch(self, rows: Columns, seeds: Sequence[int]) -> Batch:
        return Batch.of(rows, seeds, self.pad_id, self.device)

    @torch.no_grad()
    def run_pass(self, rows: Columns, seeds: Sequence[int], spec: OutputSpec) -> Outputs:
        """Always in float32, as lower precision would make scores depend on the batch."""
        self._refresh_table()
        self.network.eval()
        return self.network(self.batch(rows, seeds), spec)

    def weights(self) -> dict[str, torch.Tensor]:
        """The parameters, under the Hugging Face model's own names. Only rank 0 gets them."""
        self._refresh_table()
        parameters = self.network.stored_weights().items()
        return {name: weight.detach().cpu().contiguous() for name, weight in parameters}

    def any_rank(self, flag: bool) -> bool:
        """Whether the flag is set on any rank. Waits for them all."""
        return flag

    def save(self, folder: Path) -> None:
        """Write this rank's part of what `load` needs to go on exactly."""
        state: dict[str, torch.Tensor] = {f"{n}.weight": w for n, w in enumerate(self.trained)}
        for n, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"{n}.{name}": value for name, value in moments.items()}
        scaler, decay = self.scaler.state_dict(), self.used.decay if self.used else 1
        numbers = [decay, scaler.get("scale", 1), scaler.get("_growth_tracker", 0)]
        state["numbers"] = torch.tensor(numbers, dtype=torch.float64)
        tensors = {name: tensor.detach().cpu() for name, tensor in state.items()}
        safetensors.torch.save_file(tensors, folder / _STATE_FILE)

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        """After `start`, take up what `save` wrote."""
        state = safetensors.torch.load((folder / _STATE_FILE).read_bytes())
        decay, scale, growth = state.pop("numbers").tolist()
        for n, weight in enumerate(self.trained):
            weight.copy_(state.pop(f"{n}.weight"))
        moments = {
            int(n): {name.split(".")[1]: state[name] for name in names}
            for n, names in itertools.groupby(sorted(state), lambda name: name.split(".")[0])
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        growing = {"scale": scale, "_growth_tracker": int(growth)}
        self.scaler.load_state_dict(self.scaler.state_dict() | growing)
        if self.used:
            self.used.decay, self._table_is_stale = decay, True

    def close(self) -> None:
        """Free what would outlive the engine."""

    def _refresh_table(self) -> None:
        if self.used and self._table_is_stale:
            self.used.write_back()
            self._table_is_stale = False
