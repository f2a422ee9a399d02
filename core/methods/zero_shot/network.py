"""Zero-shot prompting: the likeliest label word, under a masked or a causal model."""

from oodsweep.core.errors import InputError
from oodsweep.core.methods.prompt.network import Options, PromptFinetune
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.models import model_kind


class ZeroShot(PromptFinetune):
    trains = False

    @classmethod
    def check_model(cls, config: ModelConfig) -> None:
        prompt = Options(**config.options)
        if model_kind(config.model) != "causal":
            super().check_model(config)
        elif not prompt.ends_with_mask:
            raise InputError(
                f"'{config.model.source}' is a causal model, which sees nothing after the label "
                f"word. Put {{mask}} last in the template '{prompt.template}'."
            )
