"""Methods on tiny models, for tests below the level of a study."""

import torch

from oodsweep.core.data.examples import Examples
from oodsweep.core.methods import method_class
from oodsweep.core.model_config import Probe, Recipe
from oodsweep.core.models import resolve_model
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import infer
from oodsweep.core.training.loop import train
from oodsweep.core.training.settings import EngineSettings, TrainSettings
from oodsweep.core.training.weights import build

CLASSES = ("negative", "positive")
SENTIMENT = {
    "template": "{text} it was {mask}.",
    "words": {"negative": "terrible", "positive": "great"},
}
OPTIONS = {
    "diffusion": {"noise": "word", "beta": (1e-4, 0.02), "timesteps": 1000},
    "contrastive": {"loss": "margin"},
    "prompt": SENTIMENT,
    "zero_shot": SENTIMENT,
}


def examples_of(rows):
    return Examples(text=[row["text"] for row in rows], label=[row.get("label") for row in rows])


def as_questions(examples):
    spans = [[0, text.index(" ")] for text in examples.text]
    return Examples(["what is it ?"] * len(examples), examples.text, span=spans)


def recipe_for(method, folder, max_length=32, seed=0, **options):
    return Recipe(
        method=method,
        model=resolve_model(folder),
        max_length=max_length,
        seed=seed,
        classes=CLASSES,
        options=OPTIONS.get(method, {}) | options,
    )


def engine_for(recipe, kind=Engine, **options):
    method_class(recipe.method).check(recipe)
    return kind(build(recipe), torch.device("cpu"), EngineSettings(**options))


def encoded(engine, examples):
    return engine.method.encode(engine.method.recipe, examples)


def fitted(recipe, examples, steps, learning_rate=3e-3):
    """An engine after training, and its losses."""
    engine = engine_for(recipe)
    settings = TrainSettings(steps=steps, learning_rate=learning_rate)
    return engine, trained(engine, examples, settings)


def trained(engine, examples, settings):
    """Train an engine, and return its losses."""
    rows = encoded(engine, examples)
    engine.start(settings, rows)
    return [loss for _, loss in train(engine, rows, settings, 0)]


def probed(engine, probe, examples, budget=None):
    probe = Probe(name=probe) if isinstance(probe, str) else probe
    return infer(engine, probe, examples, encoded(engine, examples), budget)
