"""Finding and loading pretrained models, from the hub's cache, the hub or a folder."""

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import huggingface_hub as hub
import torch
import transformers
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from transformers.models.auto import modeling_auto

from oodsweep.core.errors import InputError, UnreachableError
from oodsweep.core.model_config import ModelRef
from oodsweep.core.model_copies import folder_revision, source_here

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def silence_libraries() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hub.logging.set_verbosity_error()


def resolve_model(name: str, revision: str | None = None) -> ModelRef:
    """Pin a model to one revision. A cached one wins, so a hub update cannot split a sweep."""
    folder = Path(name)
    if folder.is_absolute():
        if not (folder / "config.json").is_file():
            raise InputError(f"Unknown model '{name}': that is no folder with a config.json.")
        return ModelRef(source=name, revision=folder_revision(folder))
    try:
        cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        if not isinstance(cached, str):
            cached = hub.hf_hub_download(name, "config.json", revision=revision)
    except HFValidationError:
        raise InputError(f"Unknown model '{name}': it is neither a hub id nor a folder.") from None
    except Exception as error:
        offline = isinstance(error, LocalEntryNotFoundError) and not _has_response(error)
        if offline:
            raise UnreachableError(
                f"Model '{name}' is not cached, and the hub cannot be reached. Check the name and "
                "the connection, or give the path of a folder that holds the model."
            ) from error
        raise InputError(
            f"Unknown model '{name}': the hub has no such model, or refuses access to it. Check "
            "the spelling, set HF_TOKEN for a private model, or give the path of a folder."
        ) from error
    return ModelRef(source=name, revision=Path(cached).parent.name)


def fetch_weights(model: ModelRef) -> None:
    """Download a model's weights once, so that workers neither race for them nor fail late."""

    def locate(name: str, offline: bool) -> str | None:
        try:
            return transformers.utils.cached_file(
                model.source, name, revision=model.revision, local_files_only=offline
            )
        except OSError:
            return None

    for offline in (True, False):
        for name in WEIGHT_FILES:
            if (path := locate(name, offline)) is None:
                continue
            index = json.loads(Path(path).read_text()) if name.endswith(".json") else {}
            if all(locate(shard, offline) for shard in set(index.get("weight_map", {}).values())):
                return
    raise InputError(f"The weights of '{model.source}' could not be found or downloaded.")


@cache
def load_config(model: ModelRef) -> Any:
    return _from_pretrained(transformers.AutoConfig, model)


@lru_cache(maxsize=8)
def load_tokenizer(model: ModelRef) -> Any:
    """The model's tokenizer, which reads `[SEP]` or `<mask>` in a user's text as plain text."""
    # Without its files transformers builds an empty tokenizer, so a bare cache is not enough.
    for offline in (True, False):
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source_here(model), split_special_tokens=True, **_pinned(model, offline)
            )
        except (OSError, ValueError, TypeError):
            continue
        if len(tokenizer) > len(tokenizer.all_special_ids) + 1:
            return tokenizer
    raise InputError(f"Model '{model.source}' has no tokenizer that can be loaded.")


def load_model(auto_class: Any, model: ModelRef, *, new_head: bool, **config: Any) -> Any:
    """A fresh copy of the model. Unless it gets a new head, every weight must be pretrained."""
    network, report = _from_pretrained(
        auto_class,
        model,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=new_head,
        **config,
    )
    missing = sorted(name for name in report["missing_keys"] if "pooler" not in name)
    if missing and not new_head:
        raise InputError(
            f"Model '{model.source}' has no pretrained {missing[0]}, which this method needs."
        )
    return network


def model_kind(model: ModelRef) -> Literal["encoder", "encoder-decoder", "causal"]:
    config = load_config(model)
    if getattr(config, "is_encoder_decoder", False):
        return "encoder-decoder"
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return (
        "causal" if causal and (not masked or getattr(config, "is_decoder", False)) else "encoder"
    )


def require_masked_head(model: ModelRef, method: str) -> None:
    config = load_config(model)
    saved_as = config.architectures or ["ForMaskedLM"]
    if (
        model_kind(model) != "encoder"
        or config.model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        or not any(name.endswith(("ForMaskedLM", "ForPreTraining")) for name in saved_as)
    ):
        raise InputError(
            f"'{method}' needs a masked language model with its pretrained head, and "
            f"'{model.source}' is a {(config.architectures or [config.model_type])[0]}."
        )


def longest_input(model: ModelRef) -> int | None:
    """The most tokens that the model has positions for."""
    config = load_config(model)
    positions = getattr(config, "max_position_embeddings", None)
    if positions and any(name in config.model_type for name in ("roberta", "camembert", "mpnet")):
        return positions - config.pad_token_id - 1  # Their positions start after the pad index.
    return positions


@cache
def count_parameters(model: ModelRef) -> int:
    """Of the model without a head. A formula, where there is one, saves seconds of imports."""
    config = load_config(model)
    if config.model_type not in ("bert", "roberta"):
        with torch.device("meta"):
            return transformers.AutoModel.from_config(config).num_parameters()
    width, wide = config.hidden_size, config.intermediate_size
    embeddings = config.vocab_size + config.max_position_embeddings + config.type_vocab_size + 2
    layer = 4 * width * (width + 1) + wide * (2 * width + 1) + 5 * width
    return width * embeddings + config.num_hidden_layers * layer + width * (width + 1)


def count_word_parameters(model: ModelRef) -> int:
    """Of the word embeddings, which are free to look up and dear to decode into."""
    config = load_config(model).get_text_config()
    return config.vocab_size * (getattr(config, "embedding_size", None) or config.hidden_size)


def _from_pretrained(auto_class: Any, model: ModelRef, **arguments: Any) -> Any:
    source = source_here(model)
    try:
        try:
            return auto_class.from_pretrained(source, **_pinned(model, True), **arguments)
        except OSError:
            return auto_class.from_pretrained(source, **_pinned(model, False), **arguments)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Model '{model.source}' cannot be loaded: {cause}") from error


def _pinned(model: ModelRef, offline: bool) -> dict[str, Any]:
    return {"revision": model.revision, "local_files_only": offline, "trust_remote_code": False}


def _has_response(error: BaseException) -> bool:
    return getattr(error.__cause__, "response", None) is not None
