"""What a cluster can run."""

import shutil
from pathlib import Path

import pytest

from oodsweep.core.errors import InputError
from oodsweep.sweeps.cluster.capacity import LAUNCHER_FILE, Capacity, NodeType, scalable_types
from oodsweep.sweeps.cluster.environment import SCALING_VARIABLE

ROOT = Path(__file__).parents[3]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv(SCALING_VARIABLE, raising=False)
    return tmp_path


def test_gpus_count_before_any_worker_is_up(home):
    shutil.copy(ROOT / "ray_cluster.yaml", home / LAUNCHER_FILE)
    capacity = Capacity(scalable_types())
    assert capacity.gpus == 8
    assert capacity.slots(1, 1) == 8
    assert capacity.slots(1, 1, ranks=4) == 2
    with pytest.raises(InputError, match="1 GPUs for each of 9 workers"):
        capacity.slots(1, 1, ranks=9)
    with pytest.raises(InputError, match="its nodes have 8 CPUs and 1 GPUs"):
        capacity.slots(12, 1)


def test_the_variable_describes_other_autoscalers(home, monkeypatch):
    assert scalable_types() == []
    monkeypatch.setenv(SCALING_VARIABLE, "[{cpu: 16, gpu: 4, count: 2}, {cpu: 4, count: 1}]")
    assert scalable_types() == [NodeType(16, 4, 2), NodeType(4, 0, 1)]
    monkeypatch.setenv(SCALING_VARIABLE, "4 gpus")
    with pytest.raises(InputError, match="takes a list such as"):
        scalable_types()


@pytest.mark.parametrize(("gpu", "slots"), [(0, 16), (0.1, 16), (0.25, 8), (0.4, 4), (1, 2)])
def test_a_fraction_does_not_span_two_gpus(gpu, slots):
    assert Capacity([NodeType(16, 2, 1)]).slots(1, gpu) == slots


@pytest.mark.parametrize(("chip", "gpus"), [("M1", 0), ("M3-Max", 0), ("M60", 1), ("A10G", 1)])
def test_apples_chip_is_no_gpu_to_train_on(chip, gpus):
    node = {"Resources": {"CPU": 8, "GPU": 1, f"accelerator_type:{chip}": 1}}
    assert Capacity.of_nodes([node]).gpus == gpus
