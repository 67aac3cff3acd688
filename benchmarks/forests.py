"""Time to fit forests, one exact tree and AdaBoost, against scikit-learn or its Intel extension."""

from __future__ import annotations

import pickle
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree

import hornbeam as hb
from benchmarks.cases import Case, held_out_loss, load
from benchmarks.libraries import as_numbers

REPEATS, _REPEAT_BELOW_SECONDS = 3, 4
_SCORE_SEEDS, _SCORE_BELOW_SECONDS = 10, 10


@dataclass(frozen=True)
class ForestCase:
    family: str
    case: Case

    @property
    def name(self) -> str:
        trees = "" if self.family == "DecisionTree" else f" of {self.case.rounds}"
        return f"{self.family}{trees}, {self.case.table} {self.case.task}"

    @property
    def shape(self) -> tuple[int, int] | None:
        return self.case.shape

    def make(self, library: Any, threads: int, seed: int) -> Any:
        kind = "Regressor" if self.case.task == "regression" else "Classifier"
        model = getattr(library, self.family + kind)(random_state=seed)
        wanted = {"n_estimators": self.case.rounds, "n_jobs": threads}
        return model.set_params(
            **{name: wanted[name] for name in wanted.keys() & model.get_params().keys()}
        )


def _cases(family: str, *tables: tuple[str, str, int]) -> list[ForestCase]:
    shapes = {
        "2k×20": (2_000, 20),
        "50k×28": (50_000, 28),
        "200k×28": (200_000, 28),
        "10k×500": (10_000, 500),
    }
    return [
        ForestCase(family, Case(table, task, rounds=trees, shape=shapes.get(table)))
        for table, task, trees in tables
    ]


_FOREST_TABLES = (
    ("2k×20", "binary", 100),
    ("2k×20", "regression", 100),
    ("200k×28", "binary", 40),
    ("50k×28", "regression", 40),
    ("10k×500", "binary", 100),
    ("10k×500", "regression", 10),
    ("letters", "multiclass", 100),
    ("california_housing", "regression", 100),
)
_TREE_TABLES = [(table, task, 50) for table, task, _ in _FOREST_TABLES]
CASES = (
    *_cases("RandomForest", *_FOREST_TABLES),
    *_cases("ExtraTrees", *_FOREST_TABLES),
    *_cases("DecisionTree", *_TREE_TABLES),
    *_cases(
        "AdaBoost",
        *_TREE_TABLES[:2],
        ("50k×28", "binary", 50),
        *_TREE_TABLES[3:5],
        *_TREE_TABLES[6:],
    ),
)


def _seconds(model: Any, X: Any, y: Any) -> float:
    started = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started


def _score(model: Any, task: str, X: Any, y: Any) -> float:
    return (
        held_out_loss(task, y, model.predict(X))
        if task == "regression"
        else 100 * model.score(X, y)
    )


def _file_size_ratio(ours: Any, theirs: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        ours.save(Path(folder) / "model.hb")
        return (Path(folder) / "model.hb").stat().st_size / len(pickle.dumps(theirs))


def table(
    forest_cases: Sequence[ForestCase], folder: Path | None, threads: int, seed: int
) -> Iterator[list[str]]:
    import sklearnex.ensemble

    yield [
        "Model, table, task",
        "Hornbeam, s",
        "Other library",
        "Its time, s",
        "Speed-up",
        "Hornbeam's score",
        "scikit-learn's score",
        "File ÷ pickle",
    ]
    for forest_case in forest_cases:
        data, task = load(forest_case.case, folder, seed), forest_case.case.task
        X, X_test = (np.nan_to_num(as_numbers(part)) for part in (data.X_train, data.X_test))
        reference = sklearn.tree if forest_case.family == "DecisionTree" else sklearn.ensemble
        is_forest = forest_case.family in ("RandomForest", "ExtraTrees")
        libraries = hb, sklearnex.ensemble if is_forest else reference
        times = [np.inf, np.inf]
        for repeat in range(REPEATS):
            for side, library in enumerate(libraries):
                if repeat == 0 or side == 0 or times[side] < _REPEAT_BELOW_SECONDS:
                    times[side] = min(
                        times[side],
                        _seconds(forest_case.make(library, threads, seed), X, data.y_train),
                    )
        # A score varies more by seed than by library, so it is averaged over several seeds.
        scores, started = [], time.perf_counter()
        while len(scores) < _SCORE_SEEDS and time.perf_counter() - started < _SCORE_BELOW_SECONDS:
            models = [
                forest_case.make(library, threads, seed + len(scores)).fit(X, data.y_train)
                for library in (hb, reference)
            ]
            scores.append([_score(model, task, X_test, data.y_test) for model in models])
        shown = (f"{score:.4g}" for score in np.mean(scores, axis=0))
        peer = "intelex" if is_forest else "scikit-learn"
        size_ratio = f"{_file_size_ratio(*models):.2f}" if is_forest else ""
        yield [
            forest_case.name,
            f"{times[0]:.3g}",
            peer,
            f"{times[1]:.3g}",
            f"{times[1] / times[0]:.1f}×",
            *shown,
            size_ratio,
        ]
