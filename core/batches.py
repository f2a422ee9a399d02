"""Padded batches of tokenised rows, and the seeds that make their noise repeatable."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from oodsweep.core.columns import Columns


def seed_of(*parts: int | bytes) -> int:
    """A 63-bit seed that depends on every part."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def lengths_of(rows: Columns) -> np.ndarray:
    return np.array([len(ids) for ids in rows["input_ids"]])


def pad(sequences: np.ndarray, value: int) -> torch.Tensor:
    padded = np.full((len(sequences), max(map(len, sequences))), value, dtype=np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded)


@dataclass(frozen=True)
class Batch:
    rows: Columns
    """What the method's `encode` gave for these rows."""
    seeds: Sequence[int]
    """One a row. All noise comes from them, so it cannot depend on a row's neighbours."""
    ids: torch.Tensor
    mask: torch.Tensor
    """True at real tokens."""

    @classmethod
    def of(cls, rows: Columns, seeds: Sequence[int], pad_id: int, device: torch.device) -> "Batch":
        ids = pad(rows["input_ids"], pad_id)
        mask = torch.arange(ids.shape[1]) < torch.from_numpy(lengths_of(rows))[:, None]
        return cls(rows, seeds, ids.to(device), mask.to(device))

    @property
    def lengths(self) -> list[int]:
        return lengths_of(self.rows).tolist()

    def tensor(self, name: str) -> torch.Tensor:
        return torch.as_tensor(self.rows[name], device=self.ids.device)

    def inputs(self) -> dict[str, torch.Tensor]:
        """The keyword arguments of a Hugging Face model."""
        inputs = {"input_ids": self.ids, "attention_mask": self.mask.long()}
        if "token_type_ids" in self.rows:
            inputs["token_type_ids"] = pad(self.rows["token_type_ids"], 0).to(self.ids.device)
        return inputs

    def at(self, positions: torch.Tensor) -> torch.Tensor:
        """A mask that is true at one position in each row."""
        return torch.arange(self.ids.shape[1], device=self.ids.device) == positions[:, None]

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        """The mean over each row's real tokens, of values that are [rows, tokens, ...]."""
        mask = self.mask.reshape(*self.mask.shape, *[1] * (values.ndim - 2))
        return values.float().masked_fill(~mask, 0).sum(1) / mask.sum(1)

    def spread(self, values: torch.Tensor) -> torch.Tensor:
        """Lay out one value for each real token as [rows, tokens]."""
        return values.new_zeros(self.mask.shape).masked_scatter(self.mask, values)


def by_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Row numbers, longest rows first, in batches of at most `budget` tokens with padding."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        count = max(1, budget // lengths[order[start]])
        yield order[start : start + count]
        start += count
