"""The card's interval for what is caught of new classes."""

import numpy as np
import pytest

from oodsweep.sweeps.export.catch import NEW_CLASSES, catch_interval, new_classes_sentence


@pytest.mark.parametrize("classes", [6, 48])
def test_the_interval_holds_the_catch_of_new_classes_in_simulation(classes):
    """Most classes are seldom caught and a few mostly, as with intents."""
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        rates = random.beta(0.7, 2, classes + NEW_CLASSES)
        labels = np.repeat(np.arange(classes), 5)
        low, high = catch_interval(random.random(len(labels)) < rates[labels], labels)
        covered.append(low <= 100 * rates[classes:].mean() <= high)
    assert np.mean(covered) >= 0.95


def test_catching_nothing_is_no_certainty():
    low, high = catch_interval(np.zeros(20, bool), np.arange(20) % 4)
    assert low == 0
    assert high > 100 * (1 - 0.025 ** (1 / 20))  # The bound for 20 independent rows.


def test_a_single_class_gives_no_interval():
    assert "interval" not in new_classes_sentence(np.array([True, False]), np.array(["a", "a"]))
