"""A pretrained model as it is."""

from oodsweep.core.methods.base import Method, register_method


@register_method
class Frozen(Method):
    """Gives sentence features, with no training and no labels."""

    name = "frozen"
    network = f"{__name__}.network:FrozenNetwork"
    gives = {"features": ("features",)}
    learns = trains = descends = False
