"""The ranks of a sharded trial: Ray actors in the trial's own placement group, kept warm."""

import socket
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from oodsweep.core.store import Store
from oodsweep.core.training.sharded import ShardedEngine, join_ranks, listen
from oodsweep.sweeps.cluster.worker import OnProgress, WorkerDiedError, run_trial, set_up
from oodsweep.sweeps.scheduling.jobs import TrainJob

_GRACE = 5.0
"""Seconds in which, after one rank's error, another may turn out to have died."""

_warm: list[Any] = []


class Rank:
    def __init__(self) -> None:
        self.server: socket.socket | None = None
        self.share = 0.0

    def listen(self) -> tuple[str, int]:
        self.server = listen(ray.util.get_node_ip_address())
        return self.server.getsockname()[:2]

    def join(self, job: TrainJob, rank: int, host: str, port: int) -> None:
        join_ranks(rank, job.engine.workers, host, port, set_up(job), self.server)

    def train(self, job: TrainJob, location: str) -> None:
        self.share = 0.0
        run_trial(job, ShardedEngine, Store(location), lambda share: setattr(self, "share", share))

    def progress(self) -> float:
        return self.share


def train_on_ranks(job: TrainJob, store: Store, on_progress: OnProgress) -> None:
    """Raises what a rank raised. The others would wait for it for ever, so all are replaced."""
    try:
        if not _warm:
            _start(job)
        running = [rank.train.remote(job, store.location) for rank in _warm]
        _wait(running, lambda: on_progress(ray.get(_warm[0].progress.remote())))
    except BaseException as error:
        while _warm:
            ray.kill(_warm.pop())
        if isinstance(error, ray.exceptions.RayTaskError):
            raise error.cause from error
        if isinstance(error, ray.exceptions.RayError):
            raise WorkerDiedError(f"A rank died: {str(error).splitlines()[-1]}") from error
        raise


def _start(job: TrainJob) -> None:
    group = ray.util.get_current_placement_group()
    assert group is not None
    for bundle in range(job.engine.workers):
        options = ray.remote(Rank).options(
            num_cpus=job.resources.cpu,
            num_gpus=job.resources.gpu,
            max_concurrency=2,  # `progress` answers during `train`.
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundle),
        )
        _warm.append(options.remote())
    host, port = ray.get(_warm[0].listen.remote())
    _wait([rank.join.remote(job, n, host, port) for n, rank in enumerate(_warm)], lambda: None)


def _wait(running: list[Any], meanwhile: Callable[[], None]) -> None:
    """Wait for all calls, or for the first to fail."""
    while running:
        done, running = ray.wait(running, timeout=1)
        try:
            ray.get(done)
        except ray.exceptions.RayTaskError:
            # A rank that dies shows first as a lost connection in the others.
            for other in ray.wait(running, num_returns=len(running), timeout=_GRACE)[0]:
                try:
                    ray.get(other)
                except ray.exceptions.RayTaskError:
                    continue
            raise
        meanwhile()
