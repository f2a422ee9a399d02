"""The fast path through BERT-like layers: the same maths, on real and needed tokens only.

Linear layers see no padding, and the last layer computes only the positions that a head reads.
It uses the stock model's own modules, so weights, gradients and checkpoints are unchanged.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor
from torch.nn import Module
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions


@dataclass(frozen=True)
class Layer:
    """The parts of a post-norm transformer layer."""

    heads: int
    query: Module
    key: Module
    value: Module
    attention_dropout: float
    merge: Module
    merge_dropout: float
    merge_norm: Module
    widen: Callable[[Tensor], Tensor]
    narrow: Module
    narrow_dropout: float
    narrow_norm: Module


def _bert_layer(layer: Any) -> Layer:
    own, merged, out = layer.attention.self, layer.attention.output, layer.output
    attention = own.num_attention_heads, own.query, own.key, own.value, own.dropout.p
    merge = merged.dense, merged.dropout.p, merged.LayerNorm
    return Layer(*attention, *merge, layer.intermediate, out.dense, out.dropout.p, out.LayerNorm)


def _distilbert_layer(layer: Any) -> Layer:
    own, ffn = layer.attention, layer.ffn
    attention = own.n_heads, own.q_lin, own.k_lin, own.v_lin, own.dropout.p
    narrow = ffn.lin2, ffn.dropout.p, layer.output_layer_norm
    merge = own.out_lin, 0.0, layer.sa_layer_norm
    return Layer(*attention, *merge, lambda x: ffn.activation(ffn.lin1(x)), *narrow)


_STACKS = dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert"], ("encoder", _bert_layer))
_STACKS["distilbert"] = ("transformer", _distilbert_layer)


def can_pack(model: Any) -> bool:
    return model.config.model_type in _STACKS and not getattr(model.config, "is_decoder", False)


class Layout:
    """Moves between one row a token and the padded form, given where the tokens are."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.places = mask.flatten().nonzero()[:, 0]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)

    def pad(self, packed: Tensor) -> Tensor:
        if len(packed) != self.mask.numel():
            empty = packed.new_zeros(self.mask.numel(), packed.shape[1])
            packed = empty.index_copy_(0, self.places, packed)
        return packed.unflatten(0, self.mask.shape)


@dataclass
class Trace:
    last_input: list[Tensor] = field(default_factory=list)
    """The penultimate hidden state, with one row a real token."""


@contextlib.contextmanager
def packed(model: Any, mask: Tensor, needed: Tensor | None = None) -> Iterator[Trace]:
    """Within this block the model's last hidden state is right where `needed`, and 0 elsewhere."""
    name, parts_of = _STACKS[model.config.model_type]
    stack, entry_dropout = getattr(model.base_model, name), model.base_model.embeddings.dropout
    tokens, trace, training = Layout(mask), Trace(), entry_dropout.training

    def forward(*arguments: Tensor, **keywords: Any) -> Any:
        x = tokens.pack(arguments[0] if arguments else keywords["hidden_states"])
        x = dropout(x, entry_dropout.p, training)
        for layer in stack.layer:
            trace.last_input[:] = [x]
            step = (
                parts_of(layer),
                x,
                tokens,
                needed if layer is stack.layer[-1] else None,
                training,
            )
            saves_memory = training and layer.gradient_checkpointing
            x = checkpoint(_apply, *step, use_reentrant=False) if saves_memory else _apply(*step)
        last = (tokens if needed is None else Layout(needed)).pad(x)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=last)

    stack.forward, entry_dropout.training = forward, False
    try:
        yield trace
    finally:
        del stack.forward
        entry_dropout.training = training


def _apply(
    layer: Layer, x: Tensor, tokens: Layout, needed: Tensor | None, training: bool
) -> Tensor:
    asking, askers = x, tokens
    if needed is not None:
        counts = needed.sum(1, keepdim=True)
        asking = x[needed[tokens.mask]]
        askers = Layout(torch.arange(int(counts.max()), device=x.device) < counts)
    query, key, value = (
        layout.pad(project(source)).unflatten(-1, (layer.heads, -1)).transpose(1, 2)
        for layout, project, source in [
            (askers, layer.query, asking),
            (tokens, layer.key, x),
            (tokens, layer.value, x),
        ]
    )
    mixed = _attend(query, key, value, tokens.mask, layer.attention_dropout if training else 0.0)
    mixed = layer.merge(askers.pack(mixed.transpose(1, 2).flatten(2)))
    x = layer.merge_norm(asking + dropout(mixed, layer.merge_dropout, training))
    return layer.narrow_norm(
        x + dropout(layer.narrow(layer.widen(x)), layer.narrow_dropout, training)
    )


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, rate: float) -> Tensor:
    mask = mask[:, None, None]
    if not rate or query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate)
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    scores = scores.add_(torch.where(mask, 0.0, -torch.inf))
    return dropout(scores.softmax(-1), rate, True) @ value


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU it draws 16 random bits an element, several times faster than torch's own."""
    if not training or not rate or x.is_cuda:
        return functional.dropout(x, rate, training)
    dropped = round(rate * 2**16)
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - 2**15
    return x * kept.view(torch.uint8).to(x.dtype).mul_(2**16 / (2**16 - dropped))
