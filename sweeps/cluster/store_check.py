"""Checking, before any training, that a cluster's workers share the driver's store."""

import uuid

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.store import Store

PATIENCE = 300
"""Seconds for all nodes to answer, which includes setting up a job's environment."""


def check_shared_store(store: Store) -> None:
    """Have each node that runs trials read a new file and write one.

    A node that joins later is found out by its first job, which starts by reading its data.
    """
    name = f"probes/{uuid.uuid4().hex}"
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    store.write(name, b"probe")
    try:
        task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_answer)
        asked = {
            task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(store.location, name): node["NodeManagerHostname"]
            for node in nodes
        }
        answered, _ = ray.wait(list(asked), num_returns=len(asked) or 1, timeout=PATIENCE)
        for answer in answered:
            _check(answer, asked[answer], store)
    finally:
        store.delete(name)


def _check(answer: ray.ObjectRef, node: str, store: Store) -> None:
    try:
        fault = ray.get(answer)
    except RayTaskError as error:
        cause = str(error.cause).strip().splitlines()[-1]
        raise InputError(f"The node {node} cannot run oodsweep: {cause}") from None
    except RayError:  # The node has just left.
        return
    if fault:
        raise InputError(
            f"The node {node} cannot use the store {store.location}. {fault} Give --store a "
            "folder that all nodes share, or an s3:// URI that they can all read and write."
        )


def _answer(location: str, name: str) -> str | None:
    try:
        store = Store(location)
        if not store.exists(name):
            return "It does not see what the driver wrote there."
        store.write(reply := f"{name}-{uuid.uuid4().hex}", store.read(name))
        store.delete(reply)
    except OodsweepError as error:
        return str(error)
    return None
