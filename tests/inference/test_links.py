"""Probabilities against SciPy's."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from hornbeam.inference.links import inverse_link, probabilities


@pytest.mark.parametrize("n_rows", [0, 1, 8, 513, 50_001])
def test_both_probabilities_are_right_to_the_last_places(n_rows):
    rng = np.random.default_rng(n_rows)
    raw = (rng.uniform(-7, 7, n_rows) * 10.0 ** rng.integers(-9, 3, n_rows))[:, None]
    np.testing.assert_allclose(probabilities(raw, "logit"), expit(raw * [-1, 1]), 7e-16)
    np.testing.assert_allclose(
        inverse_link(raw * [1, 0.5], "logistic"), expit(raw * [1, 0.5]), 7e-16
    )


def test_extreme_log_odds_give_the_limits():
    raw = np.array([-np.inf, -1e300, -746, -740, 0, 40, 1e300, np.inf, np.nan])
    expected = [0, 0, 0, np.exp(-740), 0.5, 1, 1, 1, np.nan]
    np.testing.assert_array_equal(probabilities(raw[:, None], "logit")[:, 1], expected)


@pytest.mark.parametrize(("link", "width"), [("logit", 1), ("logistic", 3), ("softmax", 7)])
def test_a_row_has_the_same_bits_alone_as_in_a_batch(link, width):
    raw = np.random.default_rng(0).normal(0, 9, (600, width))
    alone = [probabilities(row[None], link)[0] for row in raw]
    assert np.array_equal(probabilities(raw, link), alone)


@pytest.mark.parametrize("n_classes", [2, 3, 100, 700])
def test_softmax_is_right_for_any_number_of_classes(n_classes):
    raw = np.random.default_rng(0).normal(900, 30, (300, n_classes))
    np.testing.assert_allclose(probabilities(raw, "softmax"), softmax(raw, axis=1), 1e-14)
