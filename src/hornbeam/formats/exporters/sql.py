"""One SELECT over the user's table, in steps: features, raw predictions, then the answer."""

from __future__ import annotations

from collections.abc import Sequence

from hornbeam.core.model import Model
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
    classes: list[Array] | None,
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: str | Sequence[str] = (),
    layout: str = "auto",
) -> bytes:
    query = Query(_find_dialect(dialect), table, keep)
    raw = add_raw_predictions(query, model, _add_features(query, model), layout)
    if not classes:
        results = _add_predictions(query, model, raw)
    elif plain_link(model)[0] == "logit":
        results = _add_two_classes(query, model, classes)
    else:
        results = _add_classes(query, model, raw, classes)
    return f"{query.finish(results)}\n".encode()


def run(
    content: bytes,
    inputs: dict[str, Input],
    classes: list[Array],
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: Sequence[str] = (),
    layout: str = "auto",
) -> Answers:
    return run_query(content.decode(), inputs, classes, Query(_find_dialect(dialect), table, keep))


def _find_dialect(name: str) -> Dialect:
    if name not in _DIALECTS:
        raise ValueError(f"The dialect {name!r} is unknown. Name one of {', '.join(_DIALECTS)}.")
    return _DIALECTS[name]


def _add_features(query: Query, model: Model) -> list[str]:
    """Return the names of those that the trees read."""
    dialect, names, used = query.dialect, input_names(model.schema), used_features(model)
    check_distinct(dialect, names)
    for step, columns in feature_steps(
        dialect, model.schema, used, lambda at: dialect.column(names[at])
    ):
        query.add_step(step, columns or {"unused": "0"})
    return [f"f{feature}" for feature in used]


def _exp(dialect: Dialect, value: str, factor: float) -> str:
    exponent = f"({value}) * {dialect.exact(factor)}"
    return f"exp({dialect.greatest}({exponent}, -{_LARGEST_EXPONENT}))"


def _logistic(dialect: Dialect, value: str, factor: float) -> str:
    """In a form whose exponent is never positive."""
    odds = _exp(dialect, f"abs({value})", -abs(factor))
    is_likely = f"{value} {'>' if factor > 0 else '<'} 0"
    return f"CASE WHEN {is_likely} THEN 1 ELSE {odds} END / (1 + {odds})"


def _add_predictions(query: Query, model: Model, raw: list[str]) -> list[Result]:
    link, factor = plain_link(model)
    if link != "identity":
        apply = {"log": _exp, "logit": _logistic}[link]
        query.add_step("linked", {name: apply(query.dialect, name, factor) for name in raw})
    return [Result(f"prediction{output_suffix(at, len(raw))}", name) for at, name in enumerate(raw)]


def _add_two_classes(query: Query, model: Model, classes: list[Array]) -> list[Result]:
    factor = plain_link(model)[1]
    probabilities = {
        f"probability{at}": _logistic(query.dialect, "raw0", sign * factor)
        for at, sign in enumerate((-1, 1))
    }
    query.add_step("linked", {"best": "CASE WHEN raw0 > 0 THEN 1 ELSE 0 END"} | probabilities)
    return _class_results(classes)


def _add_classes(query: Query, model: Model, raw: list[str], classes: list[Array]) -> list[Result]:
    dialect, (link, factor) = query.dialect, plain_link(model)
    by_target = {
        suffix: raw[places.start : places.stop] for suffix, _, places in class_targets(classes)
    }
    tops = {
        f"top{suffix}": in_groups(names, lambda group: f"{dialect.greatest}({', '.join(group)})")
        for suffix, names in by_target.items()
    }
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


def _class_results(classes: list[Array]) -> list[Result]:
    results = []
    for suffix, labels, places in class_targets(classes):
        results.append(Result(f"prediction{suffix}", f"best{suffix}", labels.tolist()))
        results += [
            Result(f"probability{suffix}_{label}", f"probability{at}")
            for label, at in zip(labels.tolist(), places, strict=True)
        ]
    return results
