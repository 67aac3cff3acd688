"""Train an additive model: boost on every fold in stages, and average the folds' tables."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

from hornbeam.core.model import Model
from hornbeam.data.training_table import every_feature
from hornbeam.jit import Array
from hornbeam.learners.additive.pairs import Pair, gains_by_pair
from hornbeam.learners.additive.stages import Stages, check_pairs, raw_of
from hornbeam.learners.additive.tables import TermMaker
from hornbeam.learners.additive.terms import Term, model_of
from hornbeam.learners.boosting.bias_correction import correct_bias
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.factory import open_factory
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.validation.holdout import RowRelations

_N_FOLDS = 6
_PAIRS_PER_COLUMN, _MOST_CHOSEN = 3, 100


@dataclass(frozen=True)
class AdditiveConfig:
    boosting: BoostingConfig
    n_pairs: int | None
    """The most pairs to have. None leaves that to the fit."""
    pairs: tuple[Pair, ...] | None
    """Those that the user listed."""


class AdditiveResult(NamedTuple):
    model: Model
    terms: list[Term]
    out_of_fold: Array
    """Rows × outputs of raw predictions; NaN for rows of weight 0."""
    relations: RowRelations


def train_additive(config: AdditiveConfig, train: Dataset) -> AdditiveResult:
    boosting, loss = config.boosting, config.boosting.loss
    loss.objective.check_targets(loss.parameter, train.outcomes, "y")
    # With this constraint, the only learned features are statistics of single columns.
    columns = replace(boosting.columns, interactions="no_interactions")
    boosting = replace(boosting, columns=columns, linear_columns=False)
    job = BoostingJob(boosting, copy.copy(train))
    with open_factory(job) as factory:
        data, pairs = factory.data, list(config.pairs or ())
        check_pairs(factory, pairs)
        if len(splits := data.relations.folds(_N_FOLDS, _N_FOLDS, boosting.seed)) < 2:
            cause = f"{data.n_observations} sample(s)" if train.groups is None else "one group"
            raise ValueError(
                f"An additive model needs two folds for cross-validation, and X has {cause}."
            )
        stages = Stages(factory, splits)
        stages.add_curves()
        first_paired, judge = [model.n_trees for model in stages.models], None
        if config.n_pairs != 0 and stages.prepare_for_pairs():
            most = config.n_pairs or min(_PAIRS_PER_COLUMN * data.schema.n_columns, _MOST_CHOSEN)
            judge = None if pairs else stages.held_out()
            stages.add_pairs(pairs or stages.promising_pairs()[:most])
    outcomes, rows, models = job.training.outcomes, job.training.used, stages.models
    out_of_fold = stages.out_of_fold()
    del stages
    maker = TermMaker(data.features, rows, outcomes.take(rows).weights, factory.n_threads)
    base, terms = maker.terms(models, first_paired, pairs or list(gains_by_pair(models)), judge)
    model, terms = model_of(replace(models[0], schema=data.schema, base=base), terms)
    if job.regression_link == "log":
        raw = raw_of(model, every_feature(train.table, model.schema), rows, outcomes.offset)
        model = correct_bias(model, raw, outcomes.take(rows), 0.0)
        out_of_fold += model.base - base
    return AdditiveResult(model, terms, out_of_fold, data.relations)
