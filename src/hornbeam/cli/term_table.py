"""An additive model's intercept and terms as one table, with a row for each cell of each term."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from hornbeam.cli.special_columns import given_or_recorded
from hornbeam.core import portable
from hornbeam.data.columns import Column, Labels, Numbers, from_array
from hornbeam.data.files.writing import Columns
from hornbeam.estimators.term_tables import output_suffixes, term_columns
from hornbeam.explain.rules import feature_name
from hornbeam.jit import Array
from hornbeam.learners.additive.terms import Term

_OF_AXIS = ("column", "above", "up_to", "category", "missing")
_FROM_SUMS = {
    "identity": "The prediction is that sum.",
    "sorted": "The quantiles are those sums, in ascending order.",
    "log": "The prediction is exp(sum).",
    "logit": "The probability of {second!r} is 1 / (1 + exp(-sum)).",
    "half-logit": "The probability of {second!r} is 1 / (1 + exp(-2 * sum)).",
    "softmax": "A class's probability is exp(its sum), divided by the total of that for all.",
}


def term_batches(estimator: Any) -> Iterator[Columns]:
    """A batch for the intercept and for each term, so that each keeps the type of its bounds."""
    fitted, terms = estimator.fitted_, estimator.terms_
    n_axes = max((len(term.axes) for term in terms.values()), default=1)
    of_axes = [name + suffix for suffix in ("", "_2")[:n_axes] for name in _OF_AXIS]
    intercept = _intercept(fitted)
    names = ["term", *of_axes, *intercept]

    def batch(term: str, cells: Columns, n_cells: int) -> Columns:
        empty = Labels(np.full(n_cells, -1), [])
        return dict.fromkeys(names, empty) | {"term": _repeated(term, n_cells)} | cells

    yield batch("(intercept)", intercept, 1)
    for name, term in terms.items():
        yield batch(name, _cells(fitted, term), term.weights.size)


def _intercept(fitted: Any) -> Columns:
    """Under the names that `term_columns` gives to a cell's numbers."""
    cells: dict[str, Array] = {}
    for suffix, value in zip(output_suffixes(fitted), fitted.model.base[:, None], strict=True):
        cells |= {f"value{suffix}": value, f"standard_error{suffix}": value * np.nan}
        if fitted.link == "log":
            cells[f"multiplier{suffix}"] = portable.exp(value)
    cells["rows"] = np.full(1, np.nan)
    return {name: Numbers(values) for name, values in cells.items()}


def _cells(fitted: Any, term: Term) -> Columns:
    """A pair's first column shares the table's columns with the curves."""
    firsts = {f"{name}_1": name for name in _OF_AXIS}
    found = term_columns(fitted, term)
    columns = {firsts.get(name, name): _as_column(values) for name, values in found.items()}
    for name, axis in zip(("column", "column_2"), term.axes, strict=False):
        columns[name] = _repeated(feature_name(fitted.schema, axis.variable), term.weights.size)
    return columns


def _repeated(text: str, count: int) -> Labels:
    return Labels(np.zeros(count, np.int32), [text])


def _as_column(values: Array) -> Column:
    """An open end is left empty, since a spreadsheet has no infinity and runs -inf as a formula."""
    if values.dtype.kind == "f":
        return Numbers(values, np.isinf(values))
    return from_array(values, "A term")


def how_to_predict(estimator: Any) -> str:
    classes = getattr(estimator, "classes_", np.array([None])).tolist()
    offset = ""
    if estimator.model_.needs_offset:
        name = given_or_recorded(estimator, "offset", None)
        offset = f", and the offset {name!r}" if name else ", and the offset"
    outcome = _FROM_SUMS[estimator.fitted_.link].format(second=classes[-1])
    return f"For a row, add the intercept and the value of its cell in each term{offset}. {outcome}"
