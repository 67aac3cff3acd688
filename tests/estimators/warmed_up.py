"""Warm up each model that comes pickled on the standard input, and see that nothing is left."""

import pickle
import sys
from functools import cached_property

import numpy as np
import polars as pl

from hornbeam.jit.kernels import KERNELS

METHODS = "predict", "predict_proba", "decision_function", "predict_interval", "predict_set"
PER_CALL = (
    "hornbeam.jit.structs",
    "hornbeam.jit.kernels",
    "hornbeam.data.times",
    "hornbeam.core.features",
)
"""Modules whose cached properties belong to one call, or only wrap a kernel that is loaded."""


def requests(X):
    for n_rows in 1, 2, 40, 400, 20_000:
        rows = np.arange(n_rows) % len(X)
        if isinstance(X, np.ndarray):
            yield from (np.nan_to_num(X[rows]).astype(dtype) for dtype in ("f4", "f8", "i8"))
            continue
        yield (frame := X.iloc[rows])
        if type(X.columns[0]) is str:
            yield pl.from_pandas(frame)
            yield frame.astype({"city": "category", "distance": "f4", "placed": str})
            yield (records := frame[:400].to_dict("records"))
            yield records[0] | {"placed": "2024-06-07T14:00", "city": " unseen"}


def loaded():
    return {name for name, kernel in KERNELS.items() if kernel._address} | set(sys.modules)


def main():
    built, compute = [], cached_property.__get__

    def note(self, owner, kind=None):
        if self.func.__module__.startswith("hornbeam") and self.func.__module__ not in PER_CALL:
            built.append(self.func.__qualname__)
        return compute(self, owner, kind)

    cached_property.__get__ = note
    for model, X in pickle.load(sys.stdin.buffer):
        tables = list(requests(X))
        model.warmup()
        before, built[:] = loaded(), []
        names = METHODS if getattr(model, "is_calibrated_", False) else METHODS[:3]
        for table in tables:
            for name in filter(lambda name, model=model: hasattr(model, name), names):
                getattr(model, name)(table)
        assert not (late := (loaded() - before) | set(built)), (model, late)


if __name__ == "__main__":
    main()
