"""Hyperparameter sweeps for out-of-distribution studies of language models.

Each name is imported when it is first used, so that `import oodsweep` takes a moment.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from oodsweep.sweeps.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name not in ("core", "sweeps", "analysis", "testing") and name[0] != "_":
            api = importlib.import_module("oodsweep.sweeps.api")
            if name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'oodsweep' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return ["__version__", *importlib.import_module("oodsweep.sweeps.api").__all__]
