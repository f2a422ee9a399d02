"""Doing one job, inside a Ray worker."""

import contextlib
import ctypes
import gc
import time
import traceback
from collections.abc import Callable
from functools import cache, partial

import torch

from oodsweep.core.errors import OodsweepError
from oodsweep.core.models import silence_libraries
from oodsweep.core.scoring import run_passes, run_scorers
from oodsweep.core.store import Store, StoreError
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.trainer import Trainer
from oodsweep.core.training.weights import build
from oodsweep.core.trials import TrialResult, result_file
from oodsweep.sweeps.scheduling.jobs import Job, TrainJob

OnProgress = Callable[[float], None]


class WorkerDiedError(Exception):
    """A process that the job needs is gone. The job is not at fault, and is run again."""


def do_job(job: Job, store: Store, on_progress: OnProgress = lambda share: None) -> str | None:
    """Store the job's results, or return why it failed. Raises if it is not the job's fault."""
    started = time.time()
    try:
        if not isinstance(job, TrainJob):
            run_passes(job.passes, store, set_up(job), on_progress)
            run_scorers(job.scores, store)
        elif job.engine.type == "deepspeed":
            from oodsweep.sweeps.cluster.ranks import train_on_ranks

            train_on_ranks(job, store, on_progress)
        else:
            run_trial(job, Engine, store, on_progress)
    except (StoreError, WorkerDiedError):
        raise
    except Exception as error:
        cause = str(error)
        cause = cause if isinstance(error, OodsweepError) else f"{type(error).__name__}: {cause}"
        if isinstance(job, TrainJob) and not job.again:
            result = TrialResult(
                state="failed",
                error=cause,
                traceback=traceback.format_exc(),
                started=started,
                seconds=time.time() - started,
            )
            store.write_record(result_file(job.trial.key), result)
        return cause
    finally:
        if torch.cuda.is_initialized():  # Another trial may share this GPU.
            gc.collect()
            torch.cuda.empty_cache()
    return None


def set_up(job: Job) -> torch.device:
    """Make this process ready for the job, and return the device to use."""
    prepare_process(max(1, int(job.resources.cpu)))
    return torch.device("cuda" if job.resources.gpu and torch.cuda.is_available() else "cpu")


def prepare_process(threads: int) -> None:
    silence_libraries()
    _keep_freed_memory()
    torch.set_num_threads(threads)


def run_trial(job: TrainJob, kind: type[Engine], store: Store, on_progress: OnProgress) -> None:
    trial, prune, device = job.trial, None, set_up(job)
    if trial.rivals is not None and not job.again:
        from oodsweep.sweeps.search.sampler import should_prune

        prune = partial(should_prune, rivals=trial.rivals, minimise=trial.config.metric is None)
    with contextlib.closing(kind(build(trial.config), device, job.engine)) as engine:
        Trainer(trial, engine, store, job.keep).run(
            beat=job.beat, record=not job.again, should_prune=prune, on_progress=on_progress
        )


@cache
def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and each step then pays for fresh pages."""
    trim_threshold, mmap_threshold = -1, -3
    with contextlib.suppress(AttributeError, OSError, TypeError):  # Other C libraries.
        tune = ctypes.CDLL(None).mallopt
        tune(trim_threshold, 2**29)
        tune(mmap_threshold, 2**25)
