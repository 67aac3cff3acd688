"""Bagging and AdaBoost of another library's estimators, which take the user's table as it is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from hornbeam.core.model import Link, Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import thread_count
from hornbeam.data.inference import name_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.table import as_table
from hornbeam.estimators.fitted import FittedModel
from hornbeam.extras import require_extra
from hornbeam.inference.medians import weighted_median
from hornbeam.jit import Array
from hornbeam.learners.adaboost import FitLearner
from hornbeam.learners.cart import CartExamples
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.bags import Bags, resample
from hornbeam.learners.forest.draws import FitRecord, row_bags
from hornbeam.learners.tasks import Classification


class ExternalMembers(FittedModel):
    has_trees = needs_offset = False

    def __init__(
        self, name: str, train: Dataset, members: list[Any], weights: Array | None = None
    ) -> None:
        """With `weights` the members are AdaBoost's, and otherwise a bag's."""
        self.name, self.task, self.members, self._weights = name, train.task, members, weights
        self.schema, self.has_text_names = name_columns(train.table), train.table.has_text_names
        link: Link = "shares" if weights is None else "samme"
        self.link = link if isinstance(train.task, Classification) else "identity"

    @property
    def model(self) -> Model:  # type: ignore[override]
        raise AttributeError(self._refusal("has no trees of its own"))

    def require_trees(self, refusal: str) -> Model:
        raise ValueError(self._refusal(refusal))

    def _refusal(self, what: str) -> str:
        member = type(self.members[0]).__name__
        return f"{self.name} of {member} {what}: its members are not Hornbeam's trees."

    @property
    def n_members(self) -> int:
        return len(self.members)

    def training_columns(self, X: Any) -> Any:
        """X with the columns seen in fit, in their order."""
        return take(X, None, match_columns(as_table(X), self.schema, self.name))

    def members_with_inputs(self, X: Any) -> Iterator[tuple[Any, Any]]:
        X, drawn = self.training_columns(X), self.draws and self.draws.columns()
        for at, member in enumerate(self.members):
            yield member, take(X, None, drawn[at]) if drawn else X

    def member_outputs(self, X: Any, n_jobs: int | None = None) -> Iterator[Array]:
        task = self.task
        for member, inputs in self.members_with_inputs(X):
            if not isinstance(task, Classification):
                dtype = np.float64 if self._weights is None else None
                yield np.asarray(member.predict(inputs), dtype).reshape(-1, task.n_targets)
            elif self.link == "shares" and hasattr(member, "predict_proba"):
                found = member.predict_proba(inputs)
                of_all = np.zeros((len(found), task.class_counts[0]))
                of_all[:, member.classes_] = found  # Its rows may have lacked a class.
                yield of_all
            else:
                labels = np.asarray(member.predict(inputs))
                yield (labels[:, None] == np.arange(task.class_counts[0])) * 1.0

    def raw(self, X: Any, offset: Any = None, n_jobs: int | None = None) -> Array:
        return next(self.staged_raw(X, offset, n_jobs, self.n_members))

    def staged_raw(
        self, X: Any, offset: Any = None, n_jobs: int | None = None, n_rounds: int = 1
    ) -> Iterator[Array]:
        self.read_offset(offset, 0)
        wanted = {*range(n_rounds, self.n_members, n_rounds), self.n_members}
        weights = np.ones(self.n_members) if self._weights is None else self._weights
        if self._weights is not None and self.link == "identity":
            outputs = np.hstack(list(self.member_outputs(X)))
            for count in sorted(wanted):
                yield weighted_median(outputs[:, :count], weights[:count])[:, None]
            return
        total = np.zeros(())
        for count, outputs in enumerate(self.member_outputs(X), 1):
            total = total + weights[count - 1] * outputs
            if count in wanted:
                yield total / weights[:count].sum()

    def mean_importances(self) -> Array:
        if self._weights is None:
            raise AttributeError(self._refusal("has no importances"))
        each = [member.feature_importances_ for member in self.members]
        return np.asarray(np.average(each, axis=0, weights=self._weights))


def fit_bagged_members(
    template: Any,
    X: Any,
    examples: CartExamples,
    record: FitRecord,
    fit_parameters: dict[str, Any],
    n_jobs: int | None,
) -> list[Any]:
    if examples.classes and len(examples.y) > 1:
        raise ValueError(f"Bagging of {type(template).__name__} takes one output.")
    takes_weights = has_fit_parameter(template, "sample_weight")
    if examples.weights is not None and not takes_weights:
        raise ValueError(f"{type(template).__name__} does not take sample_weight.")
    bags, column_bags, y = row_bags(record), Bags(*record["columns"]), examples.y

    def job(number: int) -> Any:
        counts = bags.counts(number)
        drawn = np.flatnonzero(counts) if takes_weights else bags.items(number)
        rows = examples.rows[drawn]
        arguments = {
            name: take(value, rows) if np.shape(value)[:1] == (examples.table.n_rows,) else value
            for name, value in fit_parameters.items()
        }
        if takes_weights:
            arguments["sample_weight"] = (examples.weights_or_ones * counts)[drawn]
        member = _seeded(template, member_key(bags.seed, Purpose.MEMBER, number))
        targets = y[0, drawn] if len(y) == 1 else y[:, drawn].T
        return delayed(member.fit)(take(X, rows, column_bags.items(number)), targets, **arguments)

    n_threads = thread_count(n_jobs, len(record["members"]))
    return list(Parallel(n_threads, prefer="threads")(map(job, record["members"])))


def boosted_member_fitter(template: Any, X: Any, examples: CartExamples, seed: int) -> FitLearner:
    if examples.classes and not has_fit_parameter(template, "sample_weight"):
        raise ValueError(
            f"{type(template).__name__} does not take sample_weight, which AdaBoost needs."
        )
    X, y = take(X, examples.rows), examples.y[0]

    def fit_member(number: int, weights: Array) -> tuple[Any, Array]:
        key = member_key(seed, Purpose.MEMBER, number)
        member = _seeded(template, key)
        if examples.classes:
            member.fit(X, y, sample_weight=weights / weights.sum())
        else:
            rows = np.repeat(np.arange(len(y)), resample(key, weights))
            member.fit(take(X, rows), y[rows])
        return member, np.asarray(member.predict(X))

    return fit_member


def _seeded(template: Any, seed: int) -> Any:
    member = clone(template)
    seeds = [name for name in member.get_params() if name.split("__")[-1] == "random_state"]
    return member.set_params(**dict.fromkeys(seeds, seed % 2**31))


def take(X: Any, rows: Array | None, columns: Array | None = None) -> Any:
    """Part of the user's table, of the same type where that can be sliced."""
    if isinstance(X, dict | list | tuple) and (names := as_table(X).names) is not None:
        require_extra("frames", "An ensemble of other estimators, on named columns,", "pandas")
        import pandas  # Other libraries take named columns only in a frame.

        is_one_row = isinstance(X, dict) and not any(np.ndim(value) for value in X.values())
        X = pandas.DataFrame([X] if is_one_row else X, columns=names)
    every = slice(None)
    if hasattr(X, "iloc"):
        return X.iloc[every if rows is None else rows, every if columns is None else columns]
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame | nw.DataFrame):
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        return frame[
            every if rows is None else rows, every if columns is None else columns
        ].to_native()
    X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)
    X = X if rows is None else X[rows]
    return X if columns is None else X[:, columns]
