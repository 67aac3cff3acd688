"""Check that a change leaves every model, prediction and exported file the same, bit for bit.

    python -m benchmarks.same_bits record FOLDER    # Before the change.
    python -m benchmarks.same_bits compare FOLDER   # After it.

Only public names are used, so the script can record any commit.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import LogisticRegression, Ridge

import hornbeam as hb

_METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "apply"),
    *("predict_interval", "predict_set", "staged_predict", "staged_predict_proba"),
    *("staged_decision_function", "member_outputs", "explain"),
)
_EXPORTS = ("model.onnx", "model.sql", "model.txt", "model.json")
_MODEL_ARRAYS = ("base", "values", "sets", "roots", "outputs", "weights", "impurities")


@cache
def table(kind: str, n_rows: int = 2_500) -> tuple[Any, np.ndarray]:
    """X, and a target with a standard deviation of about 1."""
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 7))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)) / 2
    if kind == "array":
        return X.astype(np.float32), y
    if kind == "sparse":
        noise = scipy.sparse.random(n_rows, 1_500, 0.002, random_state=0)
        empty = scipy.sparse.csr_matrix((n_rows, 900))
        return scipy.sparse.hstack([X[:, :3] * (X[:, 4:] > 0), noise, empty], "csr"), y
    city, shop = rng.integers(40, size=n_rows), rng.integers(300, size=n_rows)
    days = np.sort(rng.integers(1_100, size=n_rows))
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
    frame["city"], frame["shop"] = [f"c{at}" for at in city], pd.Categorical(shop)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame["wait"], frame["serial"] = (
        pd.to_timedelta(shop, "s"),
        2**60 + rng.integers(99, size=n_rows),
    )
    frame["flag"] = X[:, 5] > 0
    y = y + np.sin(city) / 2 + np.cos(shop) / 4
    if kind == "seasonal":
        y = y + days / 300 + np.sin(days * 2 * np.pi / 365.25)
    if kind == "copies":
        rows = np.append(np.arange(n_rows), rng.integers(n_rows, size=n_rows // 2))
        return frame.iloc[rows].reset_index(drop=True), y[rows]
    return frame, y


def target(kind: str, y: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(1)
    return {
        "number": lambda: y,
        "outlier": lambda: np.append(1e12, y[1:]),
        "two numbers": lambda: np.column_stack([y, np.abs(y)]),
        "count": lambda: rng.poisson(np.exp(y / 2)),
        "positive": lambda: np.exp(y),
        "binary": lambda: np.where(y > 0.5, "yes", "no"),
        "rare": lambda: y > np.quantile(y, 0.99),
        "multiclass": lambda: np.digitize(y, [-0.7, 0, 0.7]),
        "two labels": lambda: np.column_stack([y > 0, np.digitize(y, [-0.5, 0.5])]),
        "grade": lambda: np.digitize(y, [0, 0.6, 1.2]),
    }[kind]()


def _squared_error(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return raw - y, np.ones_like(raw)


def cases() -> Iterator[tuple[Any, tuple[Any, ...], str, str]]:
    """An estimator, its table, its kind of target, and the further arguments of `fit`."""
    frame, array, sparse = ("frame",), ("array",), ("sparse",)
    Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier
    families = "DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "AdaBoost"
    for family in (*families, "GradientBoosting", "Auto"):
        size = {"n_estimators": 8} if family in families[1:] else {}
        regressor, classifier = (getattr(hb, family + end) for end in ("Regressor", "Classifier"))
        for X in (frame, ("array", 300), sparse, ("copies", 900), ("frame", 30)):
            yield regressor(**size), X, "number", ""
            yield classifier(**size), X, "binary", "sample_weight"
        yield classifier(**size), ("frame", 900), "multiclass", ""
        yield classifier(**size), array, "rare", ""
        yield regressor(**size), ("seasonal",), "number", ""
        yield regressor(**size, monotonic_cst={0: 1}), ("array", 900), "outlier", "sample_weight"
        if family != "AdaBoost":
            yield regressor(**size), ("frame", 900), "two numbers", ""
    for family in (Regressor, hb.AutoRegressor):
        for arguments in ("groups", "time", "groups time", "checkpoint"):
            yield family(), ("seasonal", 900), "number", arguments
    yield Classifier(), ("array", 210_000), "binary", ""
    yield hb.AutoRegressor(), ("array", 210_000), "number", ""
    for n_estimators in (12, "auto"):
        size, small = {"n_estimators": n_estimators}, ("frame", 900)
        for loss in ("absolute_error", "huber", "quantile", _squared_error):
            yield Regressor(loss=loss, **size), small, "number", "sample_weight"
        yield Regressor(loss="quantile", alpha=[0.1, 0.5, 0.9], **size), small, "number", "offset"
        yield Regressor(loss="poisson", **size), small, "count", "offset warm"
        yield Regressor(loss="tweedie", **size), small, "count", "sample_weight"
        yield Regressor(loss="gamma", **size), small, "positive", "validation"
        yield Classifier(loss="exponential", **size), small, "binary", "offset"
        yield Classifier(class_weight="balanced", **size), small, "multiclass", "validation warm"
        yield hb.GradientBoostingRanker(**size), small, "grade", "groups"
        for options in (
            {"method": "gradient", "subsample": 0.7, "max_features": "sqrt"},
            {"max_leaf_nodes": 9, "min_samples_leaf": 0.01, "l1_regularization": 0.5},
            {"symmetric_trees": True, "category_statistics": True, "linear_columns": True},
            {"splitter": "random", "vector_leaves": True, "max_bins": 16},
            {"interaction_cst": [["x0", "x1"], ["city"]], "categorical_features": ["flag"]},
            {"n_iter_no_change": 3, "validation_fraction": 0.2, "learning_rate": 0.4},
        ):
            yield Classifier(**options, **size), small, "multiclass", ""
        constraints = {"monotonic_cst": {0: 1}, "interaction_cst": [[0, 1], [2, 2_000]]}
        yield Regressor(**constraints, **size), sparse, "number", "warm"
    for criterion in ("entropy", "misclassification"):
        yield hb.DecisionTreeClassifier(criterion=criterion), frame, "two labels", ""
    yield hb.DecisionTreeRegressor(criterion="absolute_error", max_depth=5), frame, "number", ""
    yield hb.DecisionTreeRegressor(criterion="poisson", ccp_alpha=0.002), frame, "count", ""
    for options in (
        {"oob_score": True, "class_weight": "balanced", "max_samples": 0.5},
        {"class_weight": "balanced_subsample", "voting": "hard", "max_leaf_nodes": 30},
    ):
        yield hb.RandomForestClassifier(9, **options), ("copies",), "multiclass", "warm"
    yield hb.RandomForestClassifier(9, oob_score=True), frame, "two labels", "checkpoint"
    yield hb.RandomForestRegressor(9, oob_score=True), frame, "number", "sample_weight"
    yield hb.BaggingRegressor(max_features=0.5, bootstrap_features=True), frame, "number", ""
    yield hb.BaggingRegressor(Ridge(), oob_score=True), array, "number", "warm"
    yield hb.BaggingClassifier(LogisticRegression(), max_features=3), array, "multiclass", ""
    yield hb.AdaBoostClassifier(LogisticRegression(), n_estimators=4), array, "binary", ""
    yield hb.AdaBoostRegressor(Ridge(), n_estimators=4, loss="square"), array, "number", ""
    member = hb.DecisionTreeClassifier(max_depth=2, class_weight="balanced")
    yield hb.AdaBoostClassifier(member, n_estimators=6), frame, "multiclass", "sample_weight"


def fit(model: Any, X: Any, y: np.ndarray, arguments: str, folder: Path) -> dict[str, Any]:
    """Return the arguments that predictions need."""
    rng, rows = np.random.default_rng(2), np.arange(len(y))
    n_classes = len(np.unique(y)) if hasattr(model, "predict_proba") else 1
    given = {
        "sample_weight": rng.integers(4, size=len(y)) / 2,
        "groups": rows // 15,
        "time": rows // 4,
        "offset": rng.normal(size=(len(y), n_classes) if n_classes > 2 else len(y)) / 5,
        "checkpoint": folder / "checkpoint",
    }
    given = {name: value for name, value in given.items() if name in arguments}
    if "validation" in arguments:
        given |= {"X_val": X[::3], "y_val": y[::3]}
    model.fit(X, y, **given)
    if "warm" in arguments:
        more = {} if model.n_estimators == "auto" else {"n_estimators": model.n_estimators + 4}
        model.set_params(warm_start=True, **more).fit(X, y, **given)
    return {"offset": given["offset"][:100]} if "offset" in given else {}


def digest(value: Any) -> str:
    if hasattr(value, "base_values"):
        value = [value.values, value.base_values]
    if isinstance(value, Iterator | list | tuple):
        value = "".join(map(digest, value))
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind in "fiub"
        value = (value.shape, value.dtype.str, value.tobytes() if is_plain else value.tolist())
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def attempt(function: Any, *arguments: Any, **options: Any) -> str:
    """A refusal must stay one, though its words may change."""
    try:
        return digest(function(*arguments, **options))
    except (ValueError, AttributeError, TypeError) as error:
        return type(error).__name__


def answers(model: Any, X: Any, options: dict[str, Any]) -> dict[str, str]:
    found = {
        name: attempt(getattr(model, name), X[:100], **({} if name == "explain" else options))
        for name in _METHODS
        if hasattr(model, name)
    }
    if hasattr(model, "predict_quantiles"):
        found["quantiles"] = attempt(model.predict_quantiles, X[:100], [0.9], **options)
    models = "fitted_", "model_", "tree_", "estimator_", "estimators_"
    for name in dir(model):
        if name.endswith("_") and name[0] != "_" and name not in models:
            found[name] = attempt(getattr, model, name)
    if hasattr(model, "model_"):
        trees = model.model_
        found["nodes"] = digest([trees.nodes[name] for name in trees.nodes.dtype.names])
        found["model"] = digest([getattr(trees, name) for name in _MODEL_ARRAYS])
    return found


def _exported(model: Any, path: Path) -> bytes:
    model.export(path)
    return path.read_bytes()


def results(saved: Path, is_recording: bool, only: str) -> Iterator[tuple[str, dict[str, str]]]:
    for number, (model, shape, kind, arguments) in enumerate(cases()):
        name = f"{number} {type(model).__name__} {shape} {kind} {arguments}".strip()
        if only not in name:
            continue
        X, signal = table(*shape)
        y, path = target(kind, signal), saved / f"{number}.hb"
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            options = fit(model, X, y, arguments, folder)
            found = answers(model, X, options)
            if number % 4 == 0 and len(y) < 1_000:
                found |= {file: attempt(_exported, model, folder / file) for file in _EXPORTS}
            found["save"] = attempt(model.save, path if is_recording else folder / "new.hb")
            if path.exists():
                for label, file in (
                    ("old", path),
                    ("new", path if is_recording else folder / "new.hb"),
                ):
                    loaded = answers(hb.load(file), X, options)
                    found |= {f"{label} file: {key}": value for key, value in loaded.items()}
        if hasattr(model, "calibrate"):
            attempt(model.calibrate, X[:100], y[:100], **options)
            method = getattr(model, "predict_set", None) or model.predict_interval
            found["calibrated"] = attempt(method, X[:100], **options)
        yield name, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="keep the cases with this text in their name")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.folder.mkdir(parents=True, exist_ok=True)
    index = given.folder / "digests.json"
    found = dict(results(given.folder, given.action == "record", given.only))
    if given.action == "record":
        index.write_text(json.dumps(found, indent=1))
        print(f"Recorded {sum(map(len, found.values())):,} results of {len(found)} fits.")
        return
    recorded, n_different = json.loads(index.read_text()), 0
    for name, digests in found.items():
        if different := [key for key, old in recorded[name].items() if digests.get(key) != old]:
            n_different += 1
            print(f"{name}: {', '.join(different)}")
    print(f"{n_different} of {len(found)} fits differ.")
    sys.exit(n_different > 0)


if __name__ == "__main__":
    main()
