"""Turn a job into boosters that are ready to run, on any fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.building import with_trees
from hornbeam.core.dataset import Codes
from hornbeam.core.features import Features
from hornbeam.core.merging import in_terms_of
from hornbeam.core.model import FittedTree, Model
from hornbeam.core.schema import Schema
from hornbeam.core.threads import CELLS_PER_THREAD, thread_count
from hornbeam.data.derivation import with_columns
from hornbeam.data.encoding import stored_arrays
from hornbeam.data.extraction import extract
from hornbeam.data.finer_bins import FINE_BINS
from hornbeam.data.matching import match_columns
from hornbeam.data.signal import Signal, make_signal
from hornbeam.data.table import Table
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.team import Team, team_of
from hornbeam.learners.boosting.booster import Booster, Plan
from hornbeam.learners.boosting.data import BoostingData, examine, fit_trend, regression_link
from hornbeam.learners.boosting.folds import Fold, FoldPreprocessor, Wishes
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import PLAIN, TreePreset
from hornbeam.learners.boosting.totals import balanced
from hornbeam.learners.checkpoint_keys import digests, job_key
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.histogram.quantize import Penalties
from hornbeam.trees.histogram.workspace import TreeRules
from hornbeam.trees.shards import BLOCK

NO_ROWS = np.empty(0, np.int64)
_TRIALS_AT_ONCE = 16
_TEXTBOOK_SLACK = 0.03
"""Where its total is about right, a booster of fixed rounds is left as the textbook has it."""
_FEWEST_DRAWN = 3.5
"""Features for a split, before rounding down."""
_DEEPEST_SYMMETRIC, _HISTOGRAMS_IN_LEVEL = 12, 2**15
"""A symmetric tree keeps the histograms of a whole level."""


@contextmanager
def open_factory(job: BoostingJob) -> Iterator[BoosterFactory]:
    """Examine the rows, and start the threads that the job's boosters share."""
    kind: type[BoosterFactory] = BoosterFactory
    if job.config.device == "cuda":
        from hornbeam.learners.boosting import device_factory  # It would slow every start.

        kind = device_factory.DeviceBoosterFactory
    data, n_jobs = kind.examine(job), job.config.n_jobs
    worth = len(job.training.used) * data.schema.n_features * job.n_outputs / CELLS_PER_THREAD
    with team_of(thread_count(n_jobs, worth)) as team:
        # Trials keep several threads busy on even the smallest table.
        n_threads = thread_count(n_jobs, max(worth, _TRIALS_AT_ONCE * job.config.is_auto))
        yield kind(job, data, team, n_threads)


class BoosterFactory:
    """Makes a job's folds, and a booster for any preset, learning rate and fold."""

    examine = staticmethod(examine)
    runs_trials = True

    def __init__(self, job: BoostingJob, data: BoostingData, team: Team, n_threads: int) -> None:
        self.job, self.data, self.team, self.n_threads = job, data, team, n_threads
        config, rows, self.schema = job.config, job.training, (schema := data.schema)
        self._monotone = config.columns.monotone
        self._trends: dict[int, tuple[Array, FittedTree | None]] = {}
        self._check_constraints()
        wishes = Wishes(
            statistics=job.config.is_on(job.config.category_statistics)
            or bool(config.symmetric_trees),
            linear_columns=job.config.is_on(job.config.linear_columns),
            may_combine=config.columns.interactions is None,
            kept_apart=self._monotone,
            finer_bins=config.max_bins is None and job.max_bins < FINE_BINS,
            unused=data.cycles.misleading,
        )
        self._preprocessor = FoldPreprocessor(
            team,
            schema,
            data.features,
            data.relations,
            data.distinct,
            rows.outcomes.weights,
            self._signal()
            if wishes.statistics or wishes.linear_columns or wishes.finer_bins
            else None,
            wishes,
            job.max_bins,
        )

    def _check_constraints(self) -> None:
        config = self.job.config
        config.columns.feature_signs(self.schema)
        if (
            self._monotone
            and self.job.training.outcomes.y.dtype.kind == "i"
            and self.job.n_outputs > 1
        ):
            raise ValueError(
                "monotonic_cst cannot hold with more than two classes: as one probability rises, "
                "another must fall. Drop the constraint."
            )
        if config.linear_columns and config.columns.interactions is not None:
            raise ValueError("linear_columns=True would undo interaction_cst. Drop one of them.")
        if config.symmetric_trees and (obstacle := self._obstacle_to_symmetry()):
            raise ValueError(f"symmetric_trees=True cannot go with {obstacle}. Drop one of them.")

    def _obstacle_to_symmetry(self) -> str | None:
        config = self.job.config
        depth = config.max_depth
        obstacles = {
            "monotonic_cst": self._monotone,
            "interaction_cst": config.columns.interactions is not None,
            "max_leaf_nodes": config.max_leaf_nodes,
            "min_samples_leaf": config.min_samples_leaf != 1,
            "l1_regularization": config.l1_regularization,
            "min_split_gain": config.min_split_gain,
            "splitter='random'": config.splitter == "random",
            "category_statistics=False": config.category_statistics is False
            and np.any(self.schema.category_counts > 0),
            f"a max_depth over {_DEEPEST_SYMMETRIC}": depth != "auto"
            and (depth is None or depth > _DEEPEST_SYMMETRIC),
        }
        return next((name for name, applies in obstacles.items() if applies), None)

    def objective(self, team: Team, rows: Array) -> Objective:
        job = self.job
        return job.config.loss(team, job.training.outcomes.take(rows), job.n_outputs)

    def _in_whole_blocks(self, team: Team, rows: Dataset, used: Array) -> Objective:
        """For the rows that a fold's codes are of."""
        outcomes = rows.outcomes.take(used).map(partial(workers.in_whole_blocks, block=BLOCK))
        return self.job.config.loss(team, outcomes, self.job.n_outputs)

    def release(self) -> None:
        """Let go of the table, once the last booster has been made."""
        del self._preprocessor, self.data, self.job.training, self.job.validation

    def _signal(self) -> Signal:
        job = self.job
        objective = self.objective(self.team, job.training.used)
        objective.start_from(objective.best_constant())
        objective.choose_unit()
        objective.rows.shape["unit_hessians"] = job.config.method == "gradient"
        objective.adapt()
        objective.derive()
        pairs = objective.rows.pairs.view(np.float32).reshape(job.n_outputs, -1, 2)
        hessians, gradients = pairs[:, : objective.rows.n_rows].transpose(2, 0, 1)
        # Where only some outputs can have features, the commonest classes come first.
        order = np.argsort([-sums.total(output) for output in hessians], kind="stable")
        rows = job.training
        return make_signal(
            [gradients[at] for at in order],
            hessians[order[0]],
            objective.weights,
            rows.used,
            rows.table.n_rows,
        )

    def allowed(self, offered: Iterable[TreePreset]) -> list[TreePreset]:
        """The presets with the user's choices in place of theirs, less repeats."""
        config = self.job.config
        if self.job.min_distance:  # Any sampling would spread the extreme rows' errors to the rest.
            offered = [PLAIN]
        chosen: dict[str, Any] = {
            "l2": config.l2_regularization,
            "row_fraction": config.subsample,
            "at_random": config.splitter and config.splitter == "random",
            "is_symmetric": config.symmetric_trees,
            "has_linear": config.linear_columns if self._preprocessor.has_linear else False,
        }
        chosen = {name: value for name, value in chosen.items() if value is not None}
        if config.symmetric_trees:
            chosen["at_random"] = False
        elif self._obstacle_to_symmetry():
            chosen["is_symmetric"] = False
        if config.max_depth != "auto" or config.max_leaf_nodes is not None:
            chosen["depth"] = None if config.max_depth == "auto" else config.max_depth
        presets = [replace(preset, **chosen) for preset in offered]
        for at, preset in enumerate(presets if config.symmetric_trees is None else ()):
            if (
                preset.is_symmetric
                and self.schema.n_features << (preset.depth or 0) > _HISTOGRAMS_IN_LEVEL
            ):
                presets[at] = replace(preset, is_symmetric=False)
        return list(dict.fromkeys(presets))

    def fold(self, training: Array, held_out: Array, seed: int) -> Fold:
        """A validation set that the user gave takes the place of `held_out`."""
        fold, given = self._preprocessor.fold(training, held_out, seed), self.job.validation
        if given is None:
            return fold
        # A column that was empty in training may hold anything here.
        is_read = np.ones(fold.schema.n_features, bool)
        is_read[self._preprocessor.empty_columns] = False
        features = _features_of(given.table, fold.schema, np.flatnonzero(is_read))
        if not is_read.all():
            features = with_columns(features, [np.full(given.table.n_rows, np.nan)])
            features = features.select(np.where(is_read, np.cumsum(is_read) - 1, is_read.sum()))
        codes = self._preprocessor.codes(features, fold.bins, given.used)
        return replace(fold, watched=given.used, validation_codes=codes)

    def booster(
        self, preset: TreePreset, rate: float, fold: Fold, team: Team, seed: int
    ) -> Booster:
        job = self.job
        training = self._in_whole_blocks(team, job.training, fold.training)
        searches = training.always_searches or not (
            job.config.method == "newton" or training.has_unit_hessians
        )
        blank = self._start(training, fold, self._width(searches))
        validation = None
        if fold.validation_codes is not None:
            validation = fold.validation_codes, self._validation_objective(team, fold, blank)
        rules = self._tree_rules(preset, fold, training)
        plan = Plan(job.n_earlier_rounds + blank.n_trees, rate, searches, rules, seed)
        booster = Booster(plan, blank, fold.bins_for(preset), fold.codes, training, validation)
        if job.checkpoint is None:
            return booster

        def catch_up(model: Model) -> None:
            self._continue_earlier(training, job.training, fold.training, fold, model)
            if validation is not None:
                self._continue_earlier(
                    validation[1], job.validation_source, fold.watched, fold, model
                )

        facts = _digest(fold.codes, training), validation and _digest(*validation)
        key = job_key(job.config, astuple(preset), rate, seed, fold.bins.edges.tobytes(), facts)
        booster.follow(job.checkpoint, key, catch_up)
        return booster

    def _start(self, training: Objective, fold: Fold, width: int) -> Model:
        """Give the objective its first raw predictions, and return the model to add trees to."""
        earlier, has_offset = self.job.earlier, training.offset is not None
        if earlier and (earlier.link, earlier.needs_offset) != (training.link, has_offset):
            raise ValueError("A warm start must keep the kind of loss, and the use of an offset.")
        base = training.best_constant() if earlier is None else earlier.base
        training.start_from(base)
        training.choose_unit()
        blank = Model(fold.schema, training.link, base, width=width, needs_offset=has_offset)
        blank = self._with_trend(blank, fold.training)
        more = blank if blank.n_trees else None
        self._continue_earlier(training, self.job.training, fold.training, fold, more)
        return blank

    def _with_trend(self, blank: Model, rows: Array) -> Model:
        if (column := self.data.cycles.trending) is None or self.job.earlier is not None:
            return blank
        if (key := id(rows)) not in self._trends:  # Every preset on a fold starts alike.
            tree = fit_trend(self.job, self.data.features, self.schema, column, rows, blank.link)
            self._trends[key] = rows, tree
        return blank if (tree := self._trends[key][1]) is None else with_trees(blank, [tree])

    def _validation_objective(self, team: Team, fold: Fold, blank: Model) -> Objective:
        objective = self._in_whole_blocks(team, self.job.validation_source, fold.watched)
        objective.start_from(blank.base)
        more = blank if blank.n_trees else None
        self._continue_earlier(objective, self.job.validation_source, fold.watched, fold, more)
        return objective

    def _width(self, searches: bool) -> int:
        job, asked = self.job, self.job.config.vector_leaves
        is_possible = not (searches or self._monotone)
        has_vectors = job.config.is_on(job.config.vector_leaves) and is_possible
        if job.earlier is not None:
            has_vectors = job.earlier.width > 1
        if job.n_outputs > 1 and (asked or has_vectors) and not is_possible:
            raise ValueError(
                "Vector leaves take Newton steps with no constraint, so they cannot go with "
                "method='gradient', a quantile loss or monotonic_cst. Set vector_leaves=False."
            )
        return job.n_outputs if has_vectors else 1

    def _continue_earlier(
        self,
        objective: Objective,
        rows: Dataset,
        used: Array,
        fold: Fold,
        more: Model | None = None,
    ) -> None:
        """Give the objective the raw predictions of a warm start's trees, and then of `more`."""
        if self.job.earlier or more:
            raw = self._raw_so_far(rows, rows is self.job.training, fold, more)
            objective.raw[:] = workers.in_whole_blocks(raw[used], BLOCK).T

    def _raw_so_far(
        self, rows: Dataset, are_training: bool, fold: Fold, more: Model | None
    ) -> Array:
        earlier, raw = self.job.earlier, rows.outcomes.offset
        if earlier is not None:
            # On the same rows as before, the earlier trees must see the statistics they saw then.
            same = in_terms_of(earlier, fold.schema) if are_training else None
            raw = self._raw(same or earlier, rows, fold if same else None, raw)
        if more is not None:
            more = more if earlier is None else replace(more, base=np.zeros_like(more.base))
            raw = self._raw(more, rows, fold if are_training else None, raw)
        assert raw is not None
        return raw

    def _raw(self, model: Model, rows: Dataset, fold: Fold | None, offset: Array | None) -> Array:
        predictor = Predictor(model)
        if fold is None:
            features = _features_of(rows.table, model.schema, predictor.used_features)
        else:
            features = fold.features.select(predictor.used_features)
        return predictor.raw(features, offset, self.job.config.n_jobs)

    def finisher(self, fold: Fold) -> Callable[[Model], Model]:
        """What a booster does to the trees that it has fitted to the fold."""
        job, rows = self.job, self.job.training
        if not (job.may_balance and regression_link(job) == "log"):
            return lambda model: model

        slack = 0.0 if job.config.is_auto else _TEXTBOOK_SLACK

        def finish(model: Model) -> Model:
            raw = self._raw_so_far(rows, True, fold, model)
            return balanced(model, raw[fold.training], rows.outcomes.take(fold.training), slack)

        return finish

    def _tree_rules(self, preset: TreePreset, fold: Fold, training: Objective) -> TreeRules:
        config, schema, l2 = self.job.config, fold.schema, preset.l2
        by_search = training.always_searches or config.method == "gradient"
        if (
            config.l2_regularization is None
            and by_search
            and training.link in ("identity", "sorted")
        ):
            l2 = 0.0
        if config.l2_regularization is None and self.job.config.is_auto:
            l2 *= self.data.row_weight.typical
        min_count = config.min_samples_leaf
        if min_count < 1:
            min_count = math.ceil(min_count * training.rows.n_all_rows)
        max_features = config.max_features
        if max_features == "auto":
            max_features = max(preset.feature_fraction, min(_FEWEST_DRAWN / schema.n_features, 1.0))
        varies = fold.bins.features["commonest_fraction"] < 1
        return TreeRules(
            max_depth=None if preset.depth is None else int(preset.depth),
            max_leaves=config.max_leaf_nodes,
            penalties=Penalties(
                l1=config.l1_regularization,
                l2=l2,
                min_weight=config.min_child_weight,
                min_count=int(min_count),
                min_gain=config.min_split_gain,
                row_weight=self.data.row_weight.typical,
                noise_weight=self.data.row_weight.of_noise,
            ),
            features=config.columns.feature_rules(
                max_features, schema, self.job.training.table.is_sparse
            ),
            signs=config.columns.feature_signs(schema),
            # With nothing to split on, sampling would only blur the constant.
            row_fraction=float(preset.row_fraction) if varies.any() else 1.0,
            cuts_at_random=preset.at_random,
            is_symmetric=preset.is_symmetric,
        )


def _digest(codes: Codes, objective: Objective) -> list[int]:
    """Of all that the first round reads."""
    rows = objective.rows
    pairs = rows.pairs.reshape(rows.n_outputs, -1)[:, : rows.n_rows]
    others = *np.atleast_2d(objective.y.T), rows.weights[: rows.n_rows], codes.sparse_rows
    return digests([*stored_arrays(codes), *objective.raw, *pairs, *others], rows.first_row)


def _features_of(table: Table, schema: Schema, wanted: Array) -> Features:
    return extract(table, schema, match_columns(table, schema), wanted)
