"""Raw predictions and leaves, for features that match a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from hornbeam.core.features import (
    SOURCE,
    DenseFeatures,
    Features,
    PiecedFeatures,
    in_memory,
    pieces_of,
    source_of,
)
from hornbeam.core.keys import MISSING
from hornbeam.core.model import Model
from hornbeam.core.threads import thread_count
from hornbeam.data.extraction import Extractor
from hornbeam.data.memory import fits_in_memory
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.bitmask.engine import BitmaskPlan
from hornbeam.inference.bitmask.plans import make_plan
from hornbeam.inference.choice import Chooser, Engine
from hornbeam.inference.drivers import PredictionJob, run_bitmask, run_traversal
from hornbeam.inference.few_rows import RowPredictor, has_few_rows_path
from hornbeam.inference.medians import LeafMedians
from hornbeam.inference.traversal.compact_nodes import CompactTrees, make_compact
from hornbeam.inference.traversal.plain_walk import Trees, mark_used
from hornbeam.jit import Array

_TREES_PER_PASS, _NANOSECONDS_PER_THREAD = 16, 100_000
_NO_VALUES, _NO_NUMBERS = np.empty(0), np.empty(0, np.int32)


def _missing_rows(holds_floats: Array) -> Iterator[Features]:
    """Two blocks of rows, in each form that has its own kernels. Any mixture uses only those."""
    keys = np.full(2 * BLOCK, MISSING)
    for values in np.full(2 * BLOCK, np.nan, np.float32), np.full(2 * BLOCK, np.nan), keys:
        forms = [source_of(keys, is_keys=True), source_of(values, is_keys=values is keys)]
        yield DenseFeatures(len(keys), np.array(forms, SOURCE)[holds_floats], [keys, values])


class Predictor:
    """Predicts with one model, and keeps the layouts that the engines derive from it."""

    def __init__(self, model: Model, numbers_leaves: bool = False) -> None:
        """With `numbers_leaves`, its layouts find each row's leaf and not the leaf's values."""
        self.model, self._numbers_leaves, self.most_quick_rows = model, numbers_leaves, 1
        """The most rows for `few_rows`. It grows once the layouts for that have been built."""
        self.quick_values: Callable[[Array], Array | None] | None = None
        """`RowPredictor.values`, once that has been built, if the model has one output."""

    @cached_property
    def used_features(self) -> Array:
        """The features to extract, in this order."""
        is_used = np.zeros(self.model.schema.n_features + 1, np.uint8)
        mark_used(self.model.nodes, is_used)
        return np.flatnonzero(is_used[1:].view(bool))

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.model.schema, self.used_features)

    @cached_property
    def trees(self) -> Trees:
        model, used = self.model, self.used_features
        places = np.zeros(model.schema.n_features, np.int64)  # Untouched pages cost nothing.
        places[used] = np.arange(len(used))
        return Trees(
            n_features=len(used),
            places=places,
            width=model.width,
            nodes=model.nodes,
            values=model.weighted_values(),
            sets=model.sets,
            roots=model.roots,
            first_values=model.first_values,
            outputs=model.outputs,
        )

    @cached_property
    def _compact(self) -> CompactTrees:
        return make_compact(self.trees, self._numbers_leaves)

    @cached_property
    def _plan(self) -> BitmaskPlan:
        return make_plan(self.model, self.used_features, self._compact)

    @cached_property
    def _for_leaves(self) -> Predictor:
        """Leaves may share a row of values, so finding them takes separate layouts."""
        other = Predictor(self.model, numbers_leaves=True)
        other.used_features, other.trees = self.used_features, self.trees
        return other

    @cached_property
    def _row_predictor(self) -> RowPredictor | None:
        if not has_few_rows_path(self.model, self.used_features):
            return None
        rows = RowPredictor(self.model, self.used_features, self._compact, self._chooser)
        self.most_quick_rows = min(self.most_quick_rows, rows.most_rows)
        if rows.takes_arrays and self.model.n_outputs == 1:
            self.quick_values = rows.values
        return rows

    @cached_property
    def few_rows(self) -> Callable[..., Array | None]:
        """From an array or dicts to their raw predictions, or None if they are not plain rows.

        A second argument is the key of the dicts' offset, if the model needs one.
        """
        rows = self._row_predictor
        return rows.predict if rows else lambda X, offset=None: None

    def _offer_short_arrays(self) -> None:
        rows = vars(self).get("_row_predictor")
        self.most_quick_rows = rows.most_rows if rows else self._chooser.most_quick_rows(None)

    @cached_property
    def _medians(self) -> LeafMedians:
        return LeafMedians(self.model)

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.model, len(self.used_features))

    def _choose(self, features: Features, n_trees: int, n_jobs: int | None) -> tuple[Engine, int]:
        """The engine, and how many threads to use."""
        is_dense = isinstance(features, DenseFeatures)
        engine, time = self._chooser.choose(features.n_rows, n_trees, is_dense)
        if engine is not Engine.PLAIN:
            self._offer_short_arrays()
        return engine, thread_count(n_jobs, time / _NANOSECONDS_PER_THREAD)

    def warm_up(self, n_jobs: int | None, with_leaves: bool = False) -> None:
        """Build each layout, and run each kernel, that dense features of any size could need."""
        model, n_threads = self.model, thread_count(n_jobs, 2)
        if is_median := model.combination == "median":
            self._medians  # noqa: B018
        for features in _missing_rows(model.schema.holds_floats[self.used_features]):
            for engine in () if is_median else self._chooser.settle():
                self.raw_by(features, None, engine, n_threads)
            for engine in self._for_leaves._chooser.settle() if is_median or with_leaves else ():
                leaves = np.empty((features.n_rows, min(model.n_trees, 1)), np.int32)
                self.write_leaves(features, range(leaves.shape[1]), leaves, engine, n_threads)
        self.few_rows  # noqa: B018
        self._offer_short_arrays()

    def raw(self, features: Features, offset: Array | None, n_jobs: int | None) -> Array:
        """Rows × outputs, by the engine that suits the model and the batch."""
        if isinstance(features, PiecedFeatures):
            raw = np.empty((features.n_rows, self.model.n_outputs))
            for rows, piece in pieces_of(features):
                raw[rows] = self.raw(piece, None if offset is None else offset[rows], n_jobs)
            return raw
        model = self.model
        if model.combination == "median":
            return next(self.staged(features, offset, model.n_trees, n_jobs))
        return self.raw_by(features, offset, *self._choose(features, model.n_trees, n_jobs))

    def raw_by(
        self, features: Features, offset: Array | None, engine: Engine, n_threads: int
    ) -> Array:
        model, n_rows, is_walk = self.model, features.n_rows, engine is not Engine.BLOCKS
        # A walk adds to `raw`. The bitmask engine adds to `starts`, and divides as well.
        starts = self._start(n_rows, offset) if is_walk or offset is not None else model.base
        raw = starts if is_walk else np.empty((n_rows, model.n_outputs))
        job = PredictionJob(features, range(model.n_trees), starts, raw, _NO_NUMBERS, n_threads)
        self._run(job, engine)
        if is_walk and self._divisor != 1:
            raw /= self._divisor
        return raw

    def _run(self, job: PredictionJob, engine: Engine) -> None:
        times = self._chooser.row_times(len(job.trees), isinstance(job.features, DenseFeatures))
        if engine is Engine.BLOCKS:
            run_bitmask(job, times[engine], self._plan)
        else:
            compact = None if engine is Engine.PLAIN else self._compact
            run_traversal(job, times[engine], self.trees, compact, engine is Engine.DIRECT_PATHS)

    @cached_property
    def _divisor(self) -> float:
        return self.model.divisor

    def _start(self, n_rows: int, offset: Array | None) -> Array:
        raw = np.empty((n_rows, self.model.n_outputs))
        raw[:] = self.model.base if offset is None else self.model.base + offset
        return raw

    def staged(
        self, features: Features, offset: Array | None, step: int, n_jobs: int | None
    ) -> Iterator[Array]:
        """The raw predictions after every `step` trees."""
        model = self.model
        if model.combination == "median":
            leaves = self.leaves(features, n_jobs)
            for stop in range(step, model.n_trees + 1, step):
                yield self._medians.of(leaves[:, :stop])[:, None]
            return
        raw = self._start(features.n_rows, offset)
        if fits_in_memory(8 * features.n_rows * len(self.used_features)):
            features = in_memory(features)  # Or else a source is read again for each pass.
        values = self.trees.values.reshape(-1, model.width)
        for tree, rows in enumerate(self._each_trees_value_rows(features, n_jobs)):
            output, count = model.outputs[tree], tree + 1
            raw[:, output : output + model.width] += values.take(rows, axis=0)
            if count % step == 0 or count == model.n_trees:
                is_mean = model.combination == "mean"
                yield raw / model.weights[:count].sum() if is_mean else raw.copy()
        if not model.n_trees:
            yield raw

    def leaves(self, features: Features, n_jobs: int | None, trees: range | None = None) -> Array:
        """Rows × trees, each counted from its tree's root."""
        trees = range(self.model.n_trees) if trees is None else trees
        leaves = np.empty((features.n_rows, len(trees)), np.int32)
        for rows, piece in pieces_of(features) if leaves.size else ():
            choice = self._for_leaves._choose(piece, len(trees), n_jobs)
            self.write_leaves(piece, trees, leaves[rows], *choice)
        return leaves

    def write_leaves(
        self, features: Features, trees: range, leaves: Array, engine: Engine, n_threads: int
    ) -> None:
        job = PredictionJob(features, trees, _NO_VALUES, _NO_VALUES, leaves, n_threads)
        self._for_leaves._run(job, engine)

    def each_tree(self, features: Features, n_jobs: int | None) -> Iterator[Array]:
        """For each tree in turn, the unweighted values of the rows' leaves, as rows × width."""
        values = self.model.values.reshape(-1, self.model.width)
        return (values.take(rows, axis=0) for rows in self._each_trees_value_rows(features, n_jobs))

    def _each_trees_value_rows(self, features: Features, n_jobs: int | None) -> Iterator[Array]:
        model = self.model
        for first in range(0, model.n_trees, _TREES_PER_PASS):
            trees = range(model.n_trees)[first : first + _TREES_PER_PASS]
            for tree, leaves in zip(trees, self.leaves(features, n_jobs, trees).T, strict=True):
                yield model.value_rows(leaves, tree)
