"""One SELECT over the user's table, in steps: features, raw predictions, then the answer.

A missing offset makes a raw prediction NULL, and every result that depends on it must be NULL too.
"""

from __future__ import annotations

from collections.abc import Sequence

from hornbeam.core.model import Model
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.names import class_targets, input_names, output_suffix
from hornbeam.formats.exporters.runtime import Answers, Input
from hornbeam.formats.exporters.sql_dialect import Dialect, Result, in_groups, sum_of
from hornbeam.formats.exporters.sql_duckdb import DuckDB
from hornbeam.formats.exporters.sql_features import feature_steps
from hornbeam.formats.exporters.sql_postgres import Postgres
from hornbeam.formats.exporters.sql_query import Query, check_distinct
from hornbeam.formats.exporters.sql_runtime import run_query
from hornbeam.formats.exporters.sql_sqlite import SQLite
from hornbeam.formats.exporters.sql_trees import add_raw_predictions
from hornbeam.formats.exporters.trees import plain_link, used_features
from hornbeam.jit import Array

DEFAULT_DIALECT, DEFAULT_TABLE = "duckdb", "data"
_DIALECTS = {kind.name: kind() for kind in (DuckDB, SQLite, Postgres)}
# PostgreSQL raises an error where exp would underflow or overflow.
_LARGEST_EXPONENT = 700


def render(
    model: Model,
    interface: Interface,
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: str | Sequence[str] = (),
    layout: str = "auto",
) -> bytes:
    query = Query(_find_dialect(dialect), table, keep)
    raw = add_raw_predictions(query, model, *_add_inputs(query, model, interface), layout)
    if not (classes := interface.classes):
        results = _add_predictions(query, model, raw)
    elif plain_link(model)[0] == "logit":
        results = _add_two_classes(query, model, classes)
    else:
        results = _add_classes(query, model, raw, classes)
    if interface.threshold is not None:
        _add_decision(query, interface.threshold)
    return f"{query.finish(results)}\n".encode()


def run(
    content: bytes,
    inputs: dict[str, Input],
    interface: Interface,
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: Sequence[str] = (),
    layout: str = "auto",
) -> Answers:
    query = Query(_find_dialect(dialect), table, keep)
    return run_query(content.decode(), inputs, interface.classes, query)


def _find_dialect(name: str) -> Dialect:
    if name not in _DIALECTS:
        raise ValueError(f"The dialect {name!r} is unknown. Name one of {', '.join(_DIALECTS)}.")
    return _DIALECTS[name]


def _add_inputs(query: Query, model: Model, interface: Interface) -> tuple[list[str], list[str]]:
    """Return the names of the features that the trees read, and of each output's offset."""
    dialect, names, used = query.dialect, input_names(model.schema), used_features(model)
    check_distinct(dialect, all_inputs(model, interface))
    given = interface.offset_of_each(model)
    offsets = {f"offset{at}": dialect.column(name) for at, name in enumerate(given)}
    for step, columns in feature_steps(
        dialect, model.schema, used, lambda at: dialect.column(names[at]), offsets
    ):
        query.add_step(step, columns or {"unused": "0"})
    return [f"f{feature}" for feature in used], list(offsets)


def _exp(dialect: Dialect, value: str, factor: float) -> str:
    """GREATEST would pass over a NULL."""
    exponent, lowest = f"({value}) * {dialect.exact(factor)}", -_LARGEST_EXPONENT
    return f"exp(CASE WHEN {exponent} < {lowest} THEN {lowest} ELSE {exponent} END)"


def _logistic(dialect: Dialect, value: str, factor: float) -> str:
    """In a form whose exponent is never positive."""
    odds = _exp(dialect, f"abs({value})", -abs(factor))
    is_likely = f"{value} {'>' if factor > 0 else '<'} 0"
    return f"CASE WHEN {is_likely} THEN 1 ELSE {odds} END / (1 + {odds})"


def _add_sorting(query: Query, raw: list[str]) -> None:
    """Each value's rank is the number of those before it, where a tie goes by position."""
    ranks = {}
    for at, name in enumerate(raw):
        is_before = [
            f"{other} {'<=' if place < at else '<'} {name}" for place, other in enumerate(raw)
        ]
        ranks[f"rank{at}"] = sum_of([f"CASE WHEN {test} THEN 1 ELSE 0 END" for test in is_before])
    query.add_step("ranks", {name: name for name in raw} | ranks)
    cases = " ".join(f"WHEN {rank} THEN {name}" for rank, name in zip(ranks, raw, strict=True))
    query.add_step("linked", {name: f"CASE {at} {cases} END" for at, name in enumerate(raw)})


def _add_predictions(query: Query, model: Model, raw: list[str]) -> list[Result]:
    link, factor = plain_link(model)
    if link == "sorted":
        _add_sorting(query, raw)
    elif link != "identity":
        apply = {"log": _exp, "logit": _logistic}[link]
        query.add_step("linked", {name: apply(query.dialect, name, factor) for name in raw})
    return [Result(f"prediction{output_suffix(at, len(raw))}", name) for at, name in enumerate(raw)]


def _add_two_classes(query: Query, model: Model, classes: Sequence[Array]) -> list[Result]:
    factor = plain_link(model)[1]
    probabilities = {
        f"probability{at}": _logistic(query.dialect, "raw0", sign * factor)
        for at, sign in enumerate((-1, 1))
    }
    query.add_step("linked", {"best": _one_or_zero("raw0 > 0")} | probabilities)
    return _class_results(classes)


def _add_decision(query: Query, threshold: float) -> None:
    best = _one_or_zero(f"probability1 >= {query.dialect.exact(threshold)}")
    probabilities = {name: name for name in ("probability0", "probability1")}
    query.add_step("decided", {"best": best} | probabilities)


def _one_or_zero(condition: str) -> str:
    return f"CAST({condition} AS INTEGER)"


def _add_classes(
    query: Query, model: Model, raw: list[str], classes: Sequence[Array]
) -> list[Result]:
    dialect, (link, factor) = query.dialect, plain_link(model)
    by_target = {
        suffix: raw[places.start : places.stop] for suffix, _, places in class_targets(classes)
    }
    tops = {
        f"top{suffix}": in_groups(names, lambda group: f"{dialect.greatest}({', '.join(group)})")
        for suffix, names in by_target.items()
    }
    if model.needs_offset:  # GREATEST would pass over one class's NULL.
        tops["top"] = f"CASE WHEN {sum_of(raw)} IS NOT NULL THEN {tops['top']} END"
    query.add_step("tops", {name: name for name in raw} | tops)
    probabilities = raw
    if link == "softmax":
        odds = [_exp(dialect, f"{name} - top", factor) for name in raw]
        query.add_step("totals", {name: name for name in [*raw, "top"]} | {"total": sum_of(odds)})
        probabilities = [f"{sql} / total" for sql in odds]
    columns = {f"probability{at}": sql for at, sql in enumerate(probabilities)}
    for suffix, names in by_target.items():
        cases = " ".join(f"WHEN {name} THEN {at}" for at, name in enumerate(names))
        columns[f"best{suffix}"] = f"CASE top{suffix} {cases} END"
    query.add_step("linked", columns)
    return _class_results(classes)


def _class_results(classes: Sequence[Array]) -> list[Result]:
    results = []
    for suffix, labels, places in class_targets(classes):
        results.append(Result(f"prediction{suffix}", f"best{suffix}", labels.tolist()))
        results += [
            Result(f"probability{suffix}_{label}", f"probability{at}")
            for label, at in zip(labels.tolist(), places, strict=True)
        ]
    return results
