"""Regression: one number for each text, or for each pair of texts."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.metrics import Metric
from oodsweep.core.tasks.base import Task, register_task
from oodsweep.core.tasks.word_counts import WordCounts, overlap

if TYPE_CHECKING:
    from torch import Tensor

_QUINTILES = (0.2, 0.4, 0.6, 0.8)


@register_task
class Regression(Task):
    """A head with one output, trained on the squared error of standardised targets."""

    name = "regression"
    metric = "spearman"
    problem_type = "regression"
    card_summary = "It gives each text a number, on the scale of its training targets."

    def strata(self, examples: Examples) -> list[int]:
        """Each target's fifth of the distribution, so that a small sample spans the scale."""
        targets = examples.targets()
        return np.searchsorted(np.quantile(targets, _QUINTILES), targets).tolist()

    def head_outputs(self, train: Examples) -> Sequence[str]:
        if len(set(train.targets())) < 2:
            raise InputError("Every training row has the same target. Check `label`.")
        return [self.name]

    def own_outputs(self, labels: Sequence[str], outputs: Sequence[str]) -> Sequence[str]:
        if len(labels) != 1:
            raise InputError(f"it has {len(labels)} outputs, and regression needs one.")
        return outputs

    def target_scale(self, train: Examples) -> tuple[float, float]:
        targets = train.targets()
        return fmean(targets), float(np.std(targets)) if len(set(targets)) > 1 else 1.0

    def check_set(self, train: Examples, other: Examples, metric: Metric) -> None:
        """Only a correlation, whose range has ends, compares sets of different scales."""
        ours, theirs = np.array(train.targets()), np.array(other.targets())
        are_apart = theirs.min() > ours.max() or theirs.max() < ours.min()
        spreads = sorted([ours.std(), theirs.std()])
        if np.isinf(metric.range).any() and (are_apart or spreads[1] > 2 * spreads[0]):
            raise InputError(
                f"its targets go from {theirs.min():g} to {theirs.max():g}, and those of train "
                f"from {ours.min():g} to {ours.max():g}, so {metric.name} would measure the change "
                "of scale. Set `metric: spearman` or `pearson`."
            )

    def row_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits[:, 0] - targets) ** 2

    def decode(self, logits: "Tensor", outputs: Sequence[str]) -> "Tensor":
        return logits[:, 0]

    def constant_guess(self, examples: Examples) -> float:
        return fmean(examples.targets())

    def simple_baseline(self, train: Examples, dev: Examples, metric: Metric) -> list[float] | None:
        """Ridge regression on TF-IDF, and for a pair also on the words that its texts share."""
        from scipy.sparse import hstack
        from sklearn.linear_model import Ridge

        counts = WordCounts.of(train.joined(), 1)
        if counts is None:
            return None

        def features(examples: Examples) -> Any:
            if examples.pair is None:
                return counts(examples.text)
            overlaps = list(map(overlap, examples.text, examples.pair))
            # Ten times as large, so that the penalty all but spares this one strong feature.
            return hstack([counts(examples.joined()), 10 * np.c_[overlaps]], format="csr")

        return Ridge().fit(features(train), train.targets()).predict(features(dev)).tolist()

    def fitted_loss(self, outputs: int) -> float:
        """Half the loss of guessing the mean."""
        return 0.5
