"""The study that `init intents` writes: a classifier that rejects, fitted to the user's texts."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import py3langid

from oodsweep.core.data.labels import class_names
from oodsweep.core.data.sampling import shuffled
from oodsweep.core.data.sets import DataSet, load_set
from oodsweep.core.data.spec import DataSpec, DrawnClasses
from oodsweep.core.errors import InputError
from oodsweep.core.models.files import resolve_model
from oodsweep.core.tasks import TASKS


@dataclass(frozen=True)
class Encoder:
    """A sentence encoder, with the time that it takes for a token as a multiple of MiniLM's."""

    name: str
    cost: float


ENGLISH = Encoder("sentence-transformers/all-MiniLM-L6-v2", 1)
LARGER_ENGLISH = Encoder("sentence-transformers/all-mpnet-base-v2", 8)
MULTILINGUAL = Encoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 2)
SHARE = 0.25
_LENGTHS = (128, 96, 64, 48)
_FEW_ROWS = 1_000
_TOKENS_A_SECOND = 3_200
"""Through MiniLM, on two slow cores that take 2,000 each and are busy four fifths of the time."""
_SMALL_BUDGET, _BUDGET = 50 * _TOKENS_A_SECOND, 700 * _TOKENS_A_SECOND
"""The tokens that fit in what starting, the report and the export leave of 3 and of 15 minutes.
The first is for up to `_FEW_ROWS` rows."""
_TRAINED_TOKEN = 2.5
"""The time that a token takes in fine-tuning, as a multiple of its time in a forward pass."""
_MINILM_PARAMETERS = 11_000_000
"""Without its word embeddings, which take no time."""
UNKNOWN_WEIGHT = 2
"""The detectors' `unknown_weight`, where the training files have rows of no class."""

_TEMPLATE = """\
name: intents
kind: detection
data:
  intents:
{entry}
    hold_out: {{share: {share}}}  # Each seed draws these classes to play the unknown.
    name_examples: true  # A class's name is one more example of it, if it is words.
id: [intents]
models:
{models}
detectors:
  - {frozen}
  {tuned}
seeds: {seeds}
acceptance: 95  # The percentage of known texts that the threshold lets pass.
train: {{max_length: {length}}}
"""
_NOT_TUNED = "# - {}  # Fine-tunes the encoder: often better, and ten times slower."


def intents_study(
    folder: Path,
    train: list[str],
    test: list[str] | None,
    reading: Mapping[str, Any],
    model: str | None,
) -> tuple[str, DataSet]:
    """Write the study of `init intents`, after reading its data to show any fault at once.

    It compares as much as fits in 3 minutes on two cores for a few rows, and in 15 for more.

    Args:
        folder: Where the study file will lie. Its paths are relative to that.
        train: The files of labelled texts.
        test: The files to test on; by default a fifth of `train` is set aside.
        reading: Further keys of the data entry, such as `text`, `label` and `unknown`.
        model: A sentence encoder's name or folder. By default the texts' language decides.

    Returns:
        The text of the study file, and the data as the study will read it.
    """
    paths = {"train": train} | ({"test": test} if test else {})
    spec = DataSpec.for_reading({**paths, **reading}).anchored(Path())
    spec = spec.model_copy(update={"hold_out": DrawnClasses(share=SHARE)})
    data = load_set("intents", spec, task=TASKS["classification"], as_id=True, as_ood=False)
    classes = class_names(data.splits["train"])
    if len(classes) < 3:
        raise InputError(
            f"{' with '.join(train)} has {len(classes)} classes, and it takes 3 to let one play "
            "the unknown. Start from `oodsweep init quickstart-detection`, with a file of other "
            "texts as `ood`."
        )
    encoders = [_given_encoder(folder, model)] if model else encoders_for(data)
    length, encoders, tunes = _what_fits(data, encoders)
    models = [_yaml(encoder.name) for encoder in encoders]
    frozen, tuned = "{name: frozen_knn, k: [1, 5]}", "prototype_knn"
    if data.unknown_train:
        frozen = f"{{name: frozen_knn, k: [1, 5], unknown_weight: {UNKNOWN_WEIGHT}}}"
        tuned = f"{{name: prototype_knn, unknown_weight: {UNKNOWN_WEIGHT}}}"
    if tunes:  # Only the first encoder is fine-tuned.
        models[1:] = [f"{{name: {name}, detectors: [{frozen}]}}" for name in models[1:]]
    relative = {
        split: [path_in_study(folder, path) for path in given] for split, given in paths.items()
    }
    entry = {split: x if len(x) > 1 else x[0] for split, x in relative.items()} | dict(reading)
    content = _TEMPLATE.format(
        entry="\n".join(f"    {key}: {_yaml(value)}" for key, value in entry.items()),
        share=SHARE,
        models="\n".join(f"  - {each}" for each in models),
        frozen=frozen,
        tuned=f"- {tuned}" if tunes else _NOT_TUNED.format(tuned),
        seeds=[0] if tunes else [0, 1, 2],
        length=length,
    )
    return content, data


def _given_encoder(folder: Path, model: str) -> Encoder:
    """The encoder that the user names, with a cost that follows from its size."""
    # This imports torch, which `init` needs for nothing else.
    from oodsweep.core.models.architecture import count_parameters, count_word_parameters

    is_folder = Path(model).is_dir()
    found = resolve_model(str(Path(model).absolute()) if is_folder else model)
    size = (count_parameters(found) - count_word_parameters(found)) / _MINILM_PARAMETERS
    return Encoder(path_in_study(folder, model) if is_folder else model, max(1.0, size))


def encoders_for(data: DataSet) -> list[Encoder]:
    """The encoders that read the texts' language, the one to start with first."""
    texts = data.splits["train"].joined()
    sample = [texts[row][:200].lower() for row in shuffled(len(texts), "language")[:400]]
    # One short message says little about its language, so a few are judged together.
    passages = [" ".join(sample[start : start + 4]) for start in range(0, len(sample), 4)]
    english = np.mean([py3langid.classify(passage)[0] == "en" for passage in passages])
    if english >= 0.9:
        return [ENGLISH, LARGER_ENGLISH]
    data.notes.append(f"About {1 - english:.0%} of the text is not in English.")
    return [MULTILINGUAL, ENGLISH] if english >= 0.5 else [MULTILINGUAL]


def _what_fits(data: DataSet, encoders: list[Encoder]) -> tuple[int, list[Encoder], bool]:
    """Spend the time on long texts, then on fine-tuning the first encoder, then on the others.

    Returns:
        `max_length`, the encoders to compare, and whether to fine-tune.
    """
    rows = sum(map(len, data.splits.values()))
    budget = _SMALL_BUDGET if rows <= _FEW_ROWS else _BUDGET
    lengths = np.array([2 + len(text.encode()) / 4 for text in data.splits["train"].joined()])
    first, *others = encoders
    for length in _LENGTHS:
        tokens = float(np.minimum(lengths, length).mean())
        left = budget - first.cost * tokens * min(rows, 10_000)
        if left >= 0:
            break
    # A training reads each row once, for at least 150 steps of 16, and then scores every row. There
    # is one to test, one to choose with, the final one, and folds that hold 1,000 rows.
    trainings = 3 + min(5, np.ceil(5_000 / rows))
    tuning = first.cost * tokens * trainings * (_TRAINED_TOKEN * max(0.8 * rows, 150 * 16) + rows)
    tunes = bool(tuning <= left)
    left -= tuning if tunes else 0
    return length, [first, *(x for x in others if x.cost * tokens * rows <= left)], tunes


def path_in_study(folder: Path, path: str) -> str:
    """A path as the study must give it, since a study's relative paths start at its own folder."""
    given = Path(path).expanduser()
    if given.is_absolute():
        return str(given)
    relative = os.path.relpath(given, folder.resolve())
    return relative if relative.startswith(".") else f"./{relative}"


def _yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
