"""A new kind of column or of learned feature takes one file and one line, and works everywhere."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.core.expressions import to_float
from hornbeam.core.learned import LearnedFeature
from hornbeam.data.kinds.durations import Durations
from hornbeam.data.kinds.registry import COLUMN_KINDS, LEARNED_KINDS
from hornbeam.explain.rules import feature_name
from tests.exports import SQL, assert_agrees, assert_refused
from tests.helpers import assert_same_fit, save_unchecked
from tests.new_column_kind import Sentences
from tests.new_learned_feature import Ratio
from tests.workers import fit_on_workers, in_pieces


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    """What a line in `registry` does. Other optional features would compete with `Ratio`."""
    for name in [name for name, kind in LEARNED_KINDS.items() if not kind.is_compiled]:
        monkeypatch.delitem(LEARNED_KINDS, name)
    monkeypatch.setitem(COLUMN_KINDS, "Sentences", Sentences)
    monkeypatch.setitem(LEARNED_KINDS, "Ratio", Ratio)


def homes(seed, n_rows=1200):
    rng = np.random.default_rng(seed)
    words = rng.choice(["sunny", "damp", "quiet", "old", "large"], (n_rows, 3))
    X = pd.DataFrame(
        {
            "price": rng.lognormal(size=n_rows),
            "note": pd.Series([" ".join(row) for row in words]).mask(rng.random(n_rows) < 0.05),
            "noise": rng.normal(size=n_rows),
            "area": rng.uniform(0.2, 2, n_rows),
        }
    )
    y = np.minimum(X["price"] / X["area"], 6) + 3 * X["note"].str.contains("damp", na=False)
    return X.assign(area=X["area"].mask(rng.random(n_rows) < 0.05)), y.to_numpy()


X, y = homes(0)
NEW = homes(1, 200)[0]
NUMBERS = ["price", "noise", "area"]


def booster(**parameters):
    return hb.GradientBoostingRegressor(n_estimators=30, linear_columns=True, **parameters)


@cache
def fitted(*columns):
    return booster().fit(X[list(columns)] if columns else X, y)


def split_names(model):
    features = np.unique(model.model_.nodes["feature"])[1:].tolist()
    return {feature_name(model.model_.schema, feature) for feature in features}


@pytest.mark.parametrize("name", ["new_column_kind.py", "new_learned_feature.py"])
def test_the_guide_shows_the_code_that_is_tested(name):
    tests = Path(__file__).parent.parent
    code = (tests / name).read_text("utf-8").partition("\n\n")[2]
    assert code in (tests.parent / "docs" / "adding-features.md").read_text("utf-8")


def test_the_trees_split_on_both_kinds_by_name():
    assert isinstance(fitted().model_.schema.kinds[1], Sentences)
    assert {"damp of note", "price / area"} <= split_names(fitted())


def test_auto_blends_members_that_have_both_kinds():
    model = hb.AutoRegressor().fit(X[:300], y[:300])
    assert {"damp of note", "price / area"} <= split_names(model)


def test_a_tree_and_a_forest_use_the_column_kind():
    assert "damp of note <= 0.5" in hb.DecisionTreeRegressor(max_depth=3).fit(X, y).rules()
    assert "damp of note" in split_names(hb.RandomForestRegressor(3).fit(X, y))


@pytest.mark.parametrize("columns", [X.columns, NUMBERS], ids=["with text", "numbers"])
def test_one_row_and_a_streamed_file_are_predicted_as_a_batch_is(columns, tmp_path):
    model, new = fitted(*columns), NEW[columns]
    expected = model.predict(new)
    for at, row in enumerate(new[:30].to_dict("records")):
        assert model.predict(row) == pytest.approx(expected[at], rel=1e-12)
    new.to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(model.predict(hb.scan_table(tmp_path / "new.csv")), expected, rtol=1e-12)


def test_pieces_and_workers_give_the_same_model():
    assert_same_fit(booster().fit(in_pieces(X, 500), y), fitted())
    for model in fit_on_workers(booster(), [0, 700, len(X)], X, y):
        assert_same_fit(model, fitted())


def test_a_sparse_table_gives_the_model_of_its_dense_form():
    dense = X[NUMBERS].to_numpy()
    model = booster().fit(scipy.sparse.csr_array(dense), y)
    assert "x[0] / x[2]" in split_names(model)
    assert_array_equal(model.predict(dense), booster().fit(dense, y).predict(dense))


def test_a_warm_start_lists_an_equal_feature_once():
    model = booster(warm_start=True).fit(X, y).set_params(n_estimators=40).fit(X, y)
    assert model.model_.schema.learned.count(Ratio((0, 3))) == 1
    assert model.score(X, y) > fitted().score(X, y)


def test_no_learned_feature_or_part_escapes_a_monotone_constraint():
    schema = booster(monotonic_cst={"price": 1, "note": 1}).fit(X, y).model_.schema
    assert not schema.derived
    assert not any({0, 1} & set(feature.inputs) for feature in schema.learned)


def test_a_saved_model_predicts_the_same_and_needs_its_kinds(tmp_path, monkeypatch):
    fitted().save(path := tmp_path / "m.hb")
    assert_array_equal(hb.load(path).predict(NEW), fitted().predict(NEW))
    for kinds, name in (LEARNED_KINDS, "Ratio"), (COLUMN_KINDS, "Sentences"):
        monkeypatch.delitem(kinds, name)
        with pytest.raises(ValueError, match=f"unknown kind '{name}'"):
            hb.load(path)


@pytest.mark.parametrize("columns", [(), (0,), (0, -1), (0, 10**6), (0, 1.5)])
def test_a_damaged_feature_is_refused(columns, tmp_path):
    model = booster().fit(X[:200], y[:200])
    object.__setattr__(model.model_.schema.learned[-1], "columns", columns)
    save_unchecked(model, tmp_path / "m.hb")
    with pytest.raises(ValueError, match=r"the description of feature \d+ is wrong"):
        hb.load(tmp_path / "m.hb")


@pytest.mark.parametrize("background", [None, X[:20]], ids=["by paths", "by background"])
def test_credit_goes_to_the_users_columns(background):
    found = fitted().explain(NEW, background=background, interactions=True)
    assert_allclose(found.base_values + found.values.sum(axis=1), fitted().predict(NEW))
    assert_allclose(found.interactions.sum(axis=2), found.values, atol=1e-9)
    for sizes in np.abs(found.values).mean(axis=0), fitted().feature_importances_:
        assert min(sizes[[0, 1, 3]]) > 5 * sizes[2]


def test_partial_dependence_goes_through_the_learned_feature():
    curve = hb.partial_dependence(fitted(), NEW, "area")
    assert curve.average[0] > curve.average[-1] + 1


def test_permutation_importance_shuffles_a_column_with_its_parts():
    sizes = hb.importance(fitted(), X, y).importance
    assert min(sizes[[0, 1, 3]]) > 5 * sizes[2]


@pytest.mark.parametrize("runtime", ["c", "python", "onnx", *SQL])
def test_exports_compute_the_learned_feature_and_refuse_the_column_kind_by_name(runtime):
    assert_agrees(fitted(*NUMBERS), NEW[NUMBERS], runtime)
    assert_refused(fitted(), runtime, "Column 'note' is of the kind Sentences")


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost"])
def test_formats_of_one_matrix_refuse_both_kinds_by_name(runtime):
    assert_refused(hb.DecisionTreeRegressor(max_depth=3).fit(X, y), runtime, "the kind Sentences")
    stump = hb.GradientBoostingRegressor(n_estimators=1, max_depth=1, linear_columns=True)
    assert_refused(stump.fit(X[NUMBERS], X.eval("price / area > 1")), runtime, "the kind Ratio")


@pytest.mark.parametrize("name", ["m.onnx", "m.sql"])
def test_a_learned_feature_that_renders_nothing_is_refused_by_name(name, tmp_path, monkeypatch):
    monkeypatch.delattr(Ratio, "expression")
    with pytest.raises(ValueError, match=r"Column 'price' is part of .* the kind Ratio"):
        fitted(*NUMBERS).export(tmp_path / name)


def test_the_commands_predict_from_a_file_and_verify_exports(run):
    fitted().save("text.hb")
    booster().fit(X[NUMBERS].to_numpy(), y).save("array.hb")
    NEW.to_csv("text.csv", index=False)
    NEW[NUMBERS].to_csv("array.csv", index=False)
    assert run("predict", "text.hb", "text.csv", "-o", "out.csv")[0] == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], fitted().predict(NEW), rtol=1e-5)
    assert run("export", "array.hb", "-o", "m.onnx", "--verify", "array.csv")[0] == 0


@dataclass(frozen=True)
class Difference(LearnedFeature):
    """Of two dates, or of their weekdays: inputs that are int64 keys, and inputs that are parts."""

    columns: tuple[int, int]

    @classmethod
    def fit(cls, sample):
        parts = enumerate(sample.schema.derived, sample.schema.n_columns)
        return [cls((1, 2)), cls(tuple(at for at, (_, part) in parts if part == "weekday"))]

    def evaluate(self, values):
        return values[1] - values[0]

    def expression(self, features):
        first, second = (features[at] for at in self.columns)
        return to_float(second) - to_float(first) if first.type == "key" else second - first


@pytest.mark.parametrize("runtime", ["c", "onnx", "duckdb", "sqlite arrays"])
def test_a_learned_feature_may_read_dates_and_their_parts(runtime, monkeypatch):
    monkeypatch.setitem(LEARNED_KINDS, "Difference", Difference)
    days = np.cumsum(np.random.default_rng(0).integers(0, [[900], [30]], (2, len(X))), axis=0)
    start, end = (pd.Series(pd.to_datetime(column, unit="D")) for column in days)
    table = pd.DataFrame({"noise": X["noise"], "start": start, "end": end})
    target = (days[1] - days[0]) / 5 + end.dt.day_of_week - start.dt.day_of_week
    model = booster().fit(table, target)
    expected = {"difference(start, end)", "difference(weekday of start, weekday of end)"}
    assert expected <= split_names(model)
    sizes = np.abs(model.explain(table[:99]).values).mean(axis=0)
    assert min(sizes[1:]) > 20 * sizes[0]
    assert_agrees(model, table, runtime)


def test_a_new_kind_is_offered_durations_before_the_usual_kind_and_never_numbers(monkeypatch):
    @dataclass(frozen=True)
    class Greedy(Durations):
        @classmethod
        def from_values(cls, column):
            return cls()

    monkeypatch.setitem(COLUMN_KINDS, "Greedy", Greedy)
    X = pd.DataFrame({"wait": pd.to_timedelta(range(9), "h"), "n": pd.array(range(9), "Int64")})
    assert hb.DecisionTreeRegressor().fit(X, range(9)).model_.schema.kinds == {0: Greedy()}
