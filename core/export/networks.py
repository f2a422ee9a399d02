"""Networks as plain `transformers` folders, and running passes on them."""

import copy
from pathlib import Path

import torch
from transformers import AutoModel

from oodsweep.core.columns import Columns
from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.export.record import ExportedNetwork, check_version
from oodsweep.core.measurements import ModelState
from oodsweep.core.methods import METHODS, method_class
from oodsweep.core.methods.diffusion.network import Diffusion
from oodsweep.core.methods.frozen.network import Frozen
from oodsweep.core.methods.prompt.network import PromptFinetune
from oodsweep.core.model_config import ModelConfig, ModelRef, OutputSpec
from oodsweep.core.models import load_model, resolve_model, silence_libraries
from oodsweep.core.schema import key_of
from oodsweep.core.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import infer
from oodsweep.core.training.weights import build, load_weights


def save_network(network: ModelState, store: Store, export: Path, folder: str) -> ExportedNetwork:
    silence_libraries()
    config = network.config
    if resolve_model(config.model.source, config.model.revision) != config.model:
        raise InputError(
            f"The files of '{config.model.source}' have changed since the run. Put them back, or "
            "run the study again."
        )
    with torch.random.fork_rng(devices=[]):
        method = build(config)
        model = method.model
        if isinstance(method, Frozen):  # It may keep only the encoder, which cannot load alone.
            model = load_model(AutoModel, config.model, new_head=False)
    if network.weights:
        load_weights(method, store, network.weights)
    model.save_pretrained(export / folder, max_shard_size="1000GB")
    tokenizer = copy.deepcopy(method.tokenizer)
    tokenizer.model_max_length = config.max_length
    tokenizer.backend_tokenizer.no_truncation()
    # Whoever fills a template outside oodsweep writes the mask into the text.
    tokenizer.split_special_tokens = not isinstance(method, PromptFinetune)
    tokenizer.save_pretrained(export / folder)
    return ExportedNetwork(
        folder=folder,
        config=config.model_dump(mode="json"),
        version=method.version,
        scale=method.scale if isinstance(method, Diffusion) else None,
    )


class LoadedNetwork:
    def __init__(
        self, export: Path, exported: ExportedNetwork, files: dict[str, str], device: str | None
    ) -> None:
        silence_libraries()
        model = ModelRef(source=str(export.absolute() / exported.folder), revision=key_of(files))
        self.config = ModelConfig.model_validate(exported.config | {"model": model})
        if (name := self.config.method) not in METHODS:
            raise InputError(f"This version of oodsweep has no method '{name}'. Upgrade oodsweep.")
        check_version(f"the method '{name}'", exported.version, method_class(name).version)
        place = _device(device)
        with torch.random.fork_rng(devices=[]):
            method = build(self.config)
        if isinstance(method, Diffusion):
            assert exported.scale is not None
            method.scale = exported.scale
        self.engine = Engine(method, place)

    def encode(self, examples: Examples) -> Columns:
        return self.engine.network.encode(self.config, examples)

    def run(self, spec: OutputSpec, examples: Examples, rows: Columns) -> Columns:
        return infer(self.engine, spec, examples, rows)

    def tokens(self, texts: list[str]) -> list[list[tuple[str, str, int | None]]]:
        """For each token that is read: itself, the text's word that it is in, and that word's
        number. Special tokens are in no word."""
        tokenizer = self.engine.network.tokenizer
        encoded = tokenizer(texts, truncation=True, max_length=self.config.max_length)
        return [
            [
                (token, "" if word is None else text[slice(*one.word_to_chars(word))].strip(), word)
                for token, word in zip(one.tokens, one.word_ids, strict=True)
            ]
            for text, one in zip(texts, encoded.encodings, strict=True)
        ]


def _device(name: str | None) -> torch.device:
    known = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    known += ["cuda"] if len(known) > 1 else []
    if name is not None and name not in known:
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(known)}.")
    return torch.device(name or known[-1])
