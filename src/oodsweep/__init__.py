"""Hyperparameter sweeps for out-of-distribution studies of language models.

Each name is imported when it is first used, so that `import oodsweep` takes a moment.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

_FOR_PLUGINS = {
    "Batch": "core.networks.batches",
    "Classifier": "core.networks.classifier",
    "Detector": "core.detectors",
    "Finetune": "core.methods.finetune",
    "FinetuneNetwork": "core.methods.finetune.network",
    "FrozenModel": "core.networks.frozen_model",
    "Method": "core.methods",
    "Network": "core.networks.base",
    "OutputSpec": "core.models.config",
    "Predictions": "core.metrics",
    "Scorer": "core.detectors",
    "Task": "core.tasks",
    "load_model": "core.models.loading",
    "register_detector": "core.detectors",
    "register_method": "core.methods",
    "register_metric": "core.metrics",
    "register_task": "core.tasks",
}

if TYPE_CHECKING:
    from oodsweep.core.detectors import Detector as Detector
    from oodsweep.core.detectors import Scorer as Scorer
    from oodsweep.core.detectors import register_detector as register_detector
    from oodsweep.core.methods import Method as Method
    from oodsweep.core.methods import register_method as register_method
    from oodsweep.core.methods.finetune import Finetune as Finetune
    from oodsweep.core.methods.finetune.network import FinetuneNetwork as FinetuneNetwork
    from oodsweep.core.metrics import Predictions as Predictions
    from oodsweep.core.metrics import register_metric as register_metric
    from oodsweep.core.models.config import OutputSpec as OutputSpec
    from oodsweep.core.models.loading import load_model as load_model
    from oodsweep.core.networks.base import Network as Network
    from oodsweep.core.networks.batches import Batch as Batch
    from oodsweep.core.networks.classifier import Classifier as Classifier
    from oodsweep.core.networks.frozen_model import FrozenModel as FrozenModel
    from oodsweep.core.tasks import Task as Task
    from oodsweep.core.tasks import register_task as register_task
    from oodsweep.sweeps.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name in _FOR_PLUGINS:
            return getattr(importlib.import_module(f"oodsweep.{_FOR_PLUGINS[name]}"), name)
        if name not in ("core", "sweeps", "analysis", "testing") and not name.startswith("_"):
            api = importlib.import_module("oodsweep.sweeps.api")
            if name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'oodsweep' has no attribute '{name}'")

    def __dir__() -> list[str]:
        api = importlib.import_module("oodsweep.sweeps.api")
        return ["__version__", *api.__all__, *_FOR_PLUGINS]
