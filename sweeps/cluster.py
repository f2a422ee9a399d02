"""Starting an embedded Ray that talks to no one, or joining a cluster."""

import contextlib
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from unittest import mock

from oodsweep.core.errors import InputError, OodsweepError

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
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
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


@contextlib.contextmanager
def ray_cluster(address: str | None) -> Iterator[None]:
    """Ray, for the length of the block: the cluster at `address`, or else an embedded one."""
    with environment(_EVERYWHERE | ({} if address else _embedded_environment())):
        import ray

        logging.getLogger("ray").setLevel(logging.CRITICAL)
        if ray.is_initialized():  # The calling program has its own.
            yield
            return
        # Short, since Ray puts sockets in it.
        scratch = tempfile.mkdtemp(prefix="oodsweep-", dir="/tmp" if os.name == "posix" else None)
        try:
            _join(address) if address else _start(scratch)
            yield
        finally:
            ray.shutdown()
            shutil.rmtree(scratch, ignore_errors=True)


def _embedded_environment() -> dict[str, str]:
    """With a token of our own, Ray writes none to the home folder. It keeps one for a process."""
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    return _EMBEDDED


def _start(scratch: str) -> None:
    import ray
    from ray._private import node, ray_constants

    # Ray's dashboard process asks cloud metadata addresses where it runs, whatever the settings.
    # The constant is set too, in case the calling program imported Ray before us.
    with (
        mock.patch.object(node.Node, "start_api_server", return_value=None),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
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


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot join the Ray cluster at {address}: {cause}") from error
