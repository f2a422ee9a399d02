"""What a Ray cluster can run."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import ray

from oodsweep.core.errors import InputError
from oodsweep.sweeps.cluster.startup import SCALING_VARIABLE
from oodsweep.sweeps.config.yaml_reader import read_yaml

LAUNCHER_FILE = "ray_bootstrap_config.yaml"
"""Where `ray up` leaves the cluster's file, in the head's home folder."""
_HEAD = "node:__internal_head__"


@dataclass(frozen=True)
class NodeType:
    cpu: float
    gpu: float
    count: int
    """How many there are, or can be."""

    def places(self, cpu: float, gpu: float) -> int:
        """How many such processes the nodes hold. A fraction of a GPU cannot span two."""
        by_gpu = self.gpu * _times(1, gpu) if 0 < gpu < 1 else _times(self.gpu, gpu)
        return self.count * int(min(_times(self.cpu, cpu), by_gpu))


class Capacity:
    def __init__(self, types: list[NodeType]) -> None:
        self.types = types

    @classmethod
    def of_cluster(cls) -> "Capacity":
        """The nodes that are up, and those that the autoscaler can add."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        heads = Counter((n.get("CPU", 0), n.get("GPU", 0)) for n in nodes if _HEAD in n)
        workers = Counter((n.get("CPU", 0), n.get("GPU", 0)) for n in nodes if _HEAD not in n)
        possible: Counter[tuple[float, float]] = Counter()
        for kind in scalable_types():
            possible[kind.cpu, kind.gpu] += kind.count
        possible |= workers  # The larger count, since the limit includes those that are up.
        shapes = heads + possible
        return cls([NodeType(cpu, gpu, count) for (cpu, gpu), count in shapes.items()])

    @property
    def has_gpus(self) -> bool:
        return any(kind.gpu and kind.cpu and kind.count for kind in self.types)

    def slots(self, cpu: float, gpu: float, ranks: int = 1) -> int:
        """How many trials fit at once, each of `ranks` processes with these resources.

        Refuses a request that can never be met, for which Ray would wait for ever.
        """
        places = sum(kind.places(cpu, gpu) for kind in self.types)
        if places < ranks:
            each = f" for each of {ranks} workers" if ranks > 1 else ""
            nodes = {f"{kind.cpu:g} CPUs and {kind.gpu:g} GPUs": None for kind in self.types}
            raise InputError(
                f"A trial asks for {cpu:g} CPUs and {gpu:g} GPUs{each}, which this cluster cannot "
                f"give: its nodes have {', or '.join(nodes)}. Ask for less in `resources`, or, if "
                f"the cluster can grow, describe its workers in {SCALING_VARIABLE}."
            )
        return places // ranks


def scalable_types() -> list[NodeType]:
    """The workers that the cluster can grow to. Ray has no way to ask its autoscaler."""
    if given := os.environ.get(SCALING_VARIABLE):
        try:
            return [
                NodeType(float(kind["cpu"]), float(kind.get("gpu", 0)), int(kind["count"]))
                for kind in read_yaml(given, SCALING_VARIABLE)
            ]
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{SCALING_VARIABLE} takes a list such as [{{cpu: 8, gpu: 1, count: 4}}]."
            ) from None
    file = Path.home() / LAUNCHER_FILE
    config = (read_yaml(file.read_text("utf-8"), str(file)) if file.is_file() else None) or {}
    most = config.get("max_workers", math.inf)
    return [
        NodeType(resources.get("CPU", 0), resources.get("GPU", 0), int(count))
        for name, kind in config.get("available_node_types", {}).items()
        if (resources := kind.get("resources"))
        and (count := min(most, kind.get("max_workers", _default_count(config, name)))) > 0
    ]


def _default_count(config: dict, name: str) -> int:
    return 0 if name == config.get("head_node_type") else config.get("max_workers", 2)


def _times(supply: float, demand: float) -> float:
    return math.floor(supply / demand + 1e-9) if demand else math.inf
