"""One of two ranks that train and score every case with DeepSpeed. Rank 0 saves what came out.

Usage: python -m support.sharded_ranks RANK FOLDER SOCKET_FD PORT
"""

import gc
import json
import socket
import sys
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch

from oodsweep.core.jobs.measurements import ModelState, Pass
from oodsweep.core.jobs.scoring import run_passes
from oodsweep.core.jobs.trials import Snapshots, Trial, snapshots_file
from oodsweep.core.methods import method_of
from oodsweep.core.models.config import OutputSpec
from oodsweep.core.models.loading import silence_libraries
from oodsweep.core.plugins.loading import load_plugin
from oodsweep.core.storage.store import Store
from oodsweep.core.training.settings import TrainSettings
from oodsweep.core.training.sharded import ShardedEngine, join_ranks
from oodsweep.core.training.trainer import Trainer
from support.networks import as_questions, config_for, engine_for, examples_of
from support.studies import Killed
from support.texts import reviews

STAGED_PLUGIN = Path(__file__).with_name("staged_plugin.py")
# 21 rows in batches of 5: parts are unequal, and the last batch leaves a rank without a row.
SETTINGS = TrainSettings(steps=6, batch_size=5, learning_rate=1e-3, max_grad_norm=0.5)


class WatchedStore(Store):
    """Notes which large files this process reads."""

    def __init__(self, location):
        super().__init__(location)
        self.opened = []

    def on_disk(self, name):
        self.opened.append(Path(name).name)
        return super().on_disk(name)


def held_bytes(engine):
    """Of the model's weights, as they lie on this rank between two passes."""
    slices = engine.lazy_weights.slices if engine.lazy_weights else {}
    weights = list(engine.network.model.parameters())
    parts = [getattr(weight, "ds_tensor", slices.get(weight)) for weight in weights]
    return sum(tensor.nbytes for tensor in weights + parts if tensor is not None)


def fit(store, folder, method, kind, die_at=None, later=None, optimizer=None, **options):
    """Trains, stores and scores as a sweep does. `later` holds options for scoring alone."""
    train, dev = examples_of(reviews(21, 0)), examples_of(reviews(8, 1))
    if method == "span":
        train, dev = as_questions(train), as_questions(dev)
    config = config_for(method, folder)
    if config.groups:
        train = replace(train, group=["rare", "usual", "usual"] * 7)
    store.write_examples(train), store.write_examples(dev)
    settings = SETTINGS.updated({"optimizer": optimizer}) if method_of(config).descends else None
    trial = Trial(config=config, settings=settings, train=train.digest, dev=dev.digest)
    engine, steps = engine_for(config, kind, **options), []
    held = [held_bytes(engine)]

    def on_progress(share):
        steps.append(round(share * SETTINGS.steps))
        held.append(held_bytes(engine))
        if steps[-1] == die_at:
            raise Killed

    try:
        result = Trainer(trial, engine, store).run(on_progress=on_progress)
    except Killed:
        return None
    finally:
        engine.close()
        kind.any_rank(False)  # Rank 0 has written.
    file = store.read_record(snapshots_file(trial.key), Snapshots).files.get(result.steps)
    winner = ModelState(config=config_for(method, folder, **later or {}), weights=file)
    scored = Pass(winner, OutputSpec(name="loss"), dev.digest)
    run_passes([scored], store, engine.device, options=engine.options, kind=kind)
    kind.any_rank(False)
    return {
        "losses": list(result.losses.values()),
        "dev": result.dev_score,
        "scores": store.read_columns(scored.file)["loss"].tolist(),
        "weights": safetensors.torch.load(store.read(file)) if file else {},
        "steps": steps,
        "held": held,
    }


def main(rank, folder, descriptor, port):
    gc.set_threshold(100_000)
    silence_libraries()
    load_plugin(STAGED_PLUGIN)
    torch.set_num_threads(1)
    server = socket.socket(fileno=descriptor) if rank == 0 else None
    join_ranks(rank, 2, "127.0.0.1", port, torch.device("cpu"), server)
    gc.freeze()  # As in a real rank.
    results = {}
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        store, options = WatchedStore(folder / name), {"type": "deepspeed", "workers": 2} | case
        if options.get("die_at"):
            fit(store, kind=ShardedEngine, **options)
        results[name] = fit(store, kind=ShardedEngine, **options | {"die_at": None})
        results[name]["opened"] = store.opened
    if rank == 0:
        torch.save(results, folder / "results.pt")


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
