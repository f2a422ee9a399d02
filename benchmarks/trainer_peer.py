"""The peer: `Trainer.hyperparameter_search`, once a cell, set up as an expert would.

    python benchmarks/trainer_peer.py TASK.json FORM

It pads dynamically, evaluates in order of length, uses fused AdamW, writes no checkpoints and
keeps each winner in memory. It prints a JSON line of test accuracies for each cell.
"""

import contextlib
import copy
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FORMS = {
    "processes": "Optuna, a single-threaded process a core",
    "threads": "Optuna, one process on all cores",
    "ray": "Ray, a trial a core",
}


class Keeper:
    """The best weights so far."""

    def __init__(self) -> None:
        self.score, self.weights = -1.0, None

    def offer(self, score: float, weights: Any) -> None:
        if score > self.score:
            self.score, self.weights = score, copy.deepcopy(weights)

    def best(self) -> Any:
        return self.weights


def tokenised(tokenizer: Any, split: dict[str, Any], length: int, *, by_length: bool) -> list[Any]:
    tokens = tokenizer(split["text"], split["pair"], truncation=True, max_length=length)
    rows = [
        {name: values[row] for name, values in tokens.items()} | {"labels": label}
        for row, label in enumerate(split["labels"])
    ]
    return sorted(rows, key=lambda row: len(row["input_ids"])) if by_length else rows


def make_trainer(cell: dict[str, Any], tokenizer: Any, dev: list[Any], folder: str) -> Any:
    import transformers

    settings = cell["settings"]
    arguments = transformers.TrainingArguments(
        output_dir=folder,
        learning_rate=settings["learning_rate"],
        per_device_train_batch_size=settings["batch_size"],
        per_device_eval_batch_size=32,
        max_steps=max(cell["steps"].values()),
        weight_decay=settings["weight_decay"],
        max_grad_norm=settings["max_grad_norm"],
        optim="adamw_torch_fused",
        eval_strategy="steps",
        eval_steps=max(cell["steps"].values()),
        save_strategy="no",
        logging_strategy="no",
        report_to=[],
        disable_tqdm=True,
        dataloader_pin_memory=False,
        seed=cell["seed"],
    )
    auto, name, classes = transformers.AutoModelForSequenceClassification, *cell["model"]
    trainer = transformers.Trainer(
        model_init=lambda: auto.from_pretrained(name, num_labels=classes, local_files_only=True),
        args=arguments,
        train_dataset=tokenised(tokenizer, cell["train"], settings["max_length"], by_length=False),
        eval_dataset=dev,
        data_collator=transformers.DataCollatorWithPadding(tokenizer),
        compute_metrics=lambda p: {"score": 100 * (p.predictions.argmax(-1) == p.label_ids).mean()},
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def search(trainer: Any, cell: dict[str, Any], backend: str, folder: str) -> Any:
    """The winner's weights."""
    import transformers

    steps, batch = (
        {int(n): count for n, count in cell["steps"].items()},
        "per_device_train_batch_size",
    )
    grid, lengths = (
        {"learning_rate": cell["rates"], batch: list(steps)},
        ("max_steps", "eval_steps"),
    )
    if backend == "ray":
        import ray
        from ray import tune

        keeper: Any = ray.remote(num_cpus=0)(Keeper).remote()

        def space(trial: Any) -> dict[str, Any]:
            length = tune.sample_from(lambda config: steps[config[batch]])
            return {k: tune.grid_search(v) for k, v in grid.items()} | dict.fromkeys(
                lengths, length
            )

        options = {"n_trials": 1, "reuse_actors": True, "storage_path": folder, "verbose": 0}
    else:
        import optuna

        def space(trial: Any) -> dict[str, Any]:
            chosen = {k: trial.suggest_categorical(k, v) for k, v in grid.items()}
            return chosen | dict.fromkeys(lengths, steps[chosen[batch]])

        keeper, points = Keeper(), len(cell["rates"]) * len(steps)
        options = {"n_trials": points, "sampler": optuna.samplers.GridSampler(grid, seed=0)}

    class Keep(transformers.TrainerCallback):
        def on_evaluate(self, *_: Any, metrics: Any, model: Any, **__: Any) -> None:
            offered = metrics["eval_score"], model.state_dict()
            ray.get(keeper.offer.remote(*offered)) if backend == "ray" else keeper.offer(*offered)

    trainer.add_callback(Keep())
    trainer.hyperparameter_search(
        space, lambda m: m["eval_score"], direction="maximize", backend=backend, **options
    )
    trainer.remove_callback(Keep)
    return ray.get(keeper.best.remote()) if backend == "ray" else keeper.best()


def run_cells(task: dict[str, Any], cells: list[dict[str, Any]], backend: str) -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    name, length = cells[0]["model"][0], cells[0]["settings"]["max_length"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True)
    tests = {n: tokenised(tokenizer, s, length, by_length=True) for n, s in task["sets"].items()}
    dev = tests.pop("dev")
    for cell in cells:
        with tempfile.TemporaryDirectory() as folder:
            trainer = make_trainer(cell, tokenizer, dev, folder)
            weights = search(trainer, cell, backend, folder)
            trainer.model = trainer.model_wrapped = trainer.call_model_init()
            trainer.model.load_state_dict(weights)
            scores = {n: trainer.predict(rows).metrics["test_score"] for n, rows in tests.items()}
        print(json.dumps({"size": len(cell["train"]["text"]), "scores": scores}), flush=True)


def shares(cells: list[dict[str, Any]], count: int) -> list[list[dict[str, Any]]]:
    """Each cell, longest first, goes to the process that has the fewest rows to train on."""

    def rows(cell: dict[str, Any]) -> int:
        return sum(int(batch) * steps for batch, steps in cell["steps"].items())

    parts: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    for cell in sorted(cells, key=rows, reverse=True):
        min(parts, key=lambda part: sum(map(rows, part))).append(cell)
    return parts


def main(file: str, form: str, share: str | None = None) -> None:
    task, cores = json.loads(Path(file).read_text()), os.cpu_count() or 1
    if form == "processes" and share is None:
        alone = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        command = [sys.executable, __file__, file, form]
        parts = [subprocess.Popen([*command, str(n)], env=alone) for n in range(cores)]
        sys.exit(max(part.wait() for part in parts))
    with contextlib.ExitStack() as stack:
        if form == "ray":
            from oodsweep.sweeps.cluster.startup import (
                ray_cluster,  # Ray's own start is not private.
            )

            stack.enter_context(ray_cluster(None))
        if own := task["cells"] if share is None else shares(task["cells"], cores)[int(share)]:
            run_cells(task, own, "ray" if form == "ray" else "optuna")


if __name__ == "__main__":
    main(*sys.argv[1:])
