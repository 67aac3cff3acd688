"""A fit from files or batches gives the model that a fit in memory does."""

import errno
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import hornbeam as hb
from hornbeam.cli import labelled, report
from hornbeam.data import memory, subset
from hornbeam.data.files import parquet
from hornbeam.learners.boosting import factory, folds
from hornbeam.learners.boosting.booster import Booster
from tests.helpers import assert_same_model, mixed_table, numeric_table


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """Also saved in the folder `rows`, in uneven files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 4000)
    monkeypatch.setattr(subset, "FEW_CELLS", 100)
    X, y = mixed_table(400)
    frame = X.assign(w=np.arange(400) % 3, days=y, late=np.where(y > 3, "late", "on time"))
    (tmp_path / "rows").mkdir()
    for number, part in enumerate((frame[:1], frame[:0], frame[1:])):
        part.to_parquet(f"rows/{number}.parquet")
    frame.to_parquet("whole.parquet")
    return frame


@pytest.fixture
def no_memory(monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BYTES", 0)
    monkeypatch.setattr(memory, "free_memory", lambda: 0)


@pytest.mark.parametrize(
    "estimator",
    [
        hb.GradientBoostingClassifier(learning_rate=0.5),
        hb.GradientBoostingRegressor(n_estimators=5, loss="huber"),
        hb.AutoRegressor(),
        hb.RandomForestRegressor(5, oob_score=True),
        hb.ExtraTreesClassifier(3),
        hb.BaggingRegressor(n_estimators=3),
        hb.DecisionTreeClassifier(),
        hb.AdaBoostRegressor(n_estimators=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_family_fits_and_predicts_from_a_folder(rows, estimator):
    target = "late" if is_classifier(estimator) else "days"
    X = rows.drop(columns=["w", "days", "late"])
    scan = hb.scan_table("rows", drop={"days", "late"} - {target})
    streamed = clone(estimator).fit(scan, target, sample_weight="w")
    expected = clone(estimator).fit(X, rows[target], rows["w"])
    assert_same_model(streamed, expected)
    assert streamed.feature_names_in_.tolist() == list(X)
    assert np.array_equal(streamed.predict("rows/*.parquet"), expected.predict(X))
    assert streamed.score("rows", target, "w") == expected.score(X, rows[target], rows["w"])
    if hasattr(expected, "predict_interval") and expected.is_calibrated_:
        assert np.array_equal(streamed.predict_interval("rows"), expected.predict_interval(X))


def test_groups_times_offsets_and_validation_rows_may_be_named(rows):
    frame = rows.drop(columns="late").assign(grade=(rows.pop("days") > 3) * 1).drop(columns="days")
    X, y = frame.drop(columns=["grade", "shop", "w"]), frame["grade"]
    batches = pa.Table.from_pandas(frame).to_reader
    ranker = hb.GradientBoostingRanker(n_estimators=4, n_iter_no_change=2)
    named = {"groups": "shop", "offset": "w"}
    given = {"groups": frame["shop"], "offset": frame["w"]}
    expected = clone(ranker).fit(X, y, **given, time=X["when"])
    assert_same_model(clone(ranker).fit(batches(90), "grade", **named, time="when"), expected)
    assert_same_model(clone(ranker).fit(frame, "grade", **named, time="when"), expected)
    assert expected.score(batches(50), "grade", **named) == expected.score(X, y, **given)

    expected.fit(X, y, **given, X_val=X, y_val=y, groups_val=frame["shop"], offset_val=frame["w"])
    watched = {"y_val": "grade", "groups_val": "shop", "offset_val": "w"}
    ranker.fit(batches(90), "grade", **named, X_val=batches(33), **watched)
    assert np.array_equal(ranker.validation_score_, expected.validation_score_)


def test_explanations_and_stages_go_by_pieces(rows, no_memory, monkeypatch):
    X = rows.drop(columns=["days", "late"])
    model = hb.GradientBoostingRegressor(n_estimators=20).fit(X, rows["days"])
    expected, stages = model.explain(X, interactions=True), list(model.staged_predict(X))
    assert model.explain("rows/1.parquet").values.shape == (0, X.shape[1])
    monkeypatch.setattr("hornbeam.core.features.read_rows", None)
    found = model.explain("rows", interactions=True)
    for name in ("values", "base_values", "interactions"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)
    assert np.array_equal(list(model.staged_predict("rows")), stages)


def test_a_model_is_the_same_whether_parquet_text_is_stored_as_codes(rows):
    expected = hb.DecisionTreeRegressor(max_depth=6).fit("whole.parquet", "days")
    frame = pd.read_parquet("whole.parquet")
    texts = frame.select_dtypes(["object", "string"]).columns
    frame.astype(dict.fromkeys(texts, "category")).to_parquet("coded.parquet", row_group_size=130)
    assert len(texts)
    assert_same_model(hb.DecisionTreeRegressor(max_depth=6).fit("coded.parquet", "days"), expected)


def test_later_files_are_read_as_the_training_file_was(tmp_path):
    codes, truths = ["01234", "56789"] * 30, [True, False] * 30
    train, new = tmp_path / "train.csv", tmp_path / "new.csv"
    pd.DataFrame({"code": codes, "late": truths}).to_csv(train, index=False)
    new.write_text("late,code\nTRUE,1234\nFALSE,56789\n")
    model = hb.GradientBoostingClassifier(n_estimators=3)
    model.fit(pd.DataFrame({"code": codes}), truths)
    assert model.predict(new).tolist() == [True, False]
    assert model.score(new, "late") == 1
    expected = model.explain({"code": codes[:2]}, background={"code": codes[:2]})
    assert np.array_equal(model.explain(new, background=new).values, expected.values)
    assert model.calibrate(train, "late").predict_set(new).tolist() == [[0, 1], [1, 0]]


def test_misuse_is_named(rows):
    model = hb.DecisionTreeRegressor()
    with pytest.raises(ValueError, match="Did you mean 'days'"):
        model.fit("rows", "day")
    with pytest.raises(ValueError, match="cannot also be the weights"):
        model.fit("rows", "days", "days")
    with pytest.raises(FileNotFoundError, match="absent"):
        model.fit("absent.csv", "days")
    with pytest.raises(ValueError, match="only Hornbeam's trees"):
        hb.BaggingRegressor(Ridge()).fit("rows", "days")


@pytest.mark.parametrize(
    "parameters",
    [
        {"subsample": 0.7, "max_features": 0.5, "n_iter_no_change": 3},
        {"symmetric_trees": True, "linear_columns": True},
        {"splitter": "random", "max_bins": 300},
        {"n_estimators": "auto", "learning_rate": 0.7},
    ],
    ids=["sampled", "symmetric", "wide codes", "defaults"],
)
def test_codes_kept_only_by_row_in_a_file_give_the_same_model(parameters, request):
    X, y = mixed_table(1100)
    X = X.join(pd.DataFrame(numeric_table(1100, 24)[0]).add_prefix("x")).assign(same=1)
    model = hb.GradientBoostingRegressor(**{"n_estimators": 5} | parameters)
    expected = clone(model).fit(X, y)
    request.getfixturevalue("no_memory")
    assert_same_model(model.fit(X, y), expected)


def test_a_table_without_room_keeps_one_copy_of_its_codes_and_maps_it(no_memory, monkeypatch):
    layouts, lay_out = [], factory.lay_out
    monkeypatch.setattr(
        factory, "lay_out", lambda *given: layouts.append(lay_out(*given)) or layouts[0]
    )
    hb.GradientBoostingRegressor(n_estimators=1).fit(*numeric_table(1024, 8))
    assert layouts[0].panels is layouts[0].codes.bytes
    assert layouts[0].panels.size // 1024 == 8
    assert type(layouts[0].panels.base) is np.memmap


def test_a_huge_table_gets_fewer_pairs(monkeypatch):
    X, y = numeric_table(500, 8)
    model = hb.GradientBoostingRegressor(n_estimators=30, linear_columns=True)

    def n_pair_columns():
        return sum(len(how.terms) == 2 for how in model.fit(X, y).model_.schema.learned)

    assert n_pair_columns() > 2
    monkeypatch.setattr(folds, "MOST_CELLS_WITH_PAIRS", 500 * 11)
    assert n_pair_columns() <= 2


def test_a_full_disk_is_an_error_before_anything_is_mapped(no_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "scratch_folder", lambda: str(tmp_path))
    with pytest.raises(OSError, match=r"GB are needed\. Set TMPDIR"):
        memory.large_empty(2 * shutil.disk_usage(tmp_path).total, np.uint8)

    def over_quota(*arguments):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    if sys.platform == "linux":
        mapped = memory.large_empty(100, np.uint8)
        assert (mapped.size, list(tmp_path.iterdir())) == (100, [])
        monkeypatch.setattr(os, "posix_fallocate", over_quota)
        with pytest.raises(OSError, match=r"quota exceeded\. Set TMPDIR"):
            memory.large_empty(100, np.uint8)


@pytest.mark.skipif(sys.platform != "linux", reason="Control groups are Linux's.")
@pytest.mark.parametrize(
    ("line", "folder", "limit", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "anon 300\nfile 500\nshmem 100"),
        ("4:memory:/host/job", "memory", "memory.limit_in_bytes", "total_rss 400\ntotal_cache 500"),
    ],
)
def test_free_memory_respects_a_control_group(tmp_path, monkeypatch, line, folder, limit, stat):
    (tmp_path / folder / "step").mkdir(parents=True)
    (tmp_path / folder / "step" / limit).write_text("max\n")
    (tmp_path / folder / limit).write_text("1000\n")
    (tmp_path / folder / "memory.stat").write_text(stat)
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.free_memory() == 600


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_the_command_line_streams_to_the_same_model_and_score(rows, run, monkeypatch, family):
    fit = [
        "--target",
        "days",
        "--weight",
        "w",
        "--drop",
        "late",
        "--set",
        "n_estimators=4",
        "-o",
        "m.hb",
        "--model",
    ]
    rows.loc[5, "days"] = None
    rows.to_csv("whole.csv", index=False)
    expected, model = run("fit", "whole.csv", *fit, family), hb.load("m.hb")
    assert expected[0] == 0
    monkeypatch.setattr(labelled, "STREAMED_BYTES", 1000)
    monkeypatch.setattr(labelled, "fits_in_memory", lambda n_bytes: False)
    monkeypatch.setattr(labelled, "read_table", None)
    assert run("fit", "whole.csv", *fit, family) == expected
    assert_same_model(hb.load("m.hb"), model)
    X = rows.drop(columns="days")
    assert np.array_equal(hb.load("m.hb").predict_interval(X), model.predict_interval(X))


def test_commands_take_folders_patterns_and_lists(rows, run, monkeypatch):
    run("fit", "rows", "--target", "late", "--drop", "days", "--model", "tree", "-o", "m.hb")
    files = [f"rows/{number}.parquet" for number in range(3)]
    for command in ("predict", "evaluate"):
        expected = run(command, "m.hb", "whole.parquet")
        assert expected[0] == 0
        for given in (["rows"], ["rows/*.parquet"], files):
            assert run(command, "m.hb", *given) == expected
    assert "would replace the input" in run("predict", "m.hb", "rows", "-o", files[1])[2]
    assert run("evaluate", "m.hb", "absent/*.csv")[0] == 2

    monkeypatch.setattr(report, "_MOST_CELLS", 700)
    seen = []
    monkeypatch.setattr(
        "hornbeam.reporting.report", lambda _, X, y, **more: seen.append((X, y, more)) or sys.exit()
    )
    assert "a sample of 100 of 400 rows" in run("report", "m.hb", "rows", "-o", "page.html")[2]
    ((X, y, more),) = seen
    assert (X.n_rows, X.read_pieces) == (100, None)
    assert y.tolist() == rows["late"][more["row_names"].names - 1].tolist()


def test_a_stopped_command_goes_on_from_its_checkpoint(rows, run, monkeypatch):
    fit = [
        "fit",
        "rows",
        "--target",
        "days",
        "--set",
        "n_estimators=4",
        "-o",
        "m.hb",
        "--model",
        "boosting",
    ]
    expected, grown, boost = run(*fit), [], Booster._grow_round

    def boost_until_stopped(rounds, number):
        grown.append(number)
        return sys.exit(130) if len(grown) == 7 else boost(rounds, number)

    monkeypatch.setattr(Booster, "_grow_round", boost_until_stopped)
    assert run(*fit, "--checkpoint", "kept")[0] == 130
    assert run(*fit, "--checkpoint", "kept") == expected
    assert (len(grown), Path("kept").exists()) == (6 * 4 + 1, False)
    assert "deleted at the end" in run(*fit, "--checkpoint", "m.hb")[2]
    assert "takes no" in run(*fit[:4], "-o", "m.hb", "--model", "tree", "--checkpoint", "kept")[2]
