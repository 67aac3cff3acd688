"""One battery for every loss. Each is written out here as plain float64 arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import pytest
from scipy.special import logsumexp, xlogy

import hornbeam as hb
from hornbeam import diagnostics
from hornbeam.diagnostics.evaluation import judge
from hornbeam.diagnostics.losses import score_judged
from hornbeam.estimators.ranker import GradientBoostingRanker
from hornbeam.jit.team import ALONE
from hornbeam.learners.outcomes import Outcomes
from tests.helpers import assert_same_model, numeric_table
from tests.new_loss import with_expectile

X, SIGNAL = numeric_table(1500)
RNG = np.random.default_rng(1)
WEIGHTS, MEANS = RNG.uniform(1, 3, len(X)), np.exp(SIGNAL / 3)
COUNTS, COSTS = RNG.poisson(MEANS) * 1.0, RNG.gamma(3, MEANS)
QUERIES = RNG.integers(0, 100, len(X))


def classes(*cuts):
    return np.searchsorted(cuts, SIGNAL)


def pinball(*quantiles):
    return lambda y, raw: np.maximum(*((y - raw) * (np.array(quantiles) - at) for at in (0, 1)))


def tweedie(y, raw, power=1.3):
    seen, expected = y * np.exp((1 - power) * raw), np.exp((2 - power) * raw)
    return (y ** (2 - power) / (2 - power) - seen) / (1 - power) + expected / (2 - power)


def huber(y, raw, width):
    return np.where(abs(y - raw) < width, (y - raw) ** 2 / 2, width * (abs(y - raw) - width / 2))


def softmax(y, raw):
    return logsumexp(raw, axis=1, keepdims=True) - np.take_along_axis(raw, y, axis=1)


@dataclass
class Loss:
    settings: dict
    y: np.ndarray
    value: Callable | None
    """From rows × targets and rows × outputs to terms that add up to each row's loss."""
    outside: tuple = ()
    """Targets that it refuses."""
    kind: type = hb.GradientBoostingRegressor
    constant_value: Callable | None = None
    arguments: dict = field(default_factory=dict)

    def fit(self, rows=slice(None), weights=None, y=None, offset=None, **settings):
        model = self.kind(**{"n_estimators": 5, "max_depth": 3} | self.settings | settings)
        arguments = {name: values[rows] for name, values in self.arguments.items()}
        y = self.y if y is None else y
        return model.fit(X[rows], y[rows], weights, offset=offset, **arguments)

    def by_row(self, raw, *more, value=None):
        return (value or self.value)(self.y.reshape(len(X), -1), raw, *more).sum(axis=1)


CLASSIFIER = hb.GradientBoostingClassifier
LOSSES = {
    "squared": Loss({}, SIGNAL, lambda y, raw: (y - raw) ** 2 / 2),
    "outputs": Loss({}, np.column_stack([SIGNAL, 3 * COSTS]), lambda y, raw: (y - raw) ** 2 / 2),
    "absolute": Loss({"loss": "absolute_error"}, SIGNAL, lambda y, raw: abs(y - raw)),
    "huber": Loss({"loss": "huber"}, SIGNAL, huber, constant_value=pinball(0.5)),
    "quantile": Loss({"loss": "quantile", "alpha": 0.8}, SIGNAL, pinball(0.8)),
    "quantiles": Loss({"loss": "quantile", "alpha": [0.2, 0.7]}, SIGNAL, pinball(0.2, 0.7)),
    "poisson": Loss(
        {"loss": "poisson"}, COUNTS, lambda y, raw: xlogy(y, y) - y * raw - y + np.exp(raw), (-1,)
    ),
    "gamma": Loss(
        {"loss": "gamma"}, COSTS, lambda y, raw: raw - np.log(y) + y * np.exp(-raw) - 1, (0, -1)
    ),
    "tweedie": Loss({"loss": "tweedie", "power": 1.3}, COUNTS * COSTS, tweedie, (-1,)),
    "custom": Loss(
        {"loss": lambda y, raw: (np.sinh(raw - y), np.cosh(raw - y))},
        SIGNAL / 3,
        lambda y, raw: np.cosh(raw - y),
    ),
    "logistic": Loss({}, classes(1), lambda y, raw: np.logaddexp(0, raw) - y * raw, (), CLASSIFIER),
    "exponential": Loss(
        {"loss": "exponential"},
        classes(1),
        lambda y, raw: np.exp(raw - 2 * y * raw),
        (),
        CLASSIFIER,
    ),
    "softmax": Loss({}, classes(-1, 0), softmax, (), CLASSIFIER),
    # It has no value at one row; test_ranking.py checks its derivatives.
    "ranking": Loss(
        {}, classes(0, 1, 2), None, (-1, 32), GradientBoostingRanker, None, {"groups": QUERIES}
    ),
}
every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=list(LOSSES))
WITH_VALUES = [name for name, loss in LOSSES.items() if loss.value]


@pytest.mark.parametrize("name", WITH_VALUES)
def test_the_value_and_derivatives_match_numerical_ones(name):
    loss = LOSSES[name]
    model = loss.fit(n_estimators=1)
    y = loss.y.astype(np.int16 if loss.kind is CLASSIFIER else np.float64)
    make, n_outputs = model._loss(model.fitted_.task), model.model_.n_outputs
    objective = make(ALONE, Outcomes(y, WEIGHTS, None), n_outputs)
    objective.start_from(model.model_.base)
    objective.choose_unit()
    objective.raw += np.random.default_rng(0).normal(size=objective.raw.shape)
    objective.adapt()
    objective.rows.parameters[:] *= 1.001 if name == "huber" else 1  # No row sits on the kink.
    mean, raw = objective.in_target_units(objective.derive()), objective.raw.T
    more = [objective.rows.parameters[0] * objective.unit] if name == "huber" else []
    here = loss.by_row(raw, *more)
    if name != "custom":  # Which is counted from its start.
        assert mean == pytest.approx(np.average(here, weights=WEIGHTS), rel=1e-5)
    pairs = objective.rows.pairs.view(np.float32).reshape(n_outputs, -1, 2)[:, : len(X)]
    for pair, step in zip(pairs, np.eye(n_outputs) * 2e-5, strict=True):
        above, below = loss.by_row(raw + step, *more), loss.by_row(raw - step, *more)
        gradient, hessian = (above - below) / 4e-5, (above - 2 * here + below) / 4e-10
        if objective.link == "log":
            hessian = np.maximum(hessian, abs(gradient) / 2)
        np.testing.assert_allclose(pair[:, 1] * objective.gradient_unit, gradient, 1e-4, 1e-5)
        np.testing.assert_allclose(pair[:, 0], hessian, 1e-3, 2e-3)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("name", WITH_VALUES)
def test_no_constant_near_the_first_is_better(name, has_offset):
    loss = LOSSES[name]
    offset = X[:, : {"outputs": 2, "softmax": 3}.get(name, 1)] / 2 * has_offset
    given = offset.squeeze() if has_offset else None
    base = loss.fit(weights=WEIGHTS, offset=given, n_estimators=1).model_.base

    def total(constant):
        return WEIGHTS @ loss.by_row(constant + offset, value=loss.constant_value)

    steps = np.vstack([np.eye(len(base)), -np.eye(len(base))]) * 1e-3
    assert all(total(base) <= total(base + step) for step in steps)


@every_loss
def test_whole_weights_are_repeated_rows(loss):
    counts = QUERIES % 4
    repeated = np.repeat(np.arange(len(X)), counts)
    weighted, copies = loss.fit(weights=counts), loss
    if loss.arguments:  # A query is repeated as a whole, under another id.
        turns = np.arange(len(repeated)) - np.searchsorted(repeated, repeated)
        copies = loss.kind(n_estimators=5, max_depth=3)
        copies.fit(X[repeated], loss.y[repeated], groups=QUERIES[repeated] * 4 + turns)
    else:
        copies = loss.fit(repeated)
    np.testing.assert_allclose(weighted._raw(X, None), copies._raw(X, None), atol=1e-5)


@every_loss
def test_a_target_outside_the_domain_is_refused_unless_its_weight_is_zero(loss):
    weights = np.arange(len(X)) != 7
    for value in (np.nan, np.inf, *loss.outside):
        y = loss.y.astype(float)
        y[7] = value
        with pytest.raises(ValueError, match="in 1 of 1,500 rows, first at row 7"):
            loss.fit(y=y)
        if np.isfinite(value):
            assert_same_model(loss.fit(y=y, weights=weights), loss.fit(weights))


@every_loss
def test_the_model_is_the_same_for_any_threads_and_in_two_goes(loss):
    rows = np.arange(9000) % len(X)
    whole = loss.fit(rows, n_jobs=1, subsample=0.7)
    assert_same_model(whole, loss.fit(rows, n_jobs=3, subsample=0.7))
    warm = loss.fit(rows, n_estimators=2, warm_start=True, subsample=0.7)
    arguments = {name: values[rows] for name, values in loss.arguments.items()}
    assert_same_model(
        whole, warm.set_params(n_estimators=5).fit(X[rows], loss.y[rows], **arguments)
    )


@every_loss
def test_defaults_lower_the_held_out_loss(loss):
    scores = loss.fit(n_estimators="auto", n_iter_no_change=10).validation_score_
    assert scores[-1] < scores[0] - 0.1 * abs(scores[0])


@pytest.mark.parametrize("name", ["squared", "poisson", "gamma", "tweedie", "logistic"])
def test_a_searched_leaf_has_the_best_value(name):
    loss = LOSSES[name]
    model = loss.fit(n_estimators=1, method="gradient", learning_rate=1, l2_regularization=0)
    raw, leaves = model._raw(X, None), model.apply(X).ravel()
    low, here, high = (np.bincount(leaves, loss.by_row(raw + step)) for step in (-0.01, 0, 0.01))
    is_finite = np.bincount(leaves, abs(raw[:, 0]) > 8) == 0
    assert np.all((here <= np.minimum(low, high))[is_finite])


@pytest.mark.parametrize("l1", [0, 3.0])
@pytest.mark.parametrize(
    "name", ["huber", "poisson", "tweedie", "logistic", "exponential", "custom"]
)
def test_every_leaf_of_a_deep_tree_is_where_its_penalised_slope_is_zero(name, l1):
    loss, l2 = LOSSES[name], 0.5
    model = loss.fit(
        weights=WEIGHTS,
        **{"n_estimators": 1, "method": "gradient", "learning_rate": 1, "max_depth": 9},
        **{"l1_regularization": l1, "l2_regularization": l2},
    )
    raw, leaves, base = model._raw(X, None), model.apply(X).ravel(), model.model_.base
    sizes = abs(loss.y - base)
    more = [np.quantile(sizes, 0.9, weights=WEIGHTS, method="inverted_cdf")] * (name == "huber")

    def penalised(step):
        values = np.bincount(leaves, raw[:, 0] - base) / np.maximum(np.bincount(leaves), 1) + step
        total = np.bincount(leaves, WEIGHTS * loss.by_row(raw + step, *more))
        return total + l1 * abs(values) + l2 * values**2 / 2

    assert np.all(penalised(0) <= np.minimum(penalised(-2e-5), penalised(2e-5)) + 1e-12)


def test_huber_finds_a_leaf_that_is_many_widths_away():
    far = np.arange(len(X)) < 40
    model = hb.GradientBoostingRegressor(
        loss="huber", n_estimators=1, learning_rate=1, max_depth=1, l2_regularization=0
    )
    near = LOSSES["huber"].y
    predicted = model.fit(far[:, None], near + 1e9 * far).predict([[True]])[0]
    width = np.quantile(abs(near + 1e9 * far - model.model_.base), 0.9)
    assert np.clip(near[far] + 1e9 - predicted, -width, width).mean() == pytest.approx(0, abs=1e-3)


def test_a_newly_added_loss_is_what_diagnostics_score_by(monkeypatch):
    model = with_expectile(monkeypatch, n_estimators=20).fit(X, SIGNAL)

    def mean_loss(predicted):
        errors = predicted - SIGNAL
        return np.mean(np.where(errors > 0, 0.2, 0.8) * errors**2 / 2)

    curve = diagnostics.learning_curve(model, X, SIGNAL)
    assert curve.training[-1] == pytest.approx(mean_loss(model.predict(X)), rel=1e-5)
    first = score_judged(judge(model, X, SIGNAL)).scores[0]
    assert first.value == pytest.approx(curve.training[-1])
    assert first.baseline == pytest.approx(mean_loss(model.model_.base), rel=1e-5)


@every_loss
def test_the_model_saves_explains_and_exports(loss, tmp_path):
    model = loss.fit()
    model.save(tmp_path / "m.hb")
    loaded = hb.load(tmp_path / "m.hb")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.array_equal(list(loaded.staged_predict(X))[-1], model.predict(X))
    explained = loaded.explain(X[:20])
    np.testing.assert_allclose(
        explained.values.sum(axis=1) + explained.base_values,
        model._raw(X[:20], None).squeeze(),
        atol=1e-9,
    )
    loaded.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (given,) = session.get_inputs()
    exported = session.run(["prediction"], {given.name: X})[0]
    np.testing.assert_allclose(exported.squeeze(), model.predict(X), atol=1e-9)
