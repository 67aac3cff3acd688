"""One file of C99, which allocates nothing and needs only libc and libm, and its header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import ClassVar

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.data.text.terms import MAX_CHARACTERS
from hornbeam.data.text.vocabulary import MAX_TERMS
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.names import plain_labels
from hornbeam.formats.exporters.programs.c_header import (
    FIRST_LINE,
    declarations,
    default_name,
    header,
    header_path,
)
from hornbeam.formats.exporters.programs.c_runtime import run
from hornbeam.formats.exporters.programs.c_tables import CTables, c_number, c_string
from hornbeam.formats.exporters.programs.characters import role_table, unicode_tables
from hornbeam.formats.exporters.programs.decoding import Decoding, offset_inputs, scale_columns
from hornbeam.formats.exporters.programs.statements import Statements
from hornbeam.jit import Array

__all__ = ["default_name", "header", "header_path", "render", "run"]
_LANES = 12
"""As in trees.h."""
_PREAMBLE = """\
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "A missing value is NaN, so compile this file without -ffast-math."
#endif
/* A fused multiplication and addition could move a feature across a threshold. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wunused-function"
#pragma clang diagnostic ignored "-Woverlength-strings"
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#pragma GCC diagnostic ignored "-Woverlength-strings"
#endif
/* The walk is fast only where it is inlined, so that the model's sizes are constants in it. */
#if defined(__GNUC__)
#define INLINED static inline __attribute__((always_inline))
#else
#define INLINED static inline
#endif"""
_PARTS = {
    "integers": "read_integer",
    "dates": "read_ticks|read_seconds",
    "utf8": "read_position|score_text",
    "categories": "read_position|score_text",
    "hashes": "read_hash",
    "normalising": "score_text",
    "text_scores": "score_text",
    "trees": "",
    "median": "median_of_trees",
    "links": "",
}
"""Each is included if the program has one of these words."""


class _Statements(Statements):
    language, end = "C", ";"
    templates: ClassVar = {
        "absolute": "fabs({})",
        "minimum": "lesser({}, {})",
        "maximum": "greater({}, {})",
        "where": "({} ? {} : {})",
    }

    def _sorted(self, numbers: Array) -> str:
        dtype = "float64" if numbers.dtype.kind == "f" else "int64"
        return f"{self.tables.array(numbers, dtype)}, {len(numbers)}"

    def _add_up(self, total: str, term: str, count: int) -> list[str]:
        return [
            f"{{ double sum = 0; for (int k = 0; k < {count}; k++) sum += {term}; {total} = sum; }}"
        ]

    def _number(self, value: float) -> str:
        return c_number(value)


def _function(signature: str, lines: Sequence[str]) -> str:
    return f"{signature} {{\n" + "".join(f"    {line}\n" for line in lines) + "}"


def _depths(model: Model) -> Array:
    """That of the deepest tree in each group that is walked side by side."""
    depths, nodes = np.zeros(-(-model.n_trees // _LANES), np.int64), model.nodes
    trees, at, depth = np.arange(model.n_trees), model.roots[:-1], 0
    while len(at):
        depths[trees // _LANES], is_split, depth = depth, nodes["feature"][at] != LEAF, depth + 1
        lefts = nodes["left"][at[is_split]] + model.roots[trees := trees[is_split]]
        trees, at = np.repeat(trees, 2), np.column_stack([lefts, lefts + 1]).ravel()
    return depths


def _trees(name: str, tables: CTables, model: Model, columns: Sequence[int]) -> str:
    """A function that adds the trees to `raw`, or writes their median there."""
    written = _Statements(tables, model, columns)
    packed, (inputs, places) = written.trees, np.array(written.copied, np.int64).reshape(-1, 2).T
    roots = np.append(packed.roots, packed.roots[-1:].repeat(-model.n_trees % _LANES))
    integers = {
        "roots": roots,
        "outputs": packed.outputs,
        "depths": _depths(model),
        "threshold_starts": packed.threshold_starts,
        "ordered": written.ordered,
        "categorical": written.categorical,
    }
    trees = tables.record(
        "trees",
        n_trees=model.n_trees,
        width=model.width,
        n_ordered=len(packed.ordered),
        n_categorical=len(packed.categorical),
        slot_bits=packed.slot_bits,
        child_shift=packed.child_shift,
        has_lists=int(packed.has_lists),
        nodes=tables.array(packed.nodes, "uint64"),
        thresholds=tables.array(packed.thresholds, "float64"),
        values=tables.array(packed.values, "float64"),
        sets=tables.array(packed.sets, "uint8"),
        **{field: tables.array(numbers, "int32") for field, numbers in integers.items()},
    )
    walk = [f"add_trees({trees}, operands, {model.n_outputs}, raw);"]
    if model.combination == "median":
        weights = tables.array(model.weights)
        walk = [
            f"uint64_t leaves[{len(roots)}];",
            f"raw[0] = median_of_trees({trees}, operands, {weights}, leaves);",
        ]
    copy = f"x[{tables.array(places)}[k]] = read_number(row, {tables.array(inputs)}[k]);"
    lines = [
        f"double x[{written.counts['x'] or 1}];",
        *[f"int64_t n[{written.counts['n']}];"] * (written.counts["n"] > 0),
        f"uint64_t operands[{1 + 2 * len(packed.ordered) + 2 * len(packed.categorical)}];",
        f"for (int k = 0; k < {len(inputs)}; k++) {copy}",
        *written.lines,
        f"write_operands({trees}, x, operands);",
        *walk,
    ]
    return _function(f"static void {name}(struct row *row, double *raw)", lines)


def _predict(tables: CTables, model: Model, interface: Interface, decoding: Decoding) -> list[str]:
    each = f"for (int k = 0; k < {model.n_outputs}; k++)"
    link = decoding.inner_link.replace("-", "_")
    lines = [
        "struct row row = {numbers, texts, {0, 0}, 0};",
        f"{each} values[k] = {tables.array(model.base)}[k];",
    ]
    for output, at in enumerate(offset_inputs(model, interface)):
        lines.append(
            f"if (isfinite(numbers[{at}])) values[{output}] += numbers[{at}]; "
            f"else refuse(&row, {at});"
        )
    lines += [
        "evaluate_trees(&row, values);",
        f"{each} values[k] = values[k] / {model.divisor!r} * {decoding.factor!r};",
    ]
    if decoding.link == "pair":
        first = "link_logistic(-values[0])" if link == "logistic" else "1 - values[1]"
        lines += [f"values[1] = link_{link}(values[0]);", f"values[0] = {first};"]
    elif link in ("softmax", "sorted"):
        lines.append(f"link_{link}(values, {model.n_outputs});")
    else:
        lines.append(f"{each} values[k] = link_{link}(values[k]);")
    wrong = f"for (int k = 0; row.status && k < {decoding.n_values}; k++) values[k] = NAN;"
    return [*lines, wrong, "return row.status;"]


def _class(tables: CTables, interface: Interface, decoding: Decoding) -> list[str]:
    """The position among all targets' labels."""
    starts, counts = np.array(decoding.target_starts), list(map(len, interface.classes))
    first, label = tables.array(starts), tables.array(np.cumsum([0, *counts]))
    choice = f"likeliest(values + {first}[target], {first}[target + 1] - {first}[target])"
    if interface.threshold is not None:
        choice = f"(values[1] >= {interface.threshold!r})"
    elif sum(counts) > decoding.n_values:
        choice = f"(values[{first}[target]] > 0.5)"
    return [
        f"if (target < 0 || target >= {len(counts)} || isnan(values[0])) return -1;",
        f"return {label}[target] + {choice};",
    ]


def _interval(model: Model, interface: Interface, name: str) -> list[str]:
    regions, last = interface.regions, model.n_outputs - 1
    assert regions is not None
    assert regions.forest is not None
    middle = "values[0] / 2 + values[{0}] / 2" if last else "values[0]"
    lowest = "0" if model.link == "log" else "-INFINITY"
    return [
        f"const int status = {name}_predict(numbers, texts, values);",
        f"const double middle = {middle.format(last)};",
        f"struct row row = {{numbers, texts, {{middle, values[{last}] - values[0]}}, status}};",
        "double scale = 0;",
        "evaluate_scale(&row, &scale);",
        f"scale /= {regions.forest.divisor!r};",
        f"const double reach = {regions.limit!r} * (scale * scale + {regions.floor!r});",
        f"bounds[0] = row.status ? NAN : greater(middle - reach, {lowest});",
        f"bounds[1] = row.status ? NAN : greater(middle + reach, {lowest});",
        "return row.status;",
    ]


def _text_tables(tables: CTables) -> list[str]:
    """The constants that the parts for free text name."""
    arrays = unicode_tables() | dict(zip(("role_keys", "roles"), role_table(), strict=True))
    lines = [f"enum {{ MAX_CHARACTERS = {MAX_CHARACTERS}, MAX_TERMS = {MAX_TERMS} }};"]
    for name, numbers in arrays.items():
        tables.array(numbers, "int64" if name.endswith("keys") else None, name)
    return lines


def _part(name: str) -> str:
    folder = files("hornbeam.formats.exporters.programs") / "c_parts"
    return (folder / f"{name}.h").read_text("utf-8").strip()


def render(model: Model, interface: Interface, name: str = "model") -> bytes:
    tables, decoding, regions = CTables(), Decoding.of(model, interface), interface.regions
    inputs = all_inputs(model, interface)
    (declared, signatures) = declarations(model, interface, name)
    blocks = [_trees("evaluate_trees", tables, model, range(model.schema.n_columns))]
    bodies = {"predict": _predict(tables, model, interface, decoding)}
    if interface.classes:
        bodies["class"] = _class(tables, interface, decoding)
    if regions and regions.forest:
        blocks.append(
            _trees("evaluate_scale", tables, regions.forest, scale_columns(model, interface))
        )
        bodies["predict_interval"] = _interval(model, interface, name)
    elif regions:
        count, is_in = decoding.n_values, f"k == best || 1 - values[k] <= {regions.limit!r}"
        bodies["set"] = [
            f"const int best = likeliest(values, {count});",
            f"for (int k = 0; k < {count}; k++) is_in[k] = !isnan(values[k]) && ({is_in});",
        ]
    blocks += [_function(signatures[key], lines) for key, lines in bodies.items()]
    code, fixed_tables = "\n\n".join(blocks), CTables()
    parts = [part for part, words in _PARTS.items() if re.search(words, code)]
    constants = [
        f"enum {{ N_INPUTS = {len(inputs)} }};",
        *(_text_tables(fixed_tables) if "text_scores" in parts else ()),
    ]
    labels = [str(label) for labels in interface.classes for label in plain_labels(labels).tolist()]
    names = [
        f"const char *const {name}_{what}[] = {{{', '.join(map(c_string, texts))}}};"
        for what, texts in (("inputs", inputs), ("labels", labels))
        if texts
    ]
    fixed = map(_part, ["row", "arithmetic", *parts])
    pieces = [
        FIRST_LINE,
        declared,
        _PREAMBLE,
        *constants,
        *fixed_tables.definitions,
        *fixed,
        *names,
    ]
    return "\n\n".join([*pieces, "\n".join(tables.definitions), code, ""]).encode()
