"""Continued masked language modelling."""

from oodsweep.core.methods.base import Method, register_method

DRAWS = 7
"""A draw masks one token in this many, about 15%. Scoring masks each token in exactly one."""


@register_method
class MaskedLM(Method):
    """Goes on with the pretraining objective (Devlin et al. 2019) on ID text."""

    name = "mlm"
    network = f"{__name__}.network:MaskedLMNetwork"
    gives = {"masked_loss": ("loss",), "features": ("features",)}
    decoded_share = 1 / DRAWS
