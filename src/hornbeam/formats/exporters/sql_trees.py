"""Trees as SQL expressions. Feature i is named `fi`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Integers
from hornbeam.formats.exporters.limits import float_thresholds
from hornbeam.formats.exporters.sql_dialects import Dialect
from hornbeam.formats.exporters.trees import Tree, levels_apart_from_missing


def tree_sql(dialect: Dialect, model: Model, tree: Tree, write: Callable[[Any], str]) -> str:
    """One CASE follows the larger child all the way down, and only smaller children are nested.

    So nesting, which every engine limits, grows with the logarithm of the number of leaves,
    however deep the tree is. `write` spells a leaf's value.
    """
    is_leaf, lefts = tree.is_leaf.tolist(), tree.nodes["left"].tolist()
    sizes, values = tree.totals(tree.is_leaf.astype(int)).tolist(), tree.values.tolist()
    thresholds = float_thresholds(model.schema, tree.nodes).tolist()

    def subtree(number: int) -> str:
        cases = []
        while not is_leaf[number]:
            left, right = lefts[number], lefts[number] + 1
            smaller, larger = (left, right) if sizes[left] <= sizes[right] else (right, left)
            condition = _condition(
                dialect, model, tree.nodes[number], thresholds[number], smaller == left
            )
            cases.append(f"WHEN {condition} THEN {subtree(smaller)}")
            number = larger
        value = write(values[number])
        return f"CASE {' '.join(cases)} ELSE {value} END" if cases else value

    return subtree(0)


def _condition(dialect: Dialect, model: Model, node: Any, as_float: float, is_left: bool) -> str:
    """True for the rows that go to the given side; false or NULL for the rest."""
    feature, key = int(node["feature"]), int(node["threshold"])
    name, takes_missing = f"f{feature}", bool(node["missing_left"]) == is_left
    if node["form"] != THRESHOLD:
        codes = ",".join(map(str, levels_apart_from_missing(model, node).tolist()))
        is_listed = dialect.is_among.format(name, codes)
        return f"NOT ({is_listed})" if takes_missing else is_listed
    kind = model.schema.kinds.get(feature)
    if key == HIGHEST or model.schema.holds_floats[feature]:
        threshold = dialect.exact(as_float)
    else:
        threshold = str(key + kind.origin if isinstance(kind, Integers) else key)
    comparison = f"{name} {'<=' if is_left else '>'} {threshold}"
    may_be_null = feature < model.schema.first_learned
    return f"{comparison} OR {name} IS NULL" if takes_missing and may_be_null else comparison
