"""Fine-tuning from a fitted linear probe."""

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.methods.linear_probe.network import ProbedNetwork


class ProbeThenFinetuneNetwork(ProbedNetwork):
    def used_tokens(self, rows: Columns) -> np.ndarray | None:
        return np.concatenate(rows["input_ids"])
