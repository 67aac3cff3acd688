"""Rows whose target is known, paired with a model's predictions for them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from hornbeam.data.targets import read_groups, read_numbers
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_predicts_y
from hornbeam.diagnostics.row_errors import pinball_losses
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.targets import number_labels
from hornbeam.estimators.imported import ImportedRegressor
from hornbeam.estimators.ranker import GradientBoostingRanker
from hornbeam.jit import Array
from hornbeam.learners.averaging import Members, final_means
from hornbeam.learners.tasks.ranking import require_grades


@dataclass(frozen=True, kw_only=True)
class Judged(ModelRows):
    """A model with rows to evaluate it on, from `judge`. It predicts once, when first asked."""

    y: Array
    """The regression target, or positions in `labels`."""
    queries: Array | None = None
    held_out: Array | None = None
    """Out-of-fold or out-of-bag predictions, to use because the model has seen these rows."""
    positive_in_rows: int | None = None
    """If the model does not know its positive class: the one that all the given rows suggest."""

    _by_row: ClassVar = (*ModelRows._by_row, "y", "queries", "held_out")

    @property
    def task(self) -> Any:
        """The model's, with the positive class of these rows if it knows none."""
        task = self.model.fitted_.task
        if self.positive_in_rows is None or task.knows_positive:
            return task
        return task.with_positive(self.positive_in_rows)

    @property
    def positive(self) -> int:
        """Of two classes, the position of the positive one."""
        return int(getattr(self.task, "positive", 1))

    @property
    def kind(self) -> Literal["classes", "regression", "quantiles", "ranking"]:
        if self.labels is not None:
            return "classes"
        if self.queries is not None or hasattr(self.model, "ndcg_at"):
            return "ranking"
        return "regression" if getattr(self.model, "quantiles_", None) is None else "quantiles"

    @cached_property
    def predicted(self) -> Array:
        """One prediction for each row, or else rows × class probabilities or several quantiles."""
        if self.held_out is not None:
            return self.held_out
        method = self.model.predict if self.labels is None else self.model.predict_proba
        return np.asarray(method(self.inputs.X, **self.options), np.float64)

    @cached_property
    def answers(self) -> Array:
        """The predicted class or number. Of several quantiles, the one nearest to the median."""
        if self.labels is not None:
            return np.asarray(self.model.fitted_.task.predicted_numbers(self.predicted))
        if self.predicted.ndim == 1:
            return self.predicted
        return self.predicted[:, np.abs(self.model.quantiles_ - 0.5).argmin()]

    @property
    def has_both_classes(self) -> bool:
        """Whether the model has two classes, and the rows have both."""
        is_binary = self.labels is not None and len(self.model.classes_) == 2
        return is_binary and bool(np.bincount(self.y, minlength=2)[:2].all())

    @property
    def error_name(self) -> str:
        """What the mean of `errors` is."""
        names = {"classes": "error rate", "quantiles": "pinball loss"}
        return names.get(self.kind, "mean absolute error")

    @cached_property
    def errors(self) -> Array:
        """The size of each row's error; for classes, 1 or 0."""
        if self.kind == "ranking":
            raise ValueError("A ranker's scores only order rows, so a single row has no error.")
        if self.kind == "quantiles":
            each = self.predicted.reshape(len(self), -1)
            return pinball_losses(each, self.y, self.model.quantiles_)
        if self.labels is None:
            return np.asarray(np.abs(self.y - self.answers))
        return np.asarray(self.y != self.answers, np.float64)

    def take(self, rows: Array) -> Judged:
        taken = super().take(rows)
        if "predicted" in vars(self):
            vars(taken)["predicted"] = self.predicted[rows]
        return taken

    def with_held_out(self) -> Judged | None:
        """These training rows, each predicted by members that never saw it, if there are any."""
        if len(getattr(self.model, "oof_prediction_", ())) == self.n_given:
            predicted = np.asarray(self.model.oof_prediction_, np.float64)[self.rows]
        elif self.leaves_rows_out:
            predicted = final_means(self.out_of_bag())[0]
            predicted = predicted[:, 0] if self.labels is None else predicted
        else:
            return None
        known = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
        return replace(self, held_out=predicted).take(known) if len(known) else None

    @property
    def leaves_rows_out(self) -> bool:
        """Whether the model's members each left out some rows of a table this long."""
        draws = next(bags.counts()) if (bags := self.model.fitted_.draws) else np.ones(0)
        return len(draws) == self.n_given and not draws[self.rows].all()

    def out_of_bag(self) -> Members:
        """Each member's outputs, and whether it left each of these training rows out."""

        def of_rows(draws: Array) -> Array:
            if len(draws) != self.n_given:
                raise ValueError(
                    "Out-of-bag estimates need the table that every member was fitted on, which "
                    f"has {len(draws):,} rows, not {self.n_given:,}."
                )
            return np.asarray(draws[self.rows])

        members, bags = self.model.member_outputs(self.inputs.X), self.model.fitted_.draws
        return iter(bags.out_of_bag(members, map(of_rows, bags.counts())))

    def sample(self, most: int) -> Judged:
        """At most so many rows, drawn singly or as whole queries."""
        if len(self) <= most or self.queries is None:
            return super().sample(most)
        sizes = np.bincount(self.queries)
        order = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
        count = max(int(np.searchsorted(np.cumsum(sizes[order]), most, "right")), 1)
        return self.take(np.flatnonzero(np.isin(self.queries, order[:count])))


@documented("rows = hb.diagnostics.judge(classifier, X_test, y_test)")
def judge(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
) -> Judged:
    """Pair a model with held-out rows. A label that the model never saw counts as an error.

    As in `fit`, `y`, `sample_weight`, `offset` and `groups` may be the names of columns of `X`.
    """
    require_predicts_y(model)
    X, y, sample_weight, offset, groups = named_columns(
        model, X, y=y, sample_weight=sample_weight, offset=offset, groups=groups
    )
    if (n_targets := model.fitted_.task.n_targets) > 1:
        raise ValueError(
            f"This {type(model).__name__} predicts {n_targets} targets, and only a model of one "
            "output can be judged. Fit a model for each target."
        )
    rows, classes = read_rows(model, X, sample_weight, offset), getattr(model, "classes_", None)
    if y is None:
        raise ValueError("y is None. Pass the true outcome of each row of X.")
    weights = rows.weights
    if classes is None:
        truth, labels = read_numbers(y, len(rows), "y", weights > 0), None
    else:
        truth, labels = number_labels(y, weights > 0, classes)
    queries = None if groups is None else _read_queries(model, groups, truth, weights)
    judged = Judged(**vars(replace(rows, labels=labels)), y=truth, queries=queries).with_weight()
    return replace(judged, positive_in_rows=_positive_in_rows(model.fitted_.task, judged.y))


def _positive_in_rows(task: Any, y: Array) -> int | None:
    """As `fit` and `tune_threshold` would choose it."""
    if not task.has_two_classes or task.knows_positive or not len(known := y[y < 2]):
        return None
    return int(task.read(task.classes[0][known], len(known), None)[0].positive)


def _read_queries(model: Any, groups: Any, grades: Array, weights: Array) -> Array:
    if not isinstance(model, GradientBoostingRanker | ImportedRegressor):
        raise ValueError(f"groups is for a ranker, and {type(model).__name__} is not one.")
    require_grades(grades, weights, "y")
    return read_groups(groups, len(grades))


def require_judged(judged: Any, diagnostic: str) -> None:
    if not isinstance(judged, Judged):
        raise TypeError(
            f"{diagnostic} takes a model together with rows, not {type(judged).__name__}. "
            "Pass hornbeam.diagnostics.judge(model, X, y)."
        )
