"""The latency of small requests on one thread: arrays against other libraries, and dicts."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import hornbeam as hb
from benchmarks.cases import dense_table, noisy_target

_TRAINING_ROWS, _NEW_ROWS, _COLUMNS, _RATE = 8000, 50_000, 28, 0.05
_LEAF_WISE, _DEPTH_WISE = ((100, 31), (1000, 31), (500, 255)), ((100, 6), (1000, 6), (300, 10))
_SIZES = 1, 2, 3, 4, 8, 16, 32, 64, 100, 128, 256
_SECONDS_PER_SIZE, _SECONDS_PER_TURN, _MIN_CALLS_PER_TURN = 0.2, 0.004, 3
_CALLS_FOR_PERCENTILE = 100
Predict = Callable[[Any], Any]


def _latencies(calls: dict[str, Predict], batches: Sequence[Any]) -> dict[str, list[float]]:
    """Microseconds for each call. Libraries take short turns, and go through the batches in order.

    So no call repeats recent rows, whose paths the branch predictor could have learned.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    clock, deadline = time.perf_counter, time.perf_counter() + _SECONDS_PER_SIZE
    while clock() < deadline:
        for name, call in calls.items():
            taken, turn_ends = times[name], clock() + _SECONDS_PER_TURN
            fewest = len(taken) + _MIN_CALLS_PER_TURN
            while len(taken) < fewest or clock() < turn_ends:
                batch = batches[len(taken) % len(batches)]
                started = clock()
                call(batch)
                taken.append((clock() - started) * 1e6)
    return times


def _summary(times: list[float]) -> str:
    """The median, and the 99th percentile if there were enough calls."""
    median, tail = np.percentile(times, [50, 99])
    return f"{median:,.1f} / " + (
        f"{tail:,.1f}" if len(times) >= _CALLS_FOR_PERCENTILE else "too few"
    )


def _models(X: Any, y: Any, path: Path) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """A name, our model and bonsai's parameters. The model is also at `path`, for pylignum."""
    import lightgbm

    for trees, leaves in _LEAF_WISE:
        options = {"num_leaves": leaves, "learning_rate": _RATE, "verbose": -1, "num_threads": 1}
        lightgbm.train(options, lightgbm.Dataset(X, y), trees).save_model(path)
        shape = {"n_iters": trees, "grower": "leafwise", "max_leaves": leaves, "max_depth": 64}
        yield f"LightGBM, {trees:,} × {leaves} leaves", hb.from_model(path), shape
    for trees, depth in _DEPTH_WISE:
        model = hb.GradientBoostingRegressor(
            n_estimators=trees, max_depth=depth, learning_rate=_RATE
        )
        model.fit(X, y).export(path)
        shape = {
            "n_iters": trees,
            "grower": "depthwise",
            "max_leaves": 2**depth,
            "max_depth": depth,
            "params": {"tree.min_data_in_leaf": 1},  # As ours, which gives as many leaves.
        }
        yield f"Hornbeam, {trees:,} of depth {depth}", model, shape


def arrays(only: str, seed: int) -> Iterator[list[str]]:
    """pylignum predicts with the same trees. bonsai imports none, so it fits that shape itself."""
    import bonsai
    import lignum

    yield [
        "Model",
        "Type",
        "Rows",
        "Hornbeam, µs (median / 99th)",
        "pylignum",
        "bonsai",
        "Speed-up",
    ]
    rng = np.random.default_rng(seed)
    X, signal = dense_table(_TRAINING_ROWS + _NEW_ROWS, _COLUMNS, rng)
    X[:, ::4][rng.random(X[:, ::4].shape) < 0.1] = np.nan
    y = noisy_target(signal, "regression", rng)[:_TRAINING_ROWS]
    X, new = X[:_TRAINING_ROWS], X[_TRAINING_ROWS:]
    with tempfile.TemporaryDirectory() as folder:
        path, bonsai_path = Path(folder, "model.txt"), str(Path(folder, "model.msgpack"))
        for name, ours, shape in _models(X, y, path):
            if only not in name:
                continue
            ours.set_params(n_jobs=1).warmup()
            same = lignum.load(str(path))
            assert np.allclose(ours.predict(new[:99]), same.predict(new[:99]))
            alike = bonsai.BonsaiRegressor(learning_rate=_RATE, n_threads=1, **shape).fit(X, y)
            alike.save(bonsai_path)
            # bonsai's native model is quicker than its estimator, but takes only float32.
            for dtype, other in (np.float32, bonsai.load(bonsai_path)), (np.float64, alike):
                calls = {  # Each has the same cost of a lambda.
                    "Hornbeam": lambda rows, model=ours: model.predict(rows),
                    "pylignum": lambda rows, model=same: model.predict(rows, False, 1),
                    "bonsai": lambda rows, model=other: model.predict(rows),
                }
                table = new.astype(dtype)
                for size in _SIZES:
                    batches = list(table[: len(table) // size * size].reshape(-1, size, _COLUMNS))
                    times = list(_latencies(calls, batches).values())
                    our_median, *medians = map(np.median, times)
                    speed_up = f"{min(medians) / our_median:.1f}×"
                    yield [name, dtype.__name__, str(size), *map(_summary, times), speed_up]


def _reviews(n_rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """A title of 4 words, a text of 20 and a price. Each word has an effect on the target."""
    import pandas as pd

    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(2000)])
    chosen = (len(words) ** rng.random((n_rows, 24))).astype(int)
    y = rng.normal(size=len(words))[chosen].sum(axis=1) + (price := rng.lognormal(size=n_rows))
    title, text = ([" ".join(row) for row in part] for part in np.split(words[chosen], [4], 1))
    return pd.DataFrame({"title": title, "text": text, "price": price}), y


def dicts(seed: int) -> Iterator[list[str]]:
    yield ["Request to a default booster", "Trees", "µs (median / 99th)"]
    orders = hb.datasets.orders(random_state=seed)
    on_orders = hb.GradientBoostingRegressor().fit(
        orders.drop(columns=["order_id", "days"]), orders["days"]
    )
    new = hb.datasets.orders(2000, random_state=seed + 1).drop(columns=["order_id", "days"])
    stamped = new.to_dict("records")
    written = [row | {"placed": row["placed"].isoformat()} for row in stamped]
    plain = [row | {"placed": row["placed"].to_pydatetime()} for row in stamped]
    reviews, y = _reviews(5000, np.random.default_rng(seed))
    on_reviews = hb.GradientBoostingRegressor(text_features=["title", "text"]).fit(
        reviews[:3000], y[:3000]
    )
    for name, model, requests in (
        ("An order with a date as ISO text", on_orders, written),
        ("An order with a datetime", on_orders, plain),
        ("An order with a pandas Timestamp", on_orders, stamped),
        ("A list of 8 orders", on_orders, [written[at : at + 8] for at in range(0, 2000, 8)]),
        ("An order as a pandas frame", on_orders, [new[at : at + 1] for at in range(200)]),
        ("A review of 20 words with a title", on_reviews, reviews[3000:].to_dict("records")),
    ):
        times = _latencies({name: model.set_params(n_jobs=1).warmup().predict}, requests)[name]
        yield [name, f"{model.model_.n_trees:,}", _summary(times)]
