"""What a Ray cluster can run."""

import math
from dataclasses import dataclass

import ray

from oodsweep.core.errors import InputError


@dataclass(frozen=True)
class NodeType:
    cpu: float
    gpu: float
    count: int
    """How many there are, or can be."""


class Capacity:
    def __init__(self, types: list[NodeType]) -> None:
        self.types = types

    @classmethod
    def of_cluster(cls) -> "Capacity":
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return cls([NodeType(node.get("CPU", 0), node.get("GPU", 0), 1) for node in nodes])

    @property
    def has_gpus(self) -> bool:
        return any(kind.gpu and kind.cpu and kind.count for kind in self.types)

    def slots(self, cpu: float, gpu: float, ranks: int = 1) -> int:
        """How many trials fit at once, each of `ranks` processes with these resources.

        Refuses a request that can never be met, for which Ray would wait for ever.
        """
        places = sum(
            kind.count * math.floor(min(kind.cpu / cpu, kind.gpu / gpu if gpu else math.inf) + 1e-9)
            for kind in self.types
        )
        if places < ranks:
            each = f" for each of {ranks} workers" if ranks > 1 else ""
            nodes = {f"{kind.cpu:g} CPUs and {kind.gpu:g} GPUs": None for kind in self.types}
            raise InputError(
                f"A trial asks for {cpu:g} CPUs and {gpu:g} GPUs{each}, which this cluster cannot "
                f"give: its nodes have {', or '.join(nodes)}. Ask for less in `resources`."
            )
        return places // ranks
