"""Building a method's network, and moving its weights to and from the store."""

import safetensors.torch
import torch

from oodsweep.core.methods import network_class
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.networks.base import Network
from oodsweep.core.schema import digest_of
from oodsweep.core.store import Store


def build(config: ModelConfig) -> Network:
    """The pretrained model, with any new head drawn from the config's seed."""
    torch.default_generator.manual_seed(config.seed)
    return network_class(config)(config)


def save_weights(store: Store, trial_key: str, weights: dict[str, torch.Tensor]) -> str:
    """Returns the file's name. It holds a hash of the content, so that outputs of one training
    are never mixed with those of its repetition, should the hardware round differently."""
    content = safetensors.torch.save(weights)
    file = f"weights/{trial_key}-{digest_of(content)}.safetensors"
    store.write(file, content)
    return file


def load_weights(network: Network, store: Store, file: str) -> None:
    network.load_stored(safetensors.torch.load(store.read(file)))
