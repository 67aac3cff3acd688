"""Saving imported models, and what importers do with files and models that they cannot take."""

import json
import pickle
import re
import struct
import subprocess
import sys
import time

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, tree

import hornbeam as hb
from hornbeam.estimators.loading import from_model, open_model
from tests.formats.test_import_predictions import LIGHT, QUIET, assert_close, table, target
from tests.helpers import IS_OLD_XGBOOST

X, SIGNAL = table(0, missing_categories=False)
NUMBERS, Y = X[["a", "b b", "c"]].fillna(0), target("classes", SIGNAL)
FILES = ("xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.json", "nested.json")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    shape = {"n_estimators": 2, "max_depth": 3}
    boosted = xgboost.XGBClassifier(n_jobs=1, enable_categorical=True, **shape).fit(X, Y)
    boosted.save_model(folder / "xgboost.json")
    boosted.save_model(folder / "xgboost.ubj")
    light = lightgbm.LGBMClassifier(**shape, **LIGHT).fit(X, Y)
    light.booster_.save_model(folder / "lightgbm.txt")
    for name, policy in ("catboost.json", "SymmetricTree"), ("nested.json", "Depthwise"):
        cat = catboost.CatBoostClassifier(one_hot_max_size=9, grow_policy=policy, **shape, **QUIET)
        cat.fit(X, Y, cat_features=["town", "size"]).save_model(str(folder / name), format="json")
    cat.save_model(str(folder / "catboost.cbm"))
    return folder


@pytest.mark.parametrize("name", FILES)
def test_an_imported_model_survives_saving_and_pickling(folder, name):
    imported = from_model(folder / name)
    imported.save(folder / "saved.json")
    copies = hb.load(folder / "saved.json"), open_model(folder / "saved.json")
    for copy in *copies, pickle.loads(pickle.dumps(imported)):
        assert (type(copy), copy.source_) == (type(imported), imported.source_)
        assert copy.model_.schema == imported.model_.schema
        np.testing.assert_array_equal(copy.predict_proba(X), imported.predict_proba(X))
        np.testing.assert_array_equal(copy.predict(X), imported.predict(X))


def test_a_saved_regressor_keeps_its_link_codes_and_rule_for_sparse_entries(tmp_path):
    rows = scipy.sparse.csr_matrix(np.column_stack([NUMBERS["b b"], X.town.cat.codes]))
    source = xgboost.XGBRegressor(
        n_jobs=1, objective="count:poisson", feature_types=["q", "c"], enable_categorical=True
    ).fit(rows, np.exp(SIGNAL))
    from_model(source).save(tmp_path / "model.hb")
    loaded = hb.load(tmp_path / "model.hb")
    assert_close(loaded.predict(rows), source.predict(rows))
    assert_close(loaded.decision_function(rows), source.predict(rows, output_margin=True))
    with pytest.raises(ValueError, match="only by their codes"):
        loaded.predict([[1.0, "Zürich"]])


@pytest.mark.parametrize("name", FILES)
def test_columns_are_matched_by_name_and_categories_by_value(folder, name):
    imported = from_model(folder / name)
    records = X[X.columns[::-1]].astype({"town": str, "size": int}).to_dict("records")
    expected = imported.predict_proba(X)
    np.testing.assert_array_equal(imported.predict_proba(records), expected)
    assert_close(np.vstack([imported.predict_proba(row) for row in records[:20]]), expected[:20])


def test_only_lightgbms_underscores_stand_for_spaces(folder):
    assert from_model(folder / "lightgbm.txt").feature_names_in_[2] == "b_b"
    native = hb.DecisionTreeRegressor().fit(NUMBERS.rename(columns={"b b": "b_b"}), Y)
    native.save(folder / "native.hb")
    for model in native, hb.load(folder / "native.hb"):
        with pytest.raises(ValueError, match=r"'b_b'\. Rename 'b b'"):
            model.predict(NUMBERS)


def test_quantiles_from_before_xgboost_sorted_them_are_left_to_cross(tmp_path):
    options = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}
    source = boost(SIGNAL, 30, **options)
    quantiles = from_model(as_written_by([3, 3, 0], source, tmp_path / "old")).predict(NUMBERS)
    assert np.any(np.diff(quantiles) < -1e-3)
    assert_close(quantiles, source.inplace_predict(NUMBERS, predict_type="margin"))


def as_written_by(version, source, path, **attributes):
    document = json.loads(source.save_raw("json")) | {"version": version}
    document["learner"]["attributes"] = attributes
    forest = document["learner"]["gradient_booster"]["model"]
    del forest["iteration_indptr"], forest["gbtree_model_param"]["num_parallel_tree"]
    path.write_text(json.dumps(document))
    return path


def boost(y, n_rounds=3, **options):
    return xgboost.train({"nthread": 1} | options, xgboost.DMatrix(NUMBERS, y), n_rounds)


@pytest.mark.parametrize(
    ("version", "objective", "score", "base"),
    [
        ([1, 3, 0], "binary:logitraw", 0.25, -np.log(3)),
        ([1, 3, 1], "binary:logitraw", 0.25, 0.25),
        ([3, 1, 3], "binary:logistic", 1e-8, np.log(1e-8)),
        ([3, 2, 0], "binary:logistic", 1e-8, np.log(1e-6)),
    ],
)
def test_xgboosts_base_score_means_what_it_did_to_its_writer(
    tmp_path, version, objective, score, base
):
    source = boost(Y > 0, objective=objective, base_score=score)
    assert_close(from_model(as_written_by(version, source, tmp_path / "old")).model_.base, [base])


def test_an_old_xgboost_wrappers_file_has_labels_parallel_trees_and_its_missing_value(tmp_path):
    source = boost(Y, objective="multi:softprob", num_class=3, num_parallel_tree=2, subsample=0.7)
    settings = {"_estimator_type": "classifier", "classes_": ["a", "b", "c"], "missing": np.nan}

    def written(**changes):
        best, wrapper = {"best_iteration": "1", "best_ntree_limit": "4"}, settings | changes
        path = tmp_path / "old"
        return as_written_by([1, 5, 2], source, path, **best, scikit_learn=json.dumps(wrapper))

    imported = from_model(written())
    expected = source.inplace_predict(NUMBERS, iteration_range=(0, 2))
    assert_close(imported.predict_proba(NUMBERS), expected)
    assert imported.predict(NUMBERS).tolist() == ["abc"[at] for at in expected.argmax(axis=1)]
    with pytest.raises(ValueError, match="missing=-1"):
        from_model(written(missing=-1))


@pytest.mark.parametrize("name", ["xgboost.json", "lightgbm.txt"])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_an_array_of_codes_is_not_taken_for_unseen_categories(folder, name, n_rows):
    coded = X.assign(town=X.town.cat.codes).to_numpy(float)
    with pytest.raises(ValueError, match=r"'town' held text .* not their codes"):
        from_model(folder / name).predict(coded[:n_rows])


@pytest.mark.parametrize("n_rows", [1, 200])
def test_a_categorys_numbers_are_not_taken_for_its_codes(n_rows):
    codes = X[["size"]].assign(size=X["size"].cat.codes)
    options = {"n_estimators": 2, "feature_types": ["c"], "enable_categorical": True}
    source = xgboost.XGBRegressor(n_jobs=1, **options).fit(codes.to_numpy(), SIGNAL)
    imported, expected = from_model(source), source.predict(codes.to_numpy())
    assert_close(imported.predict(codes.astype("category")[:n_rows]), expected[:n_rows])
    with pytest.raises(ValueError, match=r"Pass its \.cat\.codes"):
        imported.predict(X[["size"]][:n_rows])


def test_files_are_read_without_their_libraries(folder):
    script = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None, catboost=None)\n"
        "from hornbeam.estimators.loading import from_model\n"
        "print(*(from_model(path).source_ for path in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, *FILES[:4]]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["XGBoost", "XGBoost", "LightGBM", "CatBoost"]


def light(X=NUMBERS, **options):
    return lightgbm.LGBMRegressor(n_estimators=20, **LIGHT, **options).fit(X, SIGNAL)


def cat(X=NUMBERS, **options):
    return catboost.CatBoostRegressor(iterations=10, **QUIET, **options).fit(X, SIGNAL)


def without_unused_features():
    source = cat(NUMBERS.assign(a=0))
    source.drop_unused_features()
    return source


class ShiftedTree(tree.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + 1


REFUSED = {
    "gblinear": lambda: xgboost.XGBRegressor(n_jobs=1, booster="gblinear").fit(NUMBERS, Y),
    "missing=-1": lambda: xgboost.XGBRegressor(n_jobs=1, n_estimators=1, missing=-1).fit(
        NUMBERS, Y
    ),
    "binary:logitraw": lambda: xgboost.XGBClassifier(n_jobs=1, objective="binary:logitraw").fit(
        NUMBERS, Y > 0
    ),
    "several expectiles": lambda: xgboost.XGBRegressor(
        n_jobs=1, objective="reg:expectileerror", expectile_alpha=[0.2, 0.8], n_estimators=1
    ).fit(NUMBERS, Y),
    "linear_tree": lambda: light(linear_tree=True),
    "zero_as_missing": lambda: light(zero_as_missing=True),
    "ordered category": lambda: light(X.assign(town=X.town.cat.as_ordered())),
    "RMSEWithUncertainty": lambda: cat(loss_function="RMSEWithUncertainty"),
    "not a fitted": catboost.CatBoostRegressor,
    "not fitted": ensemble.RandomForestRegressor,
    "Ridge": lambda: linear_model.Ridge().fit(NUMBERS, Y),
    "AdaBoost of Ridge": lambda: ensemble.AdaBoostRegressor(linear_model.Ridge()).fit(NUMBERS, Y),
    "init=DecisionTreeRegressor": lambda: ensemble.GradientBoostingRegressor(
        n_estimators=1, init=tree.DecisionTreeRegressor()
    ).fit(NUMBERS, Y),
    "None for a category": lambda: ensemble.HistGradientBoostingRegressor(
        max_iter=1, categorical_features=[0]
    ).fit(pd.DataFrame({"a": ["a", None] * 100}, dtype=object), Y),
    "type dict": dict,
    "pred_early_stop": lambda: light(pred_early_stop=True),
    "CVBooster": lambda: lightgbm.cv(
        LIGHT, lightgbm.Dataset(NUMBERS, Y), 1, nfold=2, return_cvbooster=True
    )["cvbooster"],
    "not exactly its pandas category columns": lambda: lightgbm.LGBMRegressor(**LIGHT).fit(
        NUMBERS.assign(size=X["size"], flag=Y % 2), SIGNAL, categorical_feature=["flag"]
    ),
    "one class": lambda: lightgbm.LGBMClassifier(**LIGHT).fit(NUMBERS, Y * 0),
    "drop_unused_features": without_unused_features,
    "records no loss": lambda: catboost.sum_models([cat(), cat(loss_function="MAE")]),
    "ShiftedTree, whose predict is not": lambda: ShiftedTree().fit(NUMBERS, Y),
}


if IS_OLD_XGBOOST:
    del REFUSED["several expectiles"]
    REFUSED["beyond ASCII"] = lambda: xgboost.XGBRegressor(
        n_jobs=1, n_estimators=1, enable_categorical=True
    ).fit(X.assign(town=X.town.cat.rename_categories({"7": "Köln"})), Y)


@pytest.mark.parametrize("obstacle", REFUSED)
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_what_cannot_be_reproduced_is_refused_by_name(obstacle):
    source = REFUSED[obstacle]()
    with pytest.raises(ValueError, match=obstacle):
        from_model(source)


def test_an_imported_model_refuses_to_be_fitted(folder):
    with pytest.raises(TypeError, match="cannot be fitted"):
        from_model(folder / "lightgbm.txt").fit(X, Y)


def test_catboosts_binary_file_is_answered_with_how_to_save_json(folder):
    with pytest.raises(ValueError, match="format='json'"):
        from_model(folder / "catboost.cbm")


def assert_quickly_refused(path, content, message="damaged"):
    path.write_bytes(content)
    start = time.process_time()
    with pytest.raises(ValueError, match=message):
        from_model(path)
    assert time.process_time() - start < 2


HUGE = struct.pack(">q", 2**60)
JUNK = {
    "empty": (b"", "not a model file"),
    "table": (b"a,b\n1,2\n", "not a model file"),
    "other JSON": (b'{"a": 1}', "not a model file"),
    "pickle": (pickle.dumps({}), "pickle"),
    "deep JSON": (b'{"learner":' + b"[" * 10**6, "damaged"),
    "deep UBJSON": (b"{i\x01a" + b"[" * 10**6, "nested too deeply"),
    "long text": (b"{L" + HUGE, "ends too soon"),
    "many floats": (b"{i\x01a[$d#L" + HUGE, "ends too soon"),
    "many nulls": (b"{i\x01a[$Z#L" + HUGE, "damaged"),
    "many items": (b"{i\x01a[#L" + HUGE + b"ZZ", "ends too soon"),
    "negative length": (b"{i\xff", "length of -1"),
}


@pytest.mark.parametrize("name", JUNK)
def test_junk_is_quickly_refused(tmp_path, name):
    assert_quickly_refused(tmp_path / "model", *JUNK[name])


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("xgboost.json", r'"left_children":\[1,', '"left_children":[0,'),
        ("xgboost.json", r'"left_children":\[1,-?\d+', '"left_children":[1,1'),
        ("xgboost.json", r'"right_children":\[2,', '"right_children":[99999,'),
        ("xgboost.json", r'"split_indices":\[\d+', '"split_indices":[4294967296'),
        ("xgboost.json", r'"num_feature":"5"', '"num_feature":"99999999999"'),
        ("xgboost.json", r'"num_class":"3"', '"num_class":"99999999999"'),
        ("xgboost.json", r'"size_leaf_vector":"1"', '"size_leaf_vector":"99999999999"'),
        ("xgboost.json", r'"categories_sizes":\[\d+', '"categories_sizes":[99999999999'),
        ("xgboost.json", r'"tree_info":\[0', '"tree_info":[3'),
        ("lightgbm.txt", r"left_child=-?\d+", "left_child=0"),
        ("lightgbm.txt", r"right_child=-?\d+", "right_child=-99999"),
        ("lightgbm.txt", r"num_leaves=\d+", "num_leaves=99999999999"),
        ("lightgbm.txt", r"num_tree_per_iteration=3", "num_tree_per_iteration=99999999999"),
        ("lightgbm.txt", r"cat_boundaries=0 \d+", "cat_boundaries=0 99999999999"),
        ("lightgbm.txt", r"leaf_value=\S+", "leaf_value=nan"),
        ("catboost.json", r'"float_feature_index":\s*\d+', '"float_feature_index":-1'),
        ("catboost.json", r'"flat_feature_index":\s*\d+', '"flat_feature_index":99999999999'),
        (
            "catboost.json",
            r'"splits":\s*\[',
            '"splits":[' + '{"split_type":"FloatFeature","float_feature_index":0,"border":1},' * 60,
        ),
    ],
    ids=lambda text: text[:24],
)
def test_cycles_and_huge_claims_are_quickly_refused(folder, name, pattern, replacement):
    altered = re.sub(pattern, replacement, (folder / name).read_text("utf-8"))
    assert_quickly_refused(folder / "altered", altered.encode())


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused(folder, name):
    content = (folder / name).read_bytes()
    # LightGBM's last line names the categories, so a file without it would predict wrongly.
    for size in np.linspace(20, len(content) - 20, 40, dtype=int):
        assert_quickly_refused(folder / "truncated", content[:size])


def assert_refused_or_sound(path):
    try:
        chances = from_model(path).decision_function(X)
    except ValueError:
        return
    assert len(chances) == len(X)
    assert np.isfinite(chances).all()


@pytest.mark.parametrize("name", FILES)
@given(st.randoms(use_true_random=False))
def test_a_file_with_altered_bytes_is_refused_or_sound(folder, name, random):
    content = bytearray((folder / name).read_bytes())
    for _ in range(3):
        content[random.randrange(len(content))] = random.choice(b"0123456789-\x00\xff")
    (folder / "altered").write_bytes(content)
    assert_refused_or_sound(folder / "altered")


def slots(value):
    """Each container in a JSON document with each of its keys; of a list, the first two."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:2]:
            yield value, key
            yield from slots(value[key]) if key != "params" else ()


@pytest.mark.parametrize("name", ["xgboost.json", "catboost.json", "nested.json"])
@given(st.data(), st.sampled_from([None, -1, 2**70, 1e300, "x", [], {}, [[1, 2]], [2**40], True]))
def test_a_document_with_a_wrong_part_is_refused_or_sound(folder, name, data, junk):
    document = json.loads((folder / name).read_bytes())
    places = list(slots(document))
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = junk
    (folder / "altered").write_text(json.dumps(document))
    assert_refused_or_sound(folder / "altered")
