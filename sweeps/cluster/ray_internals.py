"""Every use of Ray's private parts, with its reason. They are why Ray's version is bounded.

Each names the code in Ray that relies on it, and a test fails when that code no longer does.
"""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HEAD_RESOURCE = "node:__internal_head__"
NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Patch:
    owner: str
    name: str
    replace: Callable[[Any], Any]
    """Makes the replacement from the original."""
    used_in: str
    reason: str


def _skipped(original: Any) -> Callable[..., None]:
    return lambda *arguments, **options: None


def _named(schedule: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    def schedule_named(controller: Any, trial: Any) -> None:
        actor = trial.temporary_state.ray_actor
        vars(actor)["train"] = actor.train.options(name=str(trial))
        try:
            schedule(controller, trial)
        finally:
            del vars(actor)["train"]

    return schedule_named


_NODE = "ray._private.node:Node"

FOR_DRIVERS = (
    Patch(
        "ray._private.worker",
        "print_to_stdstream",
        _skipped,
        used_in="ray._private.worker:listen_error_messages",
        reason="Ray prints its errors, such as a worker's death, whatever its settings.",
    ),
    Patch(
        "ray._private.utils",
        "set_sigterm_handler",
        _skipped,
        used_in="ray._private.worker:init",
        reason="Ray takes SIGTERM over for good, and would end the program without a word.",
    ),
)
FOR_EMBEDDED = (
    Patch(
        _NODE,
        "start_api_server",
        _skipped,
        used_in=f"{_NODE}.start_head_processes",
        reason="The dashboard asks cloud metadata addresses where it runs, whatever the settings.",
    ),
    Patch(
        _NODE,
        "start_monitor",
        _skipped,
        used_in=f"{_NODE}.start_head_processes",
        reason="The autoscaler has nothing to scale, and is slow to start.",
    ),
    Patch(
        _NODE,
        "start_log_monitor",
        _skipped,
        used_in=f"{_NODE}.start_ray_processes",
        reason="No one reads the logs that it forwards, and it is slow to start.",
    ),
    Patch(
        "ray._private.utils",
        "get_dashboard_dependency_error",
        lambda original: ImportError,
        used_in="ray._private.services:start_raylet",
        reason="Told of a missing dependency, the agent leaves its slow dashboard modules out.",
    ),
    Patch(
        "ray._private.ray_constants",
        "ENABLE_RAY_CLUSTER",
        lambda original: False,
        used_in="ray._private.services:get_node_ip_address",
        reason="Binds to loopback, even if the calling program imported Ray before we set that.",
    ),
)
FOR_FORKING = (
    Patch(
        "ray._private.ray_constants",
        "SETUP_WORKER_FILENAME",
        lambda original: str(Path(__file__).with_name("worker_stub.py")),
        used_in=f"{_NODE}.__init__",
        reason="Has workers forked with their libraries loaded. `py_executable` would import Ray.",
    ),
)
FOR_TUNE = (
    Patch(
        "ray.air._internal.usage",
        "tag_callbacks",
        _skipped,
        used_in="ray.tune.tune:run",
        reason="For statistics that are off, it would import MLflow, which takes seconds.",
    ),
    Patch(
        "ray.tune.execution.tune_controller:TuneController",
        "_schedule_trial_train",
        _named,
        used_in="ray.tune.execution.tune_controller:TuneController._actor_started",
        reason="The dashboard and `ps` show a task's name, which is the same for all of Tune's.",
    ),
)


@contextlib.contextmanager
def patched(*patches: Patch) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for patch in patches:
            owner = pkgutil.resolve_name(patch.owner)
            original = getattr(owner, patch.name)
            undo.callback(setattr, owner, patch.name, original)
            setattr(owner, patch.name, patch.replace(original))
        yield


def has_starting_worker(wrapper: Any, trial: Any) -> bool:
    """Whether Tune has placed an actor for a pending trial. A scheduler is not told."""
    controller = wrapper._tune_controller
    actor = controller._trial_to_actor.get(trial)
    return actor is not None and controller._actor_manager.is_actor_started(actor)
