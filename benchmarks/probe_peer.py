"""The plain script of probe.py: transformers and scikit-learn alone."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

BATCH = 64


@torch.inference_mode()
def embed(texts: set[str], name: str, max_length: int) -> dict[str, np.ndarray]:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    ordered, features = sorted(texts, key=lambda text: (len(tokenizer.tokenize(text)), text)), []
    for start in range(0, len(ordered), BATCH):
        inputs = tokenizer(
            ordered[start : start + BATCH],
            padding=True,
            truncation=True,
            max_length=max_length,
            return_tensors="pt",
        )
        hidden = model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        features.append(torch.nn.functional.normalize(hidden.sum(1)))
    return dict(zip(ordered, torch.cat(features).numpy(), strict=True))


def main(task: dict[str, Any]) -> None:
    texts = {text for cell in task["cells"] for split, _ in cell.values() for text in split}
    features, results = embed(texts, task["model"], task["max_length"]), []
    for cell in task["cells"]:
        data = {name: (np.stack([features[t] for t in x]), y) for name, (x, y) in cell.items()}
        train, dev = data.pop("train"), data.pop("dev")
        probes = [LogisticRegression(C=c, max_iter=2000).fit(*train) for c in task["C"]]
        best = max(probes, key=lambda probe: probe.score(*dev))
        scores = {name: 100 * best.score(*split) for name, split in data.items()}
        results.append({"size": len(train[1])} | scores)
    print(json.dumps(results))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
