"""Ways to train and apply a model. A new one is a file here and a line in `METHODS`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oodsweep.core.networks.base import Network

METHODS = {
    "finetune": "finetune.network:Finetune",
    "span": "span.network:Span",
    "prompt": "prompt.network:PromptFinetune",
    "zero_shot": "zero_shot.network:ZeroShot",
    "contrastive": "contrastive.network:Contrastive",
    "mlm": "mlm.network:MaskedLM",
    "diffusion": "diffusion.network:Diffusion",
    "frozen": "frozen.network:Frozen",
}


def method_class(name: str) -> "type[Network]":
    """Imported on demand, because every method imports torch."""
    return resolve_name(f"{__name__}.{METHODS[name]}")
