"""Fine-tuning with a contrastive loss."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from oodsweep.core.methods.base import Method, register_method
from oodsweep.core.methods.finetune import Finetune


@register_method
class Contrastive(Method):
    """Cross-entropy plus twice a contrastive loss (Zhou et al. 2021)."""

    name = "contrastive"
    network = f"{__name__}.network:ContrastiveNetwork"
    gives = Finetune.gives
    needs_labels = True

    loss: Literal["margin", "supervised"] = Field("margin", description="The contrastive loss.")

    @classmethod
    def from_study(cls, study: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        return {"loss": study["contrastive"]} | given
