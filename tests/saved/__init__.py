"""Model files that every later version must open, and what they answered when they were saved.

`python -m tests.saved` adds the files that are missing. None may be changed or removed.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.hb"))
_CALLS = {
    "predict": {},
    "predict_proba": {},
    "decision_function": {},
    "predict_quantiles": {"quantiles": [0.1, 0.9]},
    "predict_interval": {"coverage": 0.8},
    "predict_set": {"coverage": 0.8},
    "predict_survival_function": {"times": [0, 2, 5, 40]},
    "score_samples": {},
}


def table(n_rows, start=0):
    """Every kind of column, from arithmetic alone, since random generators may change."""
    rows = np.arange(start, start + n_rows)
    when = pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(rows * 37 % 1999, "h")
    return pd.DataFrame(
        {
            "größe": np.where(rows % 11 == 3, np.nan, rows * 29 % 101 / 25),
            "count": rows * 7 % 13,
            "city": np.array(["Oslo", "Köln", "Lima", None], object)[rows * rows // 3 % 4],
            "shop": [f"shop {row * 5 % (41 if row < 1000 else 47)}" for row in rows],
            "item": [f"item {row * 3 % 34}" for row in rows],
            "when": when.tz_convert("Europe/Berlin"),
            "wait": pd.to_timedelta(rows * 13 % 89, "s"),
            "id": 2**62 + rows * 17 % 59,
        }
    )


NEW = table(12, 1000)


def answers(model):
    found = {
        name: np.asarray(getattr(model, name)(NEW, **options)).tolist()
        for name, options in _CALLS.items()
        if _has(model, name)
    }
    if hasattr(model, "terms"):
        found["terms"] = [
            (table["value"] * table["standard_error"]).sum() for table in model.terms().values()
        ]
    if hasattr(model, "average_effect"):
        found["average_effect"] = list(model.average_effect("treated"))
    if model.model_.combination != "median":
        found["explain"] = model.explain(NEW[:2]).values.tolist()
    return found


def _has(model, name):
    needs_calibration = name in ("predict_interval", "predict_set")
    return hasattr(model, name) and (
        not needs_calibration or getattr(model, "is_calibrated_", True)
    )


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
