"""Run benchmark suites, and print their results as the Markdown tables of docs/benchmarks.md."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import joblib

from benchmarks import (
    accuracy,
    additive,
    anomalies,
    battery,
    boosting,
    breiman,
    business,
    cliffs,
    coverage,
    distributed,
    effects,
    forests,
    growth,
    leaks,
    losses,
    memory,
    million,
    report,
    requests,
    serving,
    shap_error,
    sparse,
    sql,
    start,
    survival,
    wide,
)
from benchmarks.cases import CASES
from benchmarks.libraries import HORNBEAM, PEERS


def _print_table(rows: Iterator[list[str]]) -> None:
    for number, row in enumerate(rows):
        print(f"| {' | '.join(row)} |", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()


def _requests(only: str, seed: int) -> Iterator[list[str]]:
    _print_table(requests.arrays(only, seed))
    return requests.dicts(seed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help="which suites to run; by default all")
    parser.add_argument(
        "--data", type=Path, help="a folder of Parquet tables with a column 'target'"
    )
    parser.add_argument(
        "--only", default="", help="run only the cases with this text in their name"
    )
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, help="where to draw the accuracy suite's plot")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # Other libraries' warnings would clutter the tables.

    def chosen(cases):
        return [case for case in cases if given.only in case.name and (case.shape or given.data)]

    on_tables = given.data, given.only, given.threads, given.seed
    suites = {
        "boosting": lambda: boosting.table(chosen(CASES), given.data, given.threads, given.seed),
        "forests": lambda: forests.table(
            chosen(forests.CASES), given.data, given.threads, given.seed
        ),
        "breiman": lambda: breiman.table(*on_tables),
        "accuracy": lambda: accuracy.table(*on_tables, given.picture),
        "business": lambda: business.table(*on_tables),
        "battery": lambda: battery.table(given.only, given.threads, given.seed),
        "cliffs": lambda: cliffs.table(given.only, given.threads, given.seed),
        "coverage": lambda: coverage.table(*on_tables),
        "losses": lambda: losses.table(*on_tables),
        "additive": lambda: additive.table(*on_tables),
        "survival": lambda: survival.table(*on_tables),
        "effects": lambda: effects.table(*on_tables),
        "anomalies": lambda: anomalies.table(*on_tables),
        "million": lambda: million.table(given.only, given.threads, given.seed),
        "leaks": lambda: leaks.table(*on_tables),
        "report": lambda: report.table(*on_tables),
        "predict": lambda: serving.predicting(given.threads, given.seed),
        "requests": lambda: _requests(given.only, given.seed),
        "compiled": lambda: import_module("benchmarks.compiled").table(given.seed),
        "explain": lambda: serving.explaining(given.threads, given.seed),
        "shap-error": lambda: shap_error.table(*on_tables),
        "memory": lambda: memory.table((HORNBEAM, *PEERS), given.threads, given.seed),
        "growth": lambda: growth.table(given.only, given.threads, given.seed),
        "sparse": lambda: sparse.table(given.only, given.seed),
        "sql": lambda: sql.table(given.only, given.threads, given.seed),
        "dask": lambda: distributed.compare_libraries(given.threads, given.seed),
        "dask-forests": lambda: distributed.forests(given.threads, given.seed),
        "traffic": lambda: distributed.traffic(given.seed),
        "wide": lambda: wide.table(given.only, given.threads, given.seed),
        "start": start.table,
    }
    if unknown := set(given.suites) - set(suites):
        parser.error(f"there is no suite {min(unknown)!r}; choose from {', '.join(suites)}")
    need_data = (
        "accuracy",
        "additive",
        "anomalies",
        "effects",
        "survival",
        "breiman",
        "business",
        "coverage",
        "leaks",
        "losses",
        "report",
        "shap-error",
    )
    for name in need_data if given.data is None else ():
        if name in given.suites:
            parser.error(f"the {name} suite needs --data")
        del suites[name]
    for name in given.suites or suites:
        _print_table(suites[name]())


if __name__ == "__main__":
    main()
