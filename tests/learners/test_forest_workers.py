import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam.data.shuffling import SortedShuffle
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.cart import CartConfig, CartExamples, outline_of, training_table
from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.forest.collector import Execution, TreeCollector
from hornbeam.learners.tasks import Regression
from hornbeam.trees.cart.builder import Cart
from tests.helpers import assert_same_forest, mixed_table, numeric_table
from tests.systems import KILLED
from tests.workers import fit_on_workers, in_pieces, on_workers, rows_of

N_ROWS = 900
BOUNDS = [0, 130, 130, 133, N_ROWS]
FORESTS = [
    hb.RandomForestRegressor(max_features=2, oob_score=True),
    hb.RandomForestRegressor(max_depth=2, criterion="poisson", max_bins=40),
    hb.RandomForestRegressor(min_samples_leaf=70, monotonic_cst={"count": 1}, max_bins=None),
    hb.RandomForestRegressor(max_leaf_nodes=12, max_samples=0.5, bootstrap=False),
    hb.RandomForestClassifier(class_weight="balanced_subsample", voting="hard", oob_score=True),
    hb.RandomForestClassifier(min_samples_leaf=3, ccp_alpha=2e-3, max_features=None),
    hb.RandomForestClassifier(max_samples=40, min_weight_fraction_leaf=0.05),
    hb.ExtraTreesClassifier(criterion="entropy", class_weight="balanced"),
    hb.ExtraTreesRegressor(min_impurity_decrease=1e-3, max_depth=7),
]


def table_for(forest):
    """The three rows of one worker alone have a city and a class."""
    X, y = mixed_table(N_ROWS)
    X.loc[130:132, "city"] = "Quito"
    if not is_classifier(forest):
        return X, np.abs(y)
    labels = np.array(["low", "mid", "top"], object)[np.searchsorted([2, 4], y)]
    labels[130:132] = "only here"
    return X, labels


def fit_sharing(share, forest, bounds, X, y, weights=None, checkpoint=None):
    def fit(rows):
        local_weights = None if weights is None else weights[rows]
        table = in_pieces(rows_of(X, rows), 500)
        return clone(forest)._fit(table, y[rows], local_weights, Execution(checkpoint, share))

    return on_workers(bounds, fit)


@pytest.mark.parametrize("share", ["trees", "rows"])
@pytest.mark.parametrize("forest", FORESTS)
def test_workers_grow_the_local_forest(forest, share):
    forest, (X, y) = clone(forest).set_params(n_estimators=3), table_for(forest)
    rng = np.random.default_rng(0)
    uneven = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) < 0.9)
    for bounds, weights in (BOUNDS, None), ([0, 600, N_ROWS], uneven):
        local = clone(forest).fit(X, y, weights)
        for fitted in fit_sharing(share, forest, bounds, X, y, weights):
            assert_same_forest(fitted, local)


@settings(max_examples=40)
@given(data=st.data(), seed=st.integers(0, 2**16), n_outputs=st.integers(1, 2))
def test_shards_of_awkward_tables_give_the_local_forest(data, seed, n_outputs):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([2, 40, 150, 400]))
    X = np.round(rng.normal(size=(n_rows, 4)) * [0.3, 1, 50, 1e4])
    X[rng.random(X.shape) < rng.choice([0, 0.3, 1], 4, p=[0.5, 0.4, 0.1])] = np.nan
    y = np.round(np.nan_to_num(X[:, :n_outputs]) + rng.normal(size=(n_rows, n_outputs)) * 0.6)
    kinds = [hb.RandomForestClassifier, hb.RandomForestRegressor]
    forest = data.draw(st.sampled_from([*kinds, hb.ExtraTreesClassifier, hb.ExtraTreesRegressor]))(
        n_estimators=2,
        max_features=int(rng.integers(1, 5)),
        max_depth=rng.choice([None, None, 3]),
        min_samples_leaf=int(rng.choice([1, 1, 4])),
        categorical_features=[1] if rng.random() < 0.5 else None,
        random_state=seed,
        n_jobs=int(rng.integers(1, 3)),
    )
    weights = [None, rng.integers(1, 400, n_rows), np.full(n_rows, 1.28)][rng.integers(3)]
    bounds = [0, *np.sort(rng.integers(0, n_rows + 1, rng.integers(3))).tolist(), n_rows]
    y = y[:, 0] if n_outputs == 1 else y
    fitted, *_ = fit_sharing("rows", forest, bounds, X, y, weights)
    assert_same_forest(fitted, clone(forest).fit(X, y, weights))


@pytest.mark.parametrize(("memory_limit", "most_rows"), [(10**9, 3000), (10**6, 500)])
def test_rows_are_sharded_when_the_table_does_not_fit(memory_limit, most_rows, monkeypatch):
    X, y = numeric_table(3000)
    forest, sizes, start = hb.RandomForestRegressor(2, n_jobs=1), [], Cart.__init__
    local = clone(forest).fit(X, y)

    def note_size(cart, team, problem, *others):
        sizes.append(problem.codes.n_rows)
        start(cart, team, problem, *others)

    monkeypatch.setattr(Cart, "__init__", note_size)
    assert_same_forest(fit_on_workers(forest, [0, 900, 1000, 3000], X, y, memory_limit)[0], local)
    assert most_rows / 2 < max(sizes) <= most_rows


@pytest.mark.parametrize("parameters", [{"criterion": "absolute_error"}, {"ccp_alpha": 0.01}])
def test_what_cannot_be_sharded_is_refused_by_name(parameters):
    X, y = numeric_table(300)
    forest = hb.RandomForestRegressor(2, **parameters)
    with pytest.raises(ValueError, match=f"{next(iter(parameters))}.* needs all the rows"):
        fit_on_workers(forest, [0, 100, 300], X, y, memory_limit=10**4)
    assert_same_forest(fit_on_workers(forest, [0, 100, 300], X, y, 10**9)[1], forest.fit(X, y))


def test_intervals_of_workers_are_the_local_ones(monkeypatch):
    monkeypatch.setattr("hornbeam.learners.forest.out_of_bag.MOST_ROWS", 300)
    forest = hb.RandomForestRegressor(6)
    (X, y), weights = table_for(forest), np.arange(N_ROWS) % 4
    fitted, *_ = fit_on_workers(forest, BOUNDS, X, y, sample_weight=weights)
    assert np.array_equal(fitted.predict_interval(X), forest.fit(X, y, weights).predict_interval(X))


@given(seed=st.integers(0, 2**16), max_bins=st.integers(2, 40), n_workers=st.integers(2, 5))
def test_workers_find_the_local_bins_from_ranges_of_the_values(seed, max_bins, n_workers):
    rng = np.random.default_rng(seed)
    X = np.round(rng.exponential(size=(120, 5)) ** 2 * [0.2, 2, 9, 1e6, 9])
    X[rng.random(X.shape) < [0, 0.1, 0.8, 0, 1]] = np.nan
    weights = rng.choice([0, 1, 1, 1, 2.5, 40], len(X))
    tree = CartConfig(criterion="squared_error", max_bins=max_bins, columns=ColumnConfig((1,)))

    def bins(table, rows):
        examples = CartExamples.of(
            read_dataset(Regression(), table, np.zeros(len(X))[rows], weights[rows])
        )
        learned = outline_of(
            tree, examples, training_table(tree, examples, None, False), 1, None, True
        ).problem.bins
        names = ["first_edge", "first_low", "has_missing", "n_codes", "n_values"]
        return learned.features[names].tolist(), learned.edges.tolist()

    bounds = [0, *np.sort(rng.integers(0, len(X), n_workers - 1)).tolist(), len(X)]
    for memory_limit in 1, None:  # With enough memory, a worker takes whole columns instead.
        found = on_workers(bounds, lambda rows: bins(in_pieces(X[rows], 50), rows), memory_limit)
        assert found == [bins(X, slice(None))] * n_workers


@given(st.lists(st.integers(0, 3), min_size=1, max_size=600), st.lists(st.floats(0, 1), max_size=3))
def test_a_sorted_shuffle_is_stable_and_even(keys, fractions):
    keys = np.array(keys)
    bounds = [0, *sorted(int(fraction * len(keys)) for fraction in fractions), len(keys)]
    parts = on_workers(bounds, lambda rows: SortedShuffle(keys[rows])(np.arange(len(keys))[rows]))
    assert np.array_equal(np.concatenate(parts), np.argsort(keys, kind="stable"))
    assert max(map(len, parts)) <= 1.2 * len(keys) / len(parts) + 1


@pytest.mark.parametrize("share", ["trees", "rows"])
def test_workers_finish_what_one_machine_began(share):
    forest = hb.RandomForestClassifier(6, oob_score=True, n_jobs=1)
    (X, y), entries, added = table_for(forest), [], []
    forest.fit(X, y, checkpoint=Checkpoint([], entries.append, ""))
    checkpoint = Checkpoint([entries[at] for at in (0, 1, 2, 5)], added.append, "another fit")
    assert_same_forest(fit_sharing(share, forest, BOUNDS, X, y, checkpoint=checkpoint)[0], forest)
    assert sorted(added) == [entries[at] for at in (3, 4, 6)]


def test_a_killed_forest_goes_on_where_it_was(tmp_path, monkeypatch):
    script = (
        "import os, sys, hornbeam as hb; from tests.helpers import mixed_table\n"
        "from hornbeam.formats.checkpoint import Checkpoint\n"
        "note = Checkpoint.note\n"
        "Checkpoint.note = lambda *args: os.kill(os.getpid(), 9) if args[2] == 5 else note(*args)\n"
        "hb.RandomForestRegressor(8, n_jobs=1).fit(*mixed_table(), checkpoint=sys.argv[1])"
    )
    path, (X, y) = tmp_path / "fit", mixed_table()
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == KILLED
    whole = hb.RandomForestRegressor(8, n_jobs=2).fit(X, y)
    for other, table in [
        (hb.ExtraTreesRegressor(8, bootstrap=True), (X, y)),
        (clone(whole).set_params(random_state=1), (X, y)),
        (clone(whole), (X, y + 1)),
        (clone(whole), (X[::-1], y[::-1])),
        (clone(whole), (X.assign(count=X["count"] + 1), y)),
        (clone(whole), (X, y, 1 + X["member"])),
    ]:
        with pytest.raises(ValueError, match="is of another fit"):
            other.fit(*table, checkpoint=path)
    grown, keep = [], TreeCollector.keep
    monkeypatch.setattr(
        TreeCollector, "keep", lambda *given: grown.append(given[1]) or keep(*given)
    )
    assert_same_forest(clone(whole).fit(X, y, checkpoint=path), whole)
    assert sorted(grown) == [5, 6, 7]
    assert not path.exists()
