"""The `fit` of forests and bagging: train the members, then judge them out of bag."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

from hornbeam.data.inference import name_columns
from hornbeam.data.shuffling import joined_tables
from hornbeam.data.subset import take_rows
from hornbeam.data.targets import read_weights
from hornbeam.data.training_table import distinct_rows_of
from hornbeam.estimators import parameters as p
from hornbeam.estimators.ensemble import Ensemble, is_our_tree
from hornbeam.estimators.external import ExternalMembers, fit_bagged_members, take
from hornbeam.estimators.fitted import FittedModel
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.cart import CartExamples
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.forest.collector import Execution, TreeCollector
from hornbeam.learners.forest.draws import Draws
from hornbeam.learners.forest.out_of_bag import CalibrationRows, score_out_of_bag
from hornbeam.learners.forest.train import BagConfig, plan_draws, train_forest
from hornbeam.learners.validation.row_records import record_rows

BAG_CHOICES: p.Choices = p.COMMON | {
    "n_estimators": (p.whole(1),),
    "bootstrap": (p.FLAG,),
    "max_samples": (p.NOTHING, p.whole(1), p.POSITIVE),
    "oob_score": (p.FLAG, p.FUNCTION),
    "warm_start": (p.FLAG,),
}


def bag_config(bag: Ensemble, n_estimators: int, template: Any, **resolved: Any) -> BagConfig:
    """A warm start keeps its seed, and fits only the members that it lacks."""
    if (earlier := bag._earlier_fit()) is None:
        members, seed = range(n_estimators), p.resolve_seed(bag.random_state)
    elif n_estimators < earlier.n_members or is_our_tree(template) != earlier.has_trees:
        raise ValueError(
            f"A warm start keeps the {earlier.n_members} members already fitted, so "
            "n_estimators must be at least that, and the kind of member the same. Or set "
            "warm_start=False."
        )
    else:
        members, seed = range(earlier.n_members, n_estimators), bag._draws.seed
    return bag._config(BagConfig, members=members, seed=seed, **resolved)


def fit_bag(
    bag: Ensemble,
    config: BagConfig,
    template: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    execution: Execution,
    **fit_parameters: Any,
) -> FittedModel:
    name, earlier, has_trees = type(bag).__name__, bag._earlier_fit(), is_our_tree(template)
    task = (template if has_trees else bag._default_member())._new_task(earlier and earlier.task)
    train = read_dataset(task, X, y, sample_weight)
    table, examples = train.table, CartExamples.of(train)
    schema = earlier.schema if earlier else name_columns(table)
    remote: Iterator[Array] = iter(())
    if has_trees:
        if fit_parameters:
            first = next(iter(fit_parameters))
            instead = p.advice.for_name(type(bag), "fit", first)
            raise ValueError(
                f"Hornbeam's trees take no fit parameter {first!r}. {instead}".rstrip()
            )
        trees, record, copies = train_forest(
            config,
            template._cart_config(schema),
            examples,
            earlier.model if earlier else None,
            execution,
        )
        fitted = FittedModel(name, train.task, trees.model(), (earlier or table).has_text_names)
        records = earlier.training_rows if earlier else ()
        fitted.training_rows = record_rows(records, fitted.model, table, train.used)
        X, remote = table, _outputs_of_remote_trees(trees, fitted, table, config.n_jobs)
    else:
        copies = distinct_rows_of(table, examples.rows, examples.y)
        copies = copies if copies and copies.has_copies else None
        record, members, inputs = plan_draws(config, examples, copies, schema.n_columns), [], X
        if isinstance(earlier, ExternalMembers):
            members, inputs = earlier.members, earlier.training_columns(X)
        new = fit_bagged_members(template, inputs, examples, record, fit_parameters, config.n_jobs)
        fitted = ExternalMembers(name, train, members + new)

    fitted.draws = Draws([*(bag._draws.fits if earlier else ()), record], config.voting == "hard")
    if config.oob_score:
        outputs = chain(fitted.member_outputs(X, config.n_jobs), remote)
        fitted.out_of_bag = score_out_of_bag(
            outputs, fitted.draws, examples, train.task, config.oob_score
        )
    if len(examples.y) == 1 and fitted.draws.all_leave_rows_out:
        # Class weights shape the fit, but coverage is of the rows as they come.
        weights = read_weights(sample_weight, table.n_rows)
        fitted.calibration_source = CalibrationRows.sample(
            examples,
            None if weights is None else weights[examples.rows],
            copies,
            lambda rows: joined_tables(take_rows(table, rows)) if has_trees else take(X, rows),
        )
    return fitted


def _outputs_of_remote_trees(
    trees: TreeCollector, fitted: FittedModel, table: Any, n_jobs: int | None
) -> Iterator[Array]:
    """A worker's model lacks the new trees, which only the client holds all at once."""
    for predictor in map(Predictor, trees.left_out()):
        yield from predictor.each_tree(
            fitted.features(table, n_jobs, predictor.used_features), n_jobs
        )
