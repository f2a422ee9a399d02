"""Frozen parameters, groups with their own rate, and parameters beside the model."""

import pytest
import torch

from oodsweep.core.errors import InputError
from oodsweep.core.methods.finetune.network import FinetuneNetwork
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.settings import TrainSettings
from support.networks import config_for, examples_of, trained
from support.texts import reviews

ONE_STEP = TrainSettings(steps=1, learning_rate=1e-3, weight_decay=0, max_grad_norm=0)


class Tempered(FinetuneNetwork):
    def __init__(self, config):
        super().__init__(config)
        self.shift = torch.nn.Parameter(torch.zeros(2))
        self.model.base_model.embeddings.requires_grad_(False)

    def parameter_groups(self):
        return [(self.model.classifier.parameters(), 10.0), ([self.shift], 0.5)]

    def logits(self, batch):
        return super().logits(batch) + self.shift


def test_a_first_step_moves_each_parameter_by_its_own_rate(tiny):
    engine = Engine(Tempered(config_for("finetune", tiny())), torch.device("cpu"))
    before = {name: weight.clone() for name, weight in engine.network.named_parameters()}
    trained(engine, examples_of(reviews(15, 0)), ONE_STEP)
    moved = {n: (w - before[n]).abs().max().item() for n, w in engine.network.named_parameters()}
    # Adam's first step is the rate times the gradient's sign.
    assert moved["model.classifier.bias"] == pytest.approx(1e-2, rel=1e-3)
    assert moved["shift"] == pytest.approx(5e-4, rel=1e-3)
    assert moved["model.bert.pooler.dense.bias"] == pytest.approx(1e-3, rel=1e-3)
    assert {step for name, step in moved.items() if "embeddings" in name} == {0}
    assert len(engine.optimizer.state) == len(before) - 5


def test_a_network_with_nothing_to_train_is_refused(tiny):
    network = FinetuneNetwork(config_for("finetune", tiny())).requires_grad_(False)
    with pytest.raises(InputError, match="frozen every parameter"):
        trained(Engine(network, torch.device("cpu")), examples_of(reviews(4, 0)), ONE_STEP)
