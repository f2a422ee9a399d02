"""Logistic regression on frozen sentence features."""

import numpy as np
import torch

from oodsweep.core.data.examples import Examples
from oodsweep.core.logistic import fit_logistic
from oodsweep.core.methods import task_of
from oodsweep.core.methods.frozen.head import PooledClassifier
from oodsweep.core.methods.linear_probe import Probed
from oodsweep.core.models.config import ModelConfig, OutputSpec
from oodsweep.core.networks.base import Run
from oodsweep.core.storage.columns import Columns

ABSENT = -30.0
"""The logit of a class without examples. The others' logits sum to zero."""
MOST_ITERATIONS = 2000


def logistic_regression(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    inverse_penalty: float,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit scikit-learn's logistic regression, and return it as a linear layer.

    Args:
        features: One row for each example.
        labels: Each example's class number.
        classes: The number of classes, some of which may have no example.
        inverse_penalty: scikit-learn's `C`.
        weights: How much each example counts. By default one.

    Returns:
        A weight row and a bias for every class, whose softmax is scikit-learn's probability.
    """
    weight, bias = np.zeros((classes, features.shape[1])), np.full(classes, ABSENT)
    present = np.unique(labels)
    bias[present] = 0
    if len(present) > 1:
        settings = {"C": inverse_penalty, "max_iter": MOST_ITERATIONS}
        model = fit_logistic(features.astype(np.float64), labels, weights, **settings)
        # For two classes it gives one row: the difference of their logits.
        shares = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        weight[present], bias[present] = model.coef_ * shares[:, None], model.intercept_ * shares
    return weight, bias


def penalised_fit(
    features: np.ndarray, targets: np.ndarray, config: ModelConfig, inverse_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a linear layer to any task, by minimising C · Σ loss + ½ |weight|² with L-BFGS.

    That is scikit-learn's objective, so a squared error gives ridge regression, and several labels
    give a logistic regression each.
    """
    task, (mean, deviation) = task_of(config), config.target_scale or (0, 1)
    centre = features.mean(axis=0, dtype=np.float64)
    inputs, wanted = torch.from_numpy(features - centre), torch.tensor(targets)
    if wanted.is_floating_point():
        wanted = (wanted.double() - mean) / deviation
    weight = inputs.new_zeros(len(config.classes), len(centre), requires_grad=True)
    bias = inputs.new_zeros(len(config.classes), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=MOST_ITERATIONS,
        tolerance_grad=1e-5,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        losses = task.row_losses(inputs @ weight.T + bias, wanted)
        loss = losses.mean() + weight.square().sum() / (2 * inverse_penalty * len(inputs))
        loss.backward()
        return loss

    optimizer.step(objective)
    scaled = deviation * weight.detach().numpy()
    return scaled, deviation * bias.detach().numpy() + mean - scaled @ centre


class ProbedNetwork(PooledClassifier):
    """An encoder with a linear head, which `fit` sets by logistic regression."""

    options: Probed
    head: torch.nn.Linear

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.head = torch.nn.Linear(self.width, len(config.classes))

    def used_tokens(self, rows: Columns) -> np.ndarray | None:
        return np.concatenate(rows["input_ids"])

    @torch.no_grad()
    def fit(self, examples: Examples, rows: Columns, run: Run) -> None:
        features = run(OutputSpec(name="features"), rows)["features"]
        if self.task.has_classes:
            classes = len(self.config.classes)
            weight, bias = logistic_regression(features, rows["target"], classes, self.options.C)
        else:
            weight, bias = penalised_fit(features, rows["target"], self.config, self.options.C)
        self.head.weight.copy_(torch.from_numpy(weight))
        self.head.bias.copy_(torch.from_numpy(bias))


class LinearProbeNetwork(ProbedNetwork):
    """Keeps the encoder frozen, so that only the head is stored."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.model.requires_grad_(False)
        self.layers.requires_grad_(False)
