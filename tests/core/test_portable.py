"""exp and log that give the same bits on every processor, and the models that rest on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import hornbeam as hb
from hornbeam.core import portable
from tests.helpers import assert_same_model, numeric_table

RANGES = {
    "exp": st.floats(),
    "log": st.floats(),
    "log1p": st.floats(-1, 1e300, exclude_min=True),
    "expm1": st.floats(-700, 700),
    "exp2": st.floats(-1000, 1000),
}


@pytest.mark.parametrize("name", RANGES)
@given(data=st.data())
def test_a_function_is_numpys_to_the_last_places(name, data):
    values = np.array(data.draw(st.lists(RANGES[name], max_size=20)))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(getattr(portable, name)(values), expected, 2e-15, 1e-323)


def test_limits_and_whole_powers_of_two_are_exact():
    np.testing.assert_array_equal(
        portable.exp([-np.inf, -746, 0, 710, np.inf, np.nan]), [0, 0, 1, np.inf, np.inf, np.nan]
    )
    np.testing.assert_array_equal(
        portable.log([-1, 0, 1, np.inf, np.nan]), [np.nan, -np.inf, 0, np.inf, np.nan]
    )
    assert portable.exp2(np.arange(32.0)).tolist() == [2**power for power in range(32)]


@pytest.mark.parametrize(
    "model",
    [
        hb.AdaBoostClassifier(n_estimators=8),
        hb.AdaBoostRegressor(n_estimators=8, loss="exponential"),
        hb.GradientBoostingClassifier(n_estimators=4, method="gradient"),
        *(hb.GradientBoostingRegressor(loss=loss) for loss in ("poisson", "gamma", "tweedie")),
    ],
)
def test_a_model_does_not_depend_on_the_last_bits_of_numpys_functions(monkeypatch, model):
    """With AVX-512, NumPy has other code for them."""
    X, y = numeric_table(300)
    is_classifier = hasattr(model, "predict_proba")
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if is_classifier else np.abs(y) + 0.1
    extra = {"offset": X[:, 0] / 9} if type(model) is hb.GradientBoostingRegressor else {}
    method = "predict_log_proba" if is_classifier else "predict"
    first = clone(model).fit(X, y, **extra)
    expected = getattr(first, method)(X, **extra)

    def altered(function):
        return lambda *args, **options: function(*args, **options) * (1 + 2.0**-50)

    for name in (*RANGES, "log2", "power", "logaddexp"):
        monkeypatch.setattr(np, name, altered(getattr(np, name)))
    second = clone(model).fit(X, y, **extra)
    assert_same_model(first, second)
    assert np.array_equal(getattr(second, method)(X, **extra), expected)
