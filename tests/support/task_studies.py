"""Small studies of regression, several labels and entities."""

import random

from support.studies import efficiency_study
from support.texts import FILLER, FILMS, GADGETS, GOOD, write_rows

KINDS = {"film": FILMS[:2], "gadget": GADGETS[:2], "praise": GOOD[:2]}


def rows_of(task, count, seed):
    """Texts with up to two marked words, from which each task's target follows."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        kinds = rng.sample(sorted(KINDS), rng.randint(0, 2))
        tagged = [(rng.choice(KINDS[kind]), f"B-{kind}") for kind in kinds]
        tagged += [(word, "O") for word in rng.choices(FILLER, k=5)]
        rng.shuffle(tagged)
        words, tags = zip(*tagged, strict=True)
        targets = {"regression": 1900 + 50 * len(kinds), "multilabel": kinds, "tokens": tags}
        group = "early" if words[0] < "j" else "late"
        rows.append({"text": " ".join(words), "label": targets[task], "initial": group})
    return rows


def study_of(task, folder, model, ood=None, entry=None, **changes):
    sizes = enumerate({"train": 120, "dev": 30, "test": 30}.items())
    films = {x: write_rows(folder / f"{x}.jsonl", rows_of(task, n, seed)) for seed, (x, n) in sizes}
    gadgets = {"test": write_rows(folder / "ood.jsonl", ood or rows_of(task, 20, 9))}
    data = {"films": films | (entry or {}), "gadgets": gadgets | (entry or {})}
    keys = {"task": task, "data": data, "sizes": [120]}
    train = {"steps": 90, "batch_size": 16, "max_length": 16, "learning_rate": 5e-3}
    return efficiency_study(folder, model, **keys | {"train": train, "search": "none"} | changes)
