"""Check the GPU path against the CPU, and time it against `Trainer`. It needs no Ray or network.

    .venv/bin/python benchmarks/gpu.py [--device cpu --smoke]

Models have random weights. It exits 0 only if every check holds.

1. Each method's losses on the device, in each precision, against the stock model's on the CPU.
2. What TF32 and bfloat16 would do to the ranking of texts by their scores.
3. Trials an hour on small models with dropout on: ours and `Trainer`'s, alone and four to a GPU.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import kendalltau
from timing import machine

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oodsweep.core.data.examples import Examples
from oodsweep.core.methods import METHODS
from oodsweep.core.models.loading import silence_libraries
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.inference import dev_score, fit
from oodsweep.core.training.loop import train
from oodsweep.core.training.settings import TrainSettings
from support.models import save_model
from support.networks import (
    CLASSES,
    as_questions,
    config_for,
    encoded,
    examples_of,
    outputs_of,
    trained,
)
from support.texts import reviews

CPU = torch.device("cpu")
SHAPES = {"BERT-Tiny": (2, 128), "MiniLM": (6, 384)}
"""Layers and width."""
TOLERANCE = {"fp32": 0.002, "bf16": 0.05, "fp16": 0.05}
SHARING = 4
"""Trials to a GPU, as a sweep has by default."""
TIMED = 12.0
"""Seconds of trials that a contender is timed on, after one to warm up."""
LENGTH = 128
SHARED: dict[str, Any] = {}
"""What a timing process is given as it starts."""


def model_of(folder: Path, shape: str, *, dropout: bool, smoke: bool) -> str:
    layers, width = SHAPES[shape]
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
    sizes |= {"num_attention_heads": width // 64, "vocab_size": 30522}
    return save_model(folder / f"{shape}-{dropout}", "bert", dropout, **{} if smoke else sizes)


def texts(count: int, seed: int) -> Examples:
    """Of many lengths, as real ones are."""
    rows, repeats = reviews(count, seed), np.random.default_rng(seed).geometric(0.4, count)
    joined = (
        row | {"text": " ".join([row["text"]] * n)} for row, n in zip(rows, repeats, strict=True)
    )
    return examples_of(list(joined))


def check(method: str, model: str, device: torch.device) -> bool:
    """Training losses, and a loss before it. Diffusion's training noise is the device's own, so
    its training is compared with the stock model's on that device."""
    rows = as_questions(texts(32, 0)) if METHODS[method].task == "qa" else texts(32, 0)

    def losses(where: torch.device, precision: str, fast: bool) -> np.ndarray:
        options = EngineSettings.model_validate({"precision": precision, "fast_paths": fast})
        engine = Engine.of(config_for(method, model), where, options)
        fit(engine, rows, encoded(engine, rows))
        before = outputs_of(engine, "loss", rows)["loss"].mean()
        return np.array(
            [before, *trained(engine, rows, TrainSettings(steps=3, learning_rate=1e-5))]
        )

    expected = losses(CPU, "fp32", False)
    if method == "diffusion":
        expected[1:] = losses(device, "fp32", False)[1:]
    gaps = {
        precision: np.max(np.abs(losses(device, precision, True) - expected) / (1 + expected))
        for precision in (TOLERANCE if device.type == "cuda" else ["fp32", "bf16"])
    }
    right = all(gap < TOLERANCE[precision] for precision, gap in gaps.items())
    shown = ", ".join(f"{precision} {gap:.0e}" for precision, gap in gaps.items())
    print(f"  {method:12}{shown}{'' if right else '  WRONG'}", flush=True)
    return right


def check_rankings(model: str, device: torch.device, count: int) -> bool:
    """A sweep scores in float32. This shows what a lower precision would change."""
    config = config_for("finetune", model, LENGTH).model_copy(update={"metric": "accuracy"})
    engine, dev = Engine.of(config, device), texts(count, 1)
    trained(engine, texts(256, 0), TrainSettings(steps=16, learning_rate=1e-4))
    exact = outputs_of(engine, "prediction", dev)
    with torch.autocast(device.type, torch.bfloat16):
        others = {"bfloat16": outputs_of(engine, "prediction", dev)}
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        others["TF32"] = outputs_of(engine, "prediction", dev)
        torch.set_float32_matmul_precision("highest")
    for name, rough in others.items():
        tau = kendalltau(exact["logits"].max(1), rough["logits"].max(1)).statistic
        changed = (exact["prediction"] != rough["prediction"]).sum()
        print(f"  {name}: Kendall's τ {tau:.5f}, {changed} of {count} predictions changed")
    accuracy = 100 * np.mean(exact["prediction"] == np.array(dev.label))
    right = bool(np.isclose(dev_score(engine, dev, encoded(engine, dev)), accuracy))
    print(f"  The sweep's dev score {'equals' if right else 'is WRONG, unlike'} float32's")
    return right


class Trials:
    """Load the model, train on 512 texts in batches of 8, and score on 872. Texts are tokenised
    once. The peer has mixed precision, TF32, fused AdamW, dynamic padding and no checkpoints."""

    def __init__(self, model: str, device: torch.device, smoke: bool) -> None:
        self.device, self.model = device, model
        self.settings = TrainSettings(steps=4 if smoke else 192, batch_size=8, learning_rate=1e-4)
        self.config = config_for("finetune", model, LENGTH).model_copy(
            update={"metric": "accuracy"}
        )
        self.splits = texts(512, 0), texts(32 if smoke else 872, 1)
        engine = Engine.of(self.config, CPU)
        self.tokenizer, self.rows = (
            engine.network.tokenizer,
            [encoded(engine, s) for s in self.splits],
        )

    def ours(self) -> None:
        engine = Engine.of(self.config, self.device)
        engine.start(self.settings, self.rows[0])
        list(train(engine, self.rows[0], self.settings, 0))
        dev_score(engine, self.splits[1], self.rows[1])

    def peer(self) -> None:
        import transformers

        gpu = self.device.type == "cuda"
        modern = gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        seen, dev = (
            [
                {"input_ids": ids.tolist(), "labels": int(label)}
                for ids, label in zip(rows["input_ids"], rows["target"], strict=True)
            ]
            for rows in self.rows
        )
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                output_dir=folder,
                learning_rate=self.settings.learning_rate,
                per_device_train_batch_size=self.settings.batch_size,
                per_device_eval_batch_size=128,
                max_steps=self.settings.total_steps(len(seen)),
                weight_decay=self.settings.weight_decay,
                optim="adamw_torch_fused",
                use_cpu=not gpu,
                bf16=modern,
                tf32=modern or None,
                fp16=gpu and not modern,
                save_strategy="no",
                logging_strategy="no",
                logging_nan_inf_filter=False,
                report_to=[],
                disable_tqdm=True,
                dataloader_pin_memory=gpu,
            )
            auto = transformers.AutoModelForSequenceClassification
            trainer = transformers.Trainer(
                auto.from_pretrained(self.model, num_labels=len(CLASSES), use_kernels=False),
                arguments,
                transformers.DataCollatorWithPadding(self.tokenizer, pad_to_multiple_of=8),
                seen,
            )
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            trainer.predict(sorted(dev, key=lambda row: len(row["input_ids"])))  # type: ignore[arg-type]


def set_up(barrier: Any) -> None:
    silence_libraries()
    torch.set_num_threads(1)
    SHARED["barrier"] = barrier


def rate_of(name: str, model: str, device: torch.device, smoke: bool, crowd: int) -> float:
    """One process's trials an hour."""
    trial = getattr(Trials(model, device, smoke), name)
    trial()
    if crowd > 1:
        SHARED["barrier"].wait(timeout=300)
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < (0 if smoke else TIMED):
        trial()
        count += 1
    return 3600 * count / (time.perf_counter() - started)


def race(pool: Executor, shape: str, model: str, device: torch.device, smoke: bool) -> None:
    crowds, rates = [1] if smoke else [1, SHARING], {}
    for name, crowd in [(name, crowd) for crowd in crowds for name in ("ours", "peer")]:
        running = [pool.submit(rate_of, name, model, device, smoke, crowd) for _ in range(crowd)]
        rates[name, crowd] = sum(each.result() for each in running)
    for crowd in crowds:
        ours, peer = rates["ours", crowd], rates["peer", crowd]
        print(f"  {shape}, {crowd} at once: {ours:,.0f}, Trainer {peer:,.0f}: {ours / peer:.1f}×")
    gain = rates["ours", crowds[-1]] / rates["peer", 1]
    print(f"  {shape}: a sweep does {gain:.1f} times the trials of one Trainer", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--smoke", action="store_true", help="Toy sizes, to test this script.")
    arguments = parser.parse_args()
    device, smoke = arguments.device, arguments.smoke
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no GPU. `--device cpu --smoke` tries this script without one.")
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        sys.exit("Trainer would use every GPU. Choose one, as with CUDA_VISIBLE_DEVICES=0.")
    silence_libraries()
    print(machine(), torch.cuda.get_device_name(device) if device.type == "cuda" else "")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        steady = model_of(folder, "MiniLM", dropout=False, smoke=smoke)
        causal = save_model(folder / "causal", "gpt2", dropout=False)
        print("Losses against the stock model's on the CPU, without dropout:")
        results = [
            check(name, causal if name == "causal_lm" else steady, device)
            for name, method in METHODS.items()
            if method.descends and not method.columns  # These texts have no groups.
        ]
        print("Scoring in less than float32:")
        results.append(check_rankings(steady, device, 64 if smoke else 8192))
        print("Trials an hour:")
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        with ProcessPoolExecutor(SHARING, context, set_up, (context.Barrier(SHARING),)) as pool:
            for shape in list(SHAPES)[: 1 if smoke else None]:
                model = model_of(folder, shape, dropout=True, smoke=smoke)
                race(pool, shape, model, device, smoke)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
