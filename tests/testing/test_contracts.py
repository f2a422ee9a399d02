"""Our own methods and detectors keep the shipped contracts, and faulty ones do not."""

import pytest

from oodsweep.core.detectors import DETECTORS
from oodsweep.core.methods import METHODS
from oodsweep.testing import DetectorContract, MethodContract
from oodsweep.testing.bench import Bench
from oodsweep.testing.detectors import Applied

pytestmark = pytest.mark.slow

CAUSAL = {"in_context", "causal_lm"}
FAULTY = """
import oodsweep, torch

class Counting(oodsweep.FinetuneNetwork):
    def logits(self, batch):
        self.seen = getattr(self, "seen", 0) + self.training
        logits = super().logits(batch)
        return logits + logits.mean(0) + torch.tensor([self.seen / 40, 0])

@oodsweep.register_method
class Faulty(oodsweep.Finetune):
    name, network = "faulty", Counting
"""


def model_for(tiny, method):
    if method == "as_is":
        return tiny("classifier", labels=("negative", "positive"), initializer_range=0.1)
    return tiny("gpt2") if method in CAUSAL else tiny(initializer_range=0.1)


def bench_of_each(*, trains, descends):
    """The contract's fixture, for each of our methods that has these attributes."""
    methods = {name: method for name, method in METHODS.items() if method.task != "qa"}
    names = [n for n, m in methods.items() if (m.trains, m.descends) == (trains, descends)]

    @pytest.fixture(scope="class", params=names)
    @classmethod
    def bench(cls, request, tiny, tmp_path_factory):
        cls.name, cls.model = request.param, model_for(tiny, request.param)
        # GroupDRO's loss rises at first, as weight moves to the groups with the highest.
        cls.options = (
            {"train": {"steps": 100, "learning_rate": 3e-3}} if cls.name == "group_dro" else {}
        )
        return cls.trained(tmp_path_factory.mktemp(cls.name))

    return bench


class TestMethods(MethodContract):
    bench = bench_of_each(trains=True, descends=True)


class TestMethodsWithoutSteps(MethodContract):
    bench = bench_of_each(trains=True, descends=False)
    test_training_lowers_the_loss = None
    test_gradients_are_the_stock_models_however_the_batch_is_cut = None


class TestMethodsWithoutWeights(TestMethodsWithoutSteps):
    bench = bench_of_each(trains=False, descends=False)
    test_the_stored_weights_are_all_that_it_learnt = None


def test_every_method_is_in_one_of_those_classes():
    assert [name for name, method in METHODS.items() if method.descends and not method.trains] == []


class TestDetectors(DetectorContract):
    @pytest.fixture(scope="class")
    @classmethod
    def benches(cls):
        return {}

    @pytest.fixture(scope="class", params=list(DETECTORS))
    @classmethod
    def detector(cls, request, benches, tiny, tmp_path_factory):
        """Detectors of one method share its training."""
        method = DETECTORS[request.param].method
        if method not in benches:
            benches[method] = Bench(
                tmp_path_factory.mktemp(str(method)),
                model_for(tiny, method),
                [],
                kind="detection",
                detectors=[name for name in DETECTORS if DETECTORS[name].method == method],
                diffusion={"t": 300},
                train={"steps": 100, "learning_rate": 3e-3, "max_length": 32},
            )
        return Applied(benches[method], request.param)


@pytest.mark.parametrize(
    "test",
    [
        "test_a_row_gives_the_same_alone_and_in_any_order",
        "test_the_stored_weights_are_all_that_it_learnt",
        "test_gradients_are_the_stock_models_however_the_batch_is_cut",
    ],
)
def test_a_faulty_method_breaks_the_contract(tiny, tmp_path, test):
    (tmp_path / "faulty.py").write_text(FAULTY)

    class Contract(MethodContract):
        name, plugins, model = "faulty", [tmp_path / "faulty.py"], tiny(initializer_range=0.1)

    with pytest.raises(AssertionError):
        getattr(Contract(), test)(Contract.trained(tmp_path))
