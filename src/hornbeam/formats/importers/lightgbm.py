"""LightGBM's model, as its text file holds it."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from hornbeam.core.model import Link
from hornbeam.data.columns import category_text
from hornbeam.formats.importers.assembly import (
    CodedColumn,
    SourceTree,
    assemble,
    coded_column,
    codes_in_use,
    codes_of_bitset,
)
from hornbeam.formats.importers.result import Imported, as_wrapped, numbered_classes, unsupported
from hornbeam.formats.validation import require
from hornbeam.jit import Array

_OBJECTIVES: dict[Link, str] = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom",
    "log": "poisson gamma tweedie",
    "logistic": "cross_entropy multiclassova",
    "softplus": "cross_entropy_lambda",
    "logit": "binary",
    "softmax": "multiclass",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_CLASSIFYING = ("binary", "multiclass", "multiclassova")
IS_CATEGORICAL, DEFAULT_LEFT, _ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8
"""The bits of a split's `decision_type`."""
NEAR_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything no larger in size as 0."""


def from_object(source: Any) -> Imported:
    # Of the type, since a CVBooster passes every name on to its members.
    if hasattr(type(source), "num_trees"):
        return from_text(source.model_to_string())
    if not hasattr(type(source), "get_params"):
        raise unsupported(f"LightGBM's {type(source).__name__}", "Pass a Booster.")
    if source.get_params().get("pred_early_stop"):
        raise unsupported(
            "LightGBM's pred_early_stop, which leaves trees out for some rows",
            "Import its booster_ to predict with every tree.",
        )
    imported = from_text(source.booster_.model_to_string())
    imported = as_wrapped(imported, hasattr(source, "predict_proba"), source.objective_)
    return imported._replace(classes=[source.classes_]) if imported.classes else imported


def from_text(text: str) -> Imported:
    body, end, footer = text.replace("\r\n", "\n").partition("\nend of trees")
    require(end, "it ends too soon")
    header, *blocks = map(_fields, body.split("\nTree="))
    objective, *options = header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise unsupported(f"LightGBM's objective {objective!r}")
    if not blocks:
        raise unsupported("a model without trees")
    n_outputs = int(header["num_tree_per_iteration"])
    require(n_outputs > 0 and len(blocks) % n_outputs == 0, "its trees are miscounted")
    # Folding the sigmoid's slope into the leaves makes raw predictions log-odds.
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    if "average_output" in header:
        scale /= len(blocks) // n_outputs
    trees = [_tree(block, number % n_outputs, scale) for number, block in enumerate(blocks)]
    names = header["feature_names"].split(" ")
    is_unnamed = all(name == f"Column_{column}" for column, name in enumerate(names))
    require(len(names) == int(header["max_feature_idx"]) + 1, "its columns are miscounted")
    model = assemble(
        trees,
        len(names),
        None if is_unnamed else names,
        _columns(header, footer, trees),
        "signed-square" if "sqrt" in options else _LINKS[objective],
        np.zeros(n_outputs),
        underscores_are_spaces=True,
    )
    classes = numbered_classes(model) if objective in _CLASSIFYING else None
    return Imported("LightGBM", model, classes)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _tree(fields: dict[str, str], output: int, scale: float) -> SourceTree:
    if fields.get("is_linear", "0") != "0":
        raise unsupported("LightGBM's linear_tree, whose leaves are not constants")
    values = np.array(fields["leaf_value"].split(), np.float64)
    n_leaves, n_splits = len(values), len(values) - 1
    require(n_leaves == int(fields["num_leaves"]) > 0, "a tree's leaves are miscounted")

    def of_splits(name: str, dtype: Any, in_leaves: int = 0) -> Array:
        """Splits come first among the nodes, and then leaves."""
        numbers = np.array(fields[name].split() if n_splits else [], dtype)
        require(len(numbers) == n_splits, f"a tree's {name} is incomplete")
        return np.append(numbers, np.full(n_leaves, in_leaves, dtype))

    def children(name: str) -> Array:
        numbers = of_splits(name, np.int64, -1)
        require(numbers < n_splits, "a child is outside its tree")
        return np.where((numbers < 0) & is_split, n_splits + ~numbers.clip(-1 - n_leaves), numbers)

    is_split = np.arange(n_splits + n_leaves) < n_splits
    decisions, limits = of_splits("decision_type", np.int64), of_splits("threshold", np.float64)
    is_category = decisions & IS_CATEGORICAL != 0
    cover = of_splits("internal_count", np.float64)
    cover[n_splits:] = np.array((fields.get("leaf_count") or "0").split(), np.float64)
    near_zero = np.where(limits < 0, np.nextafter(-NEAR_ZERO, -1), NEAR_ZERO)
    return SourceTree(
        left=children("left_child"),
        right=children("right_child"),
        feature=of_splits("split_feature", np.int64),
        threshold=np.where(np.abs(limits) <= NEAR_ZERO, near_zero, limits),
        missing_left=_missing_left(decisions, limits, is_category),
        values=np.append(np.zeros(n_splits), values * scale)[:, None],
        cover=cover,
        gain=of_splits("split_gain", np.float64),
        listed=_listed(fields, np.flatnonzero(is_category), limits[is_category]),
        output=output,
    )


def _missing_left(decisions: Array, limits: Array, is_category: Array) -> Array:
    rules = decisions & (_ZERO_IS_MISSING | NAN_IS_MISSING)
    default_left, zero_left = decisions & DEFAULT_LEFT != 0, limits >= 0
    if np.any((rules == _ZERO_IS_MISSING) & (default_left != zero_left) & ~is_category):
        raise unsupported("LightGBM's zero_as_missing, which parts 0 from the numbers around it")
    return np.where(rules == NAN_IS_MISSING, default_left, zero_left) & ~is_category


def _listed(fields: dict[str, str], nodes: Array, set_numbers: Array) -> dict[int, Array]:
    if not len(nodes):
        return {}
    bounds = np.array(fields["cat_boundaries"].split(), np.int64)
    words = np.array(fields["cat_threshold"].split(), np.uint32)
    is_whole = bounds[0] == 0 and bounds[-1] == len(words) and np.all(bounds[1:] >= bounds[:-1])
    is_one_each = np.array_equal(np.sort(set_numbers), np.arange(len(bounds) - 1))
    require(is_whole and is_one_each, "its categories are miscounted")
    pairs = zip(nodes.tolist(), set_numbers.astype(np.int64), strict=True)
    return {node: codes_of_bitset(words[bounds[at] : bounds[at + 1]]) for node, at in pairs}


def _columns(
    header: dict[str, str], footer: str, trees: list[SourceTree]
) -> dict[int, CodedColumn]:
    in_use = codes_in_use(trees)
    # Without its last line, a file would take a category's value for its code.
    is_finished = "\nend of parameters" in footer or "\npandas_categorical:" in footer
    require(is_finished or not in_use or "feature_importances" not in footer, "it ends too soon")
    listing = footer.partition("\npandas_categorical:")[2].partition("\n")[0]
    dictionaries = json.loads(listing or "null")
    if not dictionaries:
        return {
            at: coded_column(list(map(str, codes.tolist())), codes) for at, codes in in_use.items()
        }
    # The file lists the values of each pandas category column, but not which column that is.
    ranges = header["feature_infos"].split()
    categorical = {at for at, seen in enumerate(ranges) if seen != "none" and seen[0] != "["}
    if declared := re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE):
        categorical |= set(map(int, declared[1].split(",")))
    values = dict(zip(sorted(categorical), dictionaries, strict=False))
    if (
        len(categorical) != len(dictionaries)
        or not in_use.keys() <= categorical
        or not all(_is_dictionary_of(column, listed, ranges) for column, listed in values.items())
    ):
        raise unsupported(
            "a LightGBM model whose categorical features are not exactly its pandas category "
            "columns, as with an ordered category: it does not record which values are whose",
            "Train with each categorical feature, and no other, as an unordered category.",
        )
    return {
        column: coded_column(list(map(category_text, listed))) for column, listed in values.items()
    }


def _is_dictionary_of(column: int, values: list[Any], ranges: list[str]) -> bool:
    """`ranges` has a numeric column's `[least:most]`, and the codes seen in a categorical one."""
    if ranges[column] == "none":
        return True
    last, highest = len(values) - 1, max(map(int, ranges[column].split(":")))
    # Text would be refused in a column of numbers, but these would be taken for their codes.
    suits_another = f"[0:{last}]" in ranges and str not in map(type, values)
    return highest == last or (highest < last and not suits_another)
