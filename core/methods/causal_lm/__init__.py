"""Continued causal language modelling."""

from oodsweep.core.methods.base import Method, register_method


@register_method
class CausalLM(Method):
    """Goes on training a decoder to predict the next token, on ID text."""

    name = "causal_lm"
    network = f"{__name__}.network:CausalLMNetwork"
    gives = {"log_perplexity": ("log_perplexity",), "features": ("features",)}
    decoded_share = 1.0
