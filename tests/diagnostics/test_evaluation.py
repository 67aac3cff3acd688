import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

import hornbeam as hb
from hornbeam import diagnostics
from hornbeam.diagnostics import wording
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.overlap import are_training_rows, overlap
from hornbeam.diagnostics.statistics import bin_numbers
from tests.helpers import mixed_table, numeric_table


def booster(kind=hb.GradientBoostingRegressor, **parameters):
    return kind(**{"n_estimators": 30, "max_depth": 3} | parameters)


@pytest.fixture(scope="module")
def mixed():
    X, y = mixed_table(3000)
    X = X.drop(columns="shop")
    return booster().fit(X[:2000], y[:2000]), X[:2000], X[2000:]


def test_confusion_counts_by_weight_and_keeps_a_label_never_seen():
    X, amounts = numeric_table(600)
    y, weights = np.array(["a", "b", "c"])[np.digitize(amounts, [-1, 1])], np.arange(600) % 3
    model = booster(hb.GradientBoostingClassifier).fit(X, y)
    y[:30] = "d"
    result = diagnostics.confusion(diagnostics.judge(model, X, y, weights))
    counts = np.zeros((4, 4))
    counts[result.actual, result.predicted] = result.count
    assert result.labels == ["a", "b", "c", "d"]
    assert np.array_equal(
        counts, metrics.confusion_matrix(y, model.predict(X), sample_weight=weights)
    )
    assert result.to_frame()["count"].sum() == weights.sum()


def test_calibration_finds_a_gap_only_where_there_is_one():
    X, amounts = numeric_table(20_000)
    model = booster(hb.GradientBoostingClassifier).fit(X[:1000], amounts[:1000] > 0)
    probabilities, draws = model.predict_proba(X)[:, 1], np.random.default_rng(0).random(len(X))
    true, halved = (
        diagnostics.calibration(diagnostics.judge(model, X, draws < own))
        for own in (probabilities, probabilities / 2)
    )
    assert true.gap < 0.015
    assert halved.gap == pytest.approx(probabilities.mean() / 2, abs=0.01)
    assert np.all((halved.low <= halved.observed) & (halved.observed <= halved.high))


def test_residuals_show_a_bias_and_its_spread():
    X, y = numeric_table(20_000)
    model = booster().fit(X[:500], y[:500])
    noisy = model.predict(X) + 2 + np.random.default_rng(0).normal(size=len(X))
    result = diagnostics.residuals(diagnostics.judge(model, X, noisy))
    np.testing.assert_allclose(result.mean, 2, atol=0.1)
    np.testing.assert_allclose(result.high - result.low, 2 * 1.2816, atol=0.2)


def test_weak_spots_name_the_noisy_rows(mixed):
    model, X, _ = mixed
    scale = 1 + 3 * (X["city"] == "Lima") + 2 * X["size"].isna()
    y = model.predict(X) + scale * np.random.default_rng(0).normal(size=len(X))
    spots = diagnostics.weak_spots(diagnostics.judge(model, X, y))
    found = dict(zip(spots.column, spots.condition, strict=True))
    assert found == {"city": "is Lima", "size": "is missing"}
    errors = np.abs(y - model.predict(X))[X["city"] == "Lima"]
    row = spots.to_frame().set_index("column").loc["city"]
    assert (row["n_rows"], row["error"]) == (len(errors), pytest.approx(errors.mean()))


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_errors_by_chance_seldom_make_a_weak_spot(rate):
    X, amounts = numeric_table(1500, 20)
    model = booster(hb.GradientBoostingClassifier).fit(X, amounts > 0)
    flips = np.random.default_rng(0).random((40, len(X))) < rate
    judged = (diagnostics.judge(model, X, model.predict(X) ^ own) for own in flips)
    assert sum(len(diagnostics.weak_spots(own).column) > 0 for own in judged) <= 3


def test_a_random_split_has_no_changes(mixed):
    model, old, new = mixed
    assert diagnostics.changes(model, new, old).changes == ()
    for size in (5, 20, 100):
        parts = (new[start : start + size] for start in range(0, 10 * size, size))
        assert not any(diagnostics.changes(model, part, old).changes for part in parts)


def test_changes_find_each_kind_of_novelty(mixed):
    model, old, new = mixed
    new = new.reset_index(drop=True).astype({"count": float})
    new.loc[:49, "city"], new.loc[:9, "count"], new.loc[:399, "size"] = "Pune", np.nan, np.nan
    new["when"] += pd.Timedelta(days=1000)
    new["member"] = np.arange(len(new)) % 10 > 0
    found = {own[:2]: own for own in diagnostics.changes(model, new, old).changes}
    assert found.keys() == {
        ("city", "new categories"),
        ("count", "new missing values"),
        ("size", "more missing values"),
        ("when", "out of range"),
        ("member", "shifted"),
    }
    assert found["city", "new categories"].rows.tolist() == list(range(50))
    without_training = diagnostics.changes(model, new).to_frame()
    assert without_training.to_numpy().tolist() == [["city", "new categories", 0.05, "“Pune”."]]


def test_rows_are_matched_whatever_their_types_and_order(mixed):
    model, old, new = mixed
    both = pd.concat([old[:250], new[:750]])
    retyped = both.astype({"count": float, "city": "category", "when": "M8[s]"}).iloc[::-1, ::-1]
    judged, training = (diagnostics.judge(model, X, X["count"]) for X in (retyped, old))
    shared = overlap(judged, training, np.arange(5))
    assert (shared.fraction, shared.is_beyond_chance, shared.is_same_table) == (0.25, True, False)


def test_repeats_that_any_split_would_have_are_no_overlap():
    X = np.random.default_rng(0).integers(0, 12, (3000, 3))
    model = booster().fit(X, X[:, 0])
    judged, training = (diagnostics.judge(model, own, own[:, 0]) for own in (X[:1000], X[1000:]))
    shared = overlap(judged, training, np.arange(3))
    assert shared.fraction > 0.5
    assert not shared.is_beyond_chance


@pytest.mark.parametrize("model", [hb.RandomForestRegressor(5), hb.DecisionTreeRegressor()])
def test_a_model_knows_its_training_rows_from_as_many_others(model):
    own, other = numeric_table(300), numeric_table(300, seed=1)
    model.fit(*own)
    assert are_training_rows(diagnostics.judge(model, *own))
    assert not are_training_rows(diagnostics.judge(model, *other))


def test_coverage_is_that_of_the_intervals():
    (X, y), (new, truth) = numeric_table(600), numeric_table(seed=1)
    model = hb.RandomForestRegressor(20).fit(X, y)
    result = diagnostics.coverage(diagnostics.judge(model, new, truth), [0.8])
    low, high = model.predict_interval(new, 0.8).T
    assert result.observed == pytest.approx(np.mean((low <= truth) & (truth <= high)))
    assert result.size == pytest.approx(np.mean(high - low))


def test_counts_are_scored_against_the_best_rate():
    X, amounts = numeric_table(1000)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.1, 3, 1000)
    y, offset = rng.poisson(exposure * np.exp(amounts / 3)), np.log(exposure)
    model = booster(loss="poisson").fit(X, y, offset=offset)
    scores = score_judged(diagnostics.judge(model, X, y, offset=offset))
    assert scores.baseline.startswith(f"always {y.sum() / exposure.sum():.4g} times exp(offset)")
    score = scores["deviance"]
    expected = model.predict(X, offset=offset), exposure * y.sum() / exposure.sum()
    assert score[1:] == pytest.approx([metrics.mean_poisson_deviance(y, own) for own in expected])
    curve = diagnostics.learning_curve(model, X, y, offset=offset)
    assert (curve.metric, curve.training[-1]) == ("deviance", pytest.approx(score.value))


def test_quantiles_and_rankers_are_scored_as_they_score_themselves():
    X, y = numeric_table(600)
    model = booster(loss="quantile", alpha=[0.2, 0.7]).fit(X, y)
    pairs = zip(model.predict(X).T, (0.2, 0.7), strict=True)
    pinball = np.mean([metrics.mean_pinball_loss(y, own, alpha=alpha) for own, alpha in pairs])
    assert score_judged(diagnostics.judge(model, X, y))["pinball"].value == pytest.approx(pinball)
    grades, groups = np.digitize(y, [0, 1, 2]), np.arange(600) % 40
    ranker = booster(hb.GradientBoostingRanker).fit(X, grades, groups=groups)
    judged = diagnostics.judge(ranker, X, grades, groups=groups)
    assert score_judged(judged).scores[0].value == pytest.approx(
        ranker.score(X, grades, groups=groups)
    )
    assert set(np.bincount(judged.sample(100).queries)) == {0, 15}


def test_a_thinned_curve_has_points_of_the_whole_one():
    X, amounts = numeric_table(300)
    y = np.digitize(amounts, [-1, 1])
    for model in (booster(hb.GradientBoostingClassifier), hb.RandomForestClassifier(30)):
        whole, few = (
            diagnostics.learning_curve(model.fit(X, y), X, y, metric="brier", max_points=most)
            for most in (None, 8)
        )
        assert few.n_trees.tolist() == [4, 8, 12, 16, 20, 24, 28, 30]
        pd.testing.assert_frame_equal(
            few.to_frame(), whole.to_frame().iloc[few.n_trees - 1].reset_index(drop=True)
        )


def test_imported_models_have_curves_and_advice():
    (X, y), (new, truth) = numeric_table(300), numeric_table(seed=1)
    source = GradientBoostingRegressor(n_estimators=12).fit(X, y)
    curve = diagnostics.learning_curve(hb.from_model(source), X, y)
    np.testing.assert_allclose(
        curve.training, [np.mean((own - y) ** 2) for own in source.staged_predict(X)]
    )
    forest = hb.from_model(RandomForestRegressor(4, random_state=0).fit(X, y))
    advice = diagnostics.more_trees(forest, X_val=new, y_val=truth)
    assert advice.answer.startswith("Yes. Doubling these 4 trees")


@given(st.lists(st.integers(0, 6), min_size=1, max_size=60), st.integers(1, 12))
def test_bands_are_ordered_and_none_is_empty(values, n_bins):
    values = np.sort(values)
    bins = bin_numbers(values, n_bins)
    assert bins[0] == 0
    assert set(np.diff(bins)) <= {0, 1}
    assert not np.diff(bins)[np.diff(values) == 0].any()


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_written_number_is_within_half_a_percent(value):
    text = wording.number(value).replace(",", "").replace(" × 10", "e")
    text = text.translate(str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789"))
    assert float(text) == pytest.approx(value, rel=0.00501, abs=0)


def test_rounding_hides_neither_a_difference_nor_a_rare_case():
    assert wording.number(1e9 + 0.25, scale=0.5) == "1,000,000,000.25"
    assert [wording.percent(share) for share in (0, 1e-6, 0.5, 1 - 1e-6, 1)] == [
        "0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100%",
    ]


@pytest.mark.parametrize(
    "name", ["confusion", "calibration", "residuals", "coverage", "weak_spots"]
)
def test_a_bare_model_is_told_to_be_judged_first(name):
    with pytest.raises(TypeError, match=r"judge\(model, X, y\)"):
        getattr(hb.diagnostics, name)(hb.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))


def test_another_librarys_model_is_told_to_be_imported():
    theirs = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="from_model"):
        hb.importance(theirs)
    with pytest.raises(ValueError, match="from_model"):
        hb.partial_dependence(theirs, [[0]], 0)
