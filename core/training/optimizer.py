"""AdamW over the parameters that a network trains."""

from collections import defaultdict
from collections.abc import Mapping

import torch

from oodsweep.core.errors import InputError
from oodsweep.core.networks.base import Network
from oodsweep.core.training.settings import TrainSettings


def trained_weights(network: Network) -> dict[torch.Tensor, float]:
    """The parameters that are not frozen, each with its multiple of the learning rate."""
    multiples: dict[torch.Tensor, float] = dict.fromkeys(network.parameters(), 1.0)
    for weights, multiple in network.parameter_groups():
        for weight in weights:
            if weight not in multiples:
                raise InputError(
                    f"`parameter_groups` of '{network.config.method}' gives a tensor that is no "
                    "parameter of the network."
                )
            multiples[weight] = multiple
    trained = {weight: multiple for weight, multiple in multiples.items() if weight.requires_grad}
    if not trained:
        raise InputError(f"'{network.config.method}' has frozen every parameter, so cannot train.")
    return trained


def make_optimizer(
    weights: Mapping[torch.Tensor, float], settings: TrainSettings
) -> torch.optim.AdamW:
    """Matrices decay; biases and norms do not."""
    groups = defaultdict(list)
    for weight, multiple in weights.items():
        shape = getattr(weight, "ds_shape", weight.shape)  # A sharded weight looks empty.
        groups[len(shape) <= 1, multiple].append(weight)
    return torch.optim.AdamW(
        [
            {"params": each, "weight_decay": 0.0 if flat else settings.weight_decay, "multiple": m}
            for (flat, m), each in sorted(groups.items())
        ],
        lr=settings.learning_rate,
        fused=True,
    )


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group["multiple"]
