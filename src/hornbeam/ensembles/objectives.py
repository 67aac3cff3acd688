"""A loss as boosting uses it: its best constant, its derivatives and its search for leaves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hornbeam.backends.cpu.gradients import (
    MOMENT_DIGITS,
    MOMENTS,
    SHAPE,
    Derivatives,
    Rule,
    derive_all,
    one_output,
)
from hornbeam.backends.cpu.shards import BLOCK, block_count, deal, padded
from hornbeam.backends.cpu.slopes import Slopes, slopes_of
from hornbeam.core import peers, sums
from hornbeam.core.model import Link
from hornbeam.ensembles.line_search import Line, search_leaves
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.team import Team

_LOG_ODDS_STRIDE, _LOG_ODDS_LIMIT = 2.0, 10.0
_PASSES_OVER_OUTPUTS = 8
_ABSENT_CLASS_SHARE = 1e-3
"""Of the rarest class's, for one whose rows are all held out or have no weight."""


@dataclass(frozen=True)
class Outcomes:
    """What some rows are scored against."""

    y: Array
    """float64 amounts or grades, or int16 class numbers. Several amounts are rows × outputs."""
    weights: Array | None
    offset: Array | None
    queries: Array | None = None
    """For a ranker, each row's query as a number."""

    def take(self, rows: Array) -> Outcomes:
        if len(rows) == len(self.y):
            return self
        parts = self.weights, self.offset, self.queries
        return Outcomes(self.y[rows], *(part if part is None else part[rows] for part in parts))

    def in_whole_blocks(self) -> Outcomes:
        parts = self.y, self.weights, self.offset, self.queries
        moved: Any = (own if own is None else peers.in_whole_blocks(own, BLOCK) for own in parts)
        return Outcomes(*moved)


def _whole_vectors(values: Array | None, dtype: Any) -> Array:
    if values is None or values.dtype != dtype:
        return np.empty(0, dtype)
    result = np.zeros((*values.shape[1:], padded(len(values))), dtype)
    result[..., : len(values)] = values.T
    return result.ravel()


class Objective:
    """One loss on one set of rows, with those rows' raw predictions."""

    name: ClassVar[str]
    """The value of an estimator's `loss`."""
    parameter_name: ClassVar[str | None] = None
    """The estimator's parameter that the rule is given."""
    rule: Rule
    link: Link
    may_lose_rows = False
    """Whether one row's gradient may dwarf the others', which would then round to nothing."""
    always_searches = False
    """Whether leaves come from a line search even under Newton's method."""
    has_unit_hessians = False

    @classmethod
    def maker(cls, settings: Any) -> Callable[[Team, Outcomes, int], Objective]:
        """`settings` has the estimator's parameters."""
        name = cls.parameter_name
        return cls if name is None else partial(cls, parameter=getattr(settings, name))

    def __init__(
        self, team: Team, outcomes: Outcomes, n_outputs: int, parameter: Any = 0.0
    ) -> None:
        self.parameter = parameter
        n_rows, stride = len(outcomes.y), padded(len(outcomes.y))
        self.team, self.offset, self.n_outputs = team, outcomes.offset, n_outputs
        self.rows = rows = Derivatives(
            n_rows=n_rows,
            n_outputs=n_outputs,
            shards=deal(n_rows, team.size),
            stride=stride,
            n_blocks=block_count(n_rows),
            shape=np.array([(1.0, 0.0, 0)], SHAPE),
            parameters=np.full(n_outputs, parameter, np.float64),
            targets=_whole_vectors(outcomes.y, np.float64),
            labels=_whole_vectors(outcomes.y, np.int16),
            weights=_whole_vectors(outcomes.weights, np.float64),
            raw=aligned_empty(n_outputs * stride, np.float64),
            pairs=aligned_empty(n_outputs * stride, np.int64),
            moments=np.zeros(n_outputs * block_count(n_rows), MOMENTS),
            peers=peers.across(),
            first_row=peers.first(outcomes.y),
            n_all_rows=peers.count(outcomes.y),
            digits=np.empty(n_outputs * MOMENT_DIGITS, np.int64),
            totals=np.zeros(n_outputs, MOMENTS),
        )
        rows.raw[:] = 0
        self.raw = rows.raw.reshape(n_outputs, stride)[:, :n_rows]
        y = rows.targets if len(rows.targets) else rows.labels
        self.y = y[:n_rows] if outcomes.y.ndim == 1 else y.reshape(-1, stride)[:, :n_rows].T
        self.weights = rows.weights[:n_rows] if len(rows.weights) else None
        self.total_weight = rows.n_all_rows if self.weights is None else sums.total(self.weights)
        self.unit = self.gradient_unit = 1.0
        self._trial: Derivatives | None = None

    def best_constant(self) -> Array:
        shares = sums.weight_by_group(self.y, self.weights, max(self.n_outputs, 2))
        shares = shares / self.total_weight
        logs = np.log(np.where(shares > 0, shares, shares[shares > 0].min() * _ABSENT_CLASS_SHARE))
        base = logs - logs.mean() if self.link == "softmax" else np.diff(logs)
        base = base / 2 if self.link == "half-logit" else base
        if self.offset is None:
            return base
        return self._refine(base - [sums.mean(own) for own in self.offset.T])

    def _refine(self, base: Array) -> Array:
        one_leaf = np.zeros(self.rows.n_rows, np.int64)
        for _ in range(_PASSES_OVER_OUTPUTS if len(base) > 1 else 1):
            self.start_from(base)
            lines = self.lines()
            steps = [search_leaves(lines(k), one_leaf, np.zeros(1))[0] for k in range(len(base))]
            base = base + np.array(steps) * self.damping
        return base

    @property
    def _weights_or_one(self) -> Array | float:
        return 1.0 if self.weights is None else self.weights

    @property
    def damping(self) -> float:
        """Steps that are each best alone overshoot when all classes take theirs (Friedman 2001)."""
        return (self.n_outputs - 1) / self.n_outputs if self.link == "softmax" else 1.0

    def start_from(self, base: Array) -> None:
        self.raw[:] = base[:, None]
        if self.offset is not None:
            self.raw += self.offset.T

    def choose_unit(self) -> None:
        """Called when the raw predictions are the model's constant."""

    def adopt_unit(self, training: Objective) -> None:
        self.unit, self.gradient_unit = training.unit, training.gradient_unit
        self.rows.shape[0] = training.rows.shape[0]
        self.rows.parameters[:] = training.rows.parameters

    def derive(self) -> float:
        """Write every row's derivatives; return the mean loss."""
        return derive_all(self.team, self.rule.derive_shard, self.rows) / self.total_weight

    def resume_from(self, loss: float) -> None:
        """Called when the raw predictions have jumped to where the loss was this."""

    def adapt(self) -> None:
        """Called on the training rows before each `derive`."""

    def in_own_units(self, loss: float) -> float:
        return loss * self.unit * self.gradient_unit

    def lines(self) -> Callable[[int], Line]:
        """For each output, the loss along it from the present raw predictions."""
        return lambda output: self._line(self.rule, self.raw[output], self.y, output)

    def _line(self, rule: Rule, start: Array, y: Array, output: int) -> Line:
        rows = self.rows
        if self._trial is None:
            shape, labels = rows.shape.copy(), rows.labels.copy()
            self._trial = replace(
                one_output(rows), shape=shape, parameters=np.zeros(1), labels=labels
            )
        trial = self._trial
        trial.shape[0], trial.parameters[0] = rows.shape[0], rows.parameters[output]
        trial.shape["unit_hessians"] = False
        if len(trial.labels):
            trial.labels[: len(y)] = y
        slopes = partial(slopes_of, self.team, rule, trial, start, self.gradient_unit)
        return self._bounded(slopes)._replace(output=output)

    def _bounded(self, slopes: Callable[[Array, int], Slopes]) -> Line:
        if self.link in ("identity", "sorted"):
            return Line(slopes, self.unit, np.inf)
        return Line(slopes, _LOG_ODDS_STRIDE, _LOG_ODDS_LIMIT)

    def best_leaves(self, line: Line, leaves: Array, n_leaves: int, l1: float, l2: float) -> Array:
        return search_leaves(line, leaves, np.zeros(n_leaves), l1, l2) * self.damping
