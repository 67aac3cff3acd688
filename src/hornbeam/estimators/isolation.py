"""Isolation forests, which find the rows that are unlike the others."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin

from hornbeam.data.inference import name_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.fitted import FittedModel
from hornbeam.formats.importers.result import Imported
from hornbeam.jit import Array
from hornbeam.learners.dataset import Dataset, read_dataset
from hornbeam.learners.forest.bags import count_of
from hornbeam.learners.isolation import IsolationConfig, train_isolation_forest
from hornbeam.learners.tasks.anomaly import Anomaly
from hornbeam.learners.validation.row_records import record_rows

_USUAL_SAMPLE = 256
_MOST_FLAGGED = 0.05
"""Categories and dates are spread evenly, which can lift most rows' scores above 0.5."""
_UP_TO_HALF = p.Choice(
    "a fraction above 0, up to 0.5", lambda value: p.FRACTION.accepts(value) and value <= 0.5
)


@with_parameters
class IsolationForest(TreeEstimator, OutlierMixin, BaseEstimator):
    """Scores each row by how few random splits set it apart: see [Anomalies](anomalies.md).

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_samples : int, float or "auto"
        The rows that each tree draws: a count or a fraction. `"auto"` is 256, or all if there are
        fewer.
    contamination : float or "auto"
        The fraction of the training rows that `predict` is to call anomalies. With `"auto"`, it
        calls a row an anomaly if its score is above 0.5. On a table with categories or dates, that
        threshold is raised if it would flag over 5% of the training rows.
    max_features : int or float
        The columns that each tree draws: a count or a fraction.
    bootstrap : bool
        Whether rows are drawn with replacement.
    warm_start : bool
        Whether `fit` adds trees to the fitted forest, up to `n_estimators`.

    Attributes
    ----------
    max_samples_ : int
        The number of rows that each tree drew.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, _, _ = hb.datasets.moons(200)
    >>> hb.IsolationForest(contamination=0.05).fit(X).predict([[0.0, 1.0], [9.0, 9.0]])
    array([ 1, -1])
    """

    n_estimators: int = 100
    max_samples: float | str = "auto"
    contamination: float | str = "auto"
    max_features: float = 1.0
    bootstrap: bool = False
    warm_start: bool = False
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]

    _task = Anomaly
    _choices: ClassVar = p.COMMON | {
        "n_estimators": (p.whole(1),),
        "max_samples": (p.named("auto"), p.whole(1), p.FRACTION),
        "contamination": (p.named("auto"), _UP_TO_HALF),
        "max_features": (p.whole(1), p.FRACTION),
        "bootstrap": (p.FLAG,),
        "warm_start": (p.FLAG,),
    }
    _lacks = STAGED | {"score", "feature_importances_", "explain_words", "text_features_"}
    _saved: ClassVar = {"max_samples": "max_samples_", "seed": "_seed"}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and missing values.

        Parameters
        ----------
        y : None
            Not used. If it is a column's name, that column is left out.
        sample_weight : array-like or str
            Rows are drawn in proportion to it.
        """
        p.check_parameters(self, self._choices)
        train, earlier = read_dataset(Anomaly(), X, None, sample_weight), self._earlier_fit()
        table, n_fitted = train.table, earlier.n_members if earlier else 0
        if self.n_estimators < n_fitted:
            raise ValueError(
                f"A warm start keeps the {n_fitted} trees already fitted, so n_estimators must be "
                "at least that. Or set warm_start=False."
            )
        schema = earlier.schema if earlier else name_columns(table)
        if (n_columns := count_of(self.max_features, schema.n_columns)) > schema.n_columns:
            raise ValueError(
                f"max_features is {n_columns}, but X has only {schema.n_columns} columns."
            )
        config = self._config(
            IsolationConfig,
            members=range(n_fitted, self.n_estimators),
            seed=self._seed if earlier else p.resolve_seed(self.random_state),
            n_sampled=self._sample_size(len(train.used)),
            n_columns=n_columns,
            columns=p.column_config(self, schema),
        )
        model = train_isolation_forest(config, train, earlier.model if earlier else None)
        fitted = FittedModel(
            type(self).__name__, Anomaly(), model, (earlier or table).has_text_names
        )
        records = earlier.training_rows if earlier else ()
        fitted.training_rows = record_rows(records, model, table, train.used)
        self._adopt(fitted.with_task(self._task_for(fitted, train)))
        self.max_samples_: int = config.n_sampled
        self._seed: int = config.seed
        return self

    def _sample_size(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(_USUAL_SAMPLE, n_rows)
        if (count := count_of(self.max_samples, n_rows)) > n_rows:
            warnings.warn(
                f"max_samples is {count:,}, but X has only {n_rows:,} rows. Each tree draws that "
                "many.",
                stacklevel=4,
            )
        return min(count, n_rows)

    def _task_for(self, fitted: FittedModel, train: Dataset) -> Anomaly:
        is_auto = isinstance(self.contamination, str)
        if is_auto and not fitted.schema.kinds:
            return Anomaly()
        scores = fitted.response(fitted.raw(train.table, None, self.n_jobs))[:, 0]
        method: Any = "linear" if (weights := train.outcomes.weights) is None else "inverted_cdf"
        fraction = _MOST_FLAGGED if is_auto else float(self.contamination)
        threshold = -float(np.quantile(-scores, fraction, method=method, weights=weights))
        return Anomaly(max(threshold, Anomaly.threshold) if is_auto else threshold)

    @property
    def offset_(self) -> float:
        """The value of `score_samples` below which a row is an anomaly. You can assign another."""
        return -self.fitted_.task.threshold  # type: ignore[attr-defined]

    @offset_.setter
    def offset_(self, offset: float) -> None:
        if not p.between(-1, 0).accepts(offset):
            raise ValueError(f"offset_ must be from -1 to 0, as score_samples is. Got {offset!r}.")
        task: Any = self.fitted_.task
        self.fitted_ = self.fitted_.with_task(replace(task, threshold=-float(offset)))

    def anomaly_score(self, X: Any) -> Array:
        """From 0 to 1, and higher for a stranger row. `explain` divides up its logarithm."""
        return self.fitted_.response(self._raw(X, None))[:, 0]

    def score_samples(self, X: Any) -> Array:
        """Minus the anomaly score, so that lower is stranger."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> Array:  # type: ignore[override]
        """`score_samples` less `offset_`, which is below 0 for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:  # type: ignore[override]
        """−1 for an anomaly, and 1 for any other row."""
        return self.fitted_.task.predictions(self._raw(X, None), "log")

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × trees."""
        return self._leaves(X).astype(np.intp)

    def _check_restored(self) -> None:
        if not type(self._seed) is type(self.max_samples_) is int:
            raise ValueError("its seed or its sample size is wrong")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def isolation_forest_of(imported: Imported) -> IsolationForest:
    """Around another library's trees, with its parameters."""
    model, settings = imported.model, dict(imported.isolation or {})
    offset, n_sampled = settings.pop("offset_"), settings.pop("max_samples_")
    forest, has_names = IsolationForest(**settings), model.schema.names is not None
    forest._adopt(FittedModel(type(forest).__name__, Anomaly(-float(offset)), model, has_names))
    forest.max_samples_, forest._seed = int(n_sampled), 0
    return forest
