"""Make a job's folds, and boosters that are ready to run on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core import workers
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
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.team import Team, team_of
from hornbeam.learners.boosting.bias_correction import correct_bias
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.boosting.data import BoostingData, examine, fit_trend
from hornbeam.learners.boosting.folds import Fold, FoldPreprocessor
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.presets import PLAIN, TreePreset
from hornbeam.learners.boosting.scalar_leaves import LineSearchGrower, NewtonGrower
from hornbeam.learners.boosting.vector_leaves import VectorGrower
from hornbeam.learners.checkpoint_keys import digests, job_key
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.monitor import Monitor
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.progress import countdown
from hornbeam.learners.validation.holdout import Split
from hornbeam.trees.grower import Grower, GrowerSettings
from hornbeam.trees.histogram.constraints import FeatureRules
from hornbeam.trees.histogram.layout import lay_out
from hornbeam.trees.histogram.quantize import Penalties
from hornbeam.trees.histogram.workspace import TreeRules
from hornbeam.trees.shards import BLOCK

NO_ROWS = np.empty(0, np.int64)
_TRIALS_AT_ONCE = 16
_SLACK_AT_FIXED_ROUNDS = 0.03
"""A booster of fixed rounds has no bias correction if its total is within this fraction."""
_FEWEST_DRAWN = 3.5
"""The fewest features that a split samples, before rounding down."""
_DEEPEST_SYMMETRIC, _HISTOGRAMS_IN_LEVEL = 12, 2**15
"""A symmetric tree keeps the histograms of a whole level."""


@contextmanager
def open_factory(job: BoostingJob) -> Iterator[BoosterFactory]:
    """Examine the rows, and start the progress bar and the threads that the boosters share."""
    kind: type[BoosterFactory] = BoosterFactory
    if job.config.device == "cuda":
        from hornbeam.learners.boosting import device_factory  # It would slow every start.

        kind = device_factory.DeviceBoosterFactory
    with countdown(job.config.verbose, "rounds") as advance:
        data, n_jobs = kind.examine(job), job.config.n_jobs
        worth = len(job.training.used) * data.schema.n_features * job.n_outputs / CELLS_PER_THREAD
        with team_of(thread_count(n_jobs, worth)) as team:
            # Trials keep several threads busy on even the smallest table.
            n_threads = thread_count(n_jobs, max(worth, _TRIALS_AT_ONCE * job.config.is_auto))
            yield kind(job, data, team, n_threads, advance)


@dataclass
class BoosterFactory:
    """Makes a job's folds, and a booster for any preset, learning rate and fold."""

    job: BoostingJob
    data: BoostingData
    team: Team
    n_threads: int
    """How many boosters may run at once."""
    advance: Callable[[int], None]
    """Moves the progress bar on by a round, given how many are still to come."""

    examine = staticmethod(examine)
    runs_trials = True

    def __post_init__(self) -> None:
        self.config, self.schema = self.job.config, self.data.schema
        self._trends: dict[int, tuple[Array, FittedTree | None]] = {}
        self._check_constraints()
        self.preprocessor = FoldPreprocessor(self.job, self.data, self.team)

    def _check_constraints(self) -> None:
        config, has_classes = self.config, self.job.training.outcomes.y.dtype.kind == "i"
        config.columns.feature_signs(self.schema)
        if config.columns.monotone and has_classes and self.job.n_outputs > 1:
            raise ValueError(
                "monotonic_cst cannot hold with more than two classes: as one probability rises, "
                "another must fall. Drop the constraint."
            )
        if config.linear_columns and config.columns.interactions is not None:
            raise ValueError("linear_columns=True would undo interaction_cst. Drop one of them.")
        if config.symmetric_trees and (obstacle := self._obstacle_to_symmetry()):
            raise ValueError(f"symmetric_trees=True cannot go with {obstacle}. Drop one of them.")

    def _obstacle_to_symmetry(self) -> str | None:
        config, depth = self.config, self.config.max_depth
        obstacles = {
            "monotonic_cst": config.columns.monotone,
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

    def release(self) -> None:
        """Let go of the table, once the last booster has been made."""
        del self.preprocessor, self.data, self.job.training, self.job.validation

    def allowed(self, offered: Iterable[TreePreset]) -> list[TreePreset]:
        """The distinct presets that remain once the user's parameters have replaced theirs."""
        config = self.config
        if self.job.min_distance:  # Any sampling would spread the extreme rows' errors to the rest.
            offered = [PLAIN]
        chosen: dict[str, Any] = {
            "l2": config.l2_regularization,
            "row_fraction": config.subsample,
            "random_cuts": config.splitter and config.splitter == "random",
            "is_symmetric": config.symmetric_trees,
            "has_linear": config.linear_columns if self.preprocessor.has_linear else False,
        }
        chosen = {name: value for name, value in chosen.items() if value is not None}
        if config.symmetric_trees:
            chosen["random_cuts"] = False
        elif self._obstacle_to_symmetry():
            chosen["is_symmetric"] = False
        if config.max_depth != "auto" or config.max_leaf_nodes is not None:
            chosen["depth"] = None if config.max_depth == "auto" else config.max_depth
        presets = [replace(preset, **chosen) for preset in offered]
        for at, preset in enumerate(presets if config.symmetric_trees is None else ()):
            n_histograms = self.schema.n_features << (preset.depth or 0) * preset.is_symmetric
            if n_histograms > _HISTOGRAMS_IN_LEVEL:
                presets[at] = replace(preset, is_symmetric=False)
        return list(dict.fromkeys(presets))

    def fold(self, split: Split, seed: int) -> Fold:
        """A validation set that the user gave takes the place of the split's validation rows."""
        fold, given = self.preprocessor.fold(*split, seed), self.job.validation
        if given is None:
            return fold
        # A column that was empty in training may hold anything here.
        is_read = np.ones(fold.schema.n_features, bool)
        is_read[self.preprocessor.empty_columns] = False
        features = _features_of(given.table, fold.schema, np.flatnonzero(is_read))
        if not is_read.all():
            features = with_columns(features, [np.full(given.table.n_rows, np.nan)])
            features = features.select(np.where(is_read, np.cumsum(is_read) - 1, is_read.sum()))
        codes = self.preprocessor.encode(features, fold.bins, given.used)
        return replace(fold, validation=given.used, codes=[fold.codes[0], codes])

    def booster(
        self,
        preset: TreePreset,
        rate: float,
        fold: Fold,
        team: Team,
        seed: int,
        so_far: Model | None = None,
        features: FeatureRules | None = None,
    ) -> Booster:
        """It adds to `so_far`, a booster's model on this fold. `features` replace the preset's."""
        job, config = self.job, self.config
        row_sets = [(job.training, fold.training)]
        if len(fold.codes) > 1:
            row_sets.append((job.validation or job.training, fold.validation))
        # Workers hand rows over to each other so that each has whole blocks, as the codes do.
        in_blocks = partial(workers.in_whole_blocks, block=BLOCK)
        objectives = [
            config.loss(team, dataset.outcomes.take(rows).map(in_blocks), job.n_outputs)
            for dataset, rows in row_sets
        ]

        def catch_up(model: Model) -> None:
            """Give the objectives the raw predictions of a warm start's trees and the model's."""
            for objective, (dataset, rows) in zip(objectives, row_sets, strict=True):
                raw = self.raw_so_far(model, dataset, fold if dataset is job.training else None)
                objective.raw[:] = in_blocks(raw[rows]).T

        training = objectives[0]
        takes_newton_steps = config.method == "newton" or training.has_unit_hessians
        searches = training.always_searches or not takes_newton_steps
        initial = self._initial_model(objectives, fold, self._width(searches))
        initial = so_far or initial
        if job.earlier or initial.n_trees:
            catch_up(initial)
        training.rows.shape["unit_hessians"] = searches
        rules, bins = self._tree_rules(preset, fold, training), fold.bins_for(preset)
        rules = replace(rules, features=features or rules.features)
        settings = GrowerSettings(rules, bins, initial.width, seed, rate)
        grower = self._grower(settings, fold.codes, objectives)
        monitor, first_round = None, job.n_earlier_rounds + initial.n_trees
        for dataset, rows in row_sets[1:]:
            outcomes = dataset.outcomes.take(rows)
            monitor = Monitor(config.metrics, dataset.task, training.link, outcomes)
        booster = Booster(grower, objectives, monitor, initial, first_round)
        if job.checkpoint is not None:
            # The first values of the metrics tell a user's functions apart.
            facts = [*map(_digest, fold.codes, objectives), booster.start.validation[1:]]
            key = job_key(config, astuple(preset), rate, seed, fold.bins.edges.tobytes(), facts)
            booster.follow(job.checkpoint, key, catch_up)
        return booster

    def _grower(self, settings: GrowerSettings, codes: Any, objectives: list[Objective]) -> Grower:
        team, rows = objectives[0].team, objectives[0].rows
        # Workers add up their histograms, so all must lay them out alike, whatever their threads.
        n_shards = team.size if rows.workers.size == 1 else 1
        layout = lay_out(team, codes[0], settings.bins, settings.rules.signs, n_shards)
        scalar = LineSearchGrower if rows.shape["unit_hessians"][0] else NewtonGrower
        return (VectorGrower if settings.width > 1 else scalar)(settings, layout, codes, objectives)

    def _initial_model(self, objectives: list[Objective], fold: Fold, width: int) -> Model:
        """The intercept, which the objectives then start from, and any tree for a trend."""
        job, training, earlier = self.job, objectives[0], self.job.earlier
        link, has_offset = training.link, training.offset is not None
        if earlier and (earlier.link, earlier.needs_offset) != (link, has_offset):
            raise ValueError("A warm start must keep the kind of loss, and the use of an offset.")
        base = training.best_constant() if earlier is None else earlier.base
        for objective in objectives:
            objective.start_from(base)
        training.choose_unit()
        model = Model(fold.schema, link, base, width=width, needs_offset=has_offset)
        if (column := self.data.cycles.trending) is None or earlier is not None:
            return model
        if (key := id(fold.training)) not in self._trends:  # Every preset on a fold starts alike.
            tree = fit_trend(job, self.data.features, self.schema, column, fold.training, link)
            self._trends[key] = fold.training, tree
        return model if (tree := self._trends[key][1]) is None else with_trees(model, [tree])

    def _width(self, searches: bool) -> int:
        """How many values a leaf has."""
        job, asked = self.job, self.config.vector_leaves
        is_possible = not (searches or self.config.columns.monotone)
        has_vectors = self.config.is_on(asked) and is_possible
        if job.earlier is not None:
            has_vectors = job.earlier.width > 1
        if job.n_outputs > 1 and (asked or has_vectors) and not is_possible:
            raise ValueError(
                "Vector leaves take Newton steps with no constraint, so they cannot go with "
                "method='gradient', a quantile loss or monotonic_cst. Set vector_leaves=False."
            )
        return job.n_outputs if has_vectors else 1

    def raw_so_far(self, model: Model, dataset: Dataset, fold: Fold | None) -> Array:
        """The raw predictions of a warm start's trees and then the model's, for a whole table.

        `fold` is given if the table is the training table, whose features the fold holds.
        """

        def predict(model: Model, fold: Fold | None, offset: Array | None) -> Array:
            used = (predictor := Predictor(model)).used_features
            if fold is None:
                features = _features_of(dataset.table, model.schema, used)
            else:
                features = fold.features.select(used)
            return predictor.raw(features, offset, self.config.n_jobs)

        if (earlier := self.job.earlier) is None:
            return predict(model, fold, dataset.outcomes.offset)
        # On the same rows as before, the earlier trees must see the statistics they saw then.
        same = in_terms_of(earlier, fold.schema) if fold else None
        raw = predict(same or earlier, fold if same else None, dataset.outcomes.offset)
        model = replace(model, base=np.zeros_like(model.base))
        return predict(model, fold, raw) if model.n_trees else raw

    def bias_corrector(self, fold: Fold) -> Callable[[Model], Model]:
        """A function for the finished model, which keeps the table in memory only if it must."""
        dataset, slack = self.job.training, _SLACK_AT_FIXED_ROUNDS * self.config.is_textbook
        if not (self.job.corrects_bias and self.job.regression_link == "log"):
            return lambda model: model

        def correct(model: Model) -> Model:
            raw = self.raw_so_far(model, dataset, fold)[fold.training]
            return correct_bias(model, raw, dataset.outcomes.take(fold.training), slack)

        return correct

    def l2_penalty(self, preset: TreePreset) -> float:
        config, outcomes = self.config, self.job.training.outcomes
        if config.l2_regularization is not None:
            return config.l2_regularization
        searches = config.loss.objective.always_searches or config.method == "gradient"
        if searches and outcomes.y.dtype.kind == "f" and self.job.regression_link != "log":
            return 0.0
        return float(preset.l2 * (1 if config.is_textbook else self.data.row_weight.typical))

    def max_features(self, preset: TreePreset, schema: Schema) -> float | str | None:
        if self.config.max_features != "auto":
            return self.config.max_features
        return max(preset.feature_fraction, min(round(_FEWEST_DRAWN / schema.n_features, 2), 1.0))

    def _tree_rules(self, preset: TreePreset, fold: Fold, training: Objective) -> TreeRules:
        config, schema, row_weight = self.config, fold.schema, self.data.row_weight
        min_count = config.min_samples_leaf
        if min_count < 1:
            min_count = math.ceil(min_count * training.rows.n_all_rows)
        draws = self.max_features(preset, schema), config.max_features_per_tree
        is_sparse = self.job.training.table.is_sparse
        varies = fold.bins.features["commonest_fraction"] < 1
        return TreeRules(
            max_depth=None if preset.depth is None else int(preset.depth),
            max_leaves=config.max_leaf_nodes,
            penalties=Penalties(
                l1=config.l1_regularization,
                l2=self.l2_penalty(preset),
                min_weight=config.min_child_weight,
                min_count=int(min_count),
                min_gain=config.min_split_gain,
                row_weight=row_weight.typical,
                noise_weight=row_weight.of_noise,
            ),
            features=config.columns.feature_rules(*draws, schema, is_sparse),
            signs=config.columns.feature_signs(schema),
            # With nothing to split on, sampling would only blur the constant.
            row_fraction=float(preset.row_fraction) if varies.any() else 1.0,
            cuts_at_random=preset.random_cuts,
            is_symmetric=preset.is_symmetric,
        )


def _digest(codes: Codes, objective: Objective) -> list[int]:
    """Hash everything that the first round reads."""
    rows = objective.rows
    pairs = rows.pairs.reshape(rows.n_outputs, -1)[:, : rows.n_rows]
    others = *np.atleast_2d(objective.y.T), rows.weights[: rows.n_rows], codes.sparse_rows
    return digests([*stored_arrays(codes), *objective.raw, *pairs, *others], rows.first_row)


def _features_of(table: Table, schema: Schema, wanted: Array) -> Features:
    return extract(table, schema, match_columns(table, schema), wanted)
