"""One SELECT over the user's table, in steps: features, raw predictions, then the answer.

sqlglot builds the statement and writes every name, category and label. Arithmetic, which holds
only numbers and names of our own, goes in as ready text: a large model has millions of terms.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from hornbeam.core.model import Model
from hornbeam.formats.exporters.names import class_targets, input_names, output_suffix
from hornbeam.formats.exporters.runtime import Answers, Input
from hornbeam.formats.exporters.sql_dialects import Dialect, find_dialect
from hornbeam.formats.exporters.sql_features import Columns, feature_steps
from hornbeam.formats.exporters.sql_runtime import run_query
from hornbeam.formats.exporters.sql_trees import tree_sql
from hornbeam.formats.exporters.trees import (
    numbered_leaves,
    plain_link,
    scalar_trees,
    used_features,
)
from hornbeam.jit import Array

DEFAULT_DIALECT, DEFAULT_TABLE = "duckdb", "data"
# Engines limit the length of a chain of operators, and the number of a function's arguments.
_TERMS_A_GROUP = 40
# PostgreSQL raises an error where exp would underflow or overflow.
_LARGEST_EXPONENT = 700
_TREES_A_STEP = 500


class _Query:
    def __init__(self, dialect: Dialect, table: str, keep: Sequence[str]) -> None:
        self.dialect, self._keep = dialect, keep
        self._source = exp.alias_(dialect.table(table), "source", table=True)
        self._kept = [self.column(name) for name in keep]
        self._steps: list[Any] = []

    @property
    def spare_columns(self) -> float:
        return self.dialect.max_columns - len(self._kept)

    def column(self, name: str) -> str:
        # Unqualified, a name that the table lacks would be taken by SQLite for a string.
        column = exp.Column(this=self.dialect.identifier(name), table=exp.to_identifier("source"))
        return self.dialect.write(column)

    def _select(self, columns: list[tuple[Any, str]]) -> Any:
        if len(columns) > self.dialect.max_columns:
            raise ValueError(
                f"The query needs {len(columns):,} columns, and {self.dialect.name} allows "
                f"{self.dialect.max_columns:,}. Use duckdb, or fewer columns or classes."
            )
        items = [exp.Alias(this=exp.Var(this=f"\n  {sql}"), alias=name) for name, sql in columns]
        return exp.Select(expressions=items).from_(self._source, copy=False)

    def add_step(self, name: str, columns: Columns) -> None:
        """The next step, or the answer, can name only these columns."""
        kept = {f"kept{number}": sql for number, sql in enumerate(self._kept)}
        select = self._select([(exp.to_identifier(n), sql) for n, sql in (kept | columns).items()])
        alias = exp.TableAlias(this=exp.to_identifier(f"hornbeam_{name}"))
        is_materialised = self.dialect.copies_expressions or None
        self._steps.append(exp.CTE(this=select, alias=alias, materialized=is_materialised))
        self._source, self._kept = exp.table_(f"hornbeam_{name}"), list(kept)

    def finish(self, answers: Columns) -> str:
        for name in answers.keys() & self._keep:
            raise ValueError(f"The kept column {name!r} has the name of a result. Leave it out.")
        columns = [*zip(self._keep, self._kept, strict=True), *answers.items()]
        select = self._select([(self.dialect.identifier(name), sql) for name, sql in columns])
        for step in self._steps:
            select.with_(step.alias, step.this, materialized=step.args["materialized"], copy=False)
        return self.dialect.write(select)


def render(
    model: Model,
    classes: list[Array] | None,
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: str | Sequence[str] = (),
) -> bytes:
    query = _Query(find_dialect(dialect), table, [keep] if isinstance(keep, str) else list(keep))
    raw = _raw_predictions(query, model, _add_features(query, model))
    query.add_step("raw", raw)
    if not classes:
        answers = _amounts(query.dialect, model, list(raw))
    elif plain_link(model)[0] == "logit":
        answers = _two_classes(query.dialect, model, classes)
    else:
        answers = _classes(query, model, list(raw), classes)
    return f"{query.finish(answers)}\n".encode()


def run(
    content: bytes,
    inputs: dict[str, Input],
    classes: list[Array],
    dialect: str = DEFAULT_DIALECT,
    table: str = DEFAULT_TABLE,
    keep: Sequence[str] = (),
) -> Answers:
    return run_query(content.decode(), inputs, classes, find_dialect(dialect), table, keep)


def _add_features(query: _Query, model: Model) -> list[str]:
    """Return the names of those that the trees read."""
    schema, names = model.schema, input_names(model.schema)
    if query.dialect.ignores_case:
        first: dict[bytes, str] = {}
        for name in names:
            # As bytes, because only the case of ASCII letters is ignored.
            if (other := first.setdefault(name.encode().lower(), name)) != name:
                raise ValueError(
                    f"The columns {other!r} and {name!r} are one to {query.dialect.name}, "
                    "which ignores case. Rename one."
                )
    used = used_features(model)
    for step, columns in feature_steps(
        query.dialect, schema, used, lambda at: query.column(names[at])
    ):
        query.add_step(step, columns or {"unused": "0"})
    return [f"f{feature}" for feature in used]


def _in_groups(terms: list[str], join: Callable[[list[str]], str]) -> str:
    while len(terms) > 1:
        starts = range(0, len(terms), _TERMS_A_GROUP)
        groups = [terms[start : start + _TERMS_A_GROUP] for start in starts]
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


def _sum(terms: list[str]) -> str:
    return _in_groups(terms, lambda group: "(" + "\n    + ".join(group) + ")")


def _raw_predictions(query: _Query, model: Model, features: list[str]) -> Columns:
    dialect = query.dialect
    terms = [[dialect.exact(base)] for base in model.base.tolist()]
    if model.width > 1:
        terms = _add_leaves(query, model, features, terms)
    else:
        trees = {
            f"tree{number}": tree_sql(dialect, model, tree, dialect.amount)
            for number, tree in enumerate(scalar_trees(model))
        }
        # DuckDB's planner would read a tree again for each + above it. Others would store the step.
        if not dialect.copies_expressions:
            query.add_step("trees", trees)
            trees = {name: name for name in trees}
        for output, sql in zip(model.outputs.tolist(), trees.values(), strict=True):
            terms[output].append(sql)
    division = "" if model.divisor == 1 else f" / {dialect.exact(model.divisor)}"
    return {f"raw{output}": _sum(own) + division for output, own in enumerate(terms)}


def _add_leaves(
    query: _Query, model: Model, features: list[str], terms: list[list[str]]
) -> list[list[str]]:
    """Each row's leaf is found once, and its vector is then read for each output.

    A step has a column for each of some trees, and for each output the sum of the trees before.
    """
    dialect, values = query.dialect, model.weighted_values()
    size = int(max(min(query.spare_columns - len(features) - model.width, _TREES_A_STEP), 1))
    for first in range(0, model.n_trees, size):
        columns = {name: name for name in features}
        columns |= {f"sum{output}": _sum(own) for output, own in enumerate(terms)}
        terms = [[f"sum{output}"] for output in range(model.width)]
        for number in range(model.n_trees)[first : first + size]:
            tree, vectors = numbered_leaves(model, values, number)
            columns[f"leaf{number}"] = tree_sql(dialect, model, tree, str)
            for own, amounts in zip(terms, vectors.T, strict=True):
                own.append(dialect.item(amounts, f"leaf{number}"))
        query.add_step(f"leaves{first}", columns)
    return terms


def _exp(dialect: Dialect, value: str, factor: float) -> str:
    exponent = f"({value}) * {dialect.exact(factor)}"
    return f"exp({dialect.greatest}({exponent}, -{_LARGEST_EXPONENT}))"


def _logistic(dialect: Dialect, value: str, factor: float) -> str:
    """In a form whose exponent is never positive."""
    odds = _exp(dialect, f"abs({value})", -abs(factor))
    is_likely = f"{value} {'>' if factor > 0 else '<'} 0"
    return f"CASE WHEN {is_likely} THEN 1 ELSE {odds} END / (1 + {odds})"


def _amounts(dialect: Dialect, model: Model, raw: list[str]) -> Columns:
    link, factor = plain_link(model)
    if link != "identity":
        raw = [{"log": _exp, "logit": _logistic}[link](dialect, name, factor) for name in raw]
    return {f"prediction{output_suffix(at, len(raw))}": sql for at, sql in enumerate(raw)}


def _two_classes(dialect: Dialect, model: Model, classes: list[Array]) -> Columns:
    ((_, labels, _),), factor = class_targets(classes), plain_link(model)[1]
    first, second = map(dialect.literal, labels.tolist())
    return {"prediction": f"CASE WHEN raw0 > 0 THEN {second} ELSE {first} END"} | {
        f"probability_{label}": _logistic(dialect, "raw0", sign * factor)
        for label, sign in zip(labels.tolist(), (-1, 1), strict=True)
    }


def _classes(query: _Query, model: Model, raw: list[str], classes: list[Array]) -> Columns:
    dialect, (link, factor) = query.dialect, plain_link(model)
    targets = list(class_targets(classes))
    tops = {
        f"top{suffix}": _in_groups(
            raw[places.start : places.stop], lambda group: f"{dialect.greatest}({', '.join(group)})"
        )
        for suffix, _, places in targets
    }
    query.add_step("top", {name: name for name in raw} | tops)
    shares = raw
    if link == "softmax":
        odds = [_exp(dialect, f"{name} - top", factor) for name in raw]
        query.add_step("total", {name: name for name in [*raw, "top"]} | {"total": _sum(odds)})
        shares = [f"{own} / total" for own in odds]
    answers = {}
    for suffix, labels, places in targets:
        pairs = list(zip(labels.tolist(), places, strict=True))
        cases = " ".join(f"WHEN {raw[at]} THEN {dialect.literal(label)}" for label, at in pairs)
        answers[f"prediction{suffix}"] = f"CASE top{suffix} {cases} END"
        answers |= {f"probability{suffix}_{label}": shares[at] for label, at in pairs}
    return answers
