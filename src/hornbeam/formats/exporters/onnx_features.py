"""From the user's columns to the matrix of doubles that ONNX's trees read."""

from __future__ import annotations

from functools import cache

import numpy as np

from hornbeam.core.expressions import Expression
from hornbeam.core.keys import MISSING
from hornbeam.core.model import Model
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.data.times import DAY
from hornbeam.formats.exporters.features import FeatureExpressions, SplitInputs
from hornbeam.formats.exporters.names import input_names
from hornbeam.formats.exporters.onnx_graph import Graph
from hornbeam.formats.exporters.trees import used_features

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "absolute": "Abs",
    "minimum": "Min",
    "maximum": "Max",
    "less": "Less",
    "at_most": "LessOrEqual",
    "equal": "Equal",
    "where": "Where",
}
_INPUTS = {
    "number": (np.float64, "NaN if missing"),
    "duration": (np.float64, "Seconds; NaN if missing"),
    "integer": (np.int64, "The lowest int64 if missing"),
    "date": (np.int64, "datetime64[{0.unit}] in UTC; the lowest int64 if missing"),
    "text": (object, "A category; any text unseen in training is missing"),
}


class FeatureMatrix:
    def __init__(self, graph: Graph, model: Model) -> None:
        schema, used = model.schema, used_features(model)
        is_one_input = schema.names is None and not schema.kinds
        renderer = _Renderer(graph, model, is_one_input)
        inputs = SplitInputs(model, FeatureExpressions(schema, "ONNX", _OPERATIONS))
        self.thresholds = inputs.thresholds

        def stack(features: list[int]) -> list[str]:
            return [graph.apply("Unsqueeze", renderer.value(inputs[at]), [1]) for at in features]

        if is_one_input:
            learned = [at for at in used if at >= schema.n_columns]
            self.features = [*range(schema.n_columns), *learned]
            self.value = graph.add_input("X", np.float64, (schema.n_columns,), "NaN if missing")
            self.value = graph.apply("Concat", "X", *stack(learned), axis=1) if learned else "X"
            return
        for column, name in enumerate(input_names(schema)):
            if not name:
                raise ValueError("A column's name is empty, which ONNX forbids. Rename it.")
            dtype, meaning = _INPUTS[(kind := schema.kinds.get(column, FLOATS)).exported_as]
            graph.add_input(name, dtype, (), meaning.format(kind))
        # Even a model with no splits needs a column, to count the rows.
        self.features = used or [0]
        self.value = graph.apply("Concat", *stack(self.features), axis=1)


class _Renderer:
    """It has a method for each operation that is not one operator. A vector is items × rows."""

    def __init__(self, graph: Graph, model: Model, is_one_input: bool) -> None:
        self._graph, self._schema, self._apply = graph, model.schema, graph.apply
        self._names = None if is_one_input else input_names(model.schema)
        self.value = cache(self._value)

    def _value(self, expression: Expression) -> str:
        operands = list(map(self.value, expression.operands))
        if expression.operation in _OPERATORS:
            return self._apply(_OPERATORS[expression.operation], *operands)
        return str(getattr(self, f"of_{expression.operation}")(expression, *operands))

    def _input(self, column: int) -> str:
        if self._names is not None:
            return self._names[column]
        columns = self._graph.once("columns", lambda: self._apply("Transpose", "X"))
        return self._apply("Gather", columns, column)

    def of_constant(self, expression: Expression) -> str:
        value = expression.parameter
        return self._graph.value(value[:, None] if np.ndim(value) else value)

    def of_feature(self, expression: Expression, value: str) -> str:
        return value

    def of_number(self, expression: Expression) -> str:
        return self._input(expression.parameter)

    of_duration = of_number

    def of_integer(self, expression: Expression) -> str:
        column, origin = expression.parameter
        if origin:
            raise ValueError(
                f"{self._schema.describe(column)} holds integers beyond 2^63, which ONNX's int64 "
                "cannot. Export to SQL, or subtract a constant before fitting."
            )
        return self._input(column)

    def of_ticks(self, expression: Expression) -> str:
        return self._input(expression.parameter[0])

    def of_seconds(self, expression: Expression) -> str:
        apply, ticks = self._apply, self.of_ticks(expression)
        is_missing = apply("Equal", ticks, MISSING)
        seconds = self._graph.floor_divide(
            apply("Where", is_missing, 0, ticks), expression.parameter[1]
        )
        return apply("Where", is_missing, MISSING, seconds)

    def of_position(self, expression: Expression) -> str:
        column, categories, _ = expression.parameter
        names = list(categories) or [""]
        return self._graph.encode(
            self._input(column), names, first=0 if categories else -1, default=-1
        )

    def of_divide(self, expression: Expression, first: str, second: str) -> str:
        quotient = self._apply("Div", first, second)
        return self._apply("Where", self._apply("Equal", second, 0.0), np.nan, quotient)

    def of_is_missing(self, expression: Expression, value: str) -> str:
        if expression.operands[0].type == "key":
            return self._apply("Equal", value, MISSING)
        return self._apply("IsNaN", value)

    def of_if_missing(self, expression: Expression, value: str, instead: str) -> str:
        return self._apply("Where", self._apply("IsNaN", value), instead, value)

    def of_to_float(self, expression: Expression, value: str) -> str:
        doubles, is_key = self._graph.as_double(value), expression.operands[0].type == "key"
        return self._graph.nan_where_missing(value, doubles) if is_key else doubles

    def of_stack(self, expression: Expression, *values: str) -> str:
        def as_row(value: str) -> str:
            return str(
                self._graph.once(("row", value), lambda: self._apply("Unsqueeze", value, [0]))
            )

        return str(
            self._graph.once(values, lambda: self._apply("Concat", *map(as_row, values), axis=0))
        )

    def of_total(self, expression: Expression, vector: str) -> str:
        # Unlike ReduceSum and MatMul, this adds in order.
        return self._apply("Gather", self._apply("CumSum", vector, 0), -1)

    def of_count_below(self, expression: Expression, value: str) -> str:
        return self._graph.count_below(value, expression.parameter)

    def of_find(self, expression: Expression, value: str) -> str:
        listed = expression.parameter.tolist()
        return self._graph.encode(value, listed, first=0, default=len(listed))

    def of_item(self, expression: Expression, place: str) -> str:
        found = self._apply("Gather", expression.parameter, place)
        return self._graph.as_double(found) if expression.type == "float" else found

    def of_calendar(self, expression: Expression, seconds: str, offset: str) -> str:
        parts = self._graph.once(("calendar", seconds), lambda: self._calendar(seconds, offset))
        return self._graph.nan_where_missing(seconds, parts[expression.parameter])

    def _calendar(self, given: str, offset: str) -> dict[str, str]:
        # The calendar repeats every 400 years.
        month_starts = np.arange(400 * 12 + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
        graph, apply = self._graph, self._apply
        seconds = apply("Add", apply("Where", apply("Equal", given, MISSING), 0, given), offset)
        days = graph.floor_divide(seconds, DAY)
        next_day = apply("Add", apply("Mod", days, month_starts[-1]), 1)
        months, starts = graph.count_below(next_day, month_starts[1:]), graph.value(month_starts)
        month = apply("Mod", months, 12)
        january = apply("Gather", starts, apply("Sub", months, month))
        whole = {
            "month": apply("Add", month, 1),
            "day of month": apply("Sub", next_day, apply("Gather", starts, months)),
            "day of year": apply("Sub", next_day, january),
            "weekday": apply("Mod", apply("Add", days, 3), 7),  # 1970 began on a Thursday.
        }
        hours = apply("Div", graph.as_double(apply("Mod", seconds, DAY)), 3600.0)
        return {"time of day": hours} | {part: graph.as_double(at) for part, at in whole.items()}


_OPERATIONS = {*_OPERATORS, *(name[3:] for name in vars(_Renderer) if name.startswith("of_"))}
