"""Extractive question answering."""

from oodsweep.core.methods.base import Method, register_method


@register_method
class Span(Method):
    """Fine-tunes start and end logits over sliding windows of the context."""

    name = "span"
    network = f"{__name__}.network:SpanNetwork"
    gives = {"prediction": ("prediction", "score")}
    task = "qa"
