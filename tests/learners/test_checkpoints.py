import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import hornbeam as hb
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.boosting.booster import Booster
from tests.helpers import assert_same_fit, mixed_table, numeric_table
from tests.systems import KILLED

Regressor = hb.GradientBoostingRegressor


def stop_at(n_rounds):
    def callback(progress):
        if progress.n_rounds == n_rounds:
            raise KeyboardInterrupt

    return callback


@pytest.fixture
def stopped(tmp_path):
    """The checkpoint of five of a fit's eight rounds."""
    with pytest.raises(KeyboardInterrupt):
        Regressor(n_estimators=8, callbacks=stop_at(5)).fit(
            *numeric_table(), checkpoint=tmp_path / "fit"
        )
    return tmp_path / "fit"


def test_a_killed_fit_goes_on_where_it_was(tmp_path, monkeypatch):
    script = (
        "import os, sys, hornbeam as hb; from tests.helpers import numeric_table\n"
        "kill = lambda progress: progress.n_rounds == 6 and os.kill(os.getpid(), 9)\n"
        "model = hb.GradientBoostingRegressor(n_estimators=9, subsample=0.7, callbacks=kill)\n"
        "model.fit(*numeric_table(), checkpoint=sys.argv[1])"
    )
    path = tmp_path / "fit"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == KILLED
    whole = Regressor(n_estimators=9, subsample=0.7).fit(*numeric_table())
    grown, boost = [], Booster._grow_round
    monkeypatch.setattr(
        Booster, "_grow_round", lambda booster, at: grown.append(at) or boost(booster, at)
    )
    assert_same_fit(clone(whole).fit(*numeric_table(), checkpoint=path), whole)
    assert grown == [6, 7, 8]
    assert not path.exists()


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(learning_rate=0.7),
        Regressor(n_estimators=12, n_iter_no_change=3, loss="huber", category_statistics=True),
        Regressor(n_estimators=6, loss="quantile", alpha=[0.3, 0.6]),
        Regressor(n_estimators=6, n_iter_no_change=3, loss=lambda y, raw: (raw - y, 1.0)),
        hb.GradientBoostingClassifier(learning_rate=0.7),
        hb.GradientBoostingRanker(n_estimators=6),
        hb.AutoRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_booster_of_a_fit_goes_on_from_any_round(estimator):
    X, y = mixed_table(300)
    given = {"groups": X["count"]}
    if not isinstance(estimator, Regressor | hb.AutoRegressor):
        y = np.digitize(y, [2, 4])
    entries = []
    whole = clone(estimator).fit(X, y, **given, checkpoint=Checkpoint([], entries.append, ""))
    for fraction in (0.4, 0.97):
        kept, added = entries[: int(fraction * len(entries))], []
        resumed = clone(estimator).fit(X, y, **given, checkpoint=Checkpoint(kept, added.append, ""))
        assert_same_fit(resumed, whole)
        assert sorted(kept + added) == sorted(entries)


def test_a_warm_start_with_an_offset_is_resumed(tmp_path):
    X, y = numeric_table()
    model = Regressor(n_estimators=2, warm_start=True).fit(X, y, offset=X[:, 0])
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=6, callbacks=stop_at(4)).fit(
            X, y, offset=X[:, 0], checkpoint=tmp_path / "fit"
        )
    model.set_params(callbacks=None).fit(X, y, offset=X[:, 0], checkpoint=tmp_path / "fit")
    assert_same_fit(model, Regressor(n_estimators=6).fit(X, y, offset=X[:, 0]))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:900] + b"?" + data[901:]]
)
def test_a_damaged_checkpoint_costs_only_time(stopped, damage):
    stopped.write_bytes(damage(stopped.read_bytes()))
    resumed = Regressor(n_estimators=8).fit(*numeric_table(), checkpoint=stopped)
    assert_same_fit(resumed, Regressor(n_estimators=8).fit(*numeric_table()))


@pytest.mark.parametrize("change", ["cell", "target", "parameter"])
def test_the_checkpoint_of_another_fit_is_refused_and_kept(stopped, change):
    (X, y), content = numeric_table(), stopped.read_bytes()
    X[[-1, -2], 3] = X[[-2, -1] if change == "cell" else [-1, -2], 3]
    y[-1] += change == "target"
    model = Regressor(n_estimators=8, min_samples_leaf=1 + (change == "parameter"))
    with pytest.raises(ValueError, match="is of another fit"):
        model.fit(X, y, checkpoint=stopped)
    assert stopped.read_bytes() == content


def test_a_file_that_is_not_a_checkpoint_is_left_alone(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        Regressor(n_estimators=1).fit(*numeric_table(), checkpoint=path)
    assert path.read_text() == "a,b\n1,2\n"
