"""Zero-shot prompting."""

from oodsweep.core.methods.base import register_method
from oodsweep.core.methods.prompt import Prompting


@register_method
class ZeroShot(Prompting):
    """Takes the likeliest label word, with no training."""

    name = "zero_shot"
    learns = trains = descends = False
