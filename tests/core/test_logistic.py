import warnings

import numpy as np

from oodsweep.core.methods.linear_probe.network import logistic_regression


def test_a_probe_on_one_row_a_class_is_fitted_without_a_warning():
    with warnings.catch_warnings(action="error"):
        weight, bias = logistic_regression(np.eye(30), np.arange(30), 30, 30.0)
    assert list((weight + bias[:, None]).argmax(0)) == list(range(30))
