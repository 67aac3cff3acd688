"""Planted leaks and ids are named, and sound columns are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from benchmarks.leaks import FOR_CLASSIFICATION, FOR_REGRESSION, IDS, MEASUREMENTS
from hornbeam.diagnostics.leaks import likely_ids, likely_leaks, search_for_leaks
from tests.helpers import mixed_table

X, AMOUNTS = mixed_table(2000)
NOISY = AMOUNTS + np.random.default_rng(1).normal(size=len(X))


def classes(*quantiles):
    return np.searchsorted(np.quantile(NOISY, quantiles), NOISY)


def named(findings):
    return [own.column for own in findings]


@pytest.mark.parametrize("y", [classes(0.7), classes(0.5, 0.85)], ids=["two", "three"])
@pytest.mark.parametrize("kind", FOR_CLASSIFICATION)
def test_a_column_made_from_classes_is_named(kind, y):
    planted = FOR_CLASSIFICATION[kind](y, np.random.default_rng(0))
    assert named(likely_leaks(X.assign(planted=planted), y)) == ["planted"]


@pytest.mark.parametrize("y", [NOISY, np.exp(NOISY / 2)], ids=["normal", "skewed"])
@pytest.mark.parametrize("kind", FOR_REGRESSION)
def test_a_column_made_from_a_regression_target_is_named(kind, y):
    planted = FOR_REGRESSION[kind](y, np.random.default_rng(0))
    assert named(likely_leaks(X.assign(planted=planted), y)) == ["planted"]


def test_two_noisy_copies_do_not_excuse_each_other():
    y, rng, plant = classes(0.5), np.random.default_rng(0), FOR_CLASSIFICATION["Copy, 5% wrong"]
    assert named(likely_leaks(X.assign(a=plant(y, rng), b=plant(y, rng)), y)) == ["a", "b"]


def test_a_noisy_copy_of_a_rare_class_is_named_in_a_table_that_is_sampled():
    rng = np.random.default_rng(0)
    y = np.arange(200_000) % 2_500 == 0
    table = {"flag": y ^ (rng.random(len(y)) < 0.005), "noise": rng.random(len(y)) < 0.005}
    assert named(likely_leaks(table, y)) == ["flag"]


def test_the_finding_names_the_class_that_a_column_is_filled_for():
    y = np.array(["stayed", "moved", "left"])[classes(0.5, 0.85)]
    reason = np.where((y == "left") & (np.arange(len(y)) % 3 == 0), X["shop"], None)
    (found,) = likely_leaks(X.assign(reason=reason), y)
    assert found.sentence.startswith("“reason” is filled only for “left”, so check")


def test_a_zero_that_a_few_rows_of_one_class_lack_is_only_remarked_on():
    y = classes(0.6)
    search = search_for_leaks(X.assign(word=y * (np.arange(len(y)) % 4 == 0)), y)
    assert search.leaks == []
    assert [own.sentence for own in search.strong] == ["“word” differs from 0 only for “1”."]


def test_a_column_filled_only_for_some_claims_is_named():
    claims = np.maximum(NOISY - np.quantile(NOISY, 0.8), 0)
    garage = np.where((claims > 0) & (np.arange(len(X)) % 2 == 0), X["count"], np.nan)
    (found,) = likely_leaks(X.assign(garage=garage), claims)
    assert found.sentence.startswith("“garage” is filled only where the target is not 0")


@pytest.mark.parametrize("light", [0, 0.001])
def test_rows_of_little_weight_do_not_hide_a_leak(light):
    y, is_heavy = classes(0.5), np.arange(len(X)) % 2 == 0
    table = X.assign(planted=np.where(is_heavy, y, y[::-1]))
    assert named(likely_leaks(table, y, np.where(is_heavy, 1, light))) == ["planted"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_a_table_that_is_easy_by_nature_is_not_accused(name):
    table, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    assert likely_leaks(table, y) == likely_ids(table) == []


def test_a_strong_measurement_is_remarked_on():
    search = search_for_leaks(*datasets.load_iris(return_X_y=True, as_frame=True))
    assert sorted(named(search.strong)) == ["petal length (cm)", "petal width (cm)"]


@pytest.mark.parametrize("y", [NOISY, classes(0.5)], ids=["regression", "classes"])
def test_copies_and_groups_of_rows_do_not_make_a_measurement_a_leak(y):
    rng, rows = np.random.default_rng(0), np.arange(100).repeat(30)
    copies = pd.DataFrame(rng.normal(size=(100, 3))[rows]).add_prefix("x")
    assert likely_leaks(copies, y[rows]) == []
    assert likely_leaks(copies.assign(**{own: rng.random(3000) for own in "abcde"}), y[rows]) == []


@pytest.mark.parametrize("n_rows", [25, 60, 300])
def test_noise_is_no_leak_in_a_short_table(n_rows):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.normal(size=(n_rows, 300)), rng.integers(0, 3, (n_rows, 300))])
    table[:, ::2][rng.random((n_rows, 300)) < 0.5] = np.nan
    assert likely_leaks(table, np.arange(n_rows) % 2) == []
    assert likely_leaks(table, rng.normal(size=n_rows)) == []


@pytest.mark.parametrize("n_rows", [200, 30_000])
def test_whole_number_ids_are_told_from_precise_measurements(n_rows):
    rng = np.random.default_rng(0)
    table = {name: make(n_rows, rng) for name, make in (IDS | MEASUREMENTS).items()}
    table["review"] = [f"It arrived after {row} days and works well" for row in range(n_rows)]
    assert named(likely_ids(table)) == list(IDS)


@pytest.mark.parametrize(
    "name",
    [
        "pid",
        "CustomerID",
        "IDpol",
        "Acct No.",
        "invoice#",
        "userid",
        "注文番号",
        "zipCode",
        "member",
    ],
)
def test_an_id_is_known_by_its_name_only_if_its_values_differ(name):
    values = np.random.default_rng(0).choice(10**9, 300, replace=False)
    assert named(likely_ids({name: values})) == [name]
    assert likely_ids({name: values % 40}) == likely_ids({name: values / 7}) == []


@pytest.mark.parametrize(
    "name", ["avg_ticket", "price_index", "balance_of_account", "spend_per_user", "Medicaid"]
)
def test_a_measurement_is_no_id_for_the_last_word_of_its_name(name):
    assert likely_ids({name: np.random.default_rng(0).lognormal(14, 1, 300).round()}) == []


def test_evenly_spread_numbers_are_no_id_if_they_are_named_as_a_measurement():
    values = np.random.default_rng(0).integers(10**5, 10**6, 300)
    assert named(likely_ids({"salary": values, "x": values, "price_id": values})) == [
        "x",
        "price_id",
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_the_dates_of_a_time_series_are_only_remarked_on(step):
    y = np.cumsum(np.random.default_rng(0).normal(size=3000))
    search = search_for_leaks({"day": pd.date_range("2015", periods=3000)[::step]}, y)
    assert (search.leaks, named(search.strong)) == ([], ["day"])
