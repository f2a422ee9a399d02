"""An estimate of the memory that one rank needs to train."""

from oodsweep.core.model_config import ModelRef
from oodsweep.core.models import count_parameters, load_config
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings


def training_bytes(
    model: ModelRef, settings: TrainSettings, engine: EngineSettings, *, gpu: bool
) -> int:
    """Weights, gradients and AdamW's state (Rajbhandari et al. 2020), plus activations for a batch
    of full-length rows (Korthikanti et al. 2022). On a GPU it is the GPU's memory alone."""
    number = (
        2 if engine.precision in ("bf16", "fp16") or (gpu and engine.precision == "auto") else 4
    )
    state = 16.0
    if engine.type == "deepspeed":
        shard, stage = 1 / engine.workers, engine.zero_stage
        optimiser = 0 if engine.offload and gpu else 12 * shard  # With its float32 weights.
        state = number * (shard if stage == 3 else 1) + number * (shard if stage > 1 else 1)
        state += optimiser

    config = load_config(model)
    layers = config.num_hidden_layers * (2 if getattr(config, "is_encoder_decoder", False) else 1)
    rows = -(-settings.batch_size // (engine.workers * engine.accumulation))
    a_layer = 17 * config.hidden_size + 2.5 * config.num_attention_heads * settings.max_length
    a_token = layers * a_layer
    if engine.activation_checkpointing:
        a_token = layers * config.hidden_size + a_layer
    return int(state * count_parameters(model) + number * rows * settings.max_length * a_token)
