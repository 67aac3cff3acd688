"""A small table, and helpers to use the lab without a browser."""

import base64

import numpy as np
import pandas as pd

from hornbeam.data.files.request import Request
from hornbeam.lab.settings import Columns, Data


def table():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 1000, 400), rng.normal(size=400)
    kind = np.where(a < 300, "low", np.where(b + rng.normal(0, 0.5, 400) > 0, "up", "down"))
    amount = a / 300 + b + rng.normal(0, 0.2, 400)
    return pd.DataFrame({"junk": rng.random(400), "a": a, "b": b, "amount": amount, "kind": kind})


def opened(backend, folder, frame, *features, **options):
    frame.to_csv(folder / "t.csv", index=False)
    file = backend.open_file(folder / "t.csv", "t.csv", Request(**options), features)
    if file["error"]:
        raise ValueError(file["error"])
    return Data("file", columns=Columns(**file["columns"]))


def middle_row(view):
    """The classes across the middle of the surface."""
    shades, side = base64.b64decode(view["surface"]["shades"]), view["surface"]["side"]
    return np.frombuffer(shades, np.uint8).reshape(side, side)[side // 2] // 32
