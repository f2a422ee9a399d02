"""Zero-shot prompting."""

from oodsweep.core.methods.base import register_method
from oodsweep.core.methods.prompt import Prompted


@register_method
class ZeroShot(Prompted):
    """Takes the likeliest label word, with no training."""

    name = "zero_shot"
    network = f"{__name__}.network:ZeroShotNetwork"
    learns = trains = descends = False
