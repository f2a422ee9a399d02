"""Starting an embedded Ray that talks to no one, or joining a cluster."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from unittest import mock

from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.model_copies import STORE_VARIABLE
from oodsweep.sweeps.cluster.ray_job import job_environment
from oodsweep.sweeps.cluster.watchdog import marks, watched_folder
from oodsweep.sweeps.credentials import first_line, redacted

SCALING_VARIABLE = "OODSWEEP_SCALES_TO"
"""The worker nodes that an autoscaler can add, as in `[{cpu: 8, gpu: 1, count: 4}]`."""

_EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # Or else `verbose=0` is not quiet.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's own state is never read.
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_enable_worker_prestart": "0",  # Tune would not use those workers.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_raylet_client_connect_timeout_milliseconds": "50",  # It sleeps this long between tries.
    "RAY_raylet_client_num_connect_attempts": "1200",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    SCALING_VARIABLE: "[]",
}
_FOR_HUB = ("HF_TOKEN", "HF_ENDPOINT")
_FOR_S3 = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION"),
)
_OBJECT_STORE_BYTES = 100 * 2**20


@contextlib.contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def worker_variables(store: str) -> dict[str, str]:
    """What a cluster's workers need of the driver's environment, beyond what a job gives them."""
    names = [*_FOR_HUB, *(_FOR_S3 if store.startswith("s3") else ())]
    given = job_environment().get("env_vars", {})
    variables = {name: os.environ[name] for name in names if name in os.environ.keys() - given}
    return variables | {STORE_VARIABLE: store}


@contextlib.contextmanager
def ray_cluster(address: str | None, variables: dict[str, str] | None = None) -> Iterator[bool]:
    """Ray, for the length of the block: the cluster at `address`, or else an embedded one.

    Yields whether it is embedded. A joined cluster's workers get `variables`.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():  # The calling program's own.
        with environment(_EVERYWHERE):
            yield False
        return
    with environment(_EVERYWHERE | ({} if address else _embedded_environment())):
        import ray

        logging.getLogger("ray").setLevel(logging.CRITICAL)
        with contextlib.ExitStack() as stack:
            # Ray prints its errors, such as a worker's death, whatever its settings.
            stack.enter_context(mock.patch("ray._private.worker.print_to_stdstream", _unprinted))
            scratch = "" if address else stack.enter_context(watched_folder())
            stack.callback(ray.shutdown)
            with _own_sigterm():
                _join(address, variables or {}) if address else _start(scratch)
            yield not address


def _unprinted(*arguments: object, **options: object) -> None:
    pass


@contextlib.contextmanager
def _own_sigterm() -> Iterator[None]:
    """`ray.init` takes SIGTERM over for good, and would end the program without a word."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _embedded_environment() -> dict[str, str]:
    """With a token of our own, Ray writes none to the home folder. It keeps one for a process."""
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    return _EMBEDDED


def _start(scratch: str) -> None:
    import ray
    from ray._private import node, ray_constants, utils

    # Ray's dashboard process asks cloud metadata addresses where it runs, whatever the settings.
    # The constant is set too, in case the calling program imported Ray before us. The autoscaler,
    # the log monitor and the agent's dashboard modules serve nothing here, and are slow to start.
    with (
        mock.patch.object(node.Node, "start_api_server", return_value=None),
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(node.Node, "start_log_monitor"),
        mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        environment(marks(scratch)),
    ):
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


def check_address(address: str | None) -> None:
    """Refuse at once what Ray would try for minutes."""
    if address in (None, "auto"):
        return
    assert address is not None
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal():
        raise InputError(
            "--address takes `auto` or the head's HOST:PORT, on a node of the cluster. From "
            "another machine, use `oodsweep submit` with the dashboard's URL."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise _unjoinable(address, error) from None


def _join(address: str, variables: dict[str, str]) -> None:
    import ray

    try:
        ray.init(
            address=address,
            runtime_env={"env_vars": variables},
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
    except Exception as error:
        raise _unjoinable(address, error) from error


def _unjoinable(address: str, error: Exception) -> InputError:
    where = redacted(address, address)
    return InputError(f"Cannot join the Ray cluster at {where}: {first_line(error, address)}")
