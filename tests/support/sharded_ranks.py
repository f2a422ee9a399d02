"""One of two ranks that train every case with DeepSpeed. Rank 0 saves what came out.

Usage: python -m support.sharded_ranks RANK FOLDER SOCKET_FD PORT
"""

import json
import socket
import sys
from pathlib import Path

import torch

from oodsweep.core.models import silence_libraries
from oodsweep.core.store import Store
from oodsweep.core.training.settings import TrainSettings
from oodsweep.core.training.sharded import ShardedEngine, join_ranks
from oodsweep.core.training.trainer import Trainer
from oodsweep.core.trials import Trial
from support.networks import as_questions, config_for, engine_for, examples_of
from support.studies import Killed
from support.texts import reviews

# 21 rows in batches of 5: parts are unequal, and the last batch leaves a rank without a row.
SETTINGS = TrainSettings(steps=6, batch_size=5, learning_rate=1e-3, max_grad_norm=0.5)


def fit(store, folder, method, kind, die_at=None, **options):
    """The result, the final weights, and the share of the parameters that this rank holds."""
    train, dev = examples_of(reviews(21, 0)), examples_of(reviews(8, 1))
    if method == "span":
        train, dev = as_questions(train), as_questions(dev)
    store.write_examples(train), store.write_examples(dev)
    config = config_for(method, folder)
    trial = Trial(config=config, settings=SETTINGS, train=train.digest, dev=dev.digest)
    engine = engine_for(config, kind, **options)
    whole = sum(weight.numel() for weight in engine.network.parameters())
    steps = []

    def on_progress(share):
        steps.append(round(share * SETTINGS.steps))
        if steps[-1] == die_at:
            raise Killed

    try:
        result = Trainer(trial, engine, store).run(on_progress=on_progress)
        held = sum(getattr(w, "ds_tensor", w).numel() for w in engine.network.parameters())
        weights = {name: weight.clone() for name, weight in engine.weights().items()}
    except Killed:
        return None
    finally:
        engine.close()
    losses = list(result.losses.values())
    return {"losses": losses, "dev": result.dev_score, "weights": weights, "steps": steps} | {
        "held": held / whole
    }


def main(rank, folder, descriptor, port):
    silence_libraries()
    torch.set_num_threads(1)
    server = socket.socket(fileno=descriptor) if rank == 0 else None
    join_ranks(rank, 2, "127.0.0.1", port, torch.device("cpu"), server)
    results = {}
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        store, options = Store(folder / name), {"type": "deepspeed", "workers": 2} | case
        if options.get("die_at"):
            fit(store, kind=ShardedEngine, **options)
            torch.distributed.barrier()
        results[name] = fit(store, kind=ShardedEngine, **options | {"die_at": None})
    if rank == 0:
        torch.save(results, folder / "results.pt")


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
