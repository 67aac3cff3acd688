import io
import sys

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.cli import main
from tests.helpers import assert_same_model, mixed_table


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hornbeam", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run_command


def orders():
    X, y = mixed_table(300)
    X["size"] = (X["size"] * 2000).round(2)
    X["country"] = np.where(y > 3, "NA", "DE")
    X["postcode"] = np.where(X["count"] > 4, "01234", "1234")
    return X.assign(days=y.round(1))


FIT = ("--target", "days", "-o", "m.hb", "--set", "n_estimators=20")


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_thousands(frame, point, group):
    def spell(size):
        return f"{size:_.2f}".replace(".", point).replace("_", group) if size == size else ""

    return frame.assign(size=frame["size"].map(spell))


SAVED_AS = {
    "clean": lambda f: as_csv(f).encode(),
    "tabs": lambda f: as_csv(f, sep="\t").encode(),
    "decimal commas": lambda f: as_csv(f, sep=";", decimal=",").encode(),
    "thousands": lambda f: as_csv(with_thousands(f, ".", ",")).encode(),
    "dotted thousands": lambda f: as_csv(
        with_thousands(f, ",", "."), sep=";", decimal=","
    ).encode(),
    "byte order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "Windows": lambda f: as_csv(f, lineterminator="\r\n").encode("cp1252"),
    "old Mac": lambda f: as_csv(f, lineterminator="\r").encode(),
    "titles": lambda f: ("days,,,,,,,,\nExported today\n\n" + as_csv(f)).encode(),
    "empty rows": lambda f: as_csv(f).replace("\n", "\n\n,,,,,,,,\n", 5).encode(),
    "spaces": lambda f: as_csv(f).replace(",", " , ").encode(),
    "row numbers": lambda f: f.to_csv().encode(),
    "marked gaps": lambda f: as_csv(
        f.assign(size=f["size"].astype(object).fillna("#N/A"))
    ).encode(),
    "day first": lambda f: as_csv(f, date_format="%d/%m/%Y %H:%M").encode(),
    "month first": lambda f: as_csv(f, date_format="%m/%d/%y %I:%M %p").encode(),
    "named months": lambda f: as_csv(f, date_format="%d %b %Y %H:%M").encode(),
    "capital truths": lambda f: (
        as_csv(f).replace("True", "TRUE").replace("False", "FALSE").encode()
    ),
    "parquet": lambda f: f.set_axis(f.index[::-1].tolist()).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_frames_model(run, tmp_path, form):
    frame = orders()
    (tmp_path / "orders [1]").write_bytes(SAVED_AS[form](frame))
    assert run("fit", "orders [1]", *FIT)[0] == 0
    expected = hb.GradientBoostingRegressor(n_estimators=20).fit(
        frame.drop(columns="days"), frame["days"]
    )
    assert_same_model(hb.load("m.hb"), expected)
    code, out, _ = run("predict", "m.hb", "orders [1]")
    assert code == 0
    predicted = [float(line) for line in out.split()[1:]]
    assert np.array_equal(predicted, expected.predict(frame))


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
        ("x,days\n1,1\n2,2\n3+,3\n4,4\n", "--text 'x'", ["--text", "x"]),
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
        ("Title\nx,days\n1,2\n1,2,3\n", "Line 4 does not have the header's 2 cells", None),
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


def test_an_input_is_never_overwritten(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,days\n1,2\n")
    (tmp_path / "link.csv").symlink_to("t.csv")
    code, _, err = run("fit", "t.csv", "--target", "days", "-o", "link.csv")
    assert (code, (tmp_path / "t.csv").read_text()) == (1, "x,days\n1,2\n")
    assert "would replace the input" in err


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
