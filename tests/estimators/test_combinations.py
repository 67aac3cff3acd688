"""Whatever the table and the parameters, each method is right or refuses in its own words."""

import pickle
import traceback
from contextlib import contextmanager

import narwhals as nw
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam.cli.verification import verify_export
from hornbeam.data.table import as_table
from hornbeam.estimators.exports import prepare
from hornbeam.estimators.loading import open_for_prediction
from tests.combinations import LOG_LINKS, odd_case, pick
from tests.helpers import numeric_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@contextmanager
def unless_refused():
    try:
        yield
    except ValueError as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = last.filename.startswith(hb.__path__[0]) and last.line.startswith("raise")
        if not is_ours or "disagrees" in str(error):
            raise


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def check_copies(case, expected, rng, folder):
    model, X = case.model, case.X
    model.save(folder / "model.hb")
    again = clone(model).set_params(n_jobs=3).fit(X, case.y, **case.arguments)
    for copy in (hb.load(folder / "model.hb"), pickle.loads(pickle.dumps(model)), again):
        np.testing.assert_array_equal(answers(copy, X), expected)
    bare = open_for_prediction(folder / "model.hb")
    np.testing.assert_array_equal(bare.predict(X), model.predict(X))
    if is_classifier(model):
        np.testing.assert_array_equal(bare.predict_proba(X), expected)
        np.testing.assert_array_equal(bare.predict_log_proba(X), model.predict_log_proba(X))


def check_parts(case, expected, rng, folder):
    model, X = case.model, case.X
    np.testing.assert_array_equal(answers(model, X[len(expected) - 1 :]), expected[-1:])
    assert np.isfinite(model.feature_importances_).all()
    if hasattr(model, "staged_predict"):
        *_, last = (model.staged_predict_proba if is_classifier(model) else model.staged_predict)(X)
        np.testing.assert_allclose(last, expected, atol=1e-9 * np.abs(expected).max())


def check_explanations(case, expected, rng, folder):
    model, X = case.model, case.X[:20]
    with unless_refused():
        found = model.explain(X, **pick(rng, [{}, {"interactions": True}, {"background": X[:9]}]))
        totals, given = found.values.sum(axis=1) + found.base_values, model.get_params()
        assert np.isfinite(totals).all()
        if not is_classifier(model) and not isinstance(given.get("alpha"), list):
            totals = np.exp(totals) if given.get("loss") in LOG_LINKS else totals
            tolerance = 1e-6 * np.abs(case.y).max()
            np.testing.assert_allclose(totals, expected[:20], rtol=1e-6, atol=tolerance)
    with unless_refused():
        curves = hb.partial_dependence(model, X, int(rng.integers(X.shape[1])), grid_resolution=4)
        assert np.isfinite(curves.average).all()


def in_float32(X):
    """XGBoost's format is exact only on finite float32."""
    if not hasattr(X, "columns"):
        return (X if isinstance(X, np.ndarray) else X.toarray()).astype(np.float32)
    floats = nw.selectors.by_dtype(nw.Float64).clip(-1e30, 1e30)
    return nw.from_native(X).with_columns(floats.cast(nw.Float32)).to_native()


def check_export(case, expected, rng, folder):
    kind = pick(rng, ["onnx", "sql", "xgboost", "lightgbm", "c", "python"])
    if case.model.model_.n_trees <= 120:
        with unless_refused():
            prepared = prepare(case.model, folder / "exported", kind)
            X = in_float32(case.X) if kind == "xgboost" or issparse(case.X) else case.X
            verify_export(case.model, as_table(X), prepared)


def check_case(seed, folder):
    rng = np.random.default_rng(seed)
    case, is_fitted = odd_case(rng), False
    with unless_refused():
        case.model.fit(case.X, case.y, **case.arguments)
        is_fitted = True
    if is_fitted:
        expected = answers(case.model, case.X)
        assert np.isfinite(expected).all()
        for check in (check_copies, check_parts, check_explanations, check_export):
            check(case, expected, rng, folder)


@given(st.integers(0, 2**32))
def test_any_parameters_on_any_table(tmp_path, seed):
    check_case(seed, tmp_path)


def test_a_model_with_no_split_has_no_interactions():
    X, y = numeric_table(50)
    found = hb.DecisionTreeRegressor(min_samples_split=99).fit(X, y).explain(X, interactions=True)
    assert found.interactions.shape == (50, 6, 6)
    assert not found.interactions.any()
    np.testing.assert_allclose(found.base_values, y.mean())
