"""The engine that shards one training over several ranks, with DeepSpeed's ZeRO."""

import logging
import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as distributed

from oodsweep.core.columns import Columns
from oodsweep.core.model_config import OutputSpec
from oodsweep.core.networks.base import Outputs
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.optimizer import make_optimizer, set_learning_rate, trained_weights
from oodsweep.core.training.settings import TrainSettings

_PATIENCE = timedelta(minutes=60)
"""How long ranks wait for each other, as while the first one uploads weights."""


def listen(host: str) -> socket.socket:
    """Where rank 0 meets the others: on this address alone, at a port that is surely free."""
    return socket.create_server((host, 0))


def join_ranks(
    rank: int, ranks: int, host: str, port: int, device: torch.device, server: socket.socket | None
) -> None:
    """Make this process one rank of a group, for its lifetime. Rank 0 gives its `listen` socket."""
    os.environ |= {
        "RANK": str(rank),
        "WORLD_SIZE": str(ranks),
        "LOCAL_RANK": str(device.index or 0),
    }
    os.environ |= {"MASTER_ADDR": host, "MASTER_PORT": str(port), "DS_ACCELERATOR": device.type}
    if host.startswith("127."):
        loopback = socket.if_nameindex()[0][1]
        os.environ |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    import deepspeed

    deepspeed.ops.__compatible_ops__.clear()  # Or else it compiles an operator, for minutes.
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    descriptor = server.detach() if server else None
    meeting = distributed.TCPStore(
        host, port, ranks, rank == 0, _PATIENCE, master_listen_fd=descriptor
    )
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(
        backend, store=meeting, rank=rank, world_size=ranks, timeout=_PATIENCE
    )
    deepspeed.init_distributed(backend, auto_mpi_discovery=False, verbose=False)


class ShardedEngine(Engine):
    """Each rank takes a part of every training batch, and all of every evaluation batch."""

    sharded: Any = None

    def place(self) -> None:
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()

    def start(self, settings: TrainSettings, rows: Columns) -> None:
        import deepspeed

        zero: dict[str, Any] = {"stage": self.options.zero_stage}
        if self.options.offload:
            zero["offload_optimizer"] = {"device": "cpu"}
        count = sum(weight.numel() for weight in self.network.parameters())
        # DeepSpeed's own buffers would be gigabytes, whatever the model's size.
        zero["reduce_bucket_size"] = zero["allgather_bucket_size"] = min(count, 5 * 10**7) // 2 * 2
        if self.options.zero_stage == 3:
            zero["stage3_param_persistence_threshold"] = 0
        config = {
            "train_micro_batch_size_per_gpu": 1,  # Read only for DeepSpeed's own data loader.
            "gradient_accumulation_steps": self.accumulation,
            "gradient_clipping": settings.max_grad_norm,
            "zero_optimization": zero,
            "zero_force_ds_cpu_optimizer": False,
            "bf16": {"enabled": self.precision == torch.bfloat16},
            "fp16": {"enabled": self.precision == torch.float16},
        }
        optimizer = make_optimizer(trained_weights(self.network), settings)
        self.sharded, self.optimizer, *_ = deepspeed.initialize(
            model=self.network, optimizer=optimizer, config=config
        )
        head = self.network.model.get_output_embeddings()
        if self.options.zero_stage == 3 and head is not None:
            for weight in head.parameters():  # Methods read these without calling their layer.
                deepspeed.zero.register_external_parameter(self.network, weight)

    def step(self, rows: Columns, seeds: Sequence[int], learning_rate: float) -> float:
        set_learning_rate(self.optimizer, learning_rate)
        total = torch.zeros((), device=self.device)
        for batch, share in self.parts(rows, seeds):
            loss = self.sharded(batch) * share
            # DeepSpeed takes the mean over ranks and parts, and the shares already did.
            self.sharded.backward(loss * self.ranks * self.accumulation)
            self.sharded.step()
            total += loss.detach()
        distributed.all_reduce(total)
        return total.item()

    @torch.no_grad()
    def run_pass(self, rows: Columns, seeds: Sequence[int], spec: OutputSpec) -> Outputs:
        self.sharded.eval()
        return self.sharded(self.batch(rows, seeds), spec)

    def weights(self) -> dict[str, torch.Tensor]:
        from deepspeed.utils import safe_get_full_fp32_param

        found = {}
        for name, weight in self.network.stored_weights().items():
            whole = safe_get_full_fp32_param(weight)
            if self.rank == 0:
                found[name] = whole.detach().to("cpu", copy=True)
        return found

    def any_rank(self, flag: bool) -> bool:
        count = torch.tensor(int(flag), device=self.device)
        distributed.all_reduce(count)
        return bool(count)

    def save(self, folder: Path) -> None:
        (folder / "state").mkdir(exist_ok=True)  # DeepSpeed takes all ranks to share a disk.
        self.sharded.save_checkpoint(str(folder), "state", save_latest=False)

    def load(self, folder: Path) -> None:
        if self.sharded.load_checkpoint(str(folder), "state")[0] is None:
            raise FileNotFoundError(f"DeepSpeed found no checkpoint in {folder}.")

    def close(self) -> None:
        if self.sharded is not None:
            self.sharded.destroy()
