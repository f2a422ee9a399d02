"""The vocabulary head, where most of a small model's time goes, run only where it is needed."""

from typing import Any

import torch
import torch.nn.functional as functional

CHUNK = 256


def logits_at(model: Any, inputs: dict[str, torch.Tensor], where: torch.Tensor) -> torch.Tensor:
    """A language model's logits at the positions where `where` is true, as [positions, vocab]."""

    def select(_: torch.nn.Module, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        return arguments[0][where]

    with model.get_output_embeddings().register_forward_pre_hook(select):
        logits = model(**inputs).logits
    return logits if logits.ndim == 2 else logits[where]  # Some heads never call that layer.


def token_losses(
    hidden: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, ids: torch.Tensor
) -> torch.Tensor:
    """Each token's cross-entropy under a linear head, a chunk of tokens at a time."""
    return torch.cat(
        [
            functional.cross_entropy(
                functional.linear(part, weight, bias).float(), wanted, reduction="none"
            )
            for part, wanted in zip(hidden.split(CHUNK), ids.split(CHUNK), strict=True)
        ]
    )


def likeliest_tokens(
    hidden: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    parts = hidden.split(CHUNK)
    return torch.cat([functional.linear(part, weight, bias).argmax(-1) for part in parts])


class SummedTokenLoss(torch.autograd.Function):
    """`token_losses(...).sum()` for training, without ever holding all the logits.

    The gradients are worked out with each chunk, so nothing is kept or computed twice.
    """

    @staticmethod
    def forward(
        context: Any,
        hidden: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        ids: torch.Tensor,
    ) -> torch.Tensor:
        total = torch.zeros((), device=hidden.device)
        to_hidden = []
        to_weight = torch.zeros_like(weight, dtype=torch.float32)
        to_bias = to_weight.new_zeros(len(weight))
        for part, wanted in zip(hidden.split(CHUNK), ids.split(CHUNK), strict=True):
            rows = torch.arange(len(part), device=part.device)
            slope = functional.linear(part, weight, bias).float().log_softmax(-1)
            total -= slope[rows, wanted].sum()
            slope.exp_()[rows, wanted] -= 1
            to_hidden.append(slope.to(weight.dtype) @ weight)
            to_weight.addmm_(slope.T, part.float())
            to_bias += slope.sum(0)
        context.gradients = (torch.cat(to_hidden), to_weight, None if bias is None else to_bias)
        return total

    @staticmethod
    def backward(context: Any, scale: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(None if slope is None else slope * scale for slope in context.gradients), None
