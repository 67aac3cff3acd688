"""Each library, set to the same work: rounds, depth, 255 bins, rate 0.1, L2 of 1, no sampling."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.cases import Case

RATE, BINS, L2, MIN_CHILD_WEIGHT = 0.1, 255, 1.0, 1.0


def _unchanged(X: Any) -> Any:
    return X


@dataclass(frozen=True)
class Library:
    name: str
    make: Callable[[Case, int, Any], Any]
    """Builds an estimator from the case, the thread count and the prepared table."""
    prepare: Callable[[Any], Any] = _unchanged
    """Turns a table into a form that the library accepts. It is not timed."""
    takes_sparse: bool = True
    takes_missing_values: bool = True

    def accepts(self, X: Any) -> bool:
        if scipy.sparse.issparse(X):
            return self.takes_sparse
        return self.takes_missing_values or not np.isnan(self.prepare(X)).any()


def _by_task(case: Case, regressor: Any, classifier: Any) -> Any:
    return regressor if case.task == "regression" else classifier


def _category_columns(X: Any) -> list[str]:
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


def _with_categories(X: Any, convert: Callable[[pd.Series], Any]) -> Any:
    names = _category_columns(X)
    return X.assign(**{name: convert(X[name]) for name in names}) if names else X


def as_numbers(X: Any) -> Any:
    return np.ascontiguousarray(_with_categories(X, lambda c: c.cat.codes), dtype=np.float32)


def _as_text(X: Any) -> Any:
    return _with_categories(X, lambda c: c.cat.codes.astype(str).astype("category"))


def _large_categories_as_numbers(X: Any) -> Any:
    return _with_categories(X, lambda c: c if len(c.cat.categories) <= BINS else c.cat.codes)


def _hornbeam(case: Case, threads: int, X: Any) -> Any:
    import hornbeam as hb

    return _by_task(case, hb.GradientBoostingRegressor, hb.GradientBoostingClassifier)(
        n_estimators=case.rounds,
        learning_rate=RATE,
        max_depth=case.depth,
        max_bins=BINS,
        l2_regularization=L2,
        min_child_weight=MIN_CHILD_WEIGHT,
        min_samples_leaf=1,
        n_jobs=threads,
    )


def _xgboost(case: Case, threads: int, X: Any) -> Any:
    import xgboost

    return _by_task(case, xgboost.XGBRegressor, xgboost.XGBClassifier)(
        n_estimators=case.rounds,
        learning_rate=RATE,
        max_depth=case.depth,
        max_bin=BINS,
        reg_lambda=L2,
        min_child_weight=MIN_CHILD_WEIGHT,
        enable_categorical=True,
        n_jobs=threads,
    )


def _lightgbm(case: Case, threads: int, X: Any, *, quantized: bool) -> Any:
    import lightgbm

    return _by_task(case, lightgbm.LGBMRegressor, lightgbm.LGBMClassifier)(
        n_estimators=case.rounds,
        learning_rate=RATE,
        max_depth=case.depth,
        num_leaves=2**case.depth,
        max_bin=BINS,
        reg_lambda=L2,
        min_child_weight=MIN_CHILD_WEIGHT,
        min_child_samples=1,
        use_quantized_grad=quantized,
        n_jobs=threads,
        verbose=-1,
    )


def _catboost(case: Case, threads: int, X: Any) -> Any:
    import catboost

    return _by_task(case, catboost.CatBoostRegressor, catboost.CatBoostClassifier)(
        iterations=case.rounds,
        learning_rate=RATE,
        depth=case.depth,
        border_count=BINS - 1,
        l2_leaf_reg=L2,
        bootstrap_type="No",
        boosting_type="Plain",
        random_strength=0,
        leaf_estimation_iterations=1,
        max_ctr_complexity=1,
        cat_features=_category_columns(X),
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
    )


def _bonsai(case: Case, threads: int, X: Any) -> Any:
    import bonsai

    return _by_task(case, bonsai.BonsaiRegressor, bonsai.BonsaiClassifier)(
        n_iters=case.rounds,
        learning_rate=RATE,
        max_depth=case.depth,
        max_leaves=2**case.depth,
        grower="depthwise",
        max_bin=BINS,
        n_threads=threads,
        params={
            "tree.lambda_l2": L2,
            "tree.min_child_hess": MIN_CHILD_WEIGHT,
            "tree.min_data_in_leaf": 1,
        },
    )


def _scikit_learn(case: Case, threads: int, X: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads, user_api="openmp")
    return _by_task(case, HistGradientBoostingRegressor, HistGradientBoostingClassifier)(
        max_iter=case.rounds,
        learning_rate=RATE,
        max_depth=case.depth,
        max_leaf_nodes=None,
        max_bins=BINS,
        l2_regularization=L2,
        min_samples_leaf=1,
        early_stopping=False,
    )


def _onedal(case: Case, threads: int, X: Any) -> Any:
    import daal4py
    from daal4py.sklearn.ensemble import GBTDAALClassifier, GBTDAALRegressor

    daal4py.daalinit(threads)
    return _by_task(case, GBTDAALRegressor, GBTDAALClassifier)(
        max_iterations=case.rounds,
        shrinkage=RATE,
        max_tree_depth=case.depth,
        max_bins=BINS,
        min_bin_size=1,
        reg_lambda=L2,
        min_observations_in_leaf_node=1,
    )


HORNBEAM = Library("Hornbeam", _hornbeam)
PEERS = (
    Library("bonsai", _bonsai, as_numbers, takes_sparse=False),
    Library("XGBoost", _xgboost),
    Library("LightGBM", partial(_lightgbm, quantized=False)),
    Library("LightGBM quantized", partial(_lightgbm, quantized=True)),
    Library("CatBoost", _catboost, _as_text),
    Library("oneDAL", _onedal, as_numbers, takes_sparse=False, takes_missing_values=False),
    Library("scikit-learn", _scikit_learn, _large_categories_as_numbers, takes_sparse=False),
)
