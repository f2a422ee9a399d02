"""The rule that weights the ensemble's members."""

import numpy as np

from oodsweep.core.metrics.detection import auroc

ROUNDS = 25


def choose_weights(dev: np.ndarray, ood_dev: np.ndarray | None) -> np.ndarray:
    """One weight a column, summing to 1, from texts × members scores standardised on ID dev.

    Greedy forward selection with replacement (Caruana et al. 2004): each round adds the member
    that gives the sum the highest AUROC, and the best round is kept. Equal AUROCs, as when
    `ood_dev` is separated perfectly, go to the wider gap between the means. Without `ood_dev` the
    weights are equal.
    """
    members = dev.shape[1]
    if ood_dev is None:
        return np.full(members, 1 / members)

    def merit(counts: np.ndarray) -> tuple[float, float]:
        weights = counts / counts.sum()
        # Not a matrix product, whose rounding can differ between rows and so break ties.
        inside, outside = (dev * weights).sum(axis=1), (ood_dev * weights).sum(axis=1)
        spread = np.sqrt(inside.var() + outside.var()) or 1.0
        return auroc(inside, outside), round(float((outside.mean() - inside.mean()) / spread), 9)

    rounds = [np.zeros(members)]
    for _ in range(ROUNDS):
        rounds.append(max(rounds[-1] + np.eye(members), key=merit))
    best = max(rounds[1:], key=merit)
    return best / best.sum()
