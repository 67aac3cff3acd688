"""From the user's columns to the matrix of doubles that ONNX's trees read.

A double cannot hold every int64, so integers and instants enter the matrix as their rank among the
model's thresholds. A category enters as its level's position plus 1, or 0 if it is unseen.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.learned import Linear, Lookup
from hornbeam.core.model import Model
from hornbeam.core.schema import Categories, Durations, Instants, Integers, Kind
from hornbeam.formats.exporters.limits import check_calendar_zone, float_thresholds
from hornbeam.formats.exporters.names import input_names
from hornbeam.formats.exporters.onnx_graph import ML, Graph
from hornbeam.formats.exporters.trees import used_features
from hornbeam.jit import Array

_DAY = 86_400
_PER_SECOND = {"us": 10**6, "ns": 10**9}
# The calendar repeats every 400 years.
_MONTH_STARTS = np.arange(400 * 12 + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)


class FeatureMatrix:
    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._model, schema = graph, model, model.schema
        self._cuts: dict[int, Array] = {}
        self._calendar, self._codes = cache(self._calendar_of), cache(self._codes_of)
        self._cells, self._feature = cache(self._cells_of), cache(self._feature_of)
        used = used_features(model)
        self._learned = schema.learned_among(used)
        if schema.names is None and not schema.kinds:
            self.features = [*range(schema.n_columns), *self._learned]
            self.value = graph.add_input("X", np.float64, (schema.n_columns,), "NaN if missing")
            if self._learned:
                self._terms = graph.apply("Transpose", self.value), np.arange(schema.n_columns)
                self.value = graph.apply(
                    "Concat", self.value, self._stack(self._learned, 1), axis=1
                )
            return
        self._inputs = input_names(schema)
        for column, name in enumerate(self._inputs):
            if not name:
                raise ValueError("A column's name is empty, which ONNX forbids. Rename it.")
            dtype, meaning = _input_form(schema.kinds.get(column))
            graph.add_input(name, dtype, (), meaning)
        if read := [how.inputs for how in self._learned.values() if isinstance(how, Linear)]:
            inputs = np.unique(np.concatenate(read))
            self._terms = self._stack(inputs.tolist(), 0), inputs
        # Even a model with no splits needs a column, to count the rows.
        self.features = used or [0]
        self.value = self._stack(self.features, 1)

    def _stack(self, features: Iterable[int], axis: int) -> str:
        apply = self._graph.apply
        each = [apply("Unsqueeze", self._feature(one), [axis]) for one in features]
        return apply("Concat", *each, axis=axis)

    def thresholds(self, splits: Array) -> Array:
        """In the terms of the matrix."""
        thresholds = float_thresholds(self._model.schema, splits)
        for feature, cuts in self._cuts.items():
            own = splits["feature"] == feature
            thresholds[own] = np.searchsorted(cuts, splits["threshold"][own])
        return thresholds

    def _feature_of(self, feature: int) -> str:
        if how := self._learned.get(feature):
            return self._linear(how) if isinstance(how, Linear) else self._look_up(how)
        graph, schema, nodes = self._graph, self._model.schema, self._model.nodes
        column = int(schema.feature_columns[feature])
        kind, given = schema.kinds.get(column), self._inputs[column]
        if isinstance(kind, Categories):
            return graph.as_double(self._codes(column))
        if not isinstance(kind, Instants | Integers):
            return given
        if isinstance(kind, Integers) and kind.origin:
            raise ValueError(
                f"{schema.describe(column)} holds integers beyond 2^63, which ONNX's int64 cannot. "
                "Export to SQL, or subtract a constant before fitting."
            )
        if feature == column:
            self._cuts[feature] = np.unique(nodes["threshold"][nodes["feature"] == feature])
            number = graph.as_double(graph.count_below(given, self._cuts[feature]))
        else:
            check_calendar_zone(schema, column, "ONNX")
            number = self._calendar(column)[schema.derived[feature - schema.n_columns][1]]
        return graph.apply("Where", graph.apply("Equal", given, MISSING), np.nan, number)

    def _codes_of(self, column: int) -> str:
        kind = self._model.schema.kinds[column]
        assert isinstance(kind, Categories)
        levels = list(kind.categories) or [""]
        return self._graph.apply(
            "LabelEncoder",
            self._inputs[column],
            domain=ML,
            keys_strings=levels,
            values_int64s=list(range(1, len(levels) + 1)),
            default_int64=0,
        )

    def _cells_of(self, columns: tuple[int, ...]) -> str:
        """Each row's place in the values of the lookups on these columns."""
        apply, schema = self._graph.apply, self._model.schema
        cells = next(
            how.cells
            for how in schema.learned
            if isinstance(how, Lookup) and how.columns == columns
        )
        numbers = self._codes(columns[0])
        for column in columns[1:]:
            scaled = apply("Mul", numbers, schema.category_counts[column] + 1)
            numbers = apply("Add", scaled, self._codes(column))
        return apply(
            "LabelEncoder",
            numbers,
            domain=ML,
            keys_int64s=cells.tolist(),
            values_int64s=list(range(len(cells))),
            default_int64=len(cells),
        )

    def _look_up(self, how: Lookup) -> str:
        graph = self._graph
        return graph.as_double(graph.apply("Gather", how.values, self._cells(how.columns)))

    def _linear(self, how: Linear) -> str:
        """Not rounded to float32: the thresholds allow for that."""
        apply, (matrix, features), terms = self._graph.apply, self._terms, how.terms[:, None]
        given = apply("Gather", matrix, np.searchsorted(features, how.inputs))
        centres = self._graph.value(terms["centre"])
        present = apply("Where", apply("IsNaN", given), centres, given)
        clipped = apply("Min", apply("Max", present, terms["low"]), terms["high"])
        products = apply("Mul", apply("Sub", clipped, centres), terms["weight"])
        # Unlike ReduceSum and MatMul, this adds in order.
        return apply("Gather", apply("CumSum", products, 0), len(terms) - 1)

    def _calendar_of(self, column: int) -> dict[str, str]:
        graph, given, kind = self._graph, self._inputs[column], self._model.schema.kinds[column]
        assert isinstance(kind, Instants)
        apply = graph.apply
        ticks = apply("Where", apply("Equal", given, MISSING), 0, given)
        seconds = graph.floor_divide(ticks, _PER_SECOND[kind.unit])
        days = graph.floor_divide(seconds, _DAY)
        next_day = apply("Add", apply("Mod", days, _MONTH_STARTS[-1]), 1)
        months, starts = graph.count_below(next_day, _MONTH_STARTS[1:]), graph.value(_MONTH_STARTS)
        month = apply("Mod", months, 12)
        whole = {
            "month": apply("Add", month, 1),
            "day of month": apply("Sub", next_day, apply("Gather", starts, months)),
            "day of year": apply(
                "Sub", next_day, apply("Gather", starts, apply("Sub", months, month))
            ),
            "weekday": apply("Mod", apply("Add", days, 3), 7),  # 1970 began on a Thursday.
        }
        hours = apply("Div", graph.as_double(apply("Mod", seconds, _DAY)), 3600.0)
        return {part: graph.as_double(own) for part, own in whole.items()} | {"time of day": hours}


def _input_form(kind: Kind | None) -> tuple[type, str]:
    match kind:
        case Categories():
            return object, "A category; any text unseen in training is missing"
        case Instants():
            return np.int64, f"datetime64[{kind.unit}] in UTC; the lowest int64 if missing"
        case Integers():
            return np.int64, "The lowest int64 if missing"
        case Durations():
            return np.float64, "Seconds; NaN if missing"
    return np.float64, "NaN if missing"
