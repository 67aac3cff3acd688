"""Boosters find free text and untidy categories, and use them wherever they use other columns."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.data.text import scores
from tests.exports import RUNTIMES, assert_refused
from tests.helpers import assert_same_model
from tests.workers import fit_on_workers, in_pieces

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier
SCRIPTS = {
    "Latin": (" ", "superb", "awful", "abcdefghij"),
    "Cyrillic": (" ", "отлично", "ужасно", "жзилпфцчшщ"),
    "Chinese": ("", "好", "差", "的一是了我不人在他有"),
}


def reviews(n_rows, seed=0, script="Latin"):
    rng, (space, good, bad, letters) = np.random.default_rng(seed), SCRIPTS[script]
    fillers = [first + second for first in letters for second in letters]
    moods, price = rng.integers(-1, 2, n_rows), rng.normal(size=n_rows)
    words = [[*rng.choice(fillers, 8), [bad, "", good][mood + 1]] for mood in moods]
    texts = [space.join(rng.permutation(some)) for some in words]
    X = pd.DataFrame({"price": price, "review": texts, "city": rng.choice(list("abc"), n_rows)})
    return X, 2 * moods + price + 0.3 * rng.normal(size=n_rows)


X, Y = reviews(1200)
NEW, NEW_Y = reviews(300, 1)
X.loc[::40, "review"] = None


@cache
def fitted(has_classes=False):
    return Classifier().fit(X, np.digitize(Y, [-1, 1])) if has_classes else Regressor().fit(X, Y)


@pytest.mark.parametrize("script", SCRIPTS)
def test_free_text_is_found_in_any_script(script):
    model = Regressor().fit(*reviews(1000, 0, script))
    assert model.text_features_ == ["review"]
    assert model.score(*reviews(300, 1, script)) > 0.9


def test_a_new_category_is_predicted_like_those_that_it_resembles():
    rng = np.random.default_rng(0)
    ranks, roles = ["junior", "senior", "chief"], ["nurse", "driver", "clerk", "welder", "baker"]
    pay = {
        f"{rank} {role}": 3 * i + j for i, rank in enumerate(ranks) for j, role in enumerate(roles)
    }
    pay |= {f"{title} II": amount for title, amount in pay.items()}
    titles = pd.DataFrame(
        {"title": rng.choice([one for one in pay if "chief nurse" not in one], 3000)}
    )
    model = Regressor().fit(titles, titles["title"].map(pay) + rng.normal(size=3000))
    asked = ["CHIEF BAKER", "junior-nurse", "Senior Welderr", "chief nurse"]
    assert_allclose(model.predict({"title": asked}), [10, 0, 6, 6], atol=1.6)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("columns", [["review"], ["review", "price"]])
def test_text_that_says_nothing_does_not_leak_its_own_target(columns, copies):
    noise, rows = np.random.default_rng(0).normal(size=1200), np.arange(1200 * copies) % 1200
    rows = rows[: 1200 + 400 * (copies - 1)]
    model = hb.AutoRegressor(text_features=["review"]).fit(X[columns].iloc[rows], noise[rows])
    assert model.cv_score_ < 0.02
    assert model.predict(NEW[columns]).std() < 0.15


@pytest.mark.parametrize("rows_per_id", [1, 4])
def test_the_digits_of_an_id_are_not_read_in_a_sorted_table(rows_per_id):
    order = np.argsort(Y)
    ids = np.char.mod("ORD-%05d", np.arange(1200) // rows_per_id)
    assert Regressor().fit(X.iloc[order].assign(id=ids), Y[order]).text_features_ == ["review"]


@pytest.mark.parametrize(
    "options",
    [
        {"text_features": None},
        {"linear_columns": False},
        {"category_statistics": False},
        {"categorical_features": ["review"]},
        {"n_estimators": 5},
    ],
    ids=str,
)
def test_options_turn_the_search_off(options):
    model = Regressor(**options).fit(X[:500], Y[:500])
    assert model.text_features_ == []
    with pytest.raises(ValueError, match="reads no column as free text"):
        model.explain_words(NEW)


def test_a_named_column_is_read_with_fixed_rounds_and_a_wrong_name_is_refused():
    assert Regressor(n_estimators=60, text_features=[1]).fit(X, Y).score(NEW, NEW_Y) > 0.85
    with pytest.raises(ValueError, match="text_features names column 'Review'"):
        Regressor(text_features=["Review"]).fit(X, Y)


@pytest.mark.parametrize("cells", ["", None, "!", "...", 7, "same words"])
def test_a_named_column_with_nothing_to_read_does_no_harm(cells):
    model = Regressor(text_features=["review", "note"]).fit(X.assign(note=cells), Y)
    assert model.score(NEW.assign(note="something new"), NEW_Y) > 0.85


def test_a_cell_of_a_megabyte_is_read_in_fit_and_in_predict():
    huge = X.copy()
    huge.loc[1, "review"] = "superb " * 150_000
    assert Regressor().fit(huge, Y).predict(huge[1:2])[0] > X["price"][1] + 1


@pytest.mark.parametrize("has_classes", [False, True])
def test_one_row_other_frames_and_a_saved_model_give_the_same_bits(has_classes, tmp_path):
    model, rows = fitted(has_classes), NEW[:30].copy()
    rows.loc[:3, "review"] = [None, "", "unheard-of", "\u202e\x00"]
    method = "predict_proba" if has_classes else "predict"
    predict = getattr(model, method)
    expected, records = predict(rows), pl.from_pandas(rows).to_dicts()
    assert model.fitted_.predictor.few_rows(records[5]) is not None
    assert_array_equal(np.concatenate([predict(row) for row in records]), expected)
    assert_array_equal(predict(pl.from_pandas(rows)), expected)
    assert_array_equal(predict(rows.astype({"review": "category"})), expected)
    model.save(tmp_path / "model.hb")
    for other in hb.load(tmp_path / "model.hb"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(getattr(other, method)(rows), expected)


@pytest.mark.parametrize("most_rows", [10**6, 700], ids=["all rows", "a sample"])
def test_threads_pieces_and_workers_give_the_same_model(monkeypatch, most_rows):
    monkeypatch.setattr(scores, "_MOST_ROWS", most_rows)
    weights, model = np.arange(1200) % 4, Regressor(learning_rate=0.4, random_state=0, n_jobs=1)
    on_workers = fit_on_workers(model, [0, 0, 500, 1200], X, Y, sample_weight=weights)
    model.fit(X, Y, weights)
    assert model.text_features_ == ["review"]
    streamed = Regressor(learning_rate=0.4, random_state=0, n_jobs=2).fit(
        in_pieces(X, 170), Y, weights
    )
    for other in streamed, *on_workers:
        assert_same_model(other, model)


def test_a_validation_set_and_a_warm_start_read_the_text():
    model = Regressor(warm_start=True).fit(X, Y, X_val=NEW, y_val=NEW_Y)
    assert model.fit(*reviews(900, 2)).score(*reviews(300, 3)) > 0.85


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports_refuse_it_by_name(runtime):
    assert_refused(fitted(), runtime, "'review'.*text_features=None")


@pytest.mark.parametrize("background", [None, X[:20]], ids=["cover", "rows"])
def test_explanations_credit_the_column(background):
    found = fitted().explain(NEW[:50], background)
    assert_allclose(found.base_values + found.values.sum(axis=1), fitted().predict(NEW[:50]))
    assert np.corrcoef(found.values[:, 1], (NEW_Y - NEW["price"])[:50])[0, 1] > 0.95


def test_importance_and_partial_dependence_read_the_text_again():
    assert hb.importance(fitted(), NEW, NEW_Y).importance.argmax() == 1
    assert len(hb.partial_dependence(fitted(), NEW, "review", grid_resolution=5).grid) == 5
    grid = ["aa awful bb", "aa superb bb"]
    expected = [fitted().predict(NEW.assign(review=text)).mean() for text in grid]
    assert_allclose(hb.partial_dependence(fitted(), NEW, "review", grid=grid).average, expected)


def test_the_words_that_moved_a_row_are_listed():
    texts = ["ab SUPERB cd ef gh ij aa bb cc", None, "ab cd ef awful gh ij aa bb cc"]
    rows = NEW[:3].assign(review=texts)
    found = fitted().explain_words(rows, count=1)
    assert (found.row.tolist(), found.words.tolist()) == ([0, 2], ["superb", "awful"])
    assert_allclose(found.value, [2, -2], atol=0.8)
    frame = fitted(True).explain_words(rows, 2).to_frame()
    assert list(frame) == ["row", "column", "words", "value_0", "value_1", "value_2"]
    assert frame["value_2"][0] > 0 > frame["value_0"][0]


def test_the_command_line_names_free_text_and_lists_words(run):
    X.assign(y=Y).to_csv("rows.csv", index=False)
    fit = "fit", "rows.csv", "--target", "y", "-o", "m.hb", "--free-text", "review"
    status, out, _ = run(*fit, "--model", "boosting", "--json", "--report", "page.html")
    assert (status, json.loads(out)["free_text"]) == (0, ["review"])
    page = Path("page.html").read_text("utf-8")
    assert all(part in page for part in ("Free text", "The words of “review”", "“superb”"))
    assert run("explain", "m.hb", "rows.csv", "--words", "2", "-o", "why.csv")[0] == 0
    is_good = X["review"].str.contains("superb", na=False)
    assert pd.read_csv("why.csv")["words_1"][is_good].str.startswith("review: superb (+").all()
    assert "--free-text takes --model auto or boosting" in run(*fit, "--model", "forest")[2]


def test_case_and_punctuation_do_not_change_a_prediction_and_nonsense_is_missing():
    titles = X["review"].str[:14].where(np.arange(1200) % 9 > 0).to_numpy()[np.arange(1200) // 6]
    y = Y[np.arange(1200) // 6] + np.random.default_rng(0).normal(size=1200)
    rows = X.assign(review=titles, shop=np.char.mod("s%d", np.arange(1200) % 40))
    predict = Regressor(text_features=["review"]).fit(rows, y).predict
    assert_array_equal(predict(rows.assign(review=rows["review"].str.upper() + ".")), predict(rows))
    assert_array_equal(
        predict(rows.assign(review="xqz xqz xqz xqz xqz")), predict(rows.assign(review=None))
    )


@pytest.mark.parametrize("signs", [("", "-"), (" <", " >"), (" m", " M")])
def test_categories_that_differ_only_in_a_sign_stay_apart(signs):
    rng = np.random.default_rng(0)
    agency, grade, sign = (
        rng.integers(4, size=3000),
        rng.integers(6, size=3000),
        rng.integers(2, size=3000),
    )
    cells = [
        f"agency{a} {'ABCDEF'[g] * 2}{signs[s]}"
        for a, g, s in zip(agency, grade, sign, strict=True)
    ]
    y = agency + grade + sign + 0.05 * rng.normal(size=3000)
    assert Regressor(text_features=[0]).fit({"rating": cells}, y).score({"rating": cells}, y) > 0.99


def test_a_code_that_has_lost_its_leading_zeros_is_read_as_before():
    numbers = np.random.default_rng(0).choice(np.arange(1000, 9000, 97), 2000)
    codes = np.char.mod("%05d", numbers)
    model = Regressor(text_features=[0]).fit({"zip": codes}, numbers // 1000 + numbers % 3)
    assert_array_equal(model.predict({"zip": numbers}), model.predict({"zip": codes}))
    assert model.predict({"zip": str(numbers[0])}) == model.predict({"zip": codes[:1]})
