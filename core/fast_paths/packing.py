"""The fast path through BERT-like layers: the same maths, on real and needed tokens only.

Linear layers see no padding, and the last layer computes only the positions that a head reads.
It uses the stock model's own modules, so weights, gradients and checkpoints are unchanged.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Dropout, Linear, Module
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from oodsweep.core.fast_paths.attention import ROWS, Attention, Layout, dropout
from oodsweep.core.fast_paths.products import dense


@dataclass(frozen=True)
class Layer:
    """The parts of a post-norm transformer layer."""

    attention: Attention
    merge: Linear
    merge_dropout: float
    merge_norm: Module
    widen: Linear
    activation: Callable[[Tensor], Tensor]
    narrow: Linear
    narrow_dropout: float
    narrow_norm: Module

    def __call__(self, x: Tensor, tokens: Layout, needed: Tensor | None) -> Tensor:
        asking, askers = x, tokens
        if needed is not None:
            counts = needed.sum(1, keepdim=True)
            asking = x.index_select(0, needed[tokens.held].nonzero()[:, 0])
            askers = Layout(torch.arange(max(1, int(counts.max())), device=x.device) < counts)
        mixed = dense(self.merge, self.attention(asking, askers, x, tokens))
        x = self.merge_norm(asking + dropout(mixed, self.merge_dropout))
        wide = self.activation(dense(self.widen, x))
        return self.narrow_norm(x + dropout(dense(self.narrow, wide), self.narrow_dropout))


def _rate(module: Dropout) -> float:
    return module.p if module.training else 0.0


def _bert_layer(layer: Any) -> Layer:
    own, merged, out = layer.attention.self, layer.attention.output, layer.output
    return Layer(
        Attention(own.num_attention_heads, own.query, own.key, own.value, _rate(own.dropout)),
        merge=merged.dense,
        merge_dropout=_rate(merged.dropout),
        merge_norm=merged.LayerNorm,
        widen=layer.intermediate.dense,
        activation=layer.intermediate.intermediate_act_fn,
        narrow=out.dense,
        narrow_dropout=_rate(out.dropout),
        narrow_norm=out.LayerNorm,
    )


def _distilbert_layer(layer: Any) -> Layer:
    own, ffn = layer.attention, layer.ffn
    return Layer(
        Attention(own.n_heads, own.q_lin, own.k_lin, own.v_lin, _rate(own.dropout)),
        merge=own.out_lin,
        merge_dropout=0.0,
        merge_norm=layer.sa_layer_norm,
        widen=ffn.lin1,
        activation=ffn.activation,
        narrow=ffn.lin2,
        narrow_dropout=_rate(ffn.dropout),
        narrow_norm=layer.output_layer_norm,
    )


_STACKS = dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert"], ("encoder", _bert_layer))
_STACKS["distilbert"] = ("transformer", _distilbert_layer)


def can_pack(model: Any) -> bool:
    return model.config.model_type in _STACKS and not getattr(model.config, "is_decoder", False)


@dataclass
class Trace:
    tokens: Layout
    last_input: Tensor | None = None

    @property
    def penultimate(self) -> Tensor:
        """The hidden state that the last layer read, right at real tokens."""
        assert self.last_input is not None
        return self.tokens.pad(self.last_input)


@contextlib.contextmanager
def packed(model: Any, mask: Tensor, needed: Tensor | None = None) -> Iterator[Trace]:
    """In this block the model's last hidden state is right at real tokens, or those `needed`."""
    name, parts_of = _STACKS[model.config.model_type]
    stack, entry_dropout = getattr(model.base_model, name), model.base_model.embeddings.dropout
    tokens, training, entry_rate = Layout(mask, ROWS), entry_dropout.training, _rate(entry_dropout)
    trace = Trace(tokens)

    def forward(*arguments: Tensor, **keywords: Any) -> Any:
        x = tokens.pack(arguments[0] if arguments else keywords["hidden_states"])
        x = dropout(x, entry_rate)
        for number, layer in enumerate(stack.layer, 1):
            trace.last_input, step = x, parts_of(layer)
            inputs = x, tokens, needed if number == len(stack.layer) else None
            saves_memory = training and layer.gradient_checkpointing
            x = checkpoint(step, *inputs, use_reentrant=False) if saves_memory else step(*inputs)
        last = (tokens if needed is None else Layout(needed)).pad(x)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=last)

    stack.forward, entry_dropout.training = forward, False
    try:
        yield trace
    finally:
        del stack.forward
        entry_dropout.training = training
