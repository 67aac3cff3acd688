"""Process time on sparse tables that store the same number of entries at different widths."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import hornbeam as hb

_ROWS, _WORDS, _COMMON_PER_ROW, _RARE_PER_ROW, _REPEATS = 2_000, 500, 10, 30, 3
_TABLES = (
    ("1,000 columns", 1_000, 1),
    ("Spaced out to 4M", 1_000, 4_000),
    ("Hashed to 32,000", 32_000, 1),
    ("Hashed to 4M", 4_000_000, 1),
)
"""A heading, the number of columns that words are hashed to, and the distance between those."""
_FITS = {
    "default booster": hb.GradientBoostingRegressor,
    "booster of 100 trees": partial(hb.GradientBoostingRegressor, n_estimators=100),
    "Auto": hb.AutoRegressor,
    "ranker": hb.GradientBoostingRanker,
    "forest of 20, classes": partial(hb.RandomForestClassifier, 20),
    "forest of 10, regression": partial(hb.RandomForestRegressor, 10),
    "20 extra trees, classes": partial(hb.ExtraTreesClassifier, 20),
    "tree": hb.DecisionTreeRegressor,
    "AdaBoost": hb.AdaBoostClassifier,
}
_USES = {
    "predict": lambda model, X: model.predict(X),
    "predict_interval": lambda model, X: model.predict_interval(X),
    "explain one row": lambda model, X: model.explain(X[:1]),
}


def bag_of_words(n_hashed: int, spacing: int, seed: int) -> tuple[Any, np.ndarray]:
    """The common words set the target, and the rare ones are noise."""
    rng = np.random.default_rng(seed)
    common = (_WORDS * rng.random((_ROWS, _COMMON_PER_ROW)) ** 3).astype(int)
    y = rng.normal(size=_WORDS)[common].sum(axis=1) + 3 * rng.normal(size=_ROWS)
    rare = rng.integers(n_hashed, size=(_ROWS, _RARE_PER_ROW))
    columns = np.hstack([common * (n_hashed // _WORDS), rare]) * spacing
    cells = np.arange(_ROWS).repeat(columns.shape[1]), columns.ravel()
    return scipy.sparse.csr_array((np.ones(columns.size), cells), (_ROWS, n_hashed * spacing)), y


def _fit(make: Callable[..., Any], X: Any, y: np.ndarray) -> Any:
    model = make(n_jobs=1, random_state=0)
    if isinstance(model, hb.GradientBoostingRanker):
        return model.fit(X, np.digitize(y, [0, 3, 6]), groups=np.arange(len(y)) // 20)
    return model.fit(X, y > np.median(y) if type(model).__name__.endswith("Classifier") else y)


def _seconds(call: Callable[[], Any]) -> str:
    """The fastest of a few runs, as the first may load kernels."""
    times = []
    for _ in range(_REPEATS):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return f"{min(times):.2g}"


def table(only: str, seed: int) -> Iterator[list[str]]:
    yield ["Seconds", *(heading for heading, _, _ in _TABLES)]
    tables = [bag_of_words(n_hashed, spacing, seed) for _, n_hashed, spacing in _TABLES]
    for name, make in _FITS.items():
        if only in f"fit {name}":
            yield [f"fit {name}", *(_seconds(partial(_fit, make, X, y)) for X, y in tables)]
    if uses := {name: use for name, use in _USES.items() if only in name}:
        fitted = [(_fit(_FITS["booster of 100 trees"], X, y).calibrate(X, y), X) for X, y in tables]
        for name, use in uses.items():
            yield [name, *(_seconds(partial(use, model, X)) for model, X in fitted)]
