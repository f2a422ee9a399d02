"""Ways to train and apply a model.

Each is a package: its `__init__` declares it without torch, and its `network` carries it out.
"""

from pkgutil import resolve_name
from typing import Any

from oodsweep.core.methods.base import METHODS, Method, method_of, network_class, register_method

__all__ = ["METHODS", "Method", "method_of", "network_class", "register_method"]


def method_class(name: str) -> Any:
    network = METHODS[name].network
    return resolve_name(network) if isinstance(network, str) else network
