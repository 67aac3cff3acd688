"""Table 2 of Breiman's "Random Forests" (2001), by his protocol."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hornbeam as hb

_REPEATS, _REPEATS_OF_LARGE, _REPEATS_OF_SYNTHETIC = 100, 5, 50
_COLUMNS = {
    "adaboost": "AdaBoost",
    "selection": "Forest",
    "single_input": "Forest, one feature",
    "one_tree": "One tree",
}


def _synthetic(name: str, n_rows: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """As defined in Breiman et al. (1984) and Breiman (1996)."""
    if name == "Waveform":
        waves = np.maximum(6 - abs(np.arange(1, 22) - np.array([[11], [15], [7]])), 0)
        y, mix = rng.integers(0, 3, n_rows), rng.random((n_rows, 1))
        first, second = waves[np.array([0, 0, 1])[y]], waves[np.array([1, 2, 2])[y]]
        return mix * first + (1 - mix) * second + rng.normal(size=(n_rows, 21)), y
    y, noise, step = rng.integers(0, 2, n_rows), rng.normal(size=(n_rows, 20)), 2 / np.sqrt(20)
    is_first = y[:, None] == 0
    if name == "Twonorm":
        return noise + np.where(is_first, step, -step), y
    if name == "Threenorm":
        return noise + step * np.where(
            is_first, rng.choice([-1, 1], (n_rows, 1)), (-1) ** np.arange(20)
        ), y
    return np.where(is_first, 2 * noise, noise + step / 2), y


def _splits(
    row: dict[str, Any], folder: Path, rng: np.random.Generator
) -> Iterator[tuple[Any, ...]]:
    if row["dataset"] is None:
        for _ in range(_REPEATS_OF_SYNTHETIC):
            yield (
                *_synthetic(row["paper_name"], 300, rng),
                *_synthetic(row["paper_name"], 3000, rng),
            )
        return
    X = pd.read_parquet(folder / f"{row['dataset']}.parquet")
    y = X.pop("target").astype(str).to_numpy(object)
    index = {entry["name"]: entry for entry in json.loads((folder / "index.json").read_text())}
    fixed = index[row["dataset"]].get("train_rows") if len(y) > 2000 else None
    for _ in range(_REPEATS_OF_LARGE if fixed else _REPEATS):
        order = np.arange(len(y)) if fixed else rng.permutation(len(y))
        train, test = np.split(order, [fixed or len(y) - len(y) // 10])
        yield X.iloc[train], y[train], X.iloc[test], y[test]


def _errors(split: tuple[Any, ...], name: str, threads: int, seed: int) -> list[float]:
    X, y, X_test, y_test = split
    shared, n_trees = {"n_jobs": threads, "random_state": seed}, 200 if name == "Zip-code" else 100
    forests = [
        hb.RandomForestClassifier(
            n_trees, max_features=count, voting="hard", oob_score=True, **shared
        ).fit(X, y)
        for count in (1, int(np.log2(X.shape[1]) + 1))
    ]
    chosen = max(forests, key=lambda forest: forest.oob_score_)
    codes = np.unique(y, return_inverse=True)[1]
    single_tree_error = np.mean(
        [
            np.mean(probabilities.argmax(1)[is_out] != codes[is_out])
            for probabilities, is_out in chosen.out_of_bag_members(X)
        ]
    )
    # A tree that fits every row would end the boosting at once.
    member = hb.DecisionTreeClassifier(min_samples_leaf=5)
    boosted = hb.AdaBoostClassifier(member, n_estimators=n_trees // 2, **shared).fit(X, y)
    return [
        *(1 - model.score(X_test, y_test) for model in (boosted, chosen, forests[0])),
        single_tree_error,
    ]


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Table", *_COLUMNS.values()]
    rng = np.random.default_rng(seed)
    for row in json.loads((folder / "breiman2001_table2.json").read_text())["rows"]:
        if only not in row["paper_name"]:
            continue
        splits = list(_splits(row, folder, rng))
        errors = 100 * np.array(
            [
                _errors(split, row["paper_name"], threads, seed + number)
                for number, split in enumerate(splits)
            ]
        )
        means, variances = errors.mean(axis=0), errors.var(axis=0, ddof=1)
        # His figure is as uncertain as ours; on a fixed split it is one run.
        n_his = 1 if len(splits) == _REPEATS_OF_LARGE else len(splits)
        standard_errors = np.sqrt(variances / len(splits) + variances / n_his)
        cells = (
            f"{mean:.1f} ± {error:.1f} ({row[key]}){'*' * bool(abs(mean - row[key]) > 2 * error)}"
            for key, mean, error in zip(_COLUMNS, means, standard_errors, strict=True)
        )
        yield [row["paper_name"], *cells]
