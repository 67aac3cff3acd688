"""A loss as boosting uses it: its best constant, its derivatives and its search for leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar

import numpy as np

from hornbeam.core import portable, sums, workers
from hornbeam.core.interrupts import Stoppable, stop_flag
from hornbeam.core.model import Link
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.team import Team
from hornbeam.learners.objectives.leaf_rows import LeafGather, Leaves, new_gathered, one_leaf
from hornbeam.learners.objectives.line_search import SEARCH_STATE, Line, SearchSettings, search_line
from hornbeam.learners.outcomes import Outcomes
from hornbeam.trees.histogram.gradients import (
    MOMENT_DIGITS,
    MOMENTS,
    SHAPE,
    Derivatives,
    Rule,
    derive_all,
)
from hornbeam.trees.shards import assign_shards, block_count, padded

_LOG_ODDS_STRIDE, _LOG_ODDS_LIMIT = 2.0, 10.0
_FOR_REGRESSION = "identity", "sorted"
_PASSES_OVER_OUTPUTS = 8
_ABSENT_CLASS_FRACTION = 1e-3
"""The prior of a class with no training weight, as a fraction of that of the rarest class."""


@dataclass(frozen=True)
class Loss:
    """A kind of objective with its parameter. Calling it gives the objective on some rows."""

    objective: type[Objective]
    parameter: Any = 0.0

    def __call__(self, team: Team, outcomes: Outcomes, n_outputs: int) -> Objective:
        return self.objective(team, outcomes, n_outputs, self.parameter)

    def __repr__(self) -> str:
        """Without a function's address, so that it can be part of a checkpoint's key."""
        return f"{self.objective.__name__}({'...' if callable(self.parameter) else self.parameter})"


def _whole_vectors(values: Array | None, dtype: Any) -> Array:
    if values is None or values.dtype != dtype:
        return np.empty(0, dtype)
    result = np.zeros((*values.shape[1:], padded(len(values))), dtype)
    result[..., : len(values)] = values.T
    return result.ravel()


class Objective:
    """One loss on one set of rows, with those rows' raw predictions."""

    name: ClassVar[str] = ""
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
    def loss(cls, parameters: Mapping[str, Any]) -> Loss:
        """This loss, with its parameter taken from those of an estimator."""
        return Loss(cls, parameters[cls.parameter_name] if cls.parameter_name else 0.0)

    @classmethod
    def check_targets(cls, parameter: Any, outcomes: Outcomes, name: str) -> None:
        """Raise a ValueError if a row with weight lies outside the loss's domain."""

    def __init__(
        self, team: Team, outcomes: Outcomes, n_outputs: int, parameter: Any = 0.0
    ) -> None:
        self.parameter = parameter
        n_rows, stride = len(outcomes.y), padded(len(outcomes.y))
        self.team, self.offset, self.n_outputs = team, outcomes.offset, n_outputs
        self.rows = rows = Derivatives(
            n_rows=n_rows,
            n_outputs=n_outputs,
            shards=assign_shards(n_rows, team.size),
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
            workers=workers.across(),
            first_row=workers.first(outcomes.y),
            n_all_rows=workers.count(outcomes.y),
            digits=np.empty(n_outputs * MOMENT_DIGITS, np.int64),
            totals=np.zeros(n_outputs, MOMENTS),
            # Workers must keep in step.
            stop=stop_flag() if workers.size() == 1 else np.zeros(1, np.int64),
        )
        rows.raw[:] = 0
        self._deriving, self._searching = Stoppable(n_rows * n_outputs), Stoppable(n_rows)
        self.raw = rows.raw.reshape(n_outputs, stride)[:, :n_rows]
        y = rows.targets if len(rows.targets) else rows.labels
        self.y = y[:n_rows] if outcomes.y.ndim == 1 else y.reshape(-1, stride)[:, :n_rows].T
        self.weights = rows.weights[:n_rows] if len(rows.weights) else None
        self.total_weight = rows.n_all_rows if self.weights is None else sums.total(self.weights)
        self.unit = self.gradient_unit = 1.0

    @classmethod
    def chance_gain(cls, loss: float, n_rows: float) -> float:
        """About how much chance can lower the total loss of some rows, whose mean is `loss`."""
        return 1.0

    def best_constant(self) -> Array:
        priors = sums.weight_by_group(self.y, self.weights, max(self.n_outputs, 2))
        priors = priors / self.total_weight
        if_absent = priors[priors > 0].min() * _ABSENT_CLASS_FRACTION
        logs = portable.log(np.where(priors > 0, priors, if_absent))
        base = logs - logs.mean() if self.link == "softmax" else np.diff(logs)
        base = base / 2 if self.link == "half-logit" else base
        if self.offset is None:
            return base
        return self._refine(base - [sums.mean(offsets) for offsets in self.offset.T])

    def _refine(self, base: Array) -> Array:
        leaves = one_leaf(self.rows.n_rows, self.team.size)
        search = self.searcher(leaves, 0.0, 0.0)
        for _ in range(_PASSES_OVER_OUTPUTS if len(base) > 1 else 1):
            self.start_from(base)
            self._total_loss()
            base = base.copy()
            for output in range(len(base)):
                search(output)
                base[output] += leaves.values[0]
        return base

    @property
    def _weights_or_one(self) -> Array | float:
        return 1.0 if self.weights is None else self.weights

    def start_from(self, base: Array) -> None:
        self.raw[:] = base[:, None]
        if self.offset is not None:
            self.raw += self.offset.T

    def choose_unit(self) -> None:
        """Set `unit`. It is called when the raw predictions are the model's intercept."""

    def adopt_unit(self, training: Objective) -> None:
        self.unit, self.gradient_unit = training.unit, training.gradient_unit
        self.rows.shape[0] = training.rows.shape[0]
        self.rows.parameters[:] = training.rows.parameters

    def derive(self) -> float:
        """Write every row's derivatives; return the mean loss."""
        return self.mean_loss(self._total_loss())

    def _total_loss(self) -> float:
        return self._deriving.run(derive_all, self.team, self.rule.derive_shard, self.rows)

    def mean_loss(self, total: float) -> float:
        """From the weighted sum of the rule's values."""
        return total / self.total_weight

    def resume_from(self, loss: float) -> None:
        """Called when a checkpoint has restored the raw predictions, at which the loss was this."""

    def adapt(self) -> None:
        """Update the loss's parameter. It is called on the training rows before each `derive`."""

    def in_target_units(self, loss: float) -> float:
        return loss * self.unit * self.gradient_unit

    def searcher(self, leaves: Leaves, l1: float, l2: float) -> Callable[[int], None]:
        """A function that gives `leaves` their best values along one output.

        Each round calls it for all outputs in order, and all start from where the first did.
        """
        lines = self._lines(self.rule, self._gathers(leaves, self.raw, [1]), l1, l2)
        return lambda output: self._search(lines[output])

    def _gathers(self, leaves: Leaves, raw: Array, labels: Iterable[int]) -> list[LeafGather]:
        gathered, outputs = new_gathered(self.rows), zip(raw, cycle(labels))
        return [LeafGather(self.rows, leaves, *output, gathered) for output in outputs]

    def _lines(self, rule: Rule, gathers: list[LeafGather], l1: float, l2: float) -> list[Line]:
        leaves = gathers[0].leaves
        settings = self._search_settings(leaves, l1, l2)
        buffer = np.zeros(3 * len(leaves.firsts), np.int64)
        return [
            Line(gather, output, rule.add_slopes, settings, self.total_weight, buffer)
            for output, gather in enumerate(gathers)
        ]

    def _search_settings(self, leaves: Leaves, l1: float, l2: float) -> SearchSettings:
        limit = np.inf if self.link in _FOR_REGRESSION else _LOG_ODDS_LIMIT
        # Steps that are each best alone overshoot when all classes take theirs (Friedman 2001).
        damping = (self.n_outputs - 1) / self.n_outputs if self.link == "softmax" else 1.0
        return SearchSettings(l1, l2, limit, damping, np.empty(len(leaves.values), SEARCH_STATE))

    @property
    def _stride(self) -> float:
        return self.unit if self.link in _FOR_REGRESSION else _LOG_ODDS_STRIDE

    def _search(self, line: Line) -> None:
        self._searching.run(search_line, self.team, line, self._stride, self.gradient_unit)
