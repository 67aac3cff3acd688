"""The quick ways to fill and scan histograms, against the plain ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import hornbeam as hb
from hornbeam.core.dataset import BINNING, Bins
from hornbeam.core.random import RESOLUTION
from hornbeam.core.tree import ALL_CODES, empty_tree
from hornbeam.data.encoding import each_column, empty_codes
from hornbeam.jit.team import ALONE
from hornbeam.trees.histogram import layout, partition
from hornbeam.trees.histogram.fill import fill
from hornbeam.trees.shards import BLOCK
from tests.helpers import assert_same_model


@pytest.mark.parametrize("by_row", [False, True])
def test_a_panel_of_any_width_adds_each_row_to_its_bins(by_row):
    rng, n_rows = np.random.default_rng(0), 7000  # Some chunks skip a row, and some do not.
    values, rows = (
        rng.integers(-99, 99, n_rows),
        np.delete(np.arange(n_rows, dtype=np.uint32), [5, 4500, 6990]),
    )
    for n_features in range(1, 35):
        bins = Bins(np.zeros(n_features, BINNING), np.empty(0, np.int64))
        bins.features["n_codes"] = sizes = rng.choice([3, 40, 256], n_features)
        codes = empty_codes(bins, n_rows, by_row)
        columns = each_column(codes)
        for column, size in zip(columns, sizes, strict=True):
            column[:] = rng.integers(size, size=n_rows)
        laid = layout.lay_out(ALONE, codes, bins, np.zeros(n_features), 1)
        sums, expected = np.zeros((2, laid.n_slots), np.int64)
        for unit in range(len(laid.units)):
            fill(laid, laid.units[unit : unit + 1], rows, values, sums)
        for lane in np.flatnonzero(laid.lane_features >= 0):
            found = columns[laid.lane_features[lane]][rows].astype(int)
            np.add.at(expected, laid.tiles["start"][lane // 8] + found * 8 + lane % 8, values[rows])
        assert np.array_equal(sums, expected)


@given(n_rows=st.integers(0, 400_000), count=st.integers(1, 9))
def test_shards_have_every_row_once_in_ascending_order(n_rows, count):
    codes = empty_codes(Bins(np.zeros(0, BINNING), np.empty(0, np.int64)), n_rows)
    row_set, found = partition.new_row_set(codes, 0, RESOLUTION, count, 1), []
    for shard in range(count):
        partition.gather_root(row_set, 0, shard)
        start, stop, _ = row_set.ranges[shard]
        found.append(row_set.rows[start:stop].astype(int))
        assert np.all(np.diff(found[-1]) > 0)
        assert len(found[-1]) < n_rows / count + BLOCK
    assert np.array_equal(np.sort(np.concatenate(found)), np.arange(n_rows))


@given(
    seed=st.integers(0, 10**6),
    cut=st.sampled_from([None, 1, 127, 128, 255, ALL_CODES]),
    missing_left=st.booleans(),
    fraction=st.sampled_from([1, 0.5, 0.02]),
)
def test_rows_go_to_the_side_of_their_code(seed, cut, missing_left, fraction):
    rng, bins = np.random.default_rng(seed), Bins(np.zeros(1, BINNING), np.empty(0, np.int64))
    codes, tree = empty_codes(bins, 2500), empty_tree(3, 32)
    (column,) = each_column(codes)
    column[:], tree.sets[:] = rng.integers(256, size=2500), rng.integers(256, size=96)
    tree.splits[0] = 0
    tree.splits[["cut", "missing_left", "set_start"]][0] = cut or 0, missing_left, -1 if cut else 64
    rows = np.flatnonzero(rng.random(2500) < fraction).astype(np.uint32)[rng.integers(9) :]
    sides = np.empty(min(len(rows), 1000), np.uint8)
    partition.find_sides(partition.new_row_set(codes, 0, 0, 1, 1), tree, 0, False, rows, sides)
    by_code = np.unpackbits(tree.sets[64:], bitorder="little")
    if cut:
        by_code = np.append(missing_left, np.arange(1, 256) <= cut)
    assert np.array_equal(sides, by_code[column[rows[: len(sides)]]])


@pytest.mark.filterwarnings("error:y is")
@given(
    seed=st.integers(0, 10**6),
    n_columns=st.sampled_from([1, 5, 20, 37]),
    options=st.sampled_from(
        [
            {},
            {"max_bins": 20, "n_jobs": 3},
            {"max_leaf_nodes": 60, "subsample": 0.7},
            {"min_samples_leaf": 3, "l1_regularization": 0.1, "max_features": 0.5},
            {"monotonic_cst": {0: 1}},
            {"categorical_features": [0]},
        ]
    ),
    outlier=st.sampled_from([0, 1e12]),
)
def test_a_node_of_few_rows_gets_the_split_of_its_whole_histogram(
    seed, n_columns, options, outlier
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, n_columns)).round(2)
    X[:, 0], X[:, 3::4] = X[:, 0].round(1), X[:, 3::4].round()
    is_missing = rng.random(X.shape) < rng.choice([0, 0.2], n_columns)
    y = X[:, 0] + 2 * is_missing[:, -1] + rng.normal(size=len(X))
    X[is_missing] = np.nan
    y[:12] = outlier * np.linspace(1, 2, 12)  # More distinct rows than would be capped.
    model = hb.GradientBoostingRegressor(n_estimators=2, max_depth=12, **options).fit(X, y)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "MOST_FEW_ROWS", 0)
        assert_same_model(model, clone(model).fit(X, y))
