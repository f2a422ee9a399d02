"""Matrix products in float32 through oneDNN, which uses AVX-512 on any CPU that has it.

PyTorch's default, MKL, does so only on Intel's, and runs at under half the speed on AMD's. The
choice follows from the CPU and the shapes, never from a timing, so results repeat.
"""

from typing import Any

import torch
from torch import Tensor

AVAILABLE = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
SMALLEST = 2**21
"""Multiplications, below which the call costs more than it gains."""


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ rightᵀ + bias, without gradients. `right` may be a transposed view at no cost."""
    if not _suits(left, len(right)):
        return torch.nn.functional.linear(left, right, bias)
    return torch.ops.mkldnn._linear_pointwise.default(left, right, bias, "none", [], "")


def dense(layer: torch.nn.Linear, x: Tensor) -> Tensor:
    """`layer(x)`, for one row a token."""
    if not _suits(x, layer.out_features) or among_ranks():
        return layer(x)
    return _Dense.apply(x, layer.weight, layer.bias)


def among_ranks() -> bool:
    """Whether this process shares a training, so that a batch's shape must not choose the path.

    ZeRO pairs the ranks' gradients by the order in which they appear, and at stage 3 a layer's
    weights are whole only while it is being called.
    """
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _suits(left: Tensor, columns: int) -> bool:
    return (
        AVAILABLE
        and left.numel() * columns >= SMALLEST
        and left.is_cpu
        and left.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = context.saved_tensors
        return product(slope, weight.T), product(slope.T, x.T), slope.sum(0)
