"""Time to fit a booster, compared with every other library."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.cases import Case, held_out_loss, load
from benchmarks.libraries import HORNBEAM, PEERS

REPEATS = 3
_NOISY_BELOW_ROWS, _SEEDS = 5_000, 20
"""On so few rows the loss varies more by seed than by library, so it is averaged over seeds."""
_DROP_AT_RATIO = 1.5
"""A peer that takes this many times as long as the fastest peer is not run again."""


def _time_fits(
    case: Case, folder: Path | None, threads: int, seed: int, repeats: int
) -> tuple[dict, dict]:
    data = load(case, folder, seed)
    libraries = [library for library in (HORNBEAM, *PEERS) if library.accepts(data.X_train)]
    tables = {library.name: library.prepare(data.X_train) for library in libraries}
    HORNBEAM.make(case, threads, None).set_params(n_estimators=1).fit(data.X_train, data.y_train)
    times, losses = {}, {}
    for _ in range(repeats):
        for library in libraries:
            name, X = library.name, tables[library.name]
            model, started = library.make(case, threads, X), time.perf_counter()
            model.fit(X, data.y_train)
            times[name] = min(time.perf_counter() - started, times.get(name, float("inf")))
            if name not in losses:
                predict = model.predict if case.task == "regression" else model.predict_proba
                predicted = predict(library.prepare(data.X_test))
                losses[name] = held_out_loss(case.task, data.y_test, predicted)
        fastest = min(seconds for name, seconds in times.items() if name != HORNBEAM.name)
        libraries = [
            library
            for library in libraries
            if library is HORNBEAM or times[library.name] < _DROP_AT_RATIO * fastest
        ]
    return times, losses


def table(
    cases: Sequence[Case], folder: Path | None, threads: int, seed: int
) -> Iterator[list[str]]:
    yield [
        "Table, task, depth",
        "Hornbeam, s",
        "Fastest other library",
        "Its time, s",
        "Speed-up",
        "Hornbeam's loss",
        "Its loss",
        "Other libraries' median loss",
    ]
    ratios = []
    for case in cases:
        times, losses = _time_fits(case, folder, threads, seed, REPEATS)
        if case.shape and case.shape[0] < _NOISY_BELOW_ROWS:
            runs = [_time_fits(case, folder, threads, seed + more, 1)[1] for more in range(_SEEDS)]
            losses = {name: statistics.mean(run[name] for run in runs) for name in losses}
        ours, our_loss = times.pop(HORNBEAM.name), losses.pop(HORNBEAM.name)
        peer = min(times, key=times.__getitem__)
        ratios.append(times[peer] / ours)
        shown = (
            f"{loss:.4g}" for loss in (our_loss, losses[peer], statistics.median(losses.values()))
        )
        yield [case.name, f"{ours:.3g}", peer, f"{times[peer]:.3g}", f"{ratios[-1]:.1f}×", *shown]
    yield [
        "Geometric mean",
        "",
        "",
        "",
        f"**{statistics.geometric_mean(ratios):.1f}×**",
        "",
        "",
        "",
    ]
