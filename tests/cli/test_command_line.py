import io
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hornbeam as hb
from hornbeam.cli import families, prediction, scoring
from hornbeam.cli.labelled import LabelledRows
from hornbeam.cli.tasks import supervised
from hornbeam.data.files import parquet, text
from hornbeam.data.files.target import looks_like_classes
from hornbeam.data.table import as_table
from tests.helpers import assert_same_model, mixed_table
from tests.systems import IS_WINDOWS, symbolic_link


def orders():
    X, y = mixed_table(300)
    return X.assign(days=y.round(1))


FIT = ("--target", "days", "-o", "m.hb", "--model", "boosting", "--set", "n_estimators=20")


def as_csv(frame, **dialect):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | dialect)


def table(out):
    return pd.read_csv(io.StringIO(out), keep_default_na=False)


def facts(result):
    code, out, err = result
    assert code == 0, err
    return json.loads(out)


def test_fit_and_predict_agree_with_python_though_the_files_differ(run, tmp_path):
    frame = orders()
    frame.to_excel("orders [1].xlsx", index=False)
    content = "Orders\n\n" + as_csv(frame.rename(columns=str.upper), sep=";", decimal=",")
    (tmp_path / "new.csv").write_text(content, "utf-16")
    assert run("fit", "orders [1].xlsx", *FIT)[0] == 0
    saved = pd.read_excel("orders [1].xlsx", engine="openpyxl")
    expected = hb.GradientBoostingRegressor(n_estimators=20).fit(
        saved.drop(columns="days"), saved["days"]
    )
    assert_same_model(hb.load("m.hb"), expected)
    predicted = table(run("predict", "m.hb", "new.csv")[1])["prediction"]
    assert np.allclose(predicted, expected.predict(frame), 1e-14, 0)


def test_prediction_reads_columns_as_training_did(run, tmp_path):
    (tmp_path / "train.csv").write_text("code,days\n" + "007,yes\n7,no\nx,no\n" * 20)
    (tmp_path / "new.csv").write_text(" CODE ,other\n007,1\n7,one\n")
    run("fit", "train.csv", *FIT)
    assert run("predict", "m.hb", "new.csv")[1].split() == ["prediction", "yes", "no"]
    run("predict", "m.hb", "new.csv", "--probabilities", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["probability_yes"].round().tolist() == [1, 0]


def test_labels_that_a_spreadsheet_would_run_stay_text(run, tmp_path):
    (tmp_path / "t.csv").write_text('"x\'); DROP",days\n' + "1,=1+1\n2,-3\n3,@a\n" * 20)
    run("fit", "t.csv", *FIT)
    assert run("predict", "m.hb", "t.csv")[1].split()[1:4] == ["'=1+1", "-3", "'@a"]


def test_rows_without_a_target_are_left_out_and_counted(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,1\n2,0\n3,\n" * 20)
    _, out, err = run("fit", "t.csv", *FIT)
    assert "Left out 20 rows" in err
    assert "classification (2 classes) of 'days' on 40 rows" in out
    assert run("predict", "m.hb", "t.csv")[1].split()[1:3] == ["1", "0"]


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (
            "x,days\n1,1\n\n2,2\nlots,3\n4,4\n",
            "'x' holds numbers, but has 'lots' on line 5",
            ["--missing", "lots"],
        ),
        ("x,days\n1,1\n2,2\n3+,3\n4,4\n", "--text x", ["--text", "x"]),
        (
            "x,days\n01/02/2024,1\n03/04/2024,2\n",
            "'01/02/2024' on line 2 could have the day",
            ["--dates", "day-first"],
        ),
        (
            "x;days\n1.234;1\n2.500;2\n",
            "'1.234' on line 2 could have a decimal",
            ["--decimal", "comma"],
        ),
        ("Title\nx,days\n1,2\n1,2,3\n", "Line 4 has 3 cells, but the header has 2", None),
        ("x,weeks\n1,2\n", "no column 'days'. The columns are 'x', 'weeks'", None),
        ("x,days\n", "no row with a value", None),
        ("", "empty", None),
    ],
)
def test_a_doubtful_file_gets_a_message_and_no_model(run, tmp_path, content, message, remedy):
    (tmp_path / "t.csv").write_text(content)
    code, out, err = run("fit", "t.csv", *FIT)
    assert (code, out, (tmp_path / "m.hb").exists()) == (1, "", False)
    assert message in err
    if remedy:
        assert run("fit", "t.csv", *FIT, *remedy)[0] == 0


@pytest.mark.parametrize("link", [symbolic_link, os.link])
def test_an_input_is_never_overwritten(run, tmp_path, link):
    (tmp_path / "t.csv").write_text("x,days\n1,2\n")
    link("t.csv", "link.csv")
    code, _, err = run("fit", "t.csv", "--target", "days", "-o", "link.csv")
    assert (code, (tmp_path / "t.csv").read_text()) == (1, "x,days\n1,2\n")
    assert "would replace the input" in err


def test_an_argument_is_not_taken_for_a_pattern_or_a_variable(run, tmp_path, monkeypatch):
    monkeypatch.setenv("unit", "kg")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "t.csv").write_text("x,%unit%,*\n1,2,3\n4,5,6\n")
    path = "~/t.csv" if IS_WINDOWS else "t.csv"  # Elsewhere, the shell finds the home.
    found = facts(run("inspect", path, "--drop", "%unit%", "--drop", "*", "--json"))
    assert [column["name"] for column in found["columns"]] == ["x"]


def test_warmup_compiles_every_kernel(run):
    code, out, _ = run("warmup")
    assert (code, "kernels are ready" in out) == (0, True)


@pytest.mark.parametrize(
    ("family", "setting", "name"),
    [
        ("tree", "criterion=absolute_error", "DecisionTreeRegressor"),
        ("bagging", "estimator__max_depth=4", "BaggingRegressor"),
        ("forest", "oob_score=true", "RandomForestRegressor"),
        ("extra-trees", "max_features=0.5", "ExtraTreesRegressor"),
        ("adaboost", "estimator__max_depth=5", "AdaBoostRegressor"),
    ],
)
def test_every_family_fits_with_any_parameter_set(run, tmp_path, family, setting, name):
    (tmp_path / "t.csv").write_text(as_csv(orders()))
    assert run("fit", "t.csv", *FIT[:4], "--model", family, "--set", setting)[0] == 0
    model, (parameter, value) = hb.load("m.hb"), setting.split("=")
    assert (type(model).__name__, str(model.get_params()[parameter]).lower()) == (name, value)
    assert len(run("predict", "m.hb", "t.csv")[1].split()) == 301


def test_explain_adds_up_and_reasons_name_the_largest_parts(run, tmp_path):
    (tmp_path / "t.csv").write_text(
        "size,town,days\n" + "1,a,1.5\n9,a,30.5\n1,b,3.5\n9,b,32.5\n" * 9
    )
    run("fit", "t.csv", *FIT[:4], "--model", "tree")
    parts = pd.read_csv(io.StringIO(run("explain", "m.hb", "t.csv")[1]))
    assert parts.iloc[0].round(6).to_dict() == {
        "prediction": 1.5,
        "base": 17,
        "shap_size": -14.5,
        "shap_town": -1,
    }
    assert run("explain", "m.hb", "t.csv", "--summary")[1].split()[1].startswith("size,14.")
    assert (
        run("predict", "m.hb", "t.csv", "--reasons", "2")[1].splitlines()[1]
        == "1.5,size = 1 (-14.5),town = a (-1)"
    )


def test_help_loads_no_numerical_library():
    script = (
        "import sys, atexit, hornbeam.cli; sys.argv[1:] = ['fit', '--help'];"
        "atexit.register(lambda: print({'numpy', 'pyarrow'} & set(sys.modules)));"
        "hornbeam.cli.main()"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--target COLUMN" in out
    assert out.endswith("set()\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "predict m.hb t.csv --interval 0.9 --reasons 1",
        "explain m.hb t.csv",
        "predict m.hb t.parquet --keep town --keep day -o out.parquet",
        "predict m.hb t.parquet --keep day",
        "inspect t.csv --target days",
    ],
)
def test_a_command_that_does_not_fit_imports_no_heavy_library(run, tmp_path, arguments):
    rows = (f"{at % 7},{'ab'[at % 2]},{at / 4}\n" for at in range(60))
    (tmp_path / "t.csv").write_text("x,town,days\n" + "".join(rows))
    pd.read_csv("t.csv").assign(day=pd.Timestamp("2024-01-31")).to_parquet("t.parquet")
    run(*["fit", "t.csv", "--target", "days", "-o", "m.hb", "--model", "forest"])
    expected = run(*arguments.split())[1]  # Which also leaves its kernels in the cache.
    script = (
        "import sys, atexit, hornbeam.cli;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); hornbeam.cli.main()"
    )
    command = [sys.executable, "-c", script, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == expected
    heavy = "duckdb numba pandas polars scipy sklearn tqdm"
    assert set(done.stderr.split()) & {"numpy", *heavy.split()} == {"numpy"}


def test_a_dash_reads_stdin_which_is_not_overwritten_either(run, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(as_csv(orders()))
    run("fit", "t.csv", *FIT)
    expected = run("predict", "m.hb", "t.csv")[1]
    with (tmp_path / "t.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "replace the input on stdin" in run("predict", "m.hb", "-", "-o", "t.csv")[2]
        assert run("predict", "m.hb", "-")[1] == expected


def test_inspect_shows_types_missing_values_ids_leaks_and_doubts(run, tmp_path):
    frame = orders().drop(columns="shop")
    frame = frame.assign(id=range(300), hours=frame["days"] * 24, dose=[*range(299), "lots"])
    (tmp_path / "t.csv").write_text(as_csv(frame))
    found = facts(run("inspect", "t.csv", "--target", "days", "--json"))
    columns = {column["name"]: column for column in found["columns"]}
    assert [column["type"] for column in columns.values()] == [
        *("number", "integer", "text", "date", "boolean", "number", "integer", "number", "unclear")
    ]
    assert columns["size"]["missing"] == columns["size"]["gaps"] == frame["size"].isna().sum()
    assert columns["city"]["commonest"] == frame["city"].value_counts().to_dict()
    assert [(item["column"], item["kind"]) for item in found["findings"]] == [
        ("id", "id"),
        ("hours", "leak"),
    ]
    assert found["task"] == "regression"
    assert "has 'lots' on line 301" in run("inspect", "t.csv")[1]


def test_a_summary_cannot_move_the_cursor(run, tmp_path):
    (tmp_path / "t.csv").write_text("a\x1b[2J,b\n\x1b[31mred,1\n")
    assert "\x1b" not in run("inspect", "t.csv")[1]


@pytest.mark.parametrize("family", ["tree", "forest", "boosting", "auto"])
def test_the_score_of_fit_is_not_fooled_by_memorising(run, tmp_path, family):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["a", "b", "days"])
    (tmp_path / "t.csv").write_text(as_csv(noise))
    found = facts(run("fit", "t.csv", *FIT[:4], "--model", family, "--json"))
    assert found["baseline"]["rmse"] == pytest.approx(noise["days"].std(ddof=0))
    assert found["scores"]["rmse"] > 0.98 * found["baseline"]["rmse"]


def test_groups_and_time_expose_a_model_that_only_remembers(run, tmp_path):
    rng = np.random.default_rng(0)
    visit = np.repeat(np.arange(60), 5)
    frame = pd.DataFrame(
        {"visit": visit, "x": rng.random(60)[visit], "days": rng.random(60)[visit]}
    )
    frame["days"] += 0.01 * rng.random(300)  # So that no row is a copy of another.
    (tmp_path / "t.csv").write_text(as_csv(frame))

    def r2(*more):
        found = facts(run("fit", "t.csv", *FIT[:4], "--model", "forest", "--json", *more))
        return found["scores"]["r2"]

    assert r2() > 0.8
    assert r2("--time", "visit") < 0.1
    assert r2("--groups", "visit") < 0.1
    assert hb.load("m.hb").feature_names_in_.tolist() == ["x"]


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("has_times", [False, True])
def test_folds_never_show_a_model_its_held_out_rows_groups_or_future(has_groups, has_times):
    rng = np.random.default_rng(0)
    y, weights, groups, times = (rng.integers(0, top, 400) for top in (2, 4, 50, 30))
    data = LabelledRows(
        as_table(y[:, None]),
        y,
        "classification",
        weights,
        groups if has_groups else None,
        times if has_times else None,
    )
    folds = scoring.make_folds(data, 5)
    every = np.concatenate([held for _, held in folds])
    assert (len(folds), len(set(every))) == (5, len(every))
    assert has_times or set(every) == set(np.flatnonzero(weights))
    for train, held in folds:
        assert not set(train) & set(held)
        assert not (has_groups and set(groups[train]) & set(groups[held]))
        assert not has_times or times[train].max() < times[held].min()


def test_weights_are_used_and_are_not_a_feature(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,n,days\n" + "1,3,10.5\n1,1,2.5\n" * 10)
    run("fit", "t.csv", *FIT[:4], "--model", "tree", "--task", "regression", "--weight", "n")
    assert hb.load("m.hb").predict({"x": 1}) == pytest.approx(8.5)
    found = facts(run("evaluate", "m.hb", "t.csv", "--target", "days", "--weight", "n", "--json"))
    assert found["scores"]["mae"] == pytest.approx(3)


def test_evaluate_agrees_with_scikit_learn(run, tmp_path):
    frame = orders()
    frame["days"] = frame["days"] > 3
    (tmp_path / "train.csv").write_text(as_csv(frame[:200]))
    (tmp_path / "test.csv").write_text(as_csv(frame[200:]).replace("True", "TRUE"))
    run("fit", "train.csv", *FIT)
    found = facts(run("evaluate", "m.hb", "test.csv", "--target", "days", "--json"))
    y, proba = frame["days"][200:], hb.load("m.hb").predict_proba(frame[200:])[:, 1]
    assert found["scores"]["log_loss"] == pytest.approx(metrics.log_loss(y, proba))
    assert found["classes"][1] == {
        "label": "True",
        "rows": y.sum(),
        "recall": pytest.approx(metrics.recall_score(y, proba > 0.5)),
        "precision": pytest.approx(metrics.precision_score(y, proba > 0.5)),
    }


def test_compare_ranks_every_family_and_survives_a_class_of_one_row(run, tmp_path):
    frame = orders()[:150].drop(columns=["shop", "when"])
    frame["days"] = ["rare", *np.where(frame["days"][1:] > 3, "late", "early")]
    (tmp_path / "t.csv").write_text(as_csv(frame))
    found = facts(
        run("compare", "t.csv", "--target", "days", "--folds", "2", "--time-budget", "1", "--json")
    )
    losses = {item["model"]: item["scores"]["log_loss"] for item in found["models"]}
    assert losses.keys() == families.CLASS_NAMES.keys()
    assert list(losses.values()) == sorted(losses.values())
    assert losses["forest"] < losses["tree"]
    lines = run("compare", "t.csv", "--target", "days", "--model", "tree")[1].splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["model", "tree", "baseline"]


@pytest.mark.parametrize("family", ["forest", "boosting"])
def test_intervals_and_sets_cover_new_rows(run, tmp_path, family):
    X, y = mixed_table(1600)
    for days in (y, np.where(y + np.random.default_rng(0).normal(size=1600) > 3, "late", "ok")):
        frame = X.drop(columns="shop").assign(days=days)
        frame[:600].to_parquet("train.parquet")
        frame[600:].to_parquet("new.parquet")
        run("fit", "train.parquet", *FIT[:4], "--model", family, "--set", "n_estimators=40")
        out = table(run("predict", "m.hb", "new.parquet", "--keep", "days", "--interval", ".9")[1])
        if days is y:
            is_covered = out["days"].between(out["lower"], out["upper"])
        else:
            is_covered = [item.days in item.plausible.split("|") for item in out.itertuples()]
        assert 0.86 < np.mean(is_covered) < 0.96


def test_kept_columns_are_copied_as_they_were_written(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 20)
    (tmp_path / "new.csv").write_text("ID;x;=note\n007;1,0;=A1\nNA;2;\n")
    run("fit", "t.csv", *FIT)
    out = run("predict", "m.hb", "new.csv", "--keep", "id", "--keep", "x", "--keep", "=note")[1]
    assert out.splitlines() == ["id,x,'=note,prediction", '007,"1,0",\'=A1,a', "NA,2,,b"]


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("output", ["out.tsv", "out.parquet"])
def test_small_batches_give_what_one_batch_gives(run, tmp_path, monkeypatch, source, output):
    frame = orders()
    frame["note"] = [None] * 250 + ['two\n"lines"'] * 50
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet", row_group_size=70)
    run("fit", "t.csv", *FIT)

    def result():
        more = ("--keep", "note", "--keep", "when", "--reasons", "2", "--interval", "0.8")
        assert run("predict", "m.hb", source, "-o", output, *more)[0] == 0
        return pd.read_parquet(output) if "parquet" in output else pd.read_csv(output, sep="\t")

    whole = result()
    monkeypatch.setattr(text, "BLOCK_SIZE", 1250)
    monkeypatch.setattr(text, "HEAD_LENGTH", 1000)
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 1600)
    monkeypatch.setattr(prediction, "MOST_VALUES", 2000)
    assert len(whole) == 300
    pd.testing.assert_frame_equal(result(), whole)


def test_a_fault_late_in_the_file_leaves_the_old_output(run, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 200)
    run("fit", "t.csv", *FIT)
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 200 + "oops,a\n")
    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(text, "BLOCK_SIZE", 126)
    monkeypatch.setattr(text, "HEAD_LENGTH", 100)
    assert "'oops' on line 402" in run("predict", "m.hb", "t.csv", "-o", "out.csv")[2]
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.hb", "out.csv", "t.csv"]


def test_a_file_of_no_rows_gives_a_header(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 20)
    (tmp_path / "none.csv").write_text("x\n")
    run("fit", "t.csv", *FIT)
    out = run("predict", "m.hb", "none.csv", "--reasons", "1", "--interval", "0.8")[1]
    assert out == "prediction,plausible,reason_1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit t.csv --target dais -o n.hb", "Did you mean 'days'?"),
        ("fit t.csv --target days -o n.hb --model tree --set depth=2", "no parameter 'depth'"),
        ("fit t.csv --target town -o n.hb --task regression", "'town' holds text"),
        ("fit t.csv --target days -o n.hb --weight town", "--weight column 'town' holds text"),
        ("fit t.csv --target days -o n.hb --time x", "--time column 'x' has no value in 10 rows"),
        ("fit t.csv --target days -o n.hb --drop days", "'days' is needed"),
        ("fit t.csv --target days -o n.hb --drop x --drop town", "no column to predict"),
        ("fit t.csv --target days -o none/n.hb", "no folder none"),
        ("fit m.hb --target days -o n.hb", "not text"),
        ("fit t.csv --target days -o n.hb --model tree --time-budget 5", "for --model auto"),
        ("fit t.csv --target days -o n.hb --report n.hb", "would replace the model"),
        ("fit t.csv --target days -o n.hb --report t.csv", "would replace the input"),
        ("fit t.csv --target days -o n.hb --task ranking", "needs --groups"),
        ("fit t.csv --target days -o n.hb --offset x --model forest", "but not forest"),
        ("fit t.csv --target days -o n.hb --offset x", "--offset column 'x' has no value in 10"),
        ("predict m.hb t.csv --offset days", "fitted without an offset"),
        ("evaluate m.hb t.csv", "Pass --target"),
        ("compare t.csv --target days --model wood", "no model 'wood'"),
        ("predict t.csv t.csv", "t.csv"),
        ("predict m.hb t.csv --interval 90", "between 0 and 1"),
        ("predict m.hb t.csv --interval 0.9", "not a single tree"),
        ("predict m.hb t.csv --probabilities", "needs a classifier"),
        ("predict m.hb t.csv --keep id", "no column 'id'"),
        ("predict m.hb t.csv -o out.xlsx", "Use .csv"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(run, tmp_path, arguments, message):
    (tmp_path / "t.csv").write_text("x,town,days\n" + "1,a,1.5\n,b,2.5\n3,b,4.5\n" * 10)
    hb.DecisionTreeRegressor().fit({"x": [1, 2]}, [1, 2]).save("m.hb")
    code, out, err = run(*arguments.split())
    assert (code, out, len(list(tmp_path.iterdir()))) == (1, "", 2)
    assert message in err


def test_a_count_is_a_regression_target_and_numbered_classes_are_classes():
    rng = np.random.default_rng(0)
    assert not looks_like_classes(rng.poisson(8, 2000))
    assert looks_like_classes(rng.integers(0, 26, 2000))
    assert looks_like_classes(rng.binomial(4, 0.2, 2000))


def test_fit_uses_auto_and_gives_its_own_honest_score_and_a_report(run, tmp_path):
    (tmp_path / "t.csv").write_text(as_csv(orders().rename(columns={"days": "<b>days"})))
    more = ("-o", "m.hb", "--time-budget", "2", "--report", "r.html", "--json")
    found, model = facts(run("fit", "t.csv", "--target", "<b>days", *more)), hb.load("m.hb")
    assert (type(model).__name__, model.time_budget) == ("AutoRegressor", 2)
    assert found["scores"]["rmse"] == pytest.approx(model.cv_loss_)
    assert "<title>Predicting &lt;b&gt;days" in (tmp_path / "r.html").read_text("utf-8")


def test_auto_says_what_to_use_when_it_cannot_hold_rows_out(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,shop,days\n" + "1,a,1.5\n2,a,2.5\n3,a,4.5\n" * 5)
    assert "--model boosting" in run("fit", "t.csv", *FIT[:4], "--groups", "shop")[2]
    assert "too few rows, groups" in run("fit", "t.csv", *FIT, "--groups", "shop")[1]


def test_a_report_scores_what_evaluate_scores(run, tmp_path):
    frame = orders().drop(columns=["shop", "when"])
    (tmp_path / "train.csv").write_text(as_csv(frame[:200]))
    (tmp_path / "test.csv").write_text(as_csv(frame[200:], sep=";", decimal=","))
    run("fit", "train.csv", *FIT)
    given = ("m.hb", "test.csv", "--target", "days", "--json")
    found = facts(run("report", *given, "--train", "train.csv", "-o", "r.html"))
    assert found["scores"] == facts(run("evaluate", *given))["scores"]
    assert "<svg" in (tmp_path / "r.html").read_text("utf-8")


def test_quantiles_are_named_and_scored_by_their_own_loss(run, tmp_path):
    (tmp_path / "t.csv").write_text(as_csv(orders()))
    more = ("--set", "loss=quantile", "--set", "alpha=[0.1, 0.9]", "--json")
    found = facts(run("fit", "t.csv", *FIT, *more))
    assert found["scores"]["pinball"] < found["baseline"]["pinball"]
    assert run("predict", "m.hb", "t.csv")[1].startswith("quantile_0.1,quantile_0.9\n")


def test_an_offset_is_no_feature_and_later_commands_remember_it(run, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(2, size=400), "log_years": rng.normal(size=400)})
    frame["claims"] = rng.poisson(np.exp(frame["log_years"] + frame["age"] + 1))
    frame.to_csv("t.csv", index=False)
    fit = "fit t.csv --target claims --task regression --offset log_years -o m.hb --json"
    fitted = facts(run(*fit.split(), "--set", "loss=poisson", "--set", "n_estimators=30"))
    assert fitted["columns"] == 1
    assert fitted["scores"]["deviance"] < 1.5 < fitted["baseline"]["deviance"]
    model = hb.GradientBoostingRegressor(loss="poisson", n_estimators=30)
    model.fit(frame[["age"]], frame["claims"], offset=frame["log_years"]).save("python.hb")
    expected = model.predict(frame, offset=frame["log_years"])
    for arguments in "predict m.hb t.csv", "explain python.hb t.csv --offset log_years":
        found = pd.read_csv(io.StringIO(run(*arguments.split())[1]))
        np.testing.assert_allclose(found["prediction"], expected)
    bounds = pd.read_csv(io.StringIO(run("predict", "m.hb", "t.csv", "--interval", "0.9")[1]))
    assert 0.85 < frame["claims"].between(bounds["lower"], bounds["upper"]).mean() < 0.98
    assert facts(run("evaluate", "m.hb", "t.csv", "--json"))["baseline"] == pytest.approx(
        fitted["baseline"]
    )
    assert "Pass --offset COLUMN" in run("predict", "python.hb", "t.csv")[2]


def test_a_ranker_is_fitted_and_judged_by_its_queries(run, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"query": np.arange(400) // 10, "match": rng.random(400)})
    frame["grade"] = (frame["match"] * 3 + rng.random(400)).astype(int)
    frame.to_csv("t.csv", index=False)
    fit = "fit t.csv --target grade --task ranking --groups query -o m.hb --set n_estimators=5"
    fitted = facts(run(*fit.split(), "--json"))
    assert (fitted["task"], fitted["held_out"]) == ("ranking", "5 folds, in whole groups")
    assert fitted["scores"]["ndcg@3"] > fitted["baseline"]["ndcg@3"] + 0.2
    model, columns = hb.GradientBoostingRanker(n_estimators=5), (frame[["match"]], frame["grade"])
    score = model.fit(*columns, groups=frame["query"]).score(*columns, groups=frame["query"])
    judged = facts(run("evaluate", "m.hb", "t.csv", "--json"))
    assert judged["scores"][f"ndcg@{model.ndcg_at}"] == pytest.approx(score)


def test_a_number_that_marks_missing_values_is_pointed_out(run, tmp_path):
    frame = orders().assign(depth=np.arange(300) // 5 - 99, size=lambda f: f["size"].fillna(-999))
    (tmp_path / "t.csv").write_text(as_csv(frame))
    expected = "-999 stands apart from the other values of 'size'. If it marks a missing value"
    assert expected in run("inspect", "t.csv")[1]
    assert [expected in line for line in run("fit", "t.csv", *FIT)[2].splitlines()] == [True]
    assert "stands apart" not in run("fit", "t.csv", *FIT, "--missing", "-999")[2]


def test_stdout_is_not_appended_to_the_input(run, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 20)
    run("fit", "t.csv", *FIT)
    with (tmp_path / "t.csv").open("a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert "redirected to the input" in run("predict", "m.hb", "t.csv")[2]


def test_a_target_of_booleans_is_the_same_in_parquet_and_in_text(run, tmp_path):
    frame = pd.DataFrame({"x": [1, 2] * 20, "days": [True, False] * 20})
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    for trained, tested in (("t.parquet", "t.csv"), ("t.csv", "t.parquet")):
        run("fit", trained, *FIT)
        found = facts(run("evaluate", "m.hb", tested, "--target", "days", "--json"))
        assert found["scores"]["accuracy"] == 1


def test_a_terminated_command_leaves_no_unfinished_output(run, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,a\n2,b\n" * 20)
    run("fit", "t.csv", *FIT)
    monkeypatch.setattr(
        supervised, "predict_columns", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    assert run("predict", "m.hb", "t.csv", "-o", "out.csv")[0] == 143
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.hb", "t.csv"]


def test_the_model_remembers_its_target_and_its_markers_of_missing_values(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,days\n" + "1,low\n5,low\n9,high\n-200,high\n" * 10)
    run("fit", "t.csv", *FIT, "--missing", "-200", "--set", "min_samples_leaf=1")
    assert run("predict", "m.hb", "t.csv")[1].split()[1:5] == ["low", "low", "high", "high"]
    assert facts(run("evaluate", "m.hb", "t.csv", "--json"))["scores"]["accuracy"] == 1


def test_kept_ids_that_overflow_64_bits_keep_every_digit(run):
    frame = orders()
    frame.to_parquet("orders.parquet")
    assert run("fit", "orders.parquet", *FIT)[0] == 0
    ids = [10**22 + 1, 10**22 + 2]
    frame[:2].assign(id=list(map(Decimal, ids))).to_parquet("new.parquet")
    _, out, _ = run("predict", "m.hb", "new.parquet", "--keep", "id")
    assert [line.split(",")[0] for line in out.splitlines()] == ["id", *map(str, ids)]
