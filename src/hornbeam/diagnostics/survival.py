"""Judge a survival model: the order of its risks, and its curves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.censoring import KaplanMeier, censoring_curve, observed_curve
from hornbeam.diagnostics.inputs import require_kind
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.statistics import bin_numbers, weighted_quantile
from hornbeam.diagnostics.wording import number
from hornbeam.estimators.survival import SurvivalModel, read_curve_times
from hornbeam.jit import Array
from hornbeam.learners.survival.concordance import Concordance
from hornbeam.learners.tasks.survival import with_events

_N_TIMES, _FOLLOWED, _VALUES_AT_ONCE = 100, 0.9, 2**22
_MOST_AVERAGED = 2_000


@dataclass(frozen=True, kw_only=True)
class Lifetimes(ModelRows):
    """Rows with their times, and whether each had its event then or was censored."""

    times: Array
    events: Array

    _by_row: ClassVar = (*ModelRows._by_row, "times", "events")

    @cached_property
    def risks(self) -> Array:
        return np.asarray(self.model.predict(self.inputs.X, **self.options))

    @cached_property
    def observed(self) -> KaplanMeier:
        return observed_curve(self.times, self.events, self.weights)

    @cached_property
    def horizon(self) -> float:
        """The time by which nine rows in ten have ended. Some row outlasts it, unless all tie."""
        earlier = self.times[self.times < self.times.max()]
        latest = earlier.max() if len(earlier) else self.times[0]
        return float(min(weighted_quantile(self.times, _FOLLOWED, self.weights), latest))


def read_lifetimes(
    model: Any,
    X: Any,
    y: Any,
    event: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Lifetimes:
    if y is None:
        raise ValueError("y is None. Pass each row's event and time, as fit takes them.")
    X, y, event, sample_weight, offset = named_columns(
        model, X, y=y, event=event, sample_weight=sample_weight, offset=offset
    )
    rows = read_rows(model, X, sample_weight, offset)
    found = model.fitted_.task.read(with_events(y, event), len(rows), rows.weights)[1]
    return Lifetimes(**vars(rows), times=found.y, events=found.events).with_weight()


def require_survival_model(model: Any, caller: str) -> None:
    require_kind(model, SurvivalModel, caller, "a survival model")


def predicted_curves(rows: ModelRows, times: Array) -> Array:
    """Rows × times."""
    return np.asarray(rows.model.predict_survival_function(rows.inputs.X, times, **rows.options))


@dataclass(frozen=True)
class SurvivalScores(Result):
    """A survival model's scores, beside those of the Kaplan-Meier curve of the same rows.

    Attributes
    ----------
    c_index, baseline_c_index : float
        Harrell's C-index, which is 1 at best, and the 0.5 of one risk for all rows.
    integrated_brier_score, baseline_integrated_brier_score : float
        The mean of the Brier score from the first of the times to the last. Lower is better.
    times, brier_score, baseline_brier_score : ndarray
        At each time, the squared error of the probability of lasting beyond it. These are the
        columns of `to_frame`.
    """

    c_index: float
    baseline_c_index: float
    integrated_brier_score: float
    baseline_integrated_brier_score: float
    times: Array
    brier_score: Array
    baseline_brier_score: Array

    def _columns(self) -> dict[str, Any]:
        curves = {name: getattr(self, name) for name in ("brier_score", "baseline_brier_score")}
        return {"time": self.times} | curves


@documented("scores = hb.diagnostics.survival_scores(survival_model, X_test, y_test)")
def survival_scores(
    model: Any,
    X: Any,
    y: Any,
    *,
    event: Any = None,
    sample_weight: Any = None,
    times: Any = None,
    offset: Any = None,
) -> SurvivalScores:
    """Score a survival model on held-out rows, by its C-index and its Brier score.

    The Brier score weights each row by the inverse of its probability of being uncensored, which is
    estimated from these rows.

    Parameters
    ----------
    y : array-like or str
        A structured array or a frame of the event and the time. With `event`, only the time.
    times : array-like, optional
        When to measure the Brier score. They must come before the last time in `y`. By default,
        100 are evenly spaced from the first time in `y` to that by which 90% of the rows end.
    """
    require_survival_model(model, "survival_scores")
    return score_lifetimes(read_lifetimes(model, X, y, event, sample_weight, offset), times)[0]


def score_lifetimes(rows: Lifetimes, given_times: Any = None) -> tuple[SurvivalScores, Array]:
    """The scores, and each row's integrated Brier score, as rows × (model, baseline)."""
    if np.isnan(c_index := Concordance(rows.times, rows.events, rows.weights)(rows.risks)):
        raise ValueError("No row of y outlasts another's event, so there is no order to score.")
    times = _times_to_score(rows, given_times)
    uncensored, baseline = censoring_curve(rows.times, rows.events, rows.weights), rows.observed
    # By the trapezoid rule, each time stands for half of the step on either side.
    spans = np.convolve(np.diff(times), [1, 1]) if len(times) > 1 else np.ones(1)
    spans, by_time, by_row = spans / spans.sum(), np.zeros((2, len(times))), []
    for places in np.array_split(
        np.arange(len(rows)), len(rows) * len(times) // _VALUES_AT_ONCE + 1
    ):
        part = rows.take(places)
        has_lasted = part.times[:, None] > times
        chances = np.where(has_lasted, uncensored.at(times), uncensored.at(part.times)[:, None])
        is_known = has_lasted | (part.events[:, None] > 0)
        factors = np.divide(1, chances, np.zeros(chances.shape), where=is_known)
        both = predicted_curves(part, times), baseline.at(times)
        losses = np.array([factors * (has_lasted - survival) ** 2 for survival in both])
        by_time += part.weights @ losses / rows.weights.sum()
        by_row.append((losses @ spans).T)
    integral, of_baseline = (by_time @ spans).tolist()
    scores = SurvivalScores(c_index, 0.5, integral, of_baseline, times, *by_time)
    return scores, np.concatenate(by_row)


def _times_to_score(rows: Lifetimes, given: Any) -> Array:
    if not np.ptp(rows.times):
        raise ValueError("Every row of y has the same time, so there is no curve to score.")
    if given is None:
        return np.unique(np.linspace(rows.times.min(), rows.horizon, _N_TIMES))
    if not np.size(given):
        raise ValueError("times is empty. Pass at least one time, or leave it out.")
    times = np.unique(read_curve_times(given))
    if times[-1] >= (last := rows.times.max()):
        raise ValueError(
            f"times goes up to {number(times[-1], digits=6)}, but no row of y lasts beyond "
            f"{number(last, digits=6)}, so only earlier times can be scored."
        )
    return times


class RiskGroup(NamedTuple):
    rows: Lifetimes
    times: Array
    predicted: Array
    """The mean of its rows' curves."""


def risk_groups(rows: Lifetimes, n_groups: int) -> list[RiskGroup]:
    """Of about equal size, from the lowest risk up. Equal risks are in one group."""
    numbers, groups = bin_numbers(rows.risks, n_groups), []
    times = times_to_draw(rows.model, rows.times.max())
    for group in range(numbers.max() + 1):
        members = rows.take(np.flatnonzero(numbers == group))
        few = members.sample(_MOST_AVERAGED)
        predicted = np.average(predicted_curves(few, times), axis=0, weights=few.weights)
        groups.append(RiskGroup(members, times, predicted))
    return groups


def times_to_draw(model: Any, last: float) -> Array:
    """From 0 to `last`: enough of the times at which a curve can fall to show its shape."""
    steps = model.unique_times_[model.unique_times_ <= last]
    by_rank = np.linspace(0, len(steps), _N_TIMES, endpoint=False).astype(np.intp)
    by_size = np.searchsorted(steps, np.linspace(0, last, _N_TIMES), "right") - 1
    kept = steps[np.union1d(by_rank, by_size.clip(0))] if len(steps) else steps
    return np.union1d(kept, [0, last])
