"""The ranks of a sharded trial: Ray actors in the trial's own placement group.

They stay alive between the trials of one worker, which saves starting them again. A rank imports
torch only once it knows which GPUs it may see, since CUDA reads that setting a single time.
`oodsweep check` starts and calls its ranks with the same functions as a trial.
"""

import gc
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from oodsweep.core.errors import OodsweepError
from oodsweep.core.plugins.loading import describe
from oodsweep.core.storage.store import Store
from oodsweep.sweeps.cluster.faults import WorkerDiedError, node_errors
from oodsweep.sweeps.scheduling.jobs import Job, TrainJob

T = TypeVar("T")

_GRACE = 5.0
"""Seconds to wait after one rank's error, in case its real cause is that another rank died."""

OnProgress = Callable[[float], None]
"""Is told what share of a job is done, from 0 to 1."""
Work = Callable[[Job, Store, OnProgress], None]
"""One rank's part of a job."""
Place = tuple[str, list[str]]
"""The id of a rank's node, and the ids of the GPUs that Ray gave it there: one or none."""

_running_ranks: list[Any] = []
"""The actors of this worker's sharded trials, in the order of their ranks."""


class Rank:
    """One process of a sharded trial. Ray calls its methods, on any of the actor's threads."""

    def __init__(self) -> None:
        gc.set_threshold(100_000)  # Or else collecting garbage takes a third of its imports' time.
        self._server: socket.socket | None = None
        self._device_index: int | None = None
        self._share_done = 0.0

    def place(self) -> Place:
        return ray.get_runtime_context().get_node_id(), list(map(str, ray.get_gpu_ids()))

    def assign_gpu(self, visible: list[str], own: int) -> None:
        """Let this process see several GPUs, and compute on the one at position `own`.

        Ray would show it only its own, and NCCL cannot always reach a GPU that it does not see.
        """
        if visible:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible)
            self._device_index = own

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function on this rank's GPU. All work that may touch a GPU goes through here.

        Raises:
            OodsweepError: For any error. It is classified here, and given this rank's `node`,
                because its causes and frames do not survive the way to another process.
        """
        try:
            with node_errors():
                self._select_gpu()
                return function(*arguments)
        except OodsweepError as error:
            vars(error)["node"] = ray.get_runtime_context().get_node_id()
            raise
        except Exception as error:
            raise OodsweepError(describe(error)) from error

    def listen(self) -> tuple[str, int]:
        """Open the socket at which the other ranks meet rank 0. Returns its host and port."""
        from oodsweep.core.training.sharded import listen

        self._server = listen(ray.util.get_node_ip_address())
        return self._server.getsockname()[:2]

    def join(self, gpu: float, rank: int, ranks: int, host: str, port: int) -> None:
        """Become rank number `rank` of the process group whose rank 0 listens at the address."""
        from oodsweep.core.training.sharded import join_ranks
        from oodsweep.sweeps.cluster.devices import device_for

        self.call(lambda: join_ranks(rank, ranks, host, port, device_for(gpu), self._server))
        gc.freeze()  # So that the garbage collection after each trial skips the libraries.

    def train(self, work: Work, job: Job, location: str) -> None:
        """Do this rank's part of a job, with the store at `location`."""
        self._share_done = 0.0
        self.call(work, job, Store(location), partial(setattr, self, "_share_done"))

    def progress(self) -> float:
        return self._share_done

    def _select_gpu(self) -> None:
        """CUDA keeps a current device for each thread, so every call must select it again."""
        if self._device_index is not None:
            import torch

            if torch.cuda.is_available():  # If it is not, `device_for` says why.
                torch.cuda.set_device(self._device_index)


def needs_ranks(job: Job) -> bool:
    """Whether a job runs on ranks. A model is scored on them only if its weights are sharded."""
    if isinstance(job, TrainJob):
        return job.engine.type == "deepspeed"
    return job.engine.shards_weights and bool(job.passes)


def train_on_ranks(work: Work, job: Job, store: Store, on_progress: OnProgress) -> None:
    """Have every rank call `work`, starting the ranks if this worker has none.

    Raises what a rank raised. The others would wait for that one for ever, so all are ended.
    """
    try:
        if not _running_ranks:
            _start_ranks(job)
        calls = [rank.train.remote(work, job, store.location) for rank in _running_ranks]
        _wait(calls, lambda: on_progress(ray.get(_running_ranks[0].progress.remote())))
    except BaseException as error:
        while _running_ranks:
            ray.kill(_running_ranks.pop())
        if isinstance(error, ray.exceptions.RayTaskError):
            raise error.cause from error
        if isinstance(error, ray.exceptions.RayError):
            raise WorkerDiedError(f"A rank died: {str(error).splitlines()[-1]}") from error
        raise


def start_rank(cpu: float, gpu: float | None, strategy: Any) -> Any:
    """Start a `Rank` actor with these resources, where Ray's scheduling `strategy` puts it."""
    options = ray.remote(Rank).options(
        num_cpus=cpu,
        num_gpus=gpu,
        max_concurrency=2,  # So that `progress` answers during `train`.
        scheduling_strategy=strategy,
    )
    return options.remote()


def assign_gpus(places: dict[Any, Place]) -> list[Any]:
    """Tell each actor which GPUs it sees, and which of them is its own.

    Args:
        places: By actor, its answer to `Rank.place`.

    Returns:
        The actors by node and then by GPU, so that on one node rank k computes on GPU k.
    """
    ranks = sorted(places, key=lambda rank: places[rank])
    views = visible_gpus([places[rank] for rank in ranks])
    ray.get([rank.assign_gpu.remote(*view) for rank, view in zip(ranks, views, strict=True)])
    return ranks


def visible_gpus(places: list[Place]) -> list[tuple[list[str], int]]:
    """For each rank, the GPUs of all the ranks on its node, and the position of its own."""
    views = []
    for node, own in places:
        gpus = sorted({gpu for other, ids in places if other == node for gpu in ids})
        views.append((gpus, gpus.index(own[0]) if own else 0))
    return views


def join_group(ranks: list[Any], gpu: float) -> list[ray.ObjectRef]:
    """Start making the actors one process group. Returns the calls to wait for."""
    host, port = ray.get(ranks[0].listen.remote())
    return [rank.join.remote(gpu, n, len(ranks), host, port) for n, rank in enumerate(ranks)]


def _start_ranks(job: Job) -> None:
    group = ray.util.get_current_placement_group()
    assert group is not None
    for bundle in range(job.engine.workers):
        strategy = PlacementGroupSchedulingStrategy(group, bundle)
        _running_ranks.append(start_rank(job.resources.cpu, job.resources.gpu, strategy))
    places = ray.get([rank.place.remote() for rank in _running_ranks])
    _running_ranks[:] = assign_gpus(dict(zip(_running_ranks, places, strict=True)))
    _wait(join_group(_running_ranks, job.resources.gpu or 0), lambda: None)


def _wait(calls: list[ray.ObjectRef], meanwhile: Callable[[], None]) -> None:
    """Wait for all calls, or for the first to fail. `meanwhile` is called about once a second."""
    while calls:
        done, calls = ray.wait(calls, timeout=1)
        try:
            ray.get(done)
        except ray.exceptions.RayTaskError:
            # A rank that dies shows first as a lost connection in the others. Getting its call
            # raises an error of another type, which then takes the place of this one.
            for other in ray.wait(calls, num_returns=len(calls), timeout=_GRACE)[0]:
                try:
                    ray.get(other)
                except ray.exceptions.RayTaskError:
                    continue
            raise
        meanwhile()
