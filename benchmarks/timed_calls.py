"""The call that is timed for each library, including any conversion of the user's table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Case, held_out_loss
from benchmarks.forests import ForestCase
from benchmarks.forms import LONG_ROWS, Sample, Shape, sample
from benchmarks.libraries import HORNBEAM, PEERS, as_numbers

BOOSTERS = {library.name: library for library in (HORNBEAM, *PEERS)}
_FORESTS = {
    HORNBEAM.name: ("hornbeam", "hornbeam"),
    "intelex": ("sklearnex.ensemble", None),
    "scikit-learn": ("sklearn.ensemble", "sklearn.tree"),
}
_TEST_ROWS, _QUERY_ROWS = 5_000, 25
_FITTED_ROWS, _FITTED_CELLS = 5_000, 5_000_000


class TimedCall(NamedTuple):
    call: Callable[[], Any]
    evaluate: Callable[[Any], float] | None = None
    """Takes the fitted model, and returns its loss on held-out rows."""


@dataclass(frozen=True)
class Learner:
    family: str
    """An estimator's name without its task, "booster", or "defaults" for Auto and CatBoost."""
    task: str = "regression"
    trees: int = 100
    depth: int | None = 6
    n_classes: int = 5
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    """More parameters, by library."""

    def make(self, library: str, threads: int, X: Any) -> Any:
        task = "regression" if self.task in ("positive", "ranking") else self.task
        case = Case("", task, self.depth, self.trees)
        if self.family == "defaults":
            model = _by_default(library, case, threads, X)
        elif self.family == "booster":
            model = BOOSTERS[library].make(case, threads, X)
        else:
            module = import_module(_FORESTS[library][self.family == "DecisionTree"])
            model = ForestCase(self.family, case).make(module, threads, 0)
            if "max_depth" in model.get_params():
                model.set_params(max_depth=self.depth)
        if self.task == "ranking":
            model = _as_ranker(library, model)
        return model.set_params(**self.options.get(library, {}))

    def target(self, data: Sample) -> np.ndarray:
        return data.target(self.task, self.n_classes)

    def converter(self, library: str, data: Sample) -> Callable[[Any], Any]:
        """The conversion that a table needs before the library accepts it. This is timed."""
        if library == HORNBEAM.name or not hasattr(data.X, "columns"):
            return lambda X: X
        if library in ("bonsai", "oneDAL", "intelex", "scikit-learn"):
            return lambda X: as_numbers(data.with_categories(X))
        return data.with_categories


def _by_default(library: str, case: Case, threads: int, X: Any) -> Any:
    kind = "Regressor" if case.task == "regression" else "Classifier"
    if library == HORNBEAM.name:
        return getattr(import_module("hornbeam"), f"Auto{kind}")(n_jobs=threads)
    matched = BOOSTERS[library].make(case, threads, X)
    kept = "cat_features", "thread_count", "verbose", "allow_writing_files"
    return type(matched)(**{name: matched.get_params()[name] for name in kept})


def _as_ranker(library: str, regressor: Any) -> Any:
    if library == HORNBEAM.name:
        ranker = import_module("hornbeam").GradientBoostingRanker()
        given = regressor.get_params()
        shared = given.keys() & ranker.get_params().keys() - {"loss"}
        return ranker.set_params(**{name: given[name] for name in shared})
    return import_module("lightgbm").LGBMRanker(**regressor.get_params())


def _fit(learner: Learner, library: str, threads: int, X: Any, y: np.ndarray) -> Any:
    model = learner.make(library, threads, X)
    if learner.task != "ranking":
        return model.fit(X, y)
    queries = np.arange(len(y)) // _QUERY_ROWS
    if library == HORNBEAM.name:
        return model.fit(X, y, groups=queries)
    return model.fit(X, y, group=np.bincount(queries))


def _predict(learner: Learner, model: Any, X: Any) -> Any:
    return model.predict_proba(X) if learner.task in ("binary", "multiclass") else model.predict(X)


def fitting(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> TimedCall:
    data = sample(shape, shape.n_rows + _TEST_ROWS, seed)
    convert, y = learner.converter(library, data), learner.target(data)
    X = data.rows(0, shape.n_rows)

    def evaluate(model: Any) -> float:
        predicted, truth = (
            _predict(learner, model, convert(data.rows(-_TEST_ROWS))),
            y[-_TEST_ROWS:],
        )
        if learner.task == "ranking":
            order = np.argsort(-predicted.reshape(-1, _QUERY_ROWS))
            best = np.take_along_axis(truth.reshape(order.shape), order[:, :5], axis=1)
            return float(truth.max() - best.mean())
        if predicted.ndim == 2 and learner.family != "booster" and learner.family != "defaults":
            return float(np.mean(predicted.argmax(axis=1) != truth))
        return held_out_loss("classes" if predicted.ndim == 2 else "regression", truth, predicted)

    return TimedCall(
        lambda: _fit(learner, library, threads, convert(X), y[: shape.n_rows]), evaluate
    )


def searching(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> TimedCall:
    """A grid search with one process per core, in each of which Hornbeam has `n_jobs=-1`.

    Other libraries get one thread. LightGBM's threads busy-wait, so with more it takes minutes.
    """
    from sklearn.model_selection import GridSearchCV

    data = sample(shape, shape.n_rows, seed)
    model = learner.make(library, -1 if library == HORNBEAM.name else 1, data.X)
    search = GridSearchCV(model, {"learning_rate": [0.05, 0.2]}, cv=3, n_jobs=-1, refit=False)
    return TimedCall(partial(search.fit, data.X, learner.target(data)))


def _model_and_rows(
    learner: Learner, shape: Shape, library: str, threads: int, seed: int
) -> tuple[Any, Callable[[], Any]]:
    """A fitted model, and a function that returns the new rows in the form that it accepts."""
    n_fitted = min(_FITTED_ROWS, _FITTED_CELLS // shape.n_numbers)
    data = sample(shape, n_fitted + shape.n_rows, seed)
    convert, new = learner.converter(library, data), data.rows(n_fitted)
    X, y = convert(data.rows(0, n_fitted)), learner.target(data)[:n_fitted]
    model = _fit(learner, library, threads, X, y)
    if library == "CatBoost" and (shape.form != "pandas" or shape.n_rows < LONG_ROWS):
        return model, lambda: new  # CatBoost reads this text faster than we can convert it.
    return model, partial(convert, new)


def predicting(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> TimedCall:
    model, new = _model_and_rows(learner, shape, library, threads, seed)
    if library == "CatBoost":  # It would use every core.
        method = model.predict if learner.task == "regression" else model.predict_proba
        return TimedCall(lambda: method(new(), thread_count=threads))
    return TimedCall(lambda: _predict(learner, model, new()))


def calling(
    method: str, learner: Learner, shape: Shape, library: str, threads: int, seed: int
) -> TimedCall:
    model, new = _model_and_rows(learner, shape, library, threads, seed)

    def call() -> None:
        result = getattr(model, method)(new())
        for _ in result if method.startswith("staged") else ():
            pass

    return TimedCall(call)


def explaining(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> TimedCall:
    source = "scikit-learn" if library == "shap" else library
    model, new = _model_and_rows(learner, shape, source, threads, seed)
    if library == HORNBEAM.name:
        return TimedCall(lambda: model.explain(new()))
    if library == "shap":
        explainer = import_module("shap").TreeExplainer(model)
        return TimedCall(lambda: explainer.shap_values(new(), check_additivity=False))
    if library == "CatBoost":
        pool = partial(import_module("catboost").Pool, cat_features=model.get_cat_feature_indices())
        return TimedCall(
            lambda: model.get_feature_importance(pool(new()), "ShapValues", thread_count=threads)
        )
    if library == "XGBoost":
        matrix = partial(import_module("xgboost").DMatrix, enable_categorical=True, nthread=threads)
        return TimedCall(lambda: model.get_booster().predict(matrix(new()), pred_contribs=True))
    return TimedCall(lambda: model.predict(new(), pred_contrib=True))
