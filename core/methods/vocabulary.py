"""The vocabulary head, where most of a small model's time goes.

The logits are never held whole. They are made a tile at a time, small enough to stay in a
processor's cache while the softmax and the gradients use them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from oodsweep.core.methods.products import product

TOKENS = 512
WORDS = {"cpu": 384, "cuda": 65_536}
"""A tile's size."""
LARGEST_SUM = 1e20
"""Leaves room in float32 for the gradients' products."""


class Head(NamedTuple):
    """The vocabulary layer's input, with one row a token, and its weight and bias."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None


def logits_at(model: Any, inputs: dict[str, Tensor], where: Tensor) -> Tensor:
    """Any language model's logits at the positions where `where` is true, as [positions, vocab]."""

    def select(_: torch.nn.Module, arguments: tuple[Tensor]) -> Tensor:
        return arguments[0][where]

    with model.get_output_embeddings().register_forward_pre_hook(select):
        logits = model(**inputs).logits
    return logits if logits.ndim == 2 else logits[where]  # Some heads never call that layer.


@torch.no_grad()
def token_losses(head: Head, ids: Tensor) -> Tensor:
    """Each token's cross-entropy, without gradients."""
    table, own = _table(head), _own_logits(head, ids)
    parts = zip(head.hidden.split(TOKENS), own.split(TOKENS), strict=True)
    return torch.cat([_softmax(table, *part, keep=False).log_total for part in parts]) - own


@torch.no_grad()
def likeliest_tokens(head: Head) -> Tensor:
    table, parts = _table(head), head.hidden.split(TOKENS)
    return torch.cat([torch.cat(list(_tiles(table, part))).argmax(0) for part in parts])


def summed_loss(head: Head, ids: Tensor) -> Tensor:
    """The sum of the tokens' cross-entropies, for training."""
    return _SummedLoss.apply(*head, ids)


class _SummedLoss(torch.autograd.Function):
    """Works out the gradients along with the loss, so that no logits are kept or made twice."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, bias: Any, ids: Tensor) -> Tensor:
        head = Head(hidden, weight, bias)
        table, own = _table(head), _own_logits(head, ids)
        total, to_hidden = -own.sum(), -weight[ids].float()
        to_weight = torch.zeros_like(weight, dtype=torch.float32)
        to_weight.index_add_(0, ids, hidden.float(), alpha=-1)
        to_bias = -torch.bincount(ids, minlength=len(weight)).float()
        size = WORDS[hidden.device.type]
        parts = (whole.split(TOKENS) for whole in (hidden, own, to_hidden))
        for part, guess, to_part in zip(*parts, strict=True):
            tiles, sums, log_total = _softmax(table, part, guess, keep=True)
            total += log_total.sum()
            # A tile over the sums is the probability. It is cheaper to divide the other operands.
            factor, mean = 1 / sums, torch.zeros_like(to_part.T)
            scaled = (part * factor[:, None]).T
            for start, tile in zip(range(0, len(weight), size), tiles, strict=True):
                words = slice(start, start + size)
                to_weight[words] += product(tile, scaled)
                mean += product(weight[words].float().T, tile.T)
                to_bias[words] += tile @ factor
            to_part += (mean * factor).T
        context.gradients = (to_hidden, to_weight, None if bias is None else to_bias)
        return total

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients, context.gradients = context.gradients, None
        return *(None if slope is None else slope.mul_(scale) for slope in gradients), None


class _Softmax(NamedTuple):
    tiles: list[Tensor]
    """Of exp(logit − shift), with one shift a token."""
    sums: Tensor
    log_total: Tensor
    """log Σ exp(logit)."""


def _softmax(table: Tensor, hidden: Tensor, guess: Tensor, *, keep: bool) -> _Softmax:
    """The right word's logit, `guess`, serves as the shift, which saves finding the largest.

    A sum then cannot vanish. Should one grow large, the largest logit is found after all.
    """

    def shifted_by(shift: Tensor) -> _Softmax:
        shift = shift.bfloat16().float()  # So that half precision subtracts what is added back.
        tiles, sums = [], torch.zeros_like(shift)
        for tile in _tiles(table, hidden, shift):
            sums += tile.exp_().sum(0)
            tiles += [tile] * keep
        return _Softmax(tiles, sums, sums.log() + shift)

    if ((found := shifted_by(guess)).sums < LARGEST_SUM).all():
        return found
    return shifted_by(torch.stack([tile.amax(0) for tile in _tiles(table, hidden)]).amax(0))


def _table(head: Head) -> Tensor:
    """The weights, with a column for the bias and one for a shift, so one product applies all."""
    ones = head.weight.new_ones(len(head.weight), 1)
    bias = 0 * ones if head.bias is None else head.bias[:, None].to(ones)
    return torch.cat([head.weight, bias, -ones], 1)


def _tiles(table: Tensor, hidden: Tensor, shift: Tensor | None = None) -> Iterator[Tensor]:
    """The logits of some tokens, less `shift`, as [words, tokens] tiles in float32."""
    ones = hidden.new_ones(len(hidden), 1)
    extended = torch.cat([hidden, ones, 0 * ones if shift is None else shift[:, None]], 1).to(table)
    for words in table.split(WORDS[hidden.device.type]):
        yield product(words, extended).float()


def _own_logits(head: Head, ids: Tensor) -> Tensor:
    logits = (head.hidden.float() * head.weight[ids].float()).sum(-1)
    return logits if head.bias is None else logits + head.bias[ids]
