"""One Ray Tune run that works through a sweep's jobs."""

import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from oodsweep.core.errors import OodsweepError
from oodsweep.core.store import StoreError
from oodsweep.sweeps.cluster.capacity import Capacity
from oodsweep.sweeps.cluster.startup import environment
from oodsweep.sweeps.cluster.trainable import Parcel, sized, trainable
from oodsweep.sweeps.cluster.watchdog import watched_folder
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.scheduling.job_queue import JobQueue
from oodsweep.sweeps.scheduling.jobs import TrainJob


class _Stateless:
    """Tune pickles its parts, to restore them. All our state is in the store and Optuna."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _SweepSearcher(_Stateless, Searcher):
    def __init__(self, sweep: JobQueue, settle: Callable[[Resources], Resources]) -> None:
        super().__init__()
        self.sweep, self.settle = sweep, settle
        self.keys: dict[str, str] = {}

    def suggest(self, trial_id: str) -> Any:
        job = self.sweep.next_job()
        if job is None:
            return None if self.sweep.running else Searcher.FINISHED
        self.keys[trial_id] = job.key
        job = replace(job, resources=self.settle(job.resources))
        bundles = [{"CPU": job.resources.cpu, "GPU": job.resources.gpu}]
        if isinstance(job, TrainJob) and job.engine.type == "deepspeed":
            bundles = [{}, *bundles * job.engine.workers]  # The trainable only directs the ranks.
        return {"job": Parcel(job, self.sweep.store), "bundles": json.dumps(bundles)}

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Reporter` does it, as only callbacks are told why a trial ended."""


class _Reporter(_Stateless, TrialProgressCallback):
    """Takes the place of Tune's own callback, which prints whatever the verbosity."""

    def __init__(self, searcher: _SweepSearcher, tick: Callable[[], None]) -> None:
        self.searcher, self.tick = searcher, tick
        self.fault: Exception | None = None

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.fault is not None:
            raise self.fault
        self.tick()

    def on_trial_result(  # type: ignore[override]
        self, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        active = self.searcher.sweep.running[self.searcher.keys[trial.trial_id]]
        active.progress = result.get("share", 1.0)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        key, result = self.searcher.keys.pop(trial.trial_id), trial.last_result
        try:
            if "fatal" in result:
                raise StoreError(result["fatal"])
            self.searcher.sweep.finish(key, result.get("failure"))
        except Exception as error:  # Raised here, Tune would take it for the trial's own.
            self.fault = error

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        lines = (
            (trial.get_error() or trial.get_pickled_error() or "").__str__().strip().splitlines()
        )
        if key := self.searcher.keys.pop(trial.trial_id, None):
            self.searcher.sweep.crash(key, lines[-1] if lines else "")


class _Scheduler(FIFOScheduler):
    """Gives a free worker the oldest trial for which none is starting.

    Tune would take the oldest of all, and end the worker that is starting for it. If trials finish
    more often than a worker takes to start, new slots would then never fill.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        controller = tune_controller._tune_controller
        for trial in controller.get_trials():
            if trial.status == trial.PENDING:
                actor = controller._trial_to_actor.get(trial)
                if actor is None or not controller._actor_manager.is_actor_started(actor):
                    return trial
        return next((t for t in controller.get_trials() if t.status == t.PENDING), None)


def run_jobs(sweep: JobQueue, tick: Callable[[], None]) -> None:
    """Run the sweep to its end on the current Ray cluster, calling `tick` as it goes."""
    capacity = Capacity.of_cluster()

    def settle(resources: Resources) -> Resources:
        gpu = float(capacity.has_gpus) if resources.gpu is None else resources.gpu
        return resources.model_copy(update={"gpu": gpu})

    cells = [run.cell for run in sweep.runs if not run.outcome]
    requests = {(settle(cell.resources), cell.engine.workers) for cell in cells}
    slots = max(capacity.slots(each.cpu, each.gpu or 0, ranks) for each, ranks in requests)

    searcher = _SweepSearcher(sweep, settle)
    with (
        watched_folder() as scratch,
        environment({"TUNE_MAX_PENDING_TRIALS_PG": str(slots)}),  # The default, 1, idles slots.
        warnings.catch_warnings(action="ignore"),
        mock.patch("ray.air._internal.usage.tag_callbacks"),  # It would import MLflow, for seconds.
    ):
        tune.Tuner(
            sized(trainable),
            tune_config=tune.TuneConfig(
                search_alg=searcher, scheduler=_Scheduler(), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name="sweep", storage_path=scratch, verbose=0, callbacks=[_Reporter(searcher, tick)]
            ),
        ).fit()
    if sweep.running:
        raise OodsweepError("Ray Tune stopped before the sweep was finished.")
