import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from sklearn.model_selection import GridSearchCV

import hornbeam as hb
from hornbeam.jit.team import ALONE
from hornbeam.learners.objectives.aft import AcceleratedFailure
from hornbeam.learners.objectives.cox import Cox
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.concordance import Concordance
from hornbeam.learners.survival.kaplan_meier import kaplan_meier
from tests.helpers import assert_same_model, mixed_table
from tests.reference import survival as reference

MODELS = {
    "cox": hb.GradientBoostingSurvival,
    "aft": lambda **options: hb.GradientBoostingSurvival(loss="aft", **options),
    "forest": hb.RandomSurvivalForest,
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
ROWS = st.lists(
    st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 3), st.integers(-3, 3)),
    min_size=2,
    max_size=40,
)


def columns(rows):
    times, events, weights, risks = np.array(rows, np.float64).T.copy()
    assume(events.any())
    return times, events > 0, weights, risks / 2


def lives(n_rows=3000, seed=0, effect=1.0):
    """Exponential times. Column 0 sets the hazard, and column 1 only the censoring."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    lasts = rng.exponential(size=n_rows) / np.exp(effect * X[:, 0])
    watched = rng.exponential(2, n_rows) * np.exp(X[:, 1])
    return X, np.minimum(lasts, watched), lasts <= watched


def derivatives(kind, times, events, weights, risks, parameter=1.0):
    objective = kind(ALONE, Outcomes(times, weights, events=events.astype(np.int16)), 1, parameter)
    objective.raw[0] = risks
    loss = objective.derive()
    return objective, loss, objective.rows.pairs.view(np.float32)[1::2][: len(times)]


@given(ROWS)
def test_kaplan_meier_and_the_c_index_follow_their_definitions(rows):
    times, events, weights, risks = columns(rows)
    at = np.arange(-0.5, 7, 0.5)
    expected = [reference.kaplan_meier(times, events, weights, time) for time in at]
    np.testing.assert_allclose(kaplan_meier(times, events, weights).at(at), expected, atol=1e-12)
    expected = reference.concordance(times, events, weights, risks)
    np.testing.assert_allclose(Concordance(times, events, weights)(risks), expected)


@given(ROWS)
def test_cox_has_efrons_likelihood_and_a_weight_counts_as_repeats(rows):
    times, events, weights, risks = columns(rows)
    _, loss, gradients = derivatives(Cox, times, events, weights, risks)
    repeats = np.repeat(np.arange(len(times)), weights.astype(int))

    def likelihood(risks):
        return reference.efron_log_likelihood(times[repeats], events[repeats], risks[repeats])

    assert np.log(loss) * len(repeats) == pytest.approx(
        likelihood(0 * risks) - likelihood(risks), abs=1e-9
    )
    np.testing.assert_allclose(gradients * weights, -reference.slopes(likelihood, risks), atol=1e-5)


def test_aft_has_the_log_logistic_likelihood_at_the_likeliest_scale():
    X, times, events = lives(60)
    objective, loss, gradients = derivatives(AcceleratedFailure, times, events, None, X[:, 0], 1e-9)
    scale = objective.rows.parameters[0]

    def likelihood(risks, scale=scale):
        return reference.log_logistic_log_likelihood(times, events, risks, scale)

    best = minimize_scalar(lambda scale: -likelihood(X[:, 0], scale), bounds=(0.01, 9)).x
    assert best <= scale < best * 1.012
    assert np.log(loss) * 60 == pytest.approx(-likelihood(X[:, 0]), rel=1e-5)
    np.testing.assert_allclose(
        gradients / scale**2, -reference.slopes(likelihood, X[:, 0]), atol=1e-5
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_takes_the_split_with_the_largest_log_rank_statistic(seed):
    X, times, events = lives(60, seed, 0.5)
    times = np.ceil(times * 8)
    options = {"max_depth": 1, "max_samples": None, "max_features": None, "max_bins": None}
    forest = hb.RandomSurvivalForest(n_estimators=1, min_samples_leaf=5, **options)
    leaves = forest.fit(X, times, event=events).apply(X)[:, 0]
    sides = [column <= cut for column in X.T for cut in np.sort(column)[4:-5]]
    best = max(reference.log_rank(times, events, side) for side in sides)
    assert reference.log_rank(times, events, leaves == 1) == pytest.approx(best, rel=0.01)


@each_model
@pytest.mark.parametrize("is_tied", [False, True])
def test_without_signal_the_curves_are_kaplan_meiers(make, is_tied):
    X, times, events = lives(effect=0)
    times, at = np.floor(times * 2) if is_tied else times, np.array([0, 0.3, 1, 2])
    weights = np.where(times > 1, 3.0, 1.0)
    expected = [reference.kaplan_meier(times, events, weights, time) for time in at]
    constant = make().fit(0 * X, times, weights, event=events)
    np.testing.assert_allclose(
        constant.predict_survival_function(0 * X[:1], at)[0], expected, atol=0.01
    )
    noise, new = np.random.default_rng(1).random((2, *X.shape))
    curves = make().fit(noise, times, weights, event=events).predict_survival_function(new, at)
    np.testing.assert_allclose(curves.mean(0), expected, atol=0.025)


@each_model
def test_curves_find_the_truth_though_a_column_decides_the_censoring(make):
    X, times, events = lives(8000)
    model, new, at = make().fit(X, times, event=events), lives(500, 1)[0], np.array([0.3, 1])
    errors = model.predict_survival_function(new, at) - np.exp(-np.exp(new[:, :1]) * at)
    assert np.abs(errors).mean() < 0.055
    assert np.corrcoef(model.predict(new), new[:, 0])[0, 1] > 0.93
    assert abs(errors[new[:, 1] < 0].mean() - errors[new[:, 1] > 0].mean()) < 0.025


def test_cox_curves_hold_when_the_risks_span_many_orders_of_magnitude():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 100, (4000, 1))
    model = hb.GradientBoostingSurvival().fit(X, X[:, 0] + rng.random(4000), event=np.ones(4000))
    curves = model.predict_survival_function([[10.0], [50.0], [90.0]], [5, 15, 45, 55, 85, 95])
    np.testing.assert_allclose(curves, np.arange(6) < [[1], [3], [5]], atol=0.05)


def test_cox_ranks_as_xgboost_does():
    X, times, events = lives()
    options = {"n_estimators": 60, "max_depth": 2, "learning_rate": 0.1}
    theirs = xgboost.XGBRegressor(objective="survival:cox", **options).fit(
        X, np.where(events, times, -times)
    )
    ours = hb.GradientBoostingSurvival(**options).fit(X, times, event=events)
    assert np.corrcoef(ours.predict(X), theirs.predict(X, output_margin=True))[0, 1] > 0.995


@each_model
def test_every_form_of_the_target_and_any_threads_give_one_model(make):
    X, y = mixed_table(500)
    times, events = np.ceil(np.exp(4 - y / 2)), np.arange(500) % 3 > 0
    frame = pd.DataFrame({"event": events, "days": times})
    first = make(n_estimators=8, n_jobs=1).fit(X, frame)
    for target in (
        frame.to_records(index=False),
        frame[["days", "event"]].astype(int),
        pl.from_pandas(frame),
        frame.assign(event=np.where(events, "Yes", "no"), days=pd.to_timedelta(times, "D")),
        list(zip(events, times, strict=True)),
    ):
        assert_same_model(first, make(n_estimators=8, n_jobs=2).fit(X, target))
    named = make(n_estimators=8).fit(X.join(frame), "days", event="event")
    assert_same_model(first, named)
    assert named.score(X.join(frame), "days", event="event") == first.score(X, frame) > 0.7
    in_days = first.predict_survival_function(X, pd.to_timedelta([2, 9], "D"))
    assert np.array_equal(in_days, first.predict_survival_function(X, [2, 9]))


@each_model
def test_a_row_of_weight_zero_counts_as_deleted(make):
    X, times, events = lives(400)
    weights = np.arange(400) % 4 > 0
    weighted = make(n_estimators=5).fit(
        X, np.where(weights, times, -1), weights * 1.0, event=events
    )
    deleted = make(n_estimators=5).fit(X[weights], times[weights], event=events[weights])
    curves = (model.predict_survival_function(X, [0.5, 1]) for model in (weighted, deleted))
    np.testing.assert_allclose(*curves)


@each_model
@pytest.mark.parametrize(
    ("times", "events", "message"),
    [
        ([1, -2, 3], [1, 1, 0], "time in y is negative in 1 of 3 rows, first at row 1"),
        ([1, np.nan, 3], [1, 1, 0], "time in y is missing"),
        ([1, np.inf, 3], [1, 0, 0], "time in y is infinite"),
        ([1, 2, 3], [0, 0, 0], "y has no event: every row is censored"),
        ([1, 2, 3], [1, 2, 2], "must be True or False, or 1 or 0.* It holds '1', '2'"),
        ([1, 2, 3], ["dead", "alive", "dead"], "It holds 'dead', 'alive'"),
        ([1, 2, 3], [1, None, 0], "event in y is missing"),
        (np.arange(3).astype("M8[D]"), [1, 1, 0], "holds dates, but must say how long"),
        ([1, 2, 3], None, "y must have two columns.* event="),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(make, times, events, message):
    with pytest.raises(ValueError, match=message):
        make().fit(np.eye(3), times, event=events)


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_a_booster_stops_on_the_c_index_and_resumes_from_a_checkpoint(loss, tmp_path):
    X, times, events = lives(900)
    options = {"loss": loss, "n_estimators": 12, "eval_metric": "c_index"}
    rows = {"X": X[:600], "y": times[:600], "event": events[:600]}
    rows |= {"X_val": X[600:], "y_val": times[600:], "event_val": events[600:]}
    whole = hb.GradientBoostingSurvival(**options).fit(**rows)
    assert whole.evals_result_["c_index"][-1] == whole.score(
        X[600:], times[600:], event=events[600:]
    )

    def interrupt(progress):
        if progress.n_rounds == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hb.GradientBoostingSurvival(callbacks=interrupt, **options).fit(
            **rows, checkpoint=tmp_path / "c"
        )
    assert_same_model(
        whole, hb.GradientBoostingSurvival(**options).fit(**rows, checkpoint=tmp_path / "c")
    )


def test_a_search_takes_a_frame_of_events_and_times():
    X, y = hb.datasets.lifetimes(600)
    search = GridSearchCV(hb.RandomSurvivalForest(n_estimators=20), {"max_depth": [1, 4]}, cv=2)
    assert search.fit(X, y).best_score_ > 0.62


def test_a_forest_keeps_one_sample_for_a_drawn_row_however_many_times_there_are():
    X, times, events = lives(6000)
    forest = hb.RandomSurvivalForest(n_estimators=4).fit(X, times, event=events)
    assert len(forest.unique_times_) == 2048 < events.sum()
    assert len(forest.model_.samples) <= 4 * 3000


def test_a_forest_uses_many_categories_only_if_they_matter():
    X, times, events = lives(3000, effect=0)
    rng = np.random.default_rng(1)
    shop, customer = rng.integers(60, size=3000), rng.integers(900, size=3000)
    X = pd.DataFrame({"shop": shop, "customer": customer}).astype("category")
    forest = hb.RandomSurvivalForest(n_estimators=20).fit(X, times * (1 + shop % 4), event=events)
    assert forest.feature_importances_[0] > 0.8


@pytest.mark.parametrize("name", ["cox", "forest"])
def test_a_time_of_many_events_is_kept_among_too_many_times(name):
    X, times, events = lives(6000, effect=0)
    times = np.where((times > 0.7) & (X[:, 2] > -0.5), 0.7, times)
    model = MODELS[name](n_estimators=10).fit(0 * X, times, event=events)
    expected = kaplan_meier(times, events).at([0.69, 0.7])
    np.testing.assert_allclose(
        model.predict_survival_function(0 * X[:1], [0.69, 0.7])[0], expected, atol=0.03
    )


def test_one_last_event_does_not_end_every_curve():
    X, times, events = lives(1000)
    times, events = (
        np.append(9, np.minimum(times[1:], 1)),
        np.append(True, (events & (times < 1))[1:]),
    )
    X[0, 0] = 1
    model = hb.GradientBoostingSurvival().fit(X, times, event=events)
    assert 0.3 < model.predict_survival_function([[-1.0, 0, 0]], 10)[0, 0] < 0.7


def test_the_latest_rows_are_held_out_with_enough_events():
    rng = np.random.default_rng(0)
    X, began = rng.uniform(-1, 1, (3000, 2)), rng.uniform(0, 24, 3000)
    lasts = 14 * rng.weibull(2.5, 3000) / np.exp(0.6 * X[:, 0])
    model = hb.GradientBoostingSurvival()
    model.fit(X, np.minimum(lasts, 24 - began), event=lasts <= 24 - began, time=began)
    truth = np.exp(-((12 / 14 * np.exp(0.6 * X[:, 0])) ** 2.5))
    assert np.abs(model.predict_survival_function(X, 12)[:, 0] - truth).mean() < 0.05


@each_model
def test_the_median_time_is_where_the_curve_reaches_a_half(make):
    X, times, events = lives(500, effect=2)
    model = make().fit(X, np.minimum(times, 1.5), event=events & (times < 1.5))
    has_fallen = model.predict_survival_function(X, model.unique_times_) <= 0.5
    expected = np.where(has_fallen.any(1), model.unique_times_[has_fallen.argmax(1)], np.inf)
    assert 0 < np.isinf(expected).mean() < 1
    assert np.array_equal(model.predict_median_time(X), expected)
