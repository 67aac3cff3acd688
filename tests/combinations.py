"""Odd tables, and estimators with parameters in any combination, drawn from a seed."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

import hornbeam as hb

COLUMNS = {
    "float": lambda z, steps: z,
    "float32": lambda z, steps: z.astype(np.float32),
    "tiny": lambda z, steps: z * 1e-300,
    "infinite": lambda z, steps: np.where(np.abs(z) > 1, z * np.inf, z),
    "integer": lambda z, steps: steps,
    "byte": lambda z, steps: (steps + 20).astype(np.uint8),
    "huge": lambda z, steps: pd.array(steps + 2**60, "Int64"),
    "flag": lambda z, steps: pd.array(z > 0, "boolean"),
    "category": lambda z, steps: pd.Categorical(steps * 7 % 5),
    "text": lambda z, steps: [f"é'{step}" for step in steps],
    "identifier": lambda z, steps: [f"u{value * 100:.0f}" for value in z],
    "date": lambda z, steps: pd.Timestamp("2020-01-01") + pd.to_timedelta(steps * 13, "D"),
    "zoned": lambda z, steps: pd.to_datetime(z * 1e7 // 1, unit="s", utc=True).tz_convert("CET"),
    "duration": lambda z, steps: pd.to_timedelta(steps, "h"),
    "constant": lambda z, steps: np.ones(len(z)),
    "empty": lambda z, steps: z * np.nan,
}
PARAMETERS = {
    "bootstrap": [True, False],
    "bootstrap_features": [True],
    "category_statistics": [True],
    "ccp_alpha": [0.01],
    "class_weight": ["balanced"],
    "interaction_cst": ["pairwise", "no_interactions"],
    "l1_regularization": [0.5],
    "l2_regularization": [0, 50.0],
    "learning_rate": [1.0, 0.01],
    "linear_columns": [True],
    "max_bins": [2, 7, 1000],
    "max_depth": [1, 12, None],
    "max_features": [1, 0.5],
    "max_leaf_nodes": [2, 9],
    "max_samples": [0.4, 1],
    "method": ["gradient"],
    "min_child_weight": [0, 3.0],
    "min_impurity_decrease": [0.01],
    "min_samples_leaf": [5, 0.2],
    "min_samples_split": [10, 0.3],
    "min_split_gain": [0.3],
    "min_weight_fraction_leaf": [0.1],
    "n_iter_no_change": [2],
    "oob_score": [True],
    "splitter": ["random"],
    "subsample": [0.3],
    "symmetric_trees": [True],
    "vector_leaves": [True],
    "voting": ["hard"],
}
FAMILIES = ["DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "AdaBoost"]
ESTIMATORS = [
    family + task
    for family in FAMILIES + ["GradientBoosting"] * 4
    for task in ("Classifier", "Regressor")
] + ["GradientBoostingRanker"]
LOG_LINKS = "poisson", "gamma", "tweedie"


def pick(rng, options):
    return options[rng.integers(len(options))]


def odd_frame(rng):
    n_rows, columns = pick(rng, [1, 2, 7, 30, 200, 700, 1600]), {}
    signal = pick(rng, [0, 0.3, 3]) * rng.normal(size=n_rows)
    for number in range(rng.integers(1, 7)):
        kind, z = pick(rng, list(COLUMNS)), rng.normal(size=n_rows)
        column = pd.Series(COLUMNS[kind](z, np.floor(z * 2).astype(int)))
        columns[f"{kind} {number}"] = column.mask(rng.random(n_rows) < pick(rng, [0, 0, 0.2]))
        signal += z * rng.normal()
    return pd.DataFrame(columns), signal


def _odd_table(rng):
    frame, signal = odd_frame(rng)
    numbers = rng.normal(size=(len(frame), rng.integers(1, 12)))
    numbers[:, 0] = signal
    numbers *= rng.random(numbers.shape) < 0.5
    forms = [frame, frame, pl.from_pandas(frame), numbers, scipy.sparse.csr_array(numbers)]
    return pick(rng, forms), signal


def _classes(rng, signal, known, chosen):
    n_classes = pick(rng, [2, 2, 3, 9])
    y = np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)
    if "criterion" in known:
        chosen["criterion"] = pick(rng, ["gini", "entropy", "misclassification"])
    if "method" in known and n_classes == 2:
        chosen["loss"] = pick(rng, ["log_loss", "log_loss", "exponential"])
    return pick(rng, [y, y * 10 - 5, np.array([f"class {own}" for own in y])])


def _amounts(rng, signal, known, chosen):
    y, kind = signal * pick(rng, [1, 1, 1e-9, 1e20]), "squared_error"
    if "criterion" in known:
        kind = chosen["criterion"] = pick(rng, [kind, "absolute_error", "poisson"])
    if "method" in known:
        others = ["absolute_error", "huber", "quantile", *LOG_LINKS]
        kind = chosen["loss"] = pick(rng, [kind] * 3 + others)
    if kind == "quantile":
        chosen["alpha"] = pick(rng, [0.8, [0.1, 0.5, 0.9]])
    if kind in LOG_LINKS:
        return np.abs(y) * (rng.random(len(y)) < (1 if kind == "gamma" else 0.7))
    return np.column_stack([y, y**2]) if rng.random() < 0.1 else y


def odd_case(rng):
    (X, signal), name, arguments = _odd_table(rng), pick(rng, ESTIMATORS), {}
    model = getattr(hb, name)(n_jobs=1)
    known = model.get_params()
    chosen = {
        key: pick(rng, options)
        for key, options in PARAMETERS.items()
        if key in known and rng.random() < 0.17
    }
    if "n_estimators" in known and rng.random() < 0.95:
        chosen["n_estimators"] = pick(rng, [1, 4, 12])
    if "monotonic_cst" in known and rng.random() < 0.12:
        chosen["monotonic_cst"] = [1] + [0] * (X.shape[1] - 1)
    if name.endswith("Ranker"):
        y = np.clip(signal + 1, 0, 4).astype(int)
        arguments["groups"] = rng.integers(len(y) // 8 + 1, size=len(y))
    else:
        y = (_classes if name.endswith("Classifier") else _amounts)(rng, signal, known, chosen)
        if rng.random() < 0.35:
            arguments["sample_weight"] = rng.choice([0, 0.01, 1, 3, 100], len(y))
    return SimpleNamespace(model=model.set_params(**chosen), X=X, y=y, arguments=arguments)
