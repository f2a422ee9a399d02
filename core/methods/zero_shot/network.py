"""Zero-shot prompting: the likeliest label word, under a masked or a causal model."""

from oodsweep.core.errors import InputError
from oodsweep.core.methods.prompt.network import Options, PromptFinetune
from oodsweep.core.model_config import Recipe
from oodsweep.core.models import model_kind


class ZeroShot(PromptFinetune):
    trains = False

    @classmethod
    def check_model(cls, recipe: Recipe) -> None:
        prompt = Options(**recipe.options)
        if model_kind(recipe.model) != "causal":
            super().check_model(recipe)
        elif not prompt.ends_with_mask:
            raise InputError(
                f"'{recipe.model.source}' is a causal model, which sees nothing after the label "
                f"word. Put {{mask}} last in the template '{prompt.template}'."
            )
