"""Trees in SQL. Feature i is named `fi`.

A small model is written as CASE expressions, which are the quickest for each row. A database needs
kilobytes to plan each of their terms, so a large model is written as arrays and a loop over them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.formats.exporters.limits import float_thresholds
from hornbeam.formats.exporters.sql_dialect import Dialect, sum_of
from hornbeam.formats.exporters.sql_query import Query
from hornbeam.formats.exporters.tree_arrays import LOW_RANGE, Part, tree_arrays
from hornbeam.formats.exporters.trees import (
    Tree,
    categories_apart_from_missing,
    numbered_leaves,
    scalar_trees,
)

_LAYOUTS = ("auto", "case", "arrays")
_TREES_PER_STEP = 500
_MAX_CASE_TERMS = 1_000_000
# PostgreSQL stores a view as up to 1 GB of text, with about 30 characters for each number.
_MAX_NUMBERS = 25_000_000
_PARTS = {
    Part.WHOLE: "{0}",
    Part.HIGH: f"{{0}} - {{0}} % {LOW_RANGE}",
    Part.LOW: f"{{0}} % {LOW_RANGE}",
}

Terms = list[list[str]]
"""For each output, the expressions to add."""


def add_raw_predictions(
    query: Query, model: Model, features: list[str], offsets: list[str], layout: str
) -> list[str]:
    """Add the steps that lead from the features to the raw predictions, and return their names."""
    query.handed_on = offsets
    dialect = query.dialect
    terms = [[dialect.exact(base)] for base in model.base.tolist()]
    if _uses_arrays(dialect, model, layout):
        _add_arrays(query, model, terms)
    elif model.width > 1:
        terms = _add_vector_cases(query, model, features, terms)
    else:
        _add_cases(query, model, terms)
    for summands, offset in zip(terms, offsets, strict=False):
        summands.append(offset)
    query.handed_on = []
    division = "" if model.divisor == 1 else f" / {dialect.exact(model.divisor)}"
    raw = {f"raw{output}": sum_of(summands) + division for output, summands in enumerate(terms)}
    query.add_step("raws", raw)
    return list(raw)


def _uses_arrays(dialect: Dialect, model: Model, layout: str) -> bool:
    if layout not in _LAYOUTS:
        raise ValueError(f"The layout {layout!r} is unknown. Name one of {', '.join(_LAYOUTS)}.")
    n_leaves = (np.diff(model.roots) + 1) // 2
    n_terms = int((n_leaves - 1 + n_leaves * model.width).sum())
    if layout == "case" and n_terms > _MAX_CASE_TERMS:
        raise ValueError(
            f"This model has {n_terms:,} splits and leaf values, and the layout 'case' takes at "
            f"most {_MAX_CASE_TERMS:,}. Use the layout 'arrays'."
        )
    is_large = n_terms > dialect.most_case_terms or np.any(n_leaves > dialect.most_case_leaves)
    return model.n_trees > 0 and bool(is_large if layout == "auto" else layout == "arrays")


def _add_arrays(query: Query, model: Model, terms: Terms) -> None:
    dialect, groups = query.dialect, tree_arrays(model, _MAX_NUMBERS, "a SQL export")
    leaves = {}
    for number, trees in enumerate(groups):
        inputs = [_input(dialect, *given) for given in trees.inputs] or [dialect.exact(0.0)]
        leaves[f"leaves{number}"] = dialect.find_leaves(trees, inputs, query.add_constant)
    query.add_step("leaves", leaves)
    for name, trees in zip(leaves, groups, strict=True):
        for output, values in enumerate(trees.values.T, trees.first_output):
            terms[output].append(dialect.sum_leaves(name, values, query.add_constant))


def _input(dialect: Dialect, feature: int, part: Part, is_missing_low: bool) -> str:
    value = dialect.to_double.format(_PARTS[part].format(f"f{feature}"))
    missing = dialect.exact(-math.inf) if is_missing_low else dialect.above_infinity
    return f"COALESCE({value}, {missing})"


def _add_cases(query: Query, model: Model, terms: Terms) -> None:
    dialect = query.dialect
    trees = {
        f"tree{number}": _tree_case(dialect, model, tree, dialect.double)
        for number, tree in enumerate(scalar_trees(model))
    }
    if dialect.has_a_column_per_tree and trees:
        query.add_step("trees", trees)
        trees = {name: name for name in trees}
    for output, sql in zip(model.outputs.tolist(), trees.values(), strict=True):
        terms[output].append(sql)


def _add_vector_cases(query: Query, model: Model, features: list[str], terms: Terms) -> Terms:
    """Each row's leaf is found once, and its vector is then read for each output.

    A step has a column for each of some trees, and for each output the sum of the trees before.
    """
    dialect, values = query.dialect, model.weighted_values()
    n_other_columns = len(features) + len(query.handed_on) + model.width
    size = int(max(min(dialect.max_columns - n_other_columns, _TREES_PER_STEP), 1))
    for first in range(0, model.n_trees, size):
        columns = {name: name for name in features}
        columns |= {f"sum{output}": sum_of(summands) for output, summands in enumerate(terms)}
        terms = [[f"sum{output}"] for output in range(model.width)]
        for number in range(model.n_trees)[first : first + size]:
            tree, vectors = numbered_leaves(model, values, number)
            columns[f"leaf{number}"] = _tree_case(dialect, model, tree, str)
            for summands, leaf_values in zip(terms, vectors.T, strict=True):
                summands.append(dialect.item(leaf_values, f"leaf{number}"))
        query.add_step(f"leaves{first}", columns)
    return terms


def _tree_case(dialect: Dialect, model: Model, tree: Tree, write: Callable[[Any], str]) -> str:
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
        codes = ",".join(map(str, categories_apart_from_missing(model, node).tolist()))
        is_listed = dialect.is_among.format(name, codes)
        return f"NOT ({is_listed})" if takes_missing else is_listed
    if key == HIGHEST or model.schema.holds_floats[feature]:
        threshold = dialect.exact(as_float)
    else:
        threshold = dialect.operand.format(key + model.schema.kinds[feature].origin)
    comparison = f"{name} {'<=' if is_left else '>'} {threshold}"
    may_be_null = model.schema.may_be_missing(feature)
    return f"{comparison} OR {name} IS NULL" if takes_missing and may_be_null else comparison
