"""What each library runs to fit, predict or explain, from the table as the user holds it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Case, held_out_loss
from benchmarks.forests import Contest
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


class Entrant(NamedTuple):
    call: Callable[[], Any]
    judge: Callable[[Any], float] | None = None
    """From what a fit returned to its loss on held-out rows."""


@dataclass(frozen=True)
class Learner:
    family: str
    """An estimator's name without its task, "booster", or "defaults" for Auto and its peer."""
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
            model = Contest(self.family, case).make(module, threads, 0)
            if "max_depth" in model.get_params():
                model.set_params(max_depth=self.depth)
        if self.task == "ranking":
            model = _as_ranker(library, model)
        return model.set_params(**self.options.get(library, {}))

    def target(self, data: Sample) -> np.ndarray:
        return data.target(self.task, self.n_classes)

    def reader(self, library: str, data: Sample) -> Callable[[Any], Any]:
        """What must be done to a table before the library takes it. This is timed."""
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


def _answer(learner: Learner, model: Any, X: Any) -> Any:
    return model.predict_proba(X) if learner.task in ("binary", "multiclass") else model.predict(X)


def fitting(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> Entrant:
    data = sample(shape, shape.n_rows + _TEST_ROWS, seed)
    read, y = learner.reader(library, data), learner.target(data)
    X = data.rows(0, shape.n_rows)

    def judge(model: Any) -> float:
        answers, truth = _answer(learner, model, read(data.rows(-_TEST_ROWS))), y[-_TEST_ROWS:]
        if learner.task == "ranking":
            order = np.argsort(-answers.reshape(-1, _QUERY_ROWS))
            best = np.take_along_axis(truth.reshape(order.shape), order[:, :5], axis=1)
            return float(truth.max() - best.mean())
        if answers.ndim == 2 and learner.family != "booster" and learner.family != "defaults":
            return float(np.mean(answers.argmax(axis=1) != truth))
        return held_out_loss("classes" if answers.ndim == 2 else "regression", truth, answers)

    return Entrant(lambda: _fit(learner, library, threads, read(X), y[: shape.n_rows]), judge)


def searching(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> Entrant:
    """A process for each core, and in each a Hornbeam that is told to use every core.

    The peers get one thread. LightGBM's threads spin while they wait, which then takes minutes.
    """
    from sklearn.model_selection import GridSearchCV

    data = sample(shape, shape.n_rows, seed)
    model = learner.make(library, -1 if library == HORNBEAM.name else 1, data.X)
    search = GridSearchCV(model, {"learning_rate": [0.05, 0.2]}, cv=3, n_jobs=-1, refit=False)
    return Entrant(partial(search.fit, data.X, learner.target(data)))


def _served(
    learner: Learner, shape: Shape, library: str, threads: int, seed: int
) -> tuple[Any, Callable[[], Any]]:
    """A fitted model, and a function that gives the new rows as it takes them."""
    n_fitted = min(_FITTED_ROWS, _FITTED_CELLS // shape.n_numbers)
    data = sample(shape, n_fitted + shape.n_rows, seed)
    read, new = learner.reader(library, data), data.rows(n_fitted)
    X, y = read(data.rows(0, n_fitted)), learner.target(data)[:n_fitted]
    model = _fit(learner, library, threads, X, y)
    if library == "CatBoost" and (shape.form != "pandas" or shape.n_rows < LONG_ROWS):
        return model, lambda: new  # It reads this text sooner than it could be converted.
    return model, partial(read, new)


def predicting(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> Entrant:
    model, new = _served(learner, shape, library, threads, seed)
    if library == "CatBoost":  # It would use every core.
        method = model.predict if learner.task == "regression" else model.predict_proba
        return Entrant(lambda: method(new(), thread_count=threads))
    return Entrant(lambda: _answer(learner, model, new()))


def calling(
    method: str, learner: Learner, shape: Shape, library: str, threads: int, seed: int
) -> Entrant:
    model, new = _served(learner, shape, library, threads, seed)

    def call() -> None:
        answer = getattr(model, method)(new())
        for _ in answer if method.startswith("staged") else ():
            pass

    return Entrant(call)


def explaining(learner: Learner, shape: Shape, library: str, threads: int, seed: int) -> Entrant:
    source = "scikit-learn" if library == "shap" else library
    model, new = _served(learner, shape, source, threads, seed)
    if library == HORNBEAM.name:
        return Entrant(lambda: model.explain(new()))
    if library == "shap":
        explainer = import_module("shap").TreeExplainer(model)
        return Entrant(lambda: explainer.shap_values(new(), check_additivity=False))
    if library == "CatBoost":
        pool = partial(import_module("catboost").Pool, cat_features=model.get_cat_feature_indices())
        return Entrant(
            lambda: model.get_feature_importance(pool(new()), "ShapValues", thread_count=threads)
        )
    if library == "XGBoost":
        matrix = partial(import_module("xgboost").DMatrix, enable_categorical=True, nthread=threads)
        return Entrant(lambda: model.get_booster().predict(matrix(new()), pred_contribs=True))
    return Entrant(lambda: model.predict(new(), pred_contrib=True))
