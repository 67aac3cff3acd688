"""What bagging and forests share: the mean of members that are fitted to drawn rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import FittedTree
from hornbeam.core.random import Purpose
from hornbeam.core.schema import Schema
from hornbeam.data.copies import DistinctRows
from hornbeam.data.row_weights import observation_weights
from hornbeam.data.table import Table
from hornbeam.data.targets import read_weights
from hornbeam.data.training_table import TrainingTable, distinct_rows_of
from hornbeam.estimators import parameters as p
from hornbeam.estimators.out_of_bag import OutOfBag, OutOfBagClassifying, OutOfBagRegressing
from hornbeam.estimators.uncertainty import Intervals, Sets
from hornbeam.jit import Array
from hornbeam.learners.averaging import running_means
from hornbeam.learners.cart import (
    Examples,
    outline_of,
    read_examples,
    training_table,
    without_wild_targets,
)
from hornbeam.learners.checkpoint_keys import job_key
from hornbeam.learners.forest.bags import MOST_DRAWS_AN_ITEM, Bags, RowBags, keeping_chances
from hornbeam.learners.forest.collector import Harvest, Run
from hornbeam.learners.forest.growth import Drawing
from hornbeam.learners.forest.quantiles import forest_quantiles
from hornbeam.learners.forest.records import FitRecord, all_leave_rows_out, record_fit, row_bags
from hornbeam.learners.forest.sharing import choose_way
from hornbeam.learners.progress import progress_bar
from hornbeam.learners.validation.residual_scale import readable_columns

BAG_CHOICES = p.COMMON | {
    "n_estimators": (p.whole(1),),
    "bootstrap": (p.FLAG,),
    "max_samples": (p.NOTHING, p.whole(1), p.POSITIVE),
    "oob_score": (p.FLAG, p.FUNCTION),
    "warm_start": (p.FLAG,),
}


class Bagged(OutOfBag):
    n_estimators: int
    bootstrap: bool
    max_samples: Any
    warm_start: bool
    verbose: Any

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _column_bags(self, seed: int, n_columns: int) -> Bags:
        return Bags(seed, int(Purpose.COLUMNS), n_columns, n_columns, False)

    def _fit_guests(
        self,
        template: Any,
        X: Any,
        examples: Examples,
        fit: FitRecord,
        parameters: dict[str, Any],
    ) -> list[Any]:
        raise NotImplementedError

    @property
    def _votes(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, parameters: dict[str, Any], run: Run
    ) -> Self:
        self._check_parameters()
        template = self._member_template()
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        is_own, done = self._is_own(template), len(self) if is_warm else 0
        if is_warm and (self.n_estimators < done or is_own == self._has_external_members):
            raise ValueError(
                f"A warm start keeps the {done} members already fitted, so n_estimators must be "
                "at least that, and the kind of member the same. Or set warm_start=False."
            )
        class_weight = getattr(template, "class_weight", None) if is_own else None
        known = self._classes if is_warm else None
        examples = read_examples(X, y, sample_weight, self._is_classifier, class_weight, known)
        if self._votes and len(examples.y) > 1:
            raise ValueError("voting='hard' takes one output. Use voting='soft'.")
        found, needs_copies = None, self.bootstrap or self.max_samples or self._is_classifier
        if is_own:
            template._check_parameters()
            found = training_table(
                template, examples, self.model_ if is_warm else None, bool(needs_copies)
            )
            distinct = found.distinct
        else:
            distinct = distinct_rows_of(examples.table, examples.rows, examples.y)
        distinct = distinct if distinct and distinct.has_copies else None
        fit = self._plan(examples, distinct, range(done, self.n_estimators), is_warm)
        if found is not None:
            if parameters:
                raise ValueError(
                    f"Hornbeam's trees take no fit parameter {next(iter(parameters))!r}."
                )
            harvest = self._grow(
                template, without_wild_targets(examples, found), found, fit, is_warm, run
            )
            self._adopt_fitted(harvest.model(), examples.table, is_warm)
            self._record_rows(examples.table, examples.rows, is_warm)
        else:
            earlier = self._guests if is_warm else []
            table = self._guest_table(X) if is_warm else X
            self._host(
                earlier + self._fit_guests(template, table, examples, fit, parameters), examples
            )
        self._note_targets(examples)
        self._fits, self._out_of_bag = [*self._fits, fit] if is_warm else [fit], {}
        if self.oob_score:
            left_out = harvest.left_out() if is_own else ()
            self._score_out_of_bag(examples.table if is_own else X, left_out, examples)
        self._calibration = None
        if len(examples.y) == 1 and all_leave_rows_out(self._fits):
            weights = examples.weights
            if class_weight is not None:  # It shapes the fit; coverage is of rows as they come.
                weights = read_weights(sample_weight, examples.table.n_rows)
                weights = None if weights is None else weights[examples.rows]
            self._keep_for_calibration(X, examples, weights, distinct)
        return self

    def _plan(
        self,
        examples: Examples,
        distinct: DistinctRows | None,
        members: range,
        is_warm: bool,
    ) -> FitRecord:
        seed = self._fits[0]["bags"][0] if is_warm else p.resolve_seed(self.random_state)
        n_rows, n_draws = workers.count(examples.rows), self.max_samples
        if not isinstance(n_draws, Integral):
            n_draws = max(int((n_draws or 1) * n_rows), 1)
        if n_draws > n_rows * (MOST_DRAWS_AN_ITEM if self.bootstrap else 1):
            limit = f"{MOST_DRAWS_AN_ITEM} times" if self.bootstrap else "with bootstrap=False,"
            raise ValueError(
                f"max_samples asks for {n_draws:,} rows; the most is, {limit} the {n_rows:,} of X."
            )
        n_items, items = n_rows, None
        if distinct is not None:
            numbers = workers.joined(distinct.numbers)
            # In the order of the rows, which a tiny table's numbers are not.
            n_items, items = (
                distinct.count,
                np.argsort(numbers[workers.joined(distinct.is_first)])[numbers],
            )
        n_draws = max(int(n_draws) * n_items // n_rows, 1)
        bags = RowBags(seed, int(Purpose.BAG), n_items, n_draws, bool(self.bootstrap), items)
        if self.oob_score and not bags.leaves_some_out:
            raise ValueError(
                "oob_score needs rows that are left out: set bootstrap=True or max_samples."
            )
        n_columns = self.n_features_in_ if is_warm else examples.table.n_columns
        return record_fit(members, bags, self._column_bags(seed, n_columns), examples)

    def _chances(self, examples: Examples, distinct: DistinctRows | None) -> Array | None:
        """Each row's chance of being kept for a member, once it is drawn."""
        if examples.classes is None or len(examples.y) > 1:
            return None
        y, weights = examples.y[0], examples.weights
        if getattr(self, "class_weight", None) == "balanced_subsample":
            factors = p.class_factors("balanced", examples.classes[0], y, weights)
            weights = examples.weights_or_ones * factors[y]
        if (totals := observation_weights(weights, distinct)) is None:
            return None
        chances = keeping_chances(y, totals, None if distinct is None else distinct.is_first)
        return None if chances is None else workers.joined(chances)

    def _grow(
        self,
        template: Any,
        examples: Examples,
        found: TrainingTable,
        fit: FitRecord,
        is_warm: bool,
        run: Run,
    ) -> Harvest:
        earlier, members = self.model_ if is_warm else None, fit["members"]
        # The record leaves out the chances, which would tell each row's class.
        bags = replace(row_bags(fit), chances=self._chances(examples, found.distinct))
        column_bags = Bags(*fit["columns"])
        examples = examples.made_up_for(bags.chances)
        outline = outline_of(template, examples, found, self.n_jobs, earlier, keeps_samples=True)
        settings = replace(outline.settings, is_bootstrapped=bags.with_replacement)
        if column_bags.n_draws != column_bags.n_items:
            share = column_bags.n_draws / column_bags.n_items
            share *= outline.features.n_features / outline.blank.schema.n_features
            n_drawn = p.feature_count(template.max_features, outline.blank.schema, share)
            settings = replace(settings, n_drawn=n_drawn)
        way = choose_way(run.share, replace(outline, settings=settings), examples, self.n_jobs)
        key = None
        if run.journal:
            edges = outline.problem.bins.edges.tobytes()
            key = job_key(self, bags.seed, members.start, astuple(settings), edges, way.digest())
        blank = replace(outline.blank, votes=self._votes)
        harvest = Harvest(blank, members, run, key, are_read=bool(self.oob_score))
        rebalances = getattr(self, "class_weight", None) == "balanced_subsample"
        with progress_bar(self.verbose, "trees") as advance:

            def keep(member: int, tree: FittedTree) -> None:
                harvest.keep(member, tree)
                advance(len(harvest.missing))

            way.grow(Drawing(bags, column_bags, rebalances), harvest.missing, keep)
        return harvest

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        if not self._has_external_members:
            return super()._staged_raw(X)
        return running_means((outputs, 1) for outputs in self.member_outputs(X))

    def _raw(self, X: Any, offset: Any) -> Array:
        if offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        if self._has_external_members:
            return sum(self.member_outputs(X), np.zeros(())) / len(self)
        return super()._raw(X, None)

    def _parameters_to_save(self) -> dict[str, Any]:
        return super()._parameters_to_save() | {"oob_score": bool(self.oob_score)}


class BaggedClassifying(OutOfBagClassifying, Bagged, Sets):
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._shares, self._staged_raw(X))


class BaggedRegressing(OutOfBagRegressing, Bagged, Intervals):
    @property
    def _input_schema(self) -> Schema:
        return self._guest_schema if self._has_external_members else self.model_.schema

    def _spread_columns(self, table: Table) -> tuple[Array, list[int]]:
        if self._has_external_members:
            return readable_columns(table, self._guest_schema), []
        return super()._spread_columns(table)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Rows × quantiles of the target, from the training targets in each row's leaves."""
        shares = np.atleast_1d(np.asarray(quantiles, np.float64))
        if shares.ndim != 1 or not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError(
                f"quantiles must be shares from 0 to 1, such as [0.1, 0.9]. Got {quantiles!r}."
            )
        if self._has_external_members:
            raise ValueError(self._refusal("cannot predict quantiles"))
        leaves = self._leaves(X)
        if self.n_outputs_ > 1:
            raise ValueError("predict_quantiles takes a model of one output.")
        return forest_quantiles(self.model_, leaves, shares)
