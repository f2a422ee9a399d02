"""The function that Ray Tune runs for each job. Workers import nothing of the driver's."""

import gc
import importlib
import json
import pickle
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from ray import tune

from oodsweep.core.store import Store, StoreError
from oodsweep.sweeps.scheduling.jobs import Job

REPORT_EVERY = 2.0
"""Seconds between a job's reports of its progress."""


class Parcel:
    """A job and its store, wrapped so that Tune neither takes them apart nor prints them."""

    def __init__(self, job: Job, store: Store) -> None:
        self.content = pickle.dumps((job, store.location))

    def __repr__(self) -> str:
        return "job"


def sized(function: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy, since `with_resources` changes its argument. Workers import what it refers to."""
    return tune.with_resources(
        lambda config: function(config),
        lambda config: tune.PlacementGroupFactory(json.loads(config["bundles"])),
    )


def trainable(config: dict[str, Any]) -> dict[str, Any]:
    _import_quickly()
    from oodsweep.sweeps.cluster.worker import do_job

    reported = time.monotonic()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_EVERY:
            tune.report({"share": share})
            reported = time.monotonic()

    job, location = pickle.loads(config["job"].content)
    try:
        return {"failure": do_job(job, Store(location), report)}
    except StoreError as error:
        return {"fatal": str(error)}


@cache
def _import_quickly() -> None:
    """The garbage collector would spend a third of the time on objects that never die."""
    gc.disable()
    try:
        for module in ("oodsweep.sweeps.cluster.worker", "transformers.modeling_utils"):
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
