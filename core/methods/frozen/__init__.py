"""A pretrained model as it is."""

from typing import Self

from oodsweep.core.methods.base import Context, register_method
from oodsweep.core.methods.frozen.pooling import Pooled, stated_pooling


@register_method
class Frozen(Pooled):
    """Gives sentence features, with no training and no labels."""

    name = "frozen"
    network = f"{__name__}.network:FrozenNetwork"
    gives = {"features": ("features",)}
    learns = trains = descends = False

    def resolved(self, context: Context) -> Self:
        """A plain mean has no options, as in stored results. The frozen detectors normalise it."""
        stated = stated_pooling(context)
        return self if stated.get("pooling", "mean") == "mean" else self.filled(stated)
