"""One table as Dask frames of many origins, and the steps that users put before a model."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

FEATURES = ["size", "count", "city", "region"]
N_ROWS, N_FILES = 360, 9


def orders():
    """35 columns. `id` tells the rows apart, and `shop` has many ties."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(N_ROWS),
            "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
            "count": rng.integers(0, 9, N_ROWS),
            "city": rng.choice(["Oslo", "Köln", "Lima"], N_ROWS),
            "shop": rng.integers(0, 7, N_ROWS),
            "weight": 1 + rng.random(N_ROWS),
        }
    )
    frame["days"] = frame["size"].fillna(2) + frame["count"] + 3 * (frame["city"] == "Köln")
    frame["speed"] = np.select([frame["days"] < 3, frame["days"] < 7], ["fast", "fair"], "slow")
    spare = pd.DataFrame(rng.normal(size=(N_ROWS, 26))).add_prefix("spare")
    return frame.join(spare).assign(region=np.array(["east", "north", "west"])[frame["id"] // 130])


def write_orders(folder):
    frame = dd.from_pandas(orders(), N_FILES)
    frame.to_parquet(folder / "plain", write_index=False)
    frame.to_parquet(folder / "indexed")
    frame.to_parquet(folder / "hive", partition_on="region", write_index=False)
    frame.to_csv(str(folder / "csv" / "*.csv"), index=False)


SOURCES = {
    "parquet": lambda folder: dd.read_parquet(folder / "plain"),
    "divisions": lambda folder: dd.read_parquet(folder / "indexed", calculate_divisions=True),
    "filters": lambda folder: dd.read_parquet(folder / "indexed", filters=[("id", ">", 99)]),
    "hive": lambda folder: dd.read_parquet(folder / "hive"),
    "csv": lambda folder: dd.read_csv(str(folder / "csv" / "*.csv")),
    "pandas": lambda folder: dd.from_pandas(orders(), 4),
}
STEPS = {
    "nothing": lambda frame: frame,
    "fillna": lambda frame: frame.fillna({"size": 0}),
    "astype": lambda frame: frame.astype({"count": "float32", "city": "category"}),
    "dropna": lambda frame: frame.dropna(subset=["size"]),
    "assign": lambda frame: frame.assign(size=frame["spare0"] * 2),
    "filter": lambda frame: frame[frame["id"] > 170],  # The first partitions are left empty.
    "rename": lambda frame: frame.rename(columns={"size": "old", "spare1": "size"}),
    "repartition": lambda frame: frame.repartition(npartitions=2),
    "set_index": lambda frame: frame.assign(key=-frame["id"]).set_index("key"),
    "reset_index": lambda frame: frame.reset_index(drop=True),
    "categorize": lambda frame: frame.categorize(["city"]),
    "persist": lambda frame: frame.persist(),
}


def some_pairs(n_sources):
    """Every step on hive partitions, and on `n_sources` of the other sources in turn."""
    others = [name for name in SOURCES if name != "hive"]
    return [
        (source, step)
        for at, step in enumerate(STEPS)
        for source in ("hive", *(others[(at + shift) % len(others)] for shift in range(n_sources)))
    ]
