"""CatBoost models with category statistics (CTRs) predict as CatBoost does."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import catboost
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.data.kinds.ctr import OPERATIONS, Ctr
from hornbeam.explain.rules import feature_name
from hornbeam.formats.validation import check_schema
from tests.formats.test_import_files import assert_quickly_refused, slots
from tests.formats.test_import_predictions import QUIET

CATEGORICAL = ["city", "shop", "flag"]
CITIES = np.array(["Köln", "", "NA", "007", "a b", "x" * 70, "true"], object)
# CatBoost makes no combinations in so short a fit unless it is asked to.
OPTIONS = {"depth": 5, "learning_rate": 0.3, "max_ctr_complexity": 3, "model_size_reg": 0} | QUIET


def table(seed, n_rows=500):
    random = np.random.default_rng(seed)
    x, cities = random.normal(size=n_rows), random.integers(len(CITIES), size=n_rows)
    shops, flags = random.integers(-3, 9 + 3 * seed, n_rows), random.random(n_rows) < 0.5
    x[random.random(n_rows) < 0.2] = np.nan
    y = np.sin(cities * shops) + np.sin(2 * cities) * ~(x < 0) + 2 * np.cos(shops) * (flags - 0.5)
    columns = {"x": x, "city": CITIES[cities], "unused": 0.0, "shop": shops, "flag": flags}
    return pd.DataFrame(columns), y


X, Y = table(0)
NEW = table(1)[0]
NEW.loc[::9, "city"] = "unseen"
GRADES = np.digitize(Y, [-0.5, 0.5])


def fit(y=Y, X=X, role=catboost.CatBoostRegressor, n_rounds=20, fitting=None, **options):
    source = role(iterations=n_rounds, **OPTIONS | options)
    return source.fit(X, y, cat_features=CATEGORICAL, **fitting or {})


def of_type(*described):
    return {"simple_ctr": list(described), "combinations_ctr": list(described)}


def raw(source, X):
    return catboost.CatBoost.predict(source, X, "RawFormulaVal", thread_count=1)


def assert_matches(imported, source, X=NEW):
    ours = getattr(imported, "decision_function", imported.predict)
    assert imported.model_.schema.learned
    assert_allclose(ours(X), expected := raw(source, X), atol=1e-12)
    rows = X[:20].to_dict("records")
    assert_allclose(np.concatenate(list(map(ours, rows))), expected[:20], atol=1e-12)


@pytest.fixture(scope="module")
def source():
    return fit(n_rounds=40)


@pytest.fixture(scope="module")
def path(source, tmp_path_factory):
    source.save_model(str(path := tmp_path_factory.mktemp("ctrs") / "m.json"), format="json")
    return path


SOURCES = {
    "two classes": lambda: fit(Y > 0, role=catboost.CatBoostClassifier),
    "three classes": lambda: fit(GRADES, role=catboost.CatBoostClassifier),
    "ranker": lambda: fit(
        GRADES / 2, role=catboost.CatBoostRanker, fitting={"group_id": np.arange(len(X)) // 10}
    ),
    "borders": lambda: fit(**of_type("Borders:TargetBorderCount=3:Prior=-1:CtrBorderCount=255")),
    "buckets": lambda: fit(**of_type("Buckets:TargetBorderCount=2")),
    "means": lambda: fit(**of_type("BinarizedTargetMeanValue:TargetBorderCount=5")),
    "counts of two targets": lambda: fit(
        np.c_[Y, GRADES], loss_function="MultiRMSE", **of_type("Counter")
    ),
    "by feature": lambda: fit(per_feature_ctr=["1:Borders:TargetBorderCount=3:Prior=0.5"]),
    "nested trees": lambda: fit(grow_policy="Depthwise"),
    "pruned tables": lambda: fit(ctr_leaf_count_limit=4),
    "continued": lambda: fit(GRADES, fitting={"init_model": fit(one_hot_max_size=8)}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_kind_of_model_matches(name):
    source = SOURCES[name]()
    assert_matches(hb.from_model(source), source)


@pytest.mark.parametrize(("nan_mode", "comparison"), [("Min", ">"), ("Max", "> or missing")])
def test_combinations_match_at_their_borders_and_on_missing_values(nan_mode, comparison):
    imported = hb.from_model(source := fit(n_rounds=40, nan_mode=nan_mode))
    elements = [one for ctr in imported.model_.schema.learned for one in ctr.elements]
    assert {operation for _, operation, _ in elements} == {"hash", "==", comparison}
    limits = np.array([limit for _, how, limit in elements if how == comparison])
    limits = limits[np.abs(limits) < 1e38]
    around = np.hstack([limits, np.nextafter(limits, np.inf), np.nan])
    assert_matches(imported, source, NEW.assign(x=np.resize(around, len(NEW))))


@pytest.mark.parametrize(
    ("trained", "relabelled"),
    [("Counter", "FeatureFreq"), ("BinarizedTargetMeanValue", "FloatTargetMeanValue")],
)
def test_the_types_that_only_a_gpu_trains_match(trained, relabelled, tmp_path):
    fit(**of_type(trained)).save_model(str(path := tmp_path / "m.json"), format="json")
    document = json.loads(path.read_bytes())
    about = document.pop("model_info")
    document = json.loads(json.dumps(document).replace(trained, relabelled))
    path.write_text(json.dumps(document | {"model_info": about}))
    imported = hb.from_model(path)
    assert {ctr.what for ctr in imported.model_.schema.learned} == {relabelled}
    assert_matches(imported, catboost.CatBoost().load_model(str(path), format="json"))


@pytest.mark.parametrize("words", [(False, True), ("False", "True"), ("false", "true")])
def test_booleans_in_ctrs_are_digits_unless_they_were_words(words):
    known, new = (rows.assign(flag=np.array(words)[rows["flag"] * 1]) for rows in (X, NEW))
    source = fit(X=known, one_hot_max_size=1)
    assert_matches(hb.from_model(source), source, new)


def test_a_file_saved_with_its_pool_matches(source, tmp_path):
    pool = catboost.Pool(X, Y, cat_features=CATEGORICAL)
    source.save_model(str(tmp_path / "m.json"), format="json", pool=pool)
    assert_matches(hb.from_model(tmp_path / "m.json"), source)


def test_every_form_of_table_gives_the_same_predictions(source, path):
    imported, expected = hb.from_model(path), source.predict(NEW)
    as_categories = NEW.astype(dict.fromkeys(CATEGORICAL, "category"))
    with_missing = NEW.assign(city=NEW["city"].mask(NEW["city"] == ""))
    for rows in pl.from_pandas(NEW), as_categories, with_missing, NEW.astype({"shop": str}):
        assert_allclose(imported.predict(rows), expected, atol=1e-12)
    many = pd.concat([NEW] * 120)
    assert_array_equal(imported.predict(many), np.tile(imported.predict(NEW), 120))


def test_one_row_takes_the_quick_path_and_gets_the_same_bits(path):
    imported = hb.from_model(path)
    rows = NEW[:60].to_dict("records")
    rows = [row | {"city": row["city"] or None} for row in rows]
    quick = imported.fitted_.predictor.few_rows
    assert_array_equal([quick(row)[0, 0] for row in rows], imported.predict(NEW[:60]))
    as_float = rows[0] | {"shop": float(rows[0]["shop"])}
    assert_array_equal(imported.predict(as_float), imported.predict(rows[0]))


def test_it_survives_saving_and_pickling_and_shares_its_hashes(source, path, tmp_path):
    (imported := hb.from_model(path)).save(tmp_path / "m.hb")
    assert_matches(imported, source)
    for copy in hb.load(tmp_path / "m.hb"), pickle.loads(pickle.dumps(imported)):
        assert_matches(copy, source)
        ctrs = copy.model_.schema.learned
        assert len({id(ctr.hashes) for ctr in ctrs}) == len({ctr.elements for ctr in ctrs})


@pytest.mark.parametrize("options", [{}, {"background": X[:20]}])
def test_credit_goes_to_the_users_columns(source, path, options):
    explained = hb.from_model(path).explain(NEW[:30], **options)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, source.predict(NEW[:30]))
    assert (np.abs(explained.values).mean(axis=0) > 0.01).tolist() == [at != "unused" for at in X]


def test_a_ctr_is_named_by_its_columns(path):
    schema = hb.from_model(path).model_.schema
    names = {feature_name(schema, at) for at in range(schema.n_features)}
    assert "bin of Borders CTR of city × shop" in names
    assert any(name.startswith("bin of Borders CTR of city × (x > ") for name in names)


def test_the_command_line_predicts_from_its_json_without_catboost(source, path, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    code = "import sys; sys.modules['catboost'] = None; from hornbeam.cli import main; main()"
    arguments = ["predict", path, tmp_path / "new.csv", "-o", tmp_path / "out.csv"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, -1], source.predict(NEW), atol=1e-5)


@pytest.mark.parametrize("format", ["onnx", "sql", "xgboost", "lightgbm"])
def test_exports_are_refused_because_of_the_hash(path, format, tmp_path):
    with pytest.raises(ValueError, match=r"'city' has categories .* only as hashes"):
        hb.from_model(path).export(tmp_path / "out", format=format)


LOST_TABLES = {
    "only one target": lambda: fit(np.c_[Y, GRADES], n_rounds=3, loss_function="MultiRMSE"),
    "several ways": lambda: fit(n_rounds=3, **of_type("Borders", "Borders:TargetBorderCount=3")),
    "a sum of": lambda: catboost.sum_models(
        [fit(n_rounds=3), fit(GRADES, n_rounds=3)], ctr_merge_policy="KeepAllTables"
    ),
    "not their tables": lambda: fit(n_rounds=3, final_ctr_computation_mode="Skip"),
}


@pytest.mark.parametrize("cause", LOST_TABLES)
def test_a_model_whose_json_lacks_tables_is_refused(cause):
    source = LOST_TABLES[cause]()
    with pytest.raises(ValueError, match=cause):
        hb.from_model(source)


def first_table(document):
    return next(iter(document["ctr_data"].values()))


def first_ctr(document):
    return document["features_info"]["ctrs"][0]


def name_one_table_often(document):
    ctr = first_ctr(document)
    items = [item for at in range(20_000) for item in (str(at), 1, 1)]
    document["ctr_data"][ctr["identifier"]] |= {"hash_map": items, "hash_stride": 3}
    document["features_info"]["ctrs"] += [ctr | {"prior_numerator": at} for at in range(9, 2000)]


DAMAGE = {
    "incomplete": lambda document: first_table(document).update(hash_stride=10**12),
    "a hash twice": lambda document: first_table(document).update(
        hash_map=["1", 1, 1] * 2, hash_stride=3
    ),
    "has no class": lambda document: first_ctr(document).update(target_border_idx=-1),
    "no elements": lambda document: first_ctr(document).update(elements=[]),
    "has no CTR": lambda document: first_ctr(document)["borders"].insert(0, -1),
    "share a table": name_one_table_often,
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_file_is_quickly_refused(path, fault, tmp_path):
    DAMAGE[fault](document := json.loads(path.read_bytes()))
    assert_quickly_refused(tmp_path / "m.json", json.dumps(document).encode(), fault)


@pytest.fixture(scope="module")
def small_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "m.json"
    fit(n_rounds=2).save_model(str(path), format="json")
    return path


@pytest.mark.filterwarnings("ignore:X has feature names")
@given(st.data(), st.sampled_from([None, -1, 2**70, 1e300, "x", [], {}, [[1, 2]], [2**40], True]))
def test_a_wrong_part_of_a_ctr_is_refused_or_sound(small_path, data, junk):
    document = json.loads(small_path.read_bytes())
    places = [*slots(document["ctr_data"]), *slots(document["features_info"])]
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = junk
    (altered := small_path.with_name("altered.json")).write_text(json.dumps(document))
    try:
        predictions = hb.from_model(altered).predict(NEW)
    except ValueError:
        return
    assert np.isfinite(predictions).all()


@pytest.mark.parametrize(
    "change",
    [
        {"columns": (0,)},
        {"columns": (1,)},
        {"operations": ("<",)},
        {"operands": ()},
        {"operands": (np.nan,)},
        {"hashes": np.array([2, 1]), "bins": np.zeros(3, np.uint8)},
        {"hashes": np.array([1, 2]), "bins": np.zeros(2, np.uint8)},
        {"hashes": np.array([1, 2]), "bins": np.zeros(3)},
    ],
)
def test_a_damaged_ctr_in_a_model_file_is_refused(small_path, change):
    schema = hb.from_model(small_path).model_.schema
    simple = next(ctr for ctr in schema.learned if len(ctr.columns) == 1)
    with pytest.raises(ValueError, match=r"the description of feature \d+ is wrong"):
        check_schema(replace(schema, learned=(replace(simple, **change),)))


def test_lookups_agree_with_naive_code_though_the_hashes_are_crowded():
    def naive_hash(category, number):
        state, multiplier = 0, 0x4906BA494954CB65
        for element in int(category), number > 0.5, not number <= 0.25, category == 3:
            state = multiplier * (state + multiplier * int(element)) % 2**64
        return state - 2**64 * (state >= 2**63)

    random = np.random.default_rng(0)
    values = np.array([random.integers(-9, 9, 700), random.choice([0, 0.5, 1, np.nan], 700)])
    of_rows = [naive_hash(*row) for row in values.T.tolist()]
    hashes = np.unique(np.add.outer(of_rows[:30], np.arange(-20, 20)))
    bins = random.integers(256, size=len(hashes) + 1, dtype=np.uint8)
    ctr = Ctr("Borders", (0, 1, 1, 0), OPERATIONS, (0.0, 0.5, 0.25, 3.0), hashes, bins)
    listed = dict(zip(hashes.tolist(), bins, strict=False))
    found = Ctr.evaluator([ctr], np.arange(2))(values, 1)[0]
    assert_array_equal(found, [listed.get(one, bins[-1]) for one in of_rows])


def test_padded_categories_in_a_file_are_those_of_training(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.integers(0, 9, 300), "job": rng.choice([" a", " b", " c"], 300)})
    source = catboost.CatBoostRegressor(9, verbose=0, allow_writing_files=False)
    source.fit(rows, rows.x + 9 * (rows.job == " b"), cat_features=["job"])
    source.save_model("model.json", format="json")
    rows.to_csv("rows.csv", index=False)
    run("predict", "model.json", "rows.csv", "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, source.predict(rows))
