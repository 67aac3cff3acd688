"""How many planted leaks and id columns are found, and false alarms on unchanged tables."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb
from hornbeam.diagnostics.leaks import likely_ids, search_for_leaks

_MOST_ROWS, _MOST_COLUMNS = 20_000, 30
"""A table is cut to this size before leaks are planted in it."""
_READING = {
    "AirQualityUCI.csv": {"missing": -200},
    "Algerian_forest_fires_dataset_UPDATE.csv": {"missing": "14.6 9"},
    "horse-colic.csv": {"header": False, "missing": "?"},
}
TRUE_FINDINGS = {
    "basket_fraud": {"ID"},
    "cab_cancellations": {"user_id"},
    "motor_premium": {"IDpol"},
}
"""The columns of the public tables that are ids."""

Plant = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _with_wrong_rows(fraction: float) -> Plant:
    def plant(y, rng):
        n_classes, is_wrong = y.max() + 1, rng.permutation(len(y)) < fraction * len(y)
        return np.where(is_wrong, (y + rng.integers(1, n_classes, len(y))) % n_classes, y)

    return plant


def _with_noise(fraction: float) -> Plant:
    return lambda y, rng: y + fraction * y.std() * rng.normal(size=len(y))


def _in_rare_class(y: np.ndarray) -> np.ndarray:
    """Which rows are in the rarest class that has at least 30 rows."""
    sizes = np.bincount(y)
    return y == np.where(sizes >= 30, sizes, len(y)).argmin()


def _filled(is_filled: np.ndarray, rng: np.random.Generator, filler: float = np.nan) -> np.ndarray:
    return np.where(is_filled, rng.lognormal(size=len(is_filled)), filler)


def _as_text(values: np.ndarray) -> np.ndarray:
    return np.char.add("kind ", values.astype(str))


def _as_dates(days: np.ndarray) -> np.ndarray:
    return np.datetime64("2020-01-01", "s") + (days * 86_400).astype("m8[s]")


def _quantile_bins(y: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


FOR_CLASSIFICATION: dict[str, Plant] = {
    "Copy": lambda y, rng: y,
    "Copy, 0.5% wrong": _with_wrong_rows(0.005),
    "Copy, 1% wrong": _with_wrong_rows(0.01),
    "Copy, 2% wrong": _with_wrong_rows(0.02),
    "Copy, 5% wrong": _with_wrong_rows(0.05),
    "Text recoding, 1% wrong": lambda y, rng: _as_text(_with_wrong_rows(0.01)(y, rng)),
    "Score made from the class": lambda y, rng: y + 0.15 * rng.normal(size=len(y)),
    "Date made from the class": lambda y, rng: _as_dates(90 * (y + rng.random(len(y)))),
    "Copy in 30% of rows, else missing": lambda y, rng: np.where(
        rng.random(len(y)) < 0.3, y, np.nan
    ),
    "Filled for one class": lambda y, rng: _filled(y == np.bincount(y).argmax(), rng),
    "Filled for a rare class": lambda y, rng: _filled(_in_rare_class(y), rng),
    "Filled for half of a class": lambda y, rng: _filled(
        _in_rare_class(y) & (rng.random(len(y)) < 0.5), rng
    ),
    "Missing for one class": lambda y, rng: _filled(~_in_rare_class(y), rng),
    "Zero except for one class": lambda y, rng: _filled(_in_rare_class(y), rng, 0),
    "One category marks one class": lambda y, rng: _as_text(
        np.where(_in_rare_class(y), 9, rng.integers(0, 4, len(y)))
    ),
}
FOR_REGRESSION: dict[str, Plant] = {
    "Monotone transform": lambda y, rng: -np.sqrt(y - y.min()),
    "Target plus 2% noise": _with_noise(0.02),
    "Target plus 10% noise": _with_noise(0.1),
    "Target plus 20% noise": _with_noise(0.2),
    "Target, 3% of rows shuffled": lambda y, rng: np.where(
        rng.random(len(y)) < 0.03, rng.permutation(y), y
    ),
    "Rounded target": lambda y, rng: np.round(2 * y / y.std()),
    "Target in 2 bins": lambda y, rng: _quantile_bins(y, 2),
    "Target in 5 bins, as text": lambda y, rng: _as_text(_quantile_bins(y, 5)),
    "Date made from the target": lambda y, rng: _as_dates(30 * y / y.std()),
    "Target in 30% of rows, else missing": lambda y, rng: np.where(
        rng.random(len(y)) < 0.3, y, np.nan
    ),
    "Filled for high targets": lambda y, rng: _filled(y > np.quantile(y, 0.7), rng),
}
IDS: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "account_number": lambda n, rng: rng.choice(10**9, n, replace=False),
    "PID": lambda n, rng: 526_000_000 + rng.choice(4 * 10**8, n, replace=False),
    "row": lambda n, rng: rng.permutation(n),
    "numbers with gaps": lambda n, rng: rng.choice(3 * n, n, replace=False),
    "eight random digits": lambda n, rng: 10**7 + rng.choice(9 * 10**7, n, replace=False),
    "text": lambda n, rng: _as_text(rng.permutation(n)),
}
MEASUREMENTS: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "price_in_cents": lambda n, rng: np.rint(rng.lognormal(17, 0.5, n)),
    "number_of_bytes": lambda n, rng: np.rint(rng.lognormal(18, 2, n)),
    "PAID": lambda n, rng: rng.integers(0, 10**9, n),
    "unix_time": lambda n, rng: np.sort(rng.integers(16 * 10**8, 17 * 10**8, n)),
    "account_balance": lambda n, rng: np.rint(rng.normal(0, 10**7, n)),
}


def _tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.Series, bool]]:
    """Each table's name, features and target, and whether the task is classification."""
    for index in (folder / subfolder / "index.json" for subfolder in ("", "business", "raw")):
        for entry in json.loads(index.read_text()) if index.exists() else ():
            if "file" in entry:
                name, label = entry["file"], entry["label"]
                X = hb.read_table(index.parent / name, backend="pandas", **_READING.get(name, {}))
                target = X.columns[label] if isinstance(label, int) else label.strip()
            else:
                name, target = entry["name"], "target"
                X = pd.read_parquet(index.parent / f"{name}.parquet")
            X = X[X[target].notna()]
            yield name, X, X.pop(target), entry["task"] in ("binary", "multiclass")


def _plantings(y: np.ndarray, is_classes: bool, rng: np.random.Generator):
    """For each kind of leak: its name, the columns to add, and any sample weights."""
    kinds = FOR_CLASSIFICATION if is_classes else FOR_REGRESSION
    for kind, plant in kinds.items():
        if len(pd.unique(column := plant(y, rng))) > 1:  # Mostly zeros cannot be put in bins.
            yield kind, {"planted": column}, None
    noisy = kinds["Copy, 1% wrong" if is_classes else "Target plus 2% noise"]
    yield "Two noisy copies", {"planted": noisy(y, rng), "second": noisy(y, rng)}, None
    is_heavy = rng.random(len(y)) < 0.6
    column = np.where(is_heavy, y, rng.permutation(y))
    yield "Copy in the rows that have weight", {"planted": column}, np.where(is_heavy, 1, 0.001)


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """Count the cases that are named as a leak or id, only noted as strong, or not flagged."""
    yield ["Case", "Tried", "Named", "Only noted as strong", "Not flagged"]
    counts: dict[str, Counter[str]] = {}
    alarms, rng = [], np.random.default_rng(seed)

    def count(case: str, is_named: bool, is_strong: bool = False) -> None:
        outcome = "named" if is_named else "strong" if is_strong else "unflagged"
        counts.setdefault(case, Counter())[outcome] += 1

    for name, X, target, is_classes in _tables(folder):
        if only not in name:
            continue
        search = search_for_leaks(X, target, is_classes=is_classes)
        named = {finding.column for finding in [*search.leaks, *likely_ids(X)]}
        wrong = sorted(named - TRUE_FINDINGS.get(name, set()))
        count("Unchanged tables (false alarms)", bool(wrong), bool(search.strong))
        alarms += [[f"False alarm in {name}: {', '.join(wrong)}", "", "", "", ""]] * bool(wrong)
        rows = rng.permutation(len(X))[:_MOST_ROWS]
        X, target = X.iloc[rows, :_MOST_COLUMNS], target.iloc[rows]
        y = pd.factorize(target)[0] if is_classes else target.to_numpy(float)
        for kind, columns, weights in _plantings(y, is_classes, rng):
            search = search_for_leaks(X.assign(**columns), y, weights, is_classes=is_classes)
            found = ({finding.column for finding in part} for part in (search.leaks, search.strong))
            count(kind, *(columns.keys() <= names for names in found))
        for case, makers in (("Ids", IDS), ("Precise measurements (false alarms)", MEASUREMENTS)):
            for column, make in makers.items():
                count(case, bool(likely_ids({column: make(len(X), rng)})))
    for case, outcomes in counts.items():
        yield [
            case,
            *map(
                str,
                (outcomes.total(), outcomes["named"], outcomes["strong"], outcomes["unflagged"]),
            ),
        ]
    yield from alarms
