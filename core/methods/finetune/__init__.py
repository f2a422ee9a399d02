"""Standard fine-tuning."""

from oodsweep.core.methods.base import Method, register_method


@register_method
class Finetune(Method):
    """Trains the whole model and a new classification head with cross-entropy."""

    name = "finetune"
    network = f"{__name__}.network:FinetuneNetwork"
    gives = {"logits": ("logits", "features", "origin"), "prediction": ("prediction", "logits")}
    for_task = {"qa": "span"}
    needs_labels = True
