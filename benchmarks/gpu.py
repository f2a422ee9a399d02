"""Check and time the GPU path, with `core` alone and no download.

    .venv/bin/python benchmarks/gpu.py [--device cuda] [--small]

For each method, on a BERT with random weights and no dropout: losses on the device against the
CPU's, mixed precision against float32, and the time of a step. Exits 0 only if the losses agree.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oodsweep.core.models import silence_libraries
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings
from oodsweep.core.training.weights import build
from support.models import save_model
from support.networks import as_questions, config_for, examples_of, outputs_of, trained
from support.texts import reviews

BASE_SIZE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12} | {
    "intermediate_size": 3072,
    "vocab_size": 30522,
}
METHODS = ("finetune", "prompt", "span", "mlm", "contrastive", "diffusion")
COMPARED, TIMED = 4, 30
"""Steps."""
TOLERANCE = {"fp32": 0.002, "bf16": 0.05, "fp16": 0.05}


def check(method: str, folder: str, device: torch.device) -> bool:
    rows = examples_of(reviews(256, 0))
    rows = as_questions(rows) if method == "span" else rows

    def engine_on(where: torch.device, precision: str, fast: bool) -> Engine:
        options = EngineSettings.model_validate({"precision": precision})
        engine = Engine(build(config_for(method, folder)), where, options)
        engine.network.allow_fast = fast
        return engine

    def losses(engine: Engine) -> np.ndarray:
        during = trained(engine, rows, TrainSettings(steps=COMPARED, learning_rate=1e-5))
        return np.array([*during, outputs_of(engine, "loss", rows.take(range(16)))["loss"].mean()])

    expected, agree = losses(engine_on(torch.device("cpu"), "fp32", False)), True
    precisions = ["fp32", "bf16", *(["fp16"] if device.type == "cuda" else [])]
    for precision, fast in [(p, f) for p in precisions for f in (True, False)]:
        engine = engine_on(device, precision, fast)
        gap = np.abs(losses(engine) / expected - 1).max()
        placed = all(weight.device.type == device.type for weight in engine.network.parameters())
        seconds, _ = timed(lambda e=engine: trained(e, rows, TrainSettings(steps=TIMED)))
        agree &= (right := placed and gap < TOLERANCE[precision])
        print(
            f"{method:12}{precision} {'fast ' if fast else 'stock'} {1000 * seconds / TIMED:6.1f} "
            f"ms a step, losses within {gap:.1e}{'' if right else '  WRONG'}"
        )
    return bool(agree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--small", action="store_true", help="A toy model, not BERT-base's size.")
    arguments = parser.parse_args()
    if arguments.device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no GPU. `--device cpu --small` runs the same checks without one.")
    silence_libraries()
    with tempfile.TemporaryDirectory() as scratch:
        folder = save_model(scratch, "bert", dropout=False, **{} if arguments.small else BASE_SIZE)
        results = [check(method, folder, arguments.device) for method in METHODS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
