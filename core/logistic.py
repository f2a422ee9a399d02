"""scikit-learn's logistic regression, as the probes, heads and baselines all fit it."""

import warnings
from typing import Any


def fit_logistic(features: Any, classes: Any, weights: Any = None, **settings: Any) -> Any:
    """Return a fitted `LogisticRegression`.

    Args:
        features: A dense or sparse matrix with a row for each example.
        classes: Each example's class.
        weights: How much each example counts. By default one.
        settings: The arguments of `LogisticRegression`.
    """
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        # With under two rows a class, scikit-learn suspects that the targets are measurements. Our
        # reader checks that on the whole file. A one-shot sample, or the few rows that `plan`
        # times, has so few by design, and the fit is as valid as any.
        warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
        return LogisticRegression(**settings).fit(features, classes, sample_weight=weights)
