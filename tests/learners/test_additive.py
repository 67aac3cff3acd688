import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.learners.additive import tables
from tests.helpers import assert_same_model, mixed_table

PARTS = {
    "month": lambda when: when.dt.month,
    "day of month": lambda when: when.dt.day,
    "day of year": lambda when: when.dt.day_of_year,
    "weekday": lambda when: when.dt.day_of_week,
    "time of day": lambda when: when.dt.hour,
}


def variable(X, name):
    part, _, column = name.rpartition(" of ")
    return PARTS[part](X[column]) if part else X[name]


def cell_holds(table, suffix, value):
    """As a person would look a value up."""
    is_missing = table[f"missing{suffix}"]
    if f"category{suffix}" in table:
        is_listed = table[f"category{suffix}"] == value
        return is_listed if is_listed.any() else is_missing
    above, up_to = table[f"above{suffix}"], table[f"up_to{suffix}"]
    return is_missing if pd.isna(value) else ~(is_missing | (above >= value) | (up_to < value))


def by_hand(model, X, column="value"):
    """Rows × terms."""
    found = []
    for name, table in model.terms().items():
        names = name.split(" × ")
        suffixes = ["_1", "_2"] if len(names) == 2 else [""]
        rows = zip(*(variable(X, name) for name in names), strict=True)
        masks = [np.all(list(map(cell_holds, [table] * 2, suffixes, row)), axis=0) for row in rows]
        found.append([table[column][mask].item() for mask in masks])
    return np.array(found).T


def curves(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 4)), columns=list("abcd"))
    return X, np.sin(3 * X["a"]) + (X["b"] > 0.2) + 0.5 * rng.normal(size=n_rows)


def test_the_tables_give_the_predictions_of_new_rows():
    X, y = mixed_table(1500)
    y += 2 * (X["city"] == "Lima") * X["size"].fillna(1)
    model, new = hb.AdditiveRegressor(interactions=3).fit(X, y), mixed_table(25, 1)[0]
    new.loc[0], new.loc[1, "city"] = new.loc[0].where(new.columns == "member"), "Bern"
    assert "size × city" in model.terms()
    np.testing.assert_allclose(
        model.intercept_ + by_hand(model, new).sum(1), model.predict(new), atol=1e-12
    )


def test_the_tables_give_the_log_odds_of_each_class():
    X, y = curves(900)
    model = hb.AdditiveClassifier(interactions=[("b", "a")]).fit(
        X, pd.qcut(y, 3, labels=list("xyz"))
    )
    raw = model.intercept_ + np.column_stack(
        [by_hand(model, X[:9], f"value_{label}").sum(1) for label in "xyz"]
    )
    np.testing.assert_allclose(raw, model.decision_function(X[:9]), atol=1e-12)
    assert "a × b" in model.terms("polars")


def test_the_terms_are_the_mean_of_the_folds_boosted_trees(monkeypatch):
    seen, terms = [], tables.TermMaker.terms
    monkeypatch.setattr(
        tables.TermMaker, "terms", lambda *given: seen.extend(given[1]) or terms(*given)
    )
    X, y = mixed_table(1500)
    model = hb.AdditiveRegressor(interactions=[("count", "member"), ("size", "city")]).fit(
        X.fillna({"city": "Graz"}), y + X["count"] * X["member"]
    )
    new = mixed_table(200, 1)[0].fillna({"city": "Graz"})
    new = new[new["shop"].isin(model.terms()["shop"]["category"])]
    of_folds = [model.fitted_.with_model(fold).raw(new)[:, 0] for fold in seen]
    np.testing.assert_allclose(model.predict(new), np.mean(of_folds, axis=0), atol=1e-9)


def test_curves_are_smooth_and_steps_sharp_and_the_bands_hold_the_truth():
    X, y = curves()
    model = hb.AdditiveRegressor(interactions=0).fit(X, y)
    terms = model.terms()
    assert list(terms)[:2] == ["a", "b"]
    curve = terms["a"][1:-2]
    errors = (
        curve["value"] - np.sin(1.5 * (curve["above"] + curve["up_to"])) + np.sin(3 * X["a"]).mean()
    )
    assert errors.abs().mean() < 0.035
    assert np.mean(errors.abs() < 2 * curve["standard_error"]) > 0.8
    assert curve["standard_error"].median() < 0.08
    assert curve["value"].diff().abs().sum() < 1.5 * 3.7  # The truth rises and falls by 3.7.
    assert np.diff(model.predict(X[:1].loc[[0, 0]].assign(b=[0.18, 0.22]))) > 0.7
    for table in terms.values():
        assert np.average(table["value"], weights=table["rows"]) == pytest.approx(0, abs=1e-12)


def test_a_pair_is_found_and_holds_only_what_no_curve_can():
    X, y = curves()
    model = hb.AdditiveRegressor(interactions=1).fit(X, y + 2 * (X["c"] + 1) * X["d"])
    terms = model.terms()
    assert [name for name in terms if "×" in name] == ["c × d"]
    line = terms["d"][1:-2]
    assert np.polyfit(line["up_to"], line["value"], 1)[0] == pytest.approx(2, abs=0.1)
    pair = terms["c × d"].dropna()
    by_row = (pair["value"] * pair["rows"]).groupby(pair["up_to_1"]).sum() / pair.groupby(
        "up_to_1"
    )["rows"].sum()
    assert by_row.abs().max() < 0.02


def test_a_poisson_model_with_exposure_gives_a_base_rate_and_multipliers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.choice(["town", "farm"], 8000), "age": rng.uniform(18, 80, 8000)})
    years = rng.uniform(0.1, 3, 8000) * np.where(X["area"] == "farm", 3, 1)
    claims = rng.poisson(
        years * 0.3 * np.where(X["area"] == "town", 2, 1) * np.where(X["age"] < 25, 3, 1)
    )
    model = hb.AdditiveRegressor(loss="poisson").fit(X, claims, offset=np.log(years))
    area = model.terms()["area"].set_index("category")["multiplier"]
    assert area["town"] / area["farm"] == pytest.approx(2, rel=0.08)
    predicted = model.predict(X, offset=np.log(years))
    np.testing.assert_allclose(
        model.base_rate_ * years[:9] * by_hand(model, X[:9], "multiplier").prod(1), predicted[:9]
    )
    assert predicted.sum() == pytest.approx(claims.sum())


def test_a_constrained_curve_never_turns_back():
    X, y = curves(1000)
    X["grade"] = pd.cut(X.pop("b"), 3, labels=["low", "mid", "high"])
    model = hb.AdditiveRegressor(monotonic_cst={"a": 1, "grade": 1}).fit(X, y + X["a"] * X["c"])
    for name in "a", "grade":
        assert np.diff(values := model.terms()[name]["value"][:-1]).min() >= -1e-12
        assert np.ptp(values) > 0.5
    np.testing.assert_allclose(
        model.intercept_ + by_hand(model, X[:9]).sum(1), model.predict(X[:9])
    )


def test_rare_categories_beyond_the_limit_go_with_unseen_ones(monkeypatch):
    monkeypatch.setattr(tables, "MOST_CATEGORIES", 50)
    X, y = mixed_table(2000)
    model = hb.AdditiveRegressor(interactions=0).fit(X, y)
    assert len(model.terms()["shop"]) == 51
    np.testing.assert_allclose(
        model.intercept_ + by_hand(model, X[:20]).sum(1), model.predict(X[:20])
    )


def test_groups_keep_an_id_from_learning_the_target_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X = np.column_stack([rng.random(100)[groups], rng.random(1000)])
    y = rng.normal(size=100)[groups] + 0.1 * rng.normal(size=1000)
    first, second = (
        hb.AdditiveRegressor(n_jobs=n_jobs).fit(X, y, groups=groups) for n_jobs in (1, 2)
    )
    assert_same_model(first, second)
    assert first.predict(X).std() < 0.4 * y.std()
    assert first.is_calibrated_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": [("size", "sise")]}, "interactions names column 'sise'"),
        ({"interactions": ["size", "count"]}, "must list pairs of different columns"),
        ({"interactions": [("size", "size")]}, "must list pairs of different columns"),
        ({"interactions": [("size", "shop")]}, "'shop' has over 64 categories"),
        (
            {"interactions": [("size", "city")], "monotonic_cst": {"size": 1}},
            "'size' is in monotonic_cst",
        ),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        hb.AdditiveRegressor(**options).fit(*mixed_table(1000))


@pytest.mark.parametrize("seed", range(3))
def test_pairs_that_only_fit_noise_are_left_out(seed):
    X, y = curves(2000, seed)
    model = hb.AdditiveRegressor().fit(X, y + 2 * X["c"] * X["d"])
    pairs = [name for name in model.terms() if "×" in name]
    assert pairs[0] == "c × d"
    assert len(pairs) <= 3


def test_an_exposure_in_place_of_its_logarithm_is_warned_of():
    X, y = curves(100)
    with pytest.warns(UserWarning, match="offset reaches 99, .* pass its logarithm"):
        hb.AdditiveRegressor(loss="poisson", interactions=0).fit(X, y > 0, offset=np.arange(100))


def test_copies_of_a_row_are_no_more_evidence_for_a_pair_than_its_weight_is():
    X, y = curves(500)
    weighted = hb.AdditiveRegressor().fit(X, y, sample_weight=np.full(500, 20))
    copied = hb.AdditiveRegressor().fit(X.loc[X.index.repeat(20)], np.repeat(y, 20))
    assert list(copied.terms()) == list(weighted.terms())
    assert copied.predict(X) == pytest.approx(weighted.predict(X), abs=1e-6)
