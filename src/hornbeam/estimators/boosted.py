"""What boosters share: from the arguments of `fit` to a job, and from its result to attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hornbeam.core import workers
from hornbeam.data import targets
from hornbeam.data.edges import MAX_BINS
from hornbeam.data.inference import name_columns
from hornbeam.data.table import as_table
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator
from hornbeam.estimators.log_odds import output_count
from hornbeam.estimators.sources import with_offset
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners.boosting.empty_columns import fit_without_empty_columns
from hornbeam.learners.boosting.job import Job, Rows
from hornbeam.learners.boosting.train import Fitted, fit_booster
from hornbeam.learners.objectives.objective import Objective, Outcomes
from hornbeam.learners.validation.row_records import rows_to_record
from hornbeam.trees.histogram.workspace import MAX_LEAVES

CHOICES = p.COMMON | {
    "method": (p.named("newton", "gradient"),),
    "n_estimators": (p.named("auto"), p.whole(1)),
    "learning_rate": (p.NOTHING, p.POSITIVE),
    "max_depth": (p.named("auto"), p.NOTHING, p.whole(1)),
    "max_leaf_nodes": (p.NOTHING, p.whole(2, MAX_LEAVES)),
    "min_samples_leaf": (p.whole(1), p.PROPER_SHARE),
    "min_child_weight": (p.NOT_NEGATIVE,),
    "l2_regularization": (p.NOTHING, p.NOT_NEGATIVE),
    "l1_regularization": (p.NOT_NEGATIVE,),
    "min_split_gain": (p.NOT_NEGATIVE,),
    "subsample": (p.NOTHING, p.SHARE),
    "max_features": (p.named("auto"), *p.MAX_FEATURES),
    "max_bins": (p.NOTHING, p.whole(2, MAX_BINS)),
    "splitter": (p.NOTHING, p.named("best", "random")),
    "symmetric_trees": (p.NOTHING, p.FLAG),
    "vector_leaves": (p.NOTHING, p.FLAG),
    "category_statistics": (p.NOTHING, p.FLAG),
    "linear_columns": (p.NOTHING, p.FLAG),
    "interaction_cst": (p.NOTHING, p.named("pairwise", "no_interactions"), p.LIST),
    "validation_fraction": (p.NOTHING, p.PROPER_SHARE),
    "n_iter_no_change": (p.NOTHING, p.whole(1)),
    "tol": (p.NOT_NEGATIVE,),
    "warm_start": (p.FLAG,),
    "callbacks": (
        p.NOTHING,
        p.FUNCTION,
        p.Choice(
            "a list of them", lambda value: p.LIST.accepts(value) and all(map(callable, value))
        ),
    ),
    "device": (p.named("cpu", "cuda"),),
}


class Given(NamedTuple):
    """The arguments of `fit` for one set of rows, as the user passed them."""

    X: Any = None
    y: Any = None
    weights: Any = None
    offset: Any = None
    groups: Any = None


class Boosting(TreeEstimator):
    _choices: ClassVar[dict[str, tuple[p.Choice, ...]]]
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "train_score_",
        "validation_score_",
        "stopped_early_",
        "learning_rate_",
        "_seed",
        "_before_balancing",
    )
    # With scikit-learn's metadata routing, these need no `set_fit_request`: to leave one out would
    # give a wrong model or score.
    __metadata_request__fit: ClassVar = {"groups": True, "time": True, "offset": True}
    __metadata_request__score: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    loss: Any
    device: str
    warm_start: bool
    random_state: Any
    train_score_: Array
    validation_score_: Array
    learning_rate_: float
    _seed: int
    _before_balancing: tuple[float, int] | None = None
    """Under a log link: the constant before it was moved to give the total of so many rows."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and gaps.

        `X_val` and `y_val` are rows for early stopping to watch. Without them it holds out rows of
        X: the latest by `time`, and whole `groups`. `offset` is added to the raw prediction.
        `checkpoint` is a file from which the same call goes on if this one is stopped.
        """
        return self._fit(
            Given(X, y, sample_weight, offset, groups),
            Given(X_val, y_val, sample_weight_val, offset_val, None),
            time,
            checkpoint,
        )

    def _fit(self, given: Given, watched: Given, time: Any, checkpoint: Any) -> Self:
        fit: Callable[[Job], Fitted] = fit_booster
        if self.device == "cuda":
            from hornbeam.learners.boosting import device  # It would slow every start.

            given, watched = (Given(*device.adopt(*own)) for own in (given, watched))
            fit = device.fit_on_device
        job, classes = self._job(given, watched, time)
        table, is_warm = job.training.table, job.earlier is not None
        n_rows, recorded = workers.count(job.training.used), rows_to_record(job.training.used)
        with open_checkpoint(checkpoint) as job.journal:
            fitted = fit_without_empty_columns(fit, job)
        model, history, self.stopped_early_, self.learning_rate_, first_base = fitted
        if job.may_balance:
            self._before_balancing = (first_base, n_rows) if model.link == "log" else None
        losses = [step.validation_loss for step in history if step.validation_loss is not None]
        earlier: Any = (self.train_score_, self.validation_score_) if is_warm else ([], [])
        self.train_score_ = np.append(earlier[0], [step.train_loss for step in history])
        self.validation_score_, self._seed = np.append(earlier[1], losses), job.seed
        if classes is not None:
            self.classes_ = classes
        self._adopt_fitted(model, table, is_warm)
        self._record_rows(table, recorded, is_warm)
        return self

    def _job(self, given: Given, watched: Given, time: Any) -> tuple[Job, Array | None]:
        """The checked arguments, and the classes if there are any."""
        p.check_parameters(self, self._choices)
        if (watched.X is None) != (watched.y is None):
            raise ValueError("X_val and y_val go together: pass both or neither.")
        if (watched.offset is not None) != (given.offset is not None and watched.X is not None):
            raise ValueError("Pass offset_val if, and only if, you pass both offset and X_val.")
        table, is_warm = as_table(given.X), self.warm_start and hasattr(self, "model_")
        name_columns(table)
        classes = getattr(self, "classes_", None) if is_warm else None
        training, classes = self._rows(given._replace(X=table), classes, "")
        n_outputs, validation = self._output_count(training.outcomes.y, classes), None
        if is_warm and n_outputs != self.model_.n_outputs:
            raise ValueError(
                f"A warm start must keep the model's {self.model_.n_outputs} outputs, but this fit "
                f"has {n_outputs}. Set warm_start=False."
            )
        if watched.X is not None:
            validation, _ = self._rows(watched, classes, "_val")
            if validation.outcomes.y.shape[1:] != training.outcomes.y.shape[1:]:
                raise ValueError("y_val must have as many columns as y.")
        groups = training.outcomes.queries
        if groups is None and given.groups is not None:
            groups = targets.read_groups(given.groups, table.n_rows)
        job = Job(
            settings=self,
            training=training,
            validation=validation,
            groups=groups,
            times=None if time is None else targets.read_times(time, table.n_rows),
            n_outputs=n_outputs,
            make_objective=self._objective(classes),
            earlier=self.model_ if is_warm else None,
            seed=self._seed if is_warm else p.resolve_seed(self.random_state),
            earlier_rate=self.learning_rate_ if is_warm else None,
        )
        if job.earlier is not None and job.earlier.link == "log":
            # A few new rows must not set the level of the whole model.
            base, n_rows = self._before_balancing or (0.0, math.inf)
            job.may_balance = workers.count(training.used) >= n_rows
            if job.may_balance:
                job.earlier = replace(job.earlier, base=np.array([base], np.float64))
        return job, classes

    def _rows(self, given: Given, classes: Array | None, suffix: str) -> tuple[Rows, Array | None]:
        table = as_table(given.X)
        if workers.total(table.n_rows) == 0:
            raise ValueError(f"X{suffix} has no rows.")
        weights = targets.read_weights(given.weights, table.n_rows, f"sample_weight{suffix}")
        y, weights, classes = self._read_target(
            given.y, table.n_rows, weights, classes, f"y{suffix}"
        )
        offset = self._read_offset(
            given.offset, table.n_rows, self._output_count(y, classes), f"offset{suffix}"
        )
        queries = self._read_queries(given.groups, y, weights, suffix)
        return Rows.weighted(table, Outcomes(y, weights, offset, queries)), classes

    def _output_count(self, y: Array, classes: Array | None) -> int:
        return y.shape[1] if y.ndim == 2 else output_count(classes)

    def _read_offset(self, offset: Any, n_rows: int, n_outputs: int, subject: str) -> Array | None:
        return targets.read_offset(offset, n_rows, n_outputs, subject)

    def _read_queries(
        self, groups: Any, y: Array, weights: Array | None, suffix: str
    ) -> Array | None:
        return None

    def _read_target(
        self, y: Any, n_rows: int, weights: Array | None, classes: Array | None, subject: str
    ) -> tuple[Array, Array | None, Array | None]:
        raise NotImplementedError

    def _objective(self, classes: Array | None) -> Callable[..., Objective]:
        raise NotImplementedError

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        return self.model_.n_trees // self.n_trees_per_iteration_

    @property
    def n_trees_per_iteration_(self) -> int:
        return self.model_.n_outputs // self.model_.width

    def _raw(self, X: Any, offset: Any) -> Array:
        if offset is not None or "origin_" in self.__dict__:
            X, offset = with_offset(self, X, offset)
        if self.device != "cuda" or not is_on_device(X):
            return super()._raw(X, offset)
        from hornbeam.learners.boosting import device

        table, offset = device.adopt(X, offset)
        return device.raw_of(self._fitted_model(), table, self._offset(offset, table.n_rows))

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        X, offset = with_offset(self, X, offset)
        features = self._features(X)
        offset = self._offset(offset, features.n_rows)
        return self._predictor.staged(features, offset, self.n_trees_per_iteration_, self.n_jobs)

    def _leaves_by_round(self, X: Any) -> Array:
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _parameters_to_save(self) -> dict[str, Any]:
        """Functions stay behind; the model predicts without them."""
        parameters = super()._parameters_to_save() | {"callbacks": None}
        return parameters | {"loss": "custom"} if callable(self.loss) else parameters
