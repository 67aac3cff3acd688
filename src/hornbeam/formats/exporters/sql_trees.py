"""Features and trees as SQL expressions. Feature i is named `fi`."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.keys import HIGHEST, floats_of_keys
from hornbeam.core.model import Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Categories, Instants, Integers, Schema
from hornbeam.formats.exporters.limits import check_calendar_zone
from hornbeam.formats.exporters.sql_dialects import Dialect
from hornbeam.formats.exporters.trees import Tree, levels_apart_from_missing

_BOOLEAN_DIGITS = {"false": "0", "true": "1"}


def feature_sql(dialect: Dialect, schema: Schema, feature: int, given: str) -> str:
    """`given` is the feature's column. A gap is NULL, or -1 in a category."""
    column = int(schema.feature_columns[feature])
    match kind := schema.kinds.get(column):
        case Categories():
            return _code(dialect, kind, given)
        case Integers():
            if kind.origin > dialect.max_integer:
                raise ValueError(
                    f"{schema.describe(column)} holds integers beyond 2^63, which {dialect.name} "
                    "would round. Use another dialect, or subtract a constant before fitting."
                )
            return given
        case Instants() if feature == column:
            return _ticks(dialect, kind, given)
        case Instants():
            check_calendar_zone(schema, column, "SQL")
            return _calendar_part(dialect, schema.derived[feature - schema.n_columns][1], given)
    return dialect.to_number.format(given)


def _code(dialect: Dialect, kind: Categories, given: str) -> str:
    codes = dict(kind.positions)
    if dialect.stores_booleans_as_integers and codes.keys() <= _BOOLEAN_DIGITS.keys():
        codes |= {_BOOLEAN_DIGITS[level]: code for level, code in codes.items()}
    cases = " ".join(f"WHEN {dialect.literal(level)} THEN {code}" for level, code in codes.items())
    return f"CASE {dialect.to_level.format(given)} {cases} ELSE -1 END"


def _ticks(dialect: Dialect, kind: Instants, given: str) -> str:
    seconds, rest = dialect.to_seconds.format(given), dialect.to_nanoseconds.format(given)
    if kind.unit == "ns":
        return f"{seconds} * 1000000000 + {rest}"
    return f"{seconds} * 1000000 + {dialect.quotient.format(f'{rest} + 999', 1000)}"


def _calendar_part(dialect: Dialect, part: str, given: str) -> str:
    seconds = dialect.to_seconds.format(given)
    if part == "time of day":
        return dialect.to_double.format(f"({seconds} % 86400 + 86400) % 86400") + " / 3600"
    return dialect.to_double.format(dialect.calendar[part].format(seconds))


def tree_sql(dialect: Dialect, model: Model, tree: Tree) -> str:
    """One CASE follows the larger child all the way down, and only smaller children are nested.

    So nesting, which every engine limits, grows with the logarithm of the number of leaves,
    however deep the tree is.
    """
    is_leaf, lefts = tree.is_leaf.tolist(), tree.nodes["left"].tolist()
    sizes, values = tree.totals(tree.is_leaf.astype(int)).tolist(), tree.values.tolist()

    def subtree(number: int) -> str:
        cases = []
        while not is_leaf[number]:
            left, right = lefts[number], lefts[number] + 1
            smaller, larger = (left, right) if sizes[left] <= sizes[right] else (right, left)
            condition = _condition(dialect, model, tree.nodes[number], smaller == left)
            cases.append(f"WHEN {condition} THEN {subtree(smaller)}")
            number = larger
        value = dialect.amount(values[number])
        return f"CASE {' '.join(cases)} ELSE {value} END" if cases else value

    return subtree(0)


def _condition(dialect: Dialect, model: Model, node: Any, is_left: bool) -> str:
    """True for the rows that go to the given side; false or NULL for the rest."""
    feature, key = int(node["feature"]), int(node["threshold"])
    name, takes_missing = f"f{feature}", bool(node["missing_left"]) == is_left
    if node["form"] != THRESHOLD:
        codes = ",".join(map(str, levels_apart_from_missing(model, node).tolist()))
        is_listed = dialect.is_among.format(name, codes)
        return f"NOT ({is_listed})" if takes_missing else is_listed
    kind = model.schema.kinds.get(feature)
    if key == HIGHEST or model.schema.holds_floats[feature]:
        threshold = dialect.exact(float(floats_of_keys(np.array(key))))
    else:
        threshold = str(key + kind.origin if isinstance(kind, Integers) else key)
    comparison = f"{name} {'<=' if is_left else '>'} {threshold}"
    return f"{comparison} OR {name} IS NULL" if takes_missing else comparison
