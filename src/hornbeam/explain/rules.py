"""A tree as text. Thresholds are printed in full, so a row goes exactly where the text says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.column_kind import Unordered
from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import LEAF, Model
from hornbeam.core.nodes import left_categories
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.floats import FLOATS

_MAX_LISTED_NAMES = 2**16


class _NamesByPosition(Sequence[str]):
    def __init__(self, n_columns: int) -> None:
        self._columns = range(n_columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, index: Any) -> Any:
        found = self._columns[index]
        return [f"x[{column}]" for column in found] if isinstance(index, slice) else f"x[{found}]"


def column_names(schema: Schema) -> Sequence[str]:
    """A list, unless there are very many columns without names: those are spelled when read."""
    if schema.names:
        return list(schema.names)
    names = _NamesByPosition(schema.n_columns)
    return names if len(names) > _MAX_LISTED_NAMES else names[:]


def feature_name(schema: Schema, feature: int) -> str:
    if feature < schema.n_columns:
        name = f"x[{feature}]" if schema.names is None else schema.names[feature]
        return name if name.isprintable() else repr(name)
    if feature < schema.first_learned:
        column, part = schema.derived[feature - schema.n_columns]
        return f"{part} of {feature_name(schema, column)}"
    return schema.learned[feature - schema.first_learned].name(partial(feature_name, schema))


def conditions(model: Model, node: Any) -> tuple[str, str]:
    """What is true of the rows that go left, and of those that go right."""
    schema, feature = model.schema, int(node["feature"])
    name, kind = feature_name(schema, feature), schema.kinds.get(feature, FLOATS)
    if isinstance(kind, Unordered):
        # The side that missing values take also has every unseen category, so name the other.
        others = np.flatnonzero(left_categories(model, node) != bool(node["missing_left"]))
        listed = "{" + ", ".join(repr(kind.categories[at]) for at in others) + "}"
        named, rest = f"{name} in {listed}", f"{name} not in {listed}"
        return (rest, named) if node["missing_left"] else (named, rest)
    if node["threshold"] == HIGHEST:
        return f"{name} is present", f"{name} is missing"
    threshold = kind.threshold_text(int(node["threshold"]))
    sides = [f"{name} <= {threshold}", f"{name} > {threshold}"]
    if schema.may_be_missing(feature):
        sides[0 if node["missing_left"] else 1] += " or missing"
    return sides[0], sides[1]


def write_rules(model: Model, outcome: Callable[[int], str], max_depth: int | None) -> str:
    """`outcome` describes the prediction of the node with a given number."""
    lines, waiting = [], [(0, 0, "")]
    while waiting:
        number, depth, condition = waiting.pop()
        node, indent = model.nodes[number], "    " * (depth - 1)
        if node["feature"] == LEAF or depth == max_depth:
            n_rows = int(node["n_rows"])
            note = f"{n_rows:,} row{'s' * (n_rows != 1)}"
            note += "" if node["feature"] == LEAF else ", split further"
            head = f"if {condition}" if depth else "always"
            lines.append(f"{indent}{head}: {outcome(number)} ({note})")
            continue
        if depth:
            lines.append(f"{indent}if {condition}:")
        left, right = conditions(model, node)
        waiting += [(node["left"] + 1, depth + 1, right), (node["left"], depth + 1, left)]
    return "\n".join(lines)
