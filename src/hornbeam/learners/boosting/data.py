"""Find out about the training rows before any are held out: schema, copies, outliers, cycles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hornbeam.core import portable, sums, workers
from hornbeam.core.features import Features
from hornbeam.core.model import FittedTree, Link
from hornbeam.core.schema import Schema
from hornbeam.data.copies import DistinctRows
from hornbeam.data.cycles import Cycles, judge_cycles
from hornbeam.data.dated_samples import dated_samples
from hornbeam.data.row_weights import RowWeight, measure_row_weight
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.target_outliers import cap_like_training, cap_target_outliers
from hornbeam.data.targets import count_classes
from hornbeam.data.training_table import read_training_table
from hornbeam.jit import Array
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.outliers import distance_to_recover
from hornbeam.learners.boosting.trend import trend_tree
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.objectives import Squared
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.validation.holdout import RowRelations

_ROWS_FOR_A_MEDIAN, _LATEST_EVENTS = 1024, 0.2
_TREND_DEPTH, _FEWEST_TREND_LEAVES = 6, 8


@dataclass(frozen=True)
class BoostingData:
    schema: Schema
    features: Features
    distinct: DistinctRows | None
    relations: RowRelations
    row_weight: RowWeight
    cycles: Cycles
    n_observations: int
    """The rows in use, with copies counted once."""

    def count_observations(self, rows: Array) -> int:
        """How many of these rows there are, with copies counted once."""
        if self.distinct is None:
            return workers.count(rows)
        places = np.searchsorted(self.relations.rows, rows)
        return workers.total(int(np.count_nonzero(self.distinct.is_first[places])))

    def count_rare(self, y: Array) -> int:
        """The observations outside the commonest class, or above the lowest target."""
        rows = self.relations.rows
        y = y if len(rows) == len(y) else y[rows]
        y = y if self.distinct is None else y[self.distinct.is_first]
        if y.dtype.kind == "i":
            return self.n_observations - int(sums.weight_by_group(y, None, count_classes(y)).max())
        return workers.total(int(np.count_nonzero(y > workers.lowest(y.min(initial=np.inf)))))


def examine(job: BoostingJob) -> BoostingData:
    """Also caps the job's outlying targets, and sets its `min_distance` for those that remain."""
    training, config, rows = job.training, job.config, job.training.used
    outcomes = training.outcomes.take(rows)
    learns_features = any(map(config.is_on, (config.category_statistics, config.linear_columns)))
    learns_features |= config.generates_columns or bool(config.columns.free_text)
    finds_copies = config.stops_early or learns_features or not config.is_textbook
    y, is_weighted = np.atleast_2d(outcomes.y.T), outcomes.weights is not None
    schema, features, distinct = read_training_table(
        training.table, rows, y, job.schema, finds_copies, is_weighted
    )
    if link := job.regression_link:
        training.outcomes = _capped(training, features, link)
        outcomes = training.outcomes.take(rows)
        if (given := job.validation) is not None:
            capped = cap_like_training(given.outcomes.y, outcomes.y)
            given.outcomes = replace(given.outcomes, y=capped)
    if config.loss.objective is Squared and not config.is_textbook and job.earlier is None:
        job.min_distance = distance_to_recover(training.outcomes, rows)
    has_classes = outcomes.y.dtype.kind == "i"
    classes = training.outcomes.y if has_classes else training.outcomes.events
    return BoostingData(
        schema,
        features,
        distinct,
        RowRelations.of(rows, classes, training.groups, _times_to_split_by(training), distinct),
        measure_row_weight(outcomes.weights, distinct, outcomes.y if has_classes else None),
        _judge_cycles(job, features, schema, outcomes),
        workers.count(rows) if distinct is None else distinct.count,
    )


def _times_to_split_by(training: Dataset) -> Array | None:
    """The latest rows have had little time for an event, so enough of them count as one period."""
    times, events = training.times, training.outcomes.events
    if times is None or events is None:
        return times
    of_events = np.sort(times[training.used][events[training.used] > 0])
    return np.minimum(times, of_events[int(len(of_events) * (1 - _LATEST_EVENTS))])


def _judge_cycles(
    job: BoostingJob, features: Features, schema: Schema, outcomes: Outcomes
) -> Cycles:
    rows, earlier, y = job.training.used, job.earlier, np.atleast_2d(outcomes.y.T)
    judge = partial(judge_cycles, features, schema, rows, y, outcomes.weights)
    cycles = judge(_leaves_for_trend(job) > 0)
    if earlier is None or cycles.trending is None:
        return cycles
    # A warm start adds no tree for a trend, so the model must already have this one.
    tree = fit_trend(job, features, schema, cycles.trending, rows, earlier.link)
    has_it = tree is not None and earlier.values.tobytes().startswith(tree.values)
    return cycles if has_it else judge(False)


def fit_trend(
    job: BoostingJob, features: Features, schema: Schema, column: int, rows: Array, link: Link
) -> FittedTree | None:
    outcomes = job.training.outcomes.take(rows)
    (sample,) = dated_samples(features, schema, [column], rows, outcomes.y[None], outcomes.weights)
    return trend_tree(sample, column, link, _leaves_for_trend(job))


def _leaves_for_trend(job: BoostingJob) -> int:
    """The most leaves that a first tree for a trend may have, or 0 if the options rule one out."""
    config, outcomes = job.config, job.training.outcomes
    is_plain = job.n_outputs == 1 and outcomes.offset is None and outcomes.queries is None
    is_limited = config.symmetric_trees or config.min_samples_leaf != 1 or config.min_split_gain
    if not (is_plain and config.loss.objective.name) or is_limited:
        return 0
    depth = _TREND_DEPTH if config.max_depth in ("auto", None) else config.max_depth
    count = min(2 ** min(depth, _TREND_DEPTH), config.max_leaf_nodes or 2**_TREND_DEPTH)
    return int(count) if count >= _FEWEST_TREND_LEAVES else 0


def _capped(rows: Dataset, features: Features, link: str) -> Outcomes:
    outcomes, shifts, scales = rows.outcomes.take(rows.used), None, None
    if outcomes.offset is not None and link == "log":
        # A short exposure makes an ordinary count look like a huge rate.
        logs = outcomes.offset[:, 0]
        usual = np.median(workers.joined(spaced_rows(logs, _ROWS_FOR_A_MEDIAN)))
        scales = portable.exp(np.clip(logs - usual, 0, 100))
    elif outcomes.offset is not None:
        shifts = outcomes.offset.T
    y = np.atleast_2d(outcomes.y.T)
    capped = cap_target_outliers(
        y, features, rows.used, outcomes.weights, shifts, scales, link == "log"
    )
    if capped is y:
        return rows.outcomes
    every_y = rows.outcomes.y.copy()
    every_y[rows.used] = capped.T.reshape(outcomes.y.shape)
    return replace(rows.outcomes, y=every_y)
