"""Survival: for each row, a time and whether its event happened then or it was censored."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data import targets
from hornbeam.data.columns import Labels, Numbers, Times, has_value
from hornbeam.data.errors import refuse_rows
from hornbeam.data.series import from_sequence
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.baseline import shortest_time
from hornbeam.learners.survival.concordance import Concordance
from hornbeam.learners.tasks.task import Task, read_numeric_target


class EventsAndTimes(NamedTuple):
    """A target whose two parts were given separately."""

    events: Any
    times: Any


def with_events(y: Any, events: Any) -> Any:
    """The target, from the arguments `y` and `event`."""
    return y if events is None else EventsAndTimes(events, y)


@dataclass(frozen=True, eq=False)
class Survival(Task):
    metric, response_method = "c_index", "predict"
    shortest_time: float = 1.0
    """Of the training times above 0. Only a fit needs it."""

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        outcomes = read_survival(y, n_rows, weights, suffix)
        events: Any = outcomes.events if weights is None else outcomes.events * weights
        if not events.any():
            raise ValueError(
                f"y{suffix} has no event: every row is censored, so nothing shows when events "
                "happen. The event must be True or 1 where it happened."
            )
        return replace(self, shortest_time=shortest_time(outcomes.y)), outcomes

    def score(self, y: Any, predictions: Array, sample_weight: Any) -> float:
        weights = targets.read_weights(sample_weight, len(predictions))
        outcomes: Any = self.read(y, len(predictions), weights)[1]
        if math.isnan(found := Concordance(outcomes.y, outcomes.events, weights)(predictions)):
            raise ValueError("No row of y outlasts another's event, so there is no order to score.")
        return found

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        if model.link != "identity" or model.n_outputs != 1:
            raise ValueError("its trees are not a survival model's")
        return cls()


def read_survival(y: Any, n_rows: int, weights: Array | None, suffix: str = "") -> Outcomes:
    events, times = _two_columns(y, n_rows, name := f"y{suffix}")
    subject = f"The time in {name}"
    times = in_days(times, n_rows, subject)
    remedy = "A censored row needs the time until it was last seen. Dropping it would shorten all."
    refuse_rows(~has_value(from_sequence(times, subject)), subject, "is missing", remedy)
    times = read_numeric_target(times, n_rows, weights, subject)
    refuse_rows(
        (times < 0) & (weights is None or weights > 0),
        subject,
        "is negative",
        "A time counts from when the row came under observation. Correct or drop those rows.",
    )
    events = targets.read_flags(events, n_rows, f"The event in {name}", "for whether it happened")
    return Outcomes(times, weights, events=events)


def in_days(times: Any, count: int, subject: str) -> Any:
    """Durations become days. Numbers are left as they are."""
    column = from_sequence(targets.one_per_row(times, count, subject), subject)
    if not isinstance(column, Times):
        return times
    if column.values.dtype.kind == "M":
        raise ValueError(
            f"{subject} holds dates, but must say how long each row lasted. Subtract the date on "
            "which each row began."
        )
    return column.values / np.timedelta64(1, "D")


def _two_columns(y: Any, n_rows: int, name: str) -> EventsAndTimes:
    if isinstance(y, EventsAndTimes):
        return y
    if y is None:
        targets.one_per_row(y, n_rows, name)
    if isinstance(y, tuple) and len(y) == 2 and all(np.shape(part) == (n_rows,) for part in y):
        columns = list(y)
    elif fields := getattr(getattr(y, "dtype", None), "names", None):
        columns = [y[field] for field in fields]
    else:
        is_records = isinstance(y, list) and y and isinstance(y[0], tuple)
        columns = targets.split_outputs(list(map(list, y)) if is_records else y)
    if len(columns) != 2:
        raise ValueError(
            f"{name} must have two columns, the event and the time, but has {len(columns)}. Or "
            f"pass the times as {name} and the events as {name.replace('y', 'event')}=. The "
            "argument time= is not for how long rows lasted."
        )
    # The usual order is the event first, unless the values show that it is the second.
    first, second = (_likeness_to_events(column, name) for column in columns)
    return EventsAndTimes(*(columns[::-1] if second > first else columns))


def _likeness_to_events(values: Any, subject: str) -> int:
    column = from_sequence(values, subject)
    if not isinstance(column, Numbers):
        return int(isinstance(column, Labels))
    present = column.values[has_value(column)]
    return (
        int(np.isin(present, (0, 1, 2)).all())
        + int(np.isin(present, (0, 1)).all())
        + (present.dtype == bool)
    )
