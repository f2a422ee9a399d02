"""A Ray of our own on this machine, which talks to no one."""

import contextlib
import gc
import importlib
import logging
import os
import secrets
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from oodsweep.core.errors import OodsweepError
from oodsweep.sweeps.cluster.environment import FOR_RAY, SCALING_VARIABLE, environment
from oodsweep.sweeps.cluster.fork_server import can_fork, fork_server
from oodsweep.sweeps.cluster.ray_internals import FOR_DRIVERS, FOR_EMBEDDED, FOR_FORKING, patched
from oodsweep.sweeps.cluster.watchdog import marks, watched_folder
from oodsweep.sweeps.cluster.worker_stub import SOCKET_VARIABLE

_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run` it would pack the working directory.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_enable_worker_prestart": "0",  # Tune would not use those workers.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_raylet_client_connect_timeout_milliseconds": "50",  # It sleeps this long between tries.
    "RAY_raylet_client_num_connect_attempts": "1200",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    SCALING_VARIABLE: "[]",
}
_OBJECT_STORE_BYTES = 100 * 2**20


@contextlib.contextmanager
def embedded_ray(*, fork: bool = False) -> Iterator[Future[None]]:
    """Begins to start Ray, and yields the start to wait for. Ray ends with the block.

    With `fork`, which needs a process that has not yet used torch, workers are copies of this one.
    """
    # With a token of our own, Ray writes none to the home folder. It keeps one for a process.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with contextlib.ExitStack() as stack:
        stack.enter_context(environment(FOR_RAY | _VARIABLES))  # Ray reads some on import.
        importlib.import_module("ray")
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        scratch = stack.enter_context(watched_folder())
        variables = marks(scratch) | {SOCKET_VARIABLE: f"{scratch}/fork"}
        if fork:
            with environment({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}):  # Leaves CUDA untouched.
                importlib.import_module("oodsweep.sweeps.cluster.trainable").load_libraries()
            if can_fork():
                stack.enter_context(fork_server(variables[SOCKET_VARIABLE]))
                stack.enter_context(patched(*FOR_FORKING))
        stack.enter_context(patched(*FOR_DRIVERS, *FOR_EMBEDDED))
        # No interrupt lands in a thread. It must outlive Ray, whose processes die with it.
        thread = stack.enter_context(ThreadPoolExecutor(1, "ray"))
        started = thread.submit(_start, scratch, variables)
        stack.callback(shut_down)
        stack.callback(started.exception)  # Waits, as half a start cannot be shut down.
        yield started


def shut_down() -> None:
    """Ray ends the process if another thread collects one of its references meanwhile."""
    import ray

    collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if collecting:
            gc.enable()


def _start(scratch: str, variables: dict[str, str]) -> None:
    import ray

    with environment(variables):
        try:
            ray.init(
                address="local",
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=scratch,
            )
        except (OSError, RuntimeError) as error:
            raise OodsweepError(f"Ray did not start: {error}") from error
