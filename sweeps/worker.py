"""Doing one job, inside a Ray worker."""

import gc
import time
import traceback
from collections.abc import Callable
from functools import partial

import torch

from oodsweep.core.errors import OodsweepError
from oodsweep.core.models import silence_libraries
from oodsweep.core.scoring import run_passes, run_signals
from oodsweep.core.store import Store, StoreError
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.fitting import fit
from oodsweep.core.training.weights import build
from oodsweep.core.trials import TrialResult, result_file
from oodsweep.sweeps.jobs import Job, TrainJob

Progress = Callable[[float], None]


def do_job(job: Job, store: Store, on_progress: Progress = lambda share: None) -> str | None:
    """Store the job's results, or return why it failed. Raises only if the store is at fault."""
    silence_libraries()
    torch.set_num_threads(max(1, int(job.resources.cpu)))
    use_gpu = job.resources.gpu and torch.cuda.is_available()
    device = torch.device("cuda" if use_gpu else "cpu")
    started = time.time()
    try:
        if isinstance(job, TrainJob):
            _train(job, store, device, on_progress)
        else:
            run_passes(job.passes, store, device, on_progress)
            run_signals(job.scores, store)
    except StoreError:
        raise
    except Exception as error:
        cause = (
            str(error) if isinstance(error, OodsweepError) else f"{type(error).__name__}: {error}"
        )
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
        if use_gpu:
            gc.collect()
            torch.cuda.empty_cache()
    return None


def _train(job: TrainJob, store: Store, device: torch.device, on_progress: Progress) -> None:
    trial, prune = job.trial, None
    if trial.rivals is not None and not job.again:
        from oodsweep.sweeps.sampler import should_prune

        prune = partial(should_prune, rivals=trial.rivals, minimise=trial.recipe.metric is None)
    engine = Engine(build(trial.recipe), device)
    result = fit(
        trial,
        engine,
        store,
        keep=job.keep,
        beat=job.beat,
        should_prune=prune,
        on_progress=on_progress,
    )
    if not job.again:
        store.write_record(result_file(trial.key), result)
