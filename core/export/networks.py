"""Networks as plain `transformers` folders, and running passes on them."""

import contextlib
import copy
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.export.record import ExportedNetwork, check_version
from oodsweep.core.jobs.measurements import ModelState
from oodsweep.core.methods import method_of
from oodsweep.core.models.config import ModelConfig, ModelRef, OutputSpec
from oodsweep.core.models.files import resolve_model
from oodsweep.core.models.loading import silence_libraries
from oodsweep.core.networks.base import Network
from oodsweep.core.networks.batches import lengths_of
from oodsweep.core.schema import key_of
from oodsweep.core.storage.columns import Columns
from oodsweep.core.storage.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import fit, infer
from oodsweep.core.training.weights import build, load_weights

Token = tuple[str, str, int | None]
"""A token, the text's word that it is in, and that word's number. Special tokens are in none."""
OWN_WEIGHTS = "method.safetensors"
"""The file of the weights that a method adds to its `transformers` model."""
EXAMPLES = "examples.json.gz"
"""The training examples of a method that reads them with every text."""
_IN_USE = threading.RLock()
"""A call changes its tokenizer's settings, its model's `forward` and torch's random state. Copies
of an export share the first and all share the last, so one lock serves the whole process."""


def save_network(network: ModelState, store: Store, export: Path, folder: str) -> ExportedNetwork:
    """Write a network as a `transformers` folder, with its tokenizer.

    Args:
        network: Its settings, and its trained weights if it has any.
        store: The run's store.
        export: The export's folder.
        folder: Where to write it, as a path from `export`.

    Raises:
        InputError: If the pretrained model's files have changed since the run.
    """
    silence_libraries()
    config = network.config
    if resolve_model(config.model.source, config.model.revision) != config.model:
        raise InputError(
            f"The files of '{config.model.source}' have changed since the run. Put them back, or "
            "run the study again."
        )
    with torch.random.fork_rng(devices=[]):
        built = build(config)
        if network.weights:
            load_weights(built, store, network.weights)
        with _writing(), _without_deepspeed():
            built.exported_model().save_pretrained(export / folder, max_shard_size="1000GB")
            built.save_beside(export / folder)
    if network.examples:
        (export / folder / EXAMPLES).write_bytes(store.read_examples(network.examples).to_bytes())
    own = _own_weights(built)
    if own:
        with _writing():
            safetensors.torch.save_file(own, export / folder / OWN_WEIGHTS)
    tokenizer = copy.deepcopy(built.tokenizer)
    tokenizer.model_max_length = config.max_length
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.no_truncation()
    tokenizer.split_special_tokens = not built.reads_special_tokens
    with _writing():
        tokenizer.save_pretrained(export / folder)
    return ExportedNetwork(
        folder=folder,
        config=config.model_dump(mode="json"),
        version=built.options.version,
        constants={name: getattr(built, name) for name in built.constants},
    )


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    """Raise `OSError` for a failed write, which safetensors and tokenizers report as their own."""
    try:
        yield
    except Exception as error:
        if type(error) in (Exception, safetensors.SafetensorError):
            raise OSError(str(error)) from error
        raise


@contextlib.contextmanager
def _without_deepspeed() -> Iterator[None]:
    """Keep DeepSpeed from being imported, by Python's convention of None in `sys.modules`.

    `save_pretrained` imports it only to ask whether the model is a DeepSpeed engine, which ours
    never is. The import takes seconds, and prints a line about accelerators.
    """
    is_hidden = sys.modules.setdefault("deepspeed", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules["deepspeed"]


class LoadedNetwork:
    """One of an export's networks, ready to run. `Predictor` makes them.

    Args:
        export: The export's folder.
        exported: The network's entry in the record.
        files: The hashes of the export's files, which key the caches of tokenizers and configs.
        device: `cpu`, `cuda`, `cuda:N`, or None for a GPU if there is one.
    """

    def __init__(
        self, export: Path, exported: ExportedNetwork, files: dict[str, str], device: str | None
    ) -> None:
        silence_libraries()
        model = ModelRef(
            source=str(export.absolute() / exported.folder), revision=key_of(files), trained=True
        )
        self.config = ModelConfig.model_validate(exported.config | {"model": model})
        version = method_of(self.config).version
        check_version(f"the method '{self.config.method}'", exported.version, version)
        place = _device(device)
        with _IN_USE, torch.random.fork_rng(devices=[]):
            built = build(self.config)
        for name in built.constants:
            setattr(built, name, exported.constants[name])
        own = _own_weights(built)
        if own:
            saved = safetensors.torch.load_file(export / exported.folder / OWN_WEIGHTS)
            for name, weight in own.items():
                weight.copy_(saved[name])
        self.engine, self._allow_fast = Engine(built, place), built.allow_fast
        if built.options.learns and not built.options.trains:
            examples = Examples.from_bytes((export / exported.folder / EXAMPLES).read_bytes())
            with _IN_USE:
                fit(self.engine, examples, self.encode(examples))

    def encode(self, examples: Examples) -> Columns:
        """Tokenise examples as training did."""
        with _IN_USE:
            return self.engine.network.encode(self.config, self._shortened(examples))

    def run(self, spec: OutputSpec, examples: Examples, rows: Columns) -> Columns:
        """Run the pass `spec` on examples, given the `rows` that `encode` made of them."""
        # One row has no padding to skip. The fast paths would only add their checks, which also
        # rule out inference mode.
        single = len(rows["input_ids"]) == 1
        with _IN_USE, torch.inference_mode(single):
            self.engine.network.allow_fast = self._allow_fast and not single
            return infer(self.engine, spec, examples, rows)

    def truncated(self, examples: Examples, rows: Columns) -> np.ndarray:
        """The numbers of the examples that `max_length` has cut.

        A row that is exactly as long may be whole, so it is encoded again with room for one more.
        """
        full = np.flatnonzero(lengths_of(rows) >= self.config.max_length)
        if not len(full) or "example" in rows:  # A long context is read in windows.
            return full[:0]
        roomier = self.config.model_copy(update={"max_length": self.config.max_length + 1})
        with _IN_USE:
            again = self.engine.network.encode(roomier, self._shortened(examples.take(full)))
        return full[lengths_of(again) > self.config.max_length]

    def tokens(self, texts: list[str]) -> list[list[Token]]:
        """The tokens that are read of each text."""
        tokenizer, limit = self.engine.network.tokenizer, self.config.max_length
        with _IN_USE:
            texts = self._shortened(Examples(texts)).text
            if not tokenizer.is_fast:
                return [_tokens_by_spaces(tokenizer, text, limit) for text in texts]
            encoded = tokenizer(texts, truncation=True, max_length=limit)
        return [
            [
                (token, "" if word is None else text[slice(*one.word_to_chars(word))].strip(), word)
                for token, word in zip(one.tokens, one.word_ids, strict=True)
            ]
            for text, one in zip(texts, encoded.encodings, strict=True)
        ]

    def _shortened(self, examples: Examples) -> Examples:
        """The examples without the middles of very long texts, which truncation would drop.

        A tokenizer works through a whole text before it truncates. Some tasks read it whole, and a
        plug-in's `encode` may look at all of a text, so those are left alone.
        """
        network = self.engine.network
        if network.task.reads_whole or not network.is_trusted():
            return examples
        pair = examples.pair and list(map(self._ends, examples.pair))
        return replace(examples, text=list(map(self._ends, examples.text)), pair=pair)

    def _ends(self, text: str) -> str:
        """The two ends of a text, each with at least twice as many tokens as the model reads."""
        wanted = 2 * self.config.max_length
        size = 16 * wanted
        while 4 * size < len(text):
            ends = [text[:size], text[-size:]]
            tokens = self.engine.network.tokenizer(ends, verbose=False)["input_ids"]
            if min(map(len, tokens)) >= wanted:
                return " ".join(ends)
            size *= 4
        return text


def _tokens_by_spaces(tokenizer: Any, text: str, limit: int) -> list[Token]:
    """A Python tokenizer gives no offsets, so each word's tokens are counted instead."""
    encoded = tokenizer(text, truncation=True, max_length=limit, return_special_tokens_mask=True)
    words = ((word, n) for n, word in enumerate(text.split()) for _ in tokenizer.tokenize(word))
    tokens = tokenizer.convert_ids_to_tokens(encoded["input_ids"])
    return [
        (token, *(("", None) if special else next(words, ("", None))))
        for token, special in zip(tokens, encoded["special_tokens_mask"], strict=True)
    ]


def _own_weights(network: Network) -> dict[str, torch.Tensor]:
    """The weights that a method adds to its `transformers` model, such as a head."""
    weights = network.stored_weights().items()
    return {name: weight.detach() for name, weight in weights if name.startswith("own.")}


def _device(name: str | None) -> torch.device:
    """The named device, or else a GPU if there is one."""
    known = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    known += ["cuda"] if len(known) > 1 else []
    if name is not None and name not in known:
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(known)}.")
    return torch.device(name or known[-1])
