import math

import pytest
from scipy.stats import binomtest

from oodsweep.analysis.intervals import clopper_pearson, over_seeds, wilson_low


def test_t_interval_by_hand():
    half = 4.302653 / math.sqrt(3)
    assert over_seeds([1, 2, math.nan, 3]) == pytest.approx((2, 2 - half, 2 + half, 3))


@pytest.mark.parametrize("values", [[5.0], [5.0, 5.0, 5.0]])
def test_no_spread_gives_no_interval(values):
    assert over_seeds(values) == pytest.approx((5, math.nan, math.nan, len(values)), nan_ok=True)


@pytest.mark.parametrize(("hits", "rows"), [(0, 10), (10, 10), (7, 30), (1499, 1821)])
def test_binomial_intervals_agree_with_scipy(hits, rows):
    test, percent = binomtest(hits, rows), 100 * hits / rows
    assert clopper_pearson(percent, rows) == pytest.approx([100 * e for e in test.proportion_ci()])
    wilson = 100 * test.proportion_ci(method="wilson").low
    assert wilson_low(percent, rows) == pytest.approx(wilson, abs=0.01)
