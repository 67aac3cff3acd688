"""Bagging of any estimator. The parameters are described in docs/api.md."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import thread_count
from hornbeam.data.targets import one_a_row
from hornbeam.estimators import parameters as p
from hornbeam.estimators.bagged import BAG_CHOICES, Bagged, BaggedClassifying, BaggedRegressing
from hornbeam.estimators.members import ESTIMATOR, take
from hornbeam.jit import Array
from hornbeam.learners.cart import Examples
from hornbeam.learners.forest.bags import Bags
from hornbeam.learners.forest.collector import Run
from hornbeam.learners.forest.records import row_bags

_CHOICES = BAG_CHOICES | {
    "estimator": ESTIMATOR,
    "max_features": (p.whole(1), p.SHARE),
    "bootstrap_features": (p.FLAG,),
}


class Bagging(Bagged):
    estimator: Any
    max_features: Any
    bootstrap_features: bool

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        p.check_parameters(self, _CHOICES)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_parameters: Any) -> Self:
        """Fit each member to drawn rows. Another library's estimator gets `fit_parameters` too."""
        if getattr(y, "shape", ())[1:] == (1,):
            y = one_a_row(y, len(y), "y")
        return self._fit(X, y, sample_weight, fit_parameters, Run())

    def _column_bags(self, seed: int, n_columns: int) -> Bags:
        count = self.max_features
        count = int(count) if isinstance(count, Integral) else max(int(count * n_columns), 1)
        if count > n_columns:
            raise ValueError(f"max_features is {count}, but X has only {n_columns} columns.")
        return Bags(seed, int(Purpose.COLUMNS), n_columns, count, bool(self.bootstrap_features))

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each member drew."""
        check_is_fitted(self)
        return [
            Bags(*fit["columns"]).items(member) for fit in self._fits for member in fit["members"]
        ]

    def _fit_guests(
        self,
        template: Any,
        X: Any,
        examples: Examples,
        fit: dict[str, Any],
        parameters: dict[str, Any],
    ) -> list[Any]:
        if self._is_classifier and len(examples.y) > 1:
            raise ValueError(f"Bagging of {type(template).__name__} takes one output.")
        takes_weights = has_fit_parameter(template, "sample_weight")
        if examples.weights is not None and not takes_weights:
            raise ValueError(f"{type(template).__name__} does not take sample_weight.")
        bags, column_bags, y = row_bags(fit), Bags(*fit["columns"]), examples.y
        n_rows = examples.table.n_rows

        def job(member: int) -> Any:
            counts = bags.counts(member)
            drawn = np.flatnonzero(counts) if takes_weights else bags.items(member)
            rows = examples.rows[drawn]
            own = {
                name: take(value, rows) if np.shape(value)[:1] == (n_rows,) else value
                for name, value in parameters.items()
            }
            if takes_weights:
                own["sample_weight"] = (examples.weights_or_ones * counts)[drawn]
            guest = self._new_guest(template, member_key(bags.seed, Purpose.MEMBER, member))
            targets = y[0, drawn] if len(y) == 1 else y[:, drawn].T
            return delayed(guest.fit)(take(X, rows, column_bags.items(member)), targets, **own)

        n_threads = thread_count(self.n_jobs, len(fit["members"]))
        return list(Parallel(n_threads, prefer="threads")(map(job, fit["members"])))

    def _each_guest(self, X: Any) -> Iterator[tuple[Any, Any]]:
        table = self._guest_table(X)
        for guest, columns in zip(self._guests, self.estimators_features_, strict=True):
            yield guest, take(table, None, columns)

    def _guest_outputs(self, X: Any) -> Iterator[Array]:
        for guest, table in self._each_guest(X):
            if not self._is_classifier:
                yield np.asarray(guest.predict(table), np.float64).reshape(-1, self.n_outputs_)
            elif hasattr(guest, "predict_proba"):
                own = guest.predict_proba(table)
                shares = np.zeros((len(own), self._class_counts[0]))
                shares[:, guest.classes_] = own  # Its rows may have lacked a class.
                yield shares
            else:
                yield (guest.predict(table)[:, None] == np.arange(self._class_counts[0])) * 1.0


class BaggingClassifier(BaggedClassifying, Bagging):
    """The mean class shares of estimators that were each fitted to rows drawn at random."""

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(
            np.mean([guest.decision_function(own) for guest, own in self._each_guest(X)], axis=0)
        )


class BaggingRegressor(BaggedRegressing, Bagging):
    """The mean prediction of estimators that were each fitted to rows drawn at random."""
