"""These fail when Ray changes a private part that we rely on. Each reason is in the module."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from oodsweep.sweeps.cluster import ray_internals
from oodsweep.sweeps.cluster.ray_internals import patched

PATCHES = [p for name, group in vars(ray_internals).items() if name[:4] == "FOR_" for p in group]
CONTROLLER = "ray.tune.execution.tune_controller"


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.name)
def test_ray_still_uses_what_we_replace_and_gets_it_back(patch):
    assert re.search(rf"\b{patch.name}\b", inspect.getsource(resolve_name(patch.used_in)))
    owner = resolve_name(patch.owner)
    original, reason = getattr(owner, patch.name), f"{patch.name} was not replaced"
    with patched(patch):
        assert getattr(owner, patch.name) is not original or original is False, reason
    assert getattr(owner, patch.name) is original


@pytest.mark.parametrize(
    ("part", "code"),
    [
        (f"{CONTROLLER}:TrialRunnerWrapper", "self._tune_controller = "),
        (f"{CONTROLLER}:TuneController.__init__", "self._trial_to_actor"),
        (f"{CONTROLLER}:TuneController.__init__", "self._actor_manager = "),
        (f"{CONTROLLER}:TuneController._schedule_trial_train", 'method_name = "train"'),
        ("ray.air.execution._internal:RayActorManager", "def is_actor_started("),
        ("ray.air.execution._internal:RayActorManager", "getattr(ray_actor, method_name)"),
        ("ray.tune.experiment:Trial.set_ray_actor", "temporary_state.ray_actor = "),
        ("ray._private.workers.setup_worker", '"--serialized-runtime-env-context"'),
        ("ray._private.workers.setup_worker", '"--language"'),
        ("ray._private.runtime_env.context:RuntimeEnvContext", "self.command_prefix = "),
        ("ray._private.runtime_env.context:RuntimeEnvContext", "self.env_vars = "),
    ],
)
def test_ray_still_has_what_we_read(part, code):
    assert code in inspect.getsource(resolve_name(part))


def test_ray_still_marks_nodes_as_we_expect():
    head = resolve_name("ray._common.constants:HEAD_NODE_RESOURCE_NAME")
    label = resolve_name("ray.util.placement_group:NODE_ID_LABEL_KEY")
    assert (head, label) == (ray_internals.HEAD_RESOURCE, ray_internals.NODE_LABEL)


def test_no_other_module_names_rays_private_parts_or_mocks():
    files = Path(ray_internals.__file__).parents[1].rglob("*.py")
    private = re.compile(r"\bray(\.\w+)*\._[a-z]|\bunittest\b")
    assert [f.name for f in files if private.search(f.read_text("utf-8"))] == ["ray_internals.py"]
