"""Zero-shot prompting: the likeliest label word, under a masked or a causal model."""

from oodsweep.core.errors import InputError
from oodsweep.core.methods.prompt.network import PromptNetwork
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.models import model_kind


class ZeroShotNetwork(PromptNetwork):
    @classmethod
    def check_model(cls, config: ModelConfig) -> None:
        prompt = cls.prompt_of(config)
        if model_kind(config.model) != "causal":
            super().check_model(config)
        elif not prompt.ends_with_mask:
            raise InputError(
                f"'{config.model.source}' is a causal model, which sees nothing after the label "
                f"word. Put {{mask}} last in the template '{prompt.template}'."
            )
