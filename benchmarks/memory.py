"""Peak memory in scoring as the texts grow in number, and in training for each rank.

    .venv/bin/python benchmarks/memory.py

Every figure is the peak resident size of a new process.
"""

import resource
import socket
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import torch
from timing import TINY, machine, output_of

from oodsweep.core.data.examples import Examples
from oodsweep.core.measurements import ModelState, Pass
from oodsweep.core.model_config import ModelConfig, OutputSpec
from oodsweep.core.models import fetch_weights, resolve_model, silence_libraries
from oodsweep.core.scoring import run_passes
from oodsweep.core.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.loop import train
from oodsweep.core.training.settings import TrainSettings
from oodsweep.core.training.sharded import ShardedEngine, join_ranks, listen
from oodsweep.core.training.weights import build

SHARDED = "distilbert/distilroberta-base"
CPU = torch.device("cpu")


def texts(count: int) -> Examples:
    words = np.array(__doc__.lower().split())
    chosen = np.random.default_rng(0).choice(words[np.char.isalpha(words)], (count, 20))
    return Examples(text=[" ".join(row) for row in chosen], label=["a", "b"] * (count // 2))


def config_of(name: str) -> ModelConfig:
    return ModelConfig(
        method="finetune", model=resolve_model(name), max_length=64, classes=("a", "b")
    )


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB"


def score(store: str, digest: str) -> None:
    network = ModelState(config=config_of(TINY), weights=None)
    run_passes([Pass(network, OutputSpec(name="prediction"), digest)], Store(store), CPU)
    print(peak())


def train_rank(stage: int, rank: int = 0, port: int = 0, descriptor: int = 0) -> None:
    """Stage 0 is the plain engine, here with every embedding row trained, as ranks do."""
    method, kind, options = build(config_of(SHARDED)), Engine, {}
    method.used_tokens = lambda rows: None  # type: ignore[method-assign]
    if stage:
        server = socket.socket(fileno=descriptor) if rank == 0 else None
        join_ranks(rank, 2, "127.0.0.1", port, CPU, server)
        kind, options = ShardedEngine, {"type": "deepspeed", "workers": 2, "zero_stage": stage}
    engine, settings = kind(method, CPU, EngineSettings(**options)), TrainSettings(steps=2)
    engine.start(settings, rows := method.encode(method.config, texts(32)))
    list(train(engine, rows, settings, 0))
    weights = sum(getattr(w, "ds_tensor", w).nbytes for w in method.parameters())
    state = getattr(engine.optimizer, "optimizer", engine.optimizer).state.values()
    moments = sum(each["exp_avg"].nbytes + each["exp_avg_sq"].nbytes for each in state)
    if rank == 0:
        print(f"weights {weights / 2**20:.0f} MiB, AdamW {moments / 2**20:.0f} MiB, peak {peak()}")


def main() -> None:
    print(machine())
    for name in (TINY, SHARDED):
        fetch_weights(resolve_model(name))
    script = [sys.executable, __file__]
    with tempfile.TemporaryDirectory() as folder:
        for count in (1_000, 10_000, 100_000):
            Store(folder).write_examples(rows := texts(count))
            print(f"Scoring {count:,}:", output_of([*script, "score", folder, rows.digest]), end="")
    print(f"Training {SHARDED} in one process:", output_of([*script, "train", 0]), end="")
    for stage in (1, 2, 3):
        print(f"One of two ranks at stage {stage}: ", end="", flush=True)
        with listen("127.0.0.1") as server:
            where = [server.getsockname()[1], server.fileno()]
            commands = [list(map(str, [*script, "train", stage, r, *where])) for r in (0, 1)]
            ranks = [subprocess.Popen(each, pass_fds=where[1:]) for each in commands]
        assert [rank.wait() for rank in ranks] == [0, 0]


if __name__ == "__main__":
    silence_libraries()
    warnings.simplefilter("ignore", FutureWarning)  # From DeepSpeed's calls to torch.
    torch.set_num_threads(1)
    match sys.argv[1:]:
        case ["score", store, digest]:
            score(store, digest)
        case ["train", *numbers]:
            train_rank(*map(int, numbers))
        case _:
            main()
