"""Ways to train and apply a model. A new one is a file here and a line in `METHODS`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oodsweep.core.methods.base import Method

METHODS = {
    "finetune": "finetune:Finetune",
    "span": "span:Span",
    "prompt": "prompt:PromptFinetune",
    "zero_shot": "zero_shot:ZeroShot",
    "contrastive": "contrastive:Contrastive",
    "mlm": "mlm:MaskedLM",
    "diffusion": "diffusion.method:Diffusion",
    "frozen": "frozen:Frozen",
}


def method_class(name: str) -> "type[Method]":
    """Imported on demand, because every method imports torch."""
    return resolve_name(f"{__name__}.{METHODS[name]}")
