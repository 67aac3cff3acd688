"""An ONNX graph under construction. A value is its name; anything else becomes a constant."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.jit import Array

ML = "ai.onnx.ml"
_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10


class Graph:
    def __init__(self, input_names: Collection[str]) -> None:
        self._taken = set(input_names)
        self._numbers = count()
        self._graph = onnx.GraphProto(name="hornbeam")
        self._made: dict[Hashable, Any] = {}

    def _free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name

    def add_input(self, name: str, dtype: Any, shape: tuple[int, ...], meaning: str) -> str:
        """`shape` is that of one row, here and in `add_output`."""
        self._graph.input.append(_description(name, dtype, shape, meaning))
        return name

    def add_output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        name = self._free_name(name)
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_description(name, dtype, shape, ""))

    def value(self, given: Any) -> str:
        if isinstance(given, str):
            return given
        name = self._free_name(f"constant{next(self._numbers)}")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(given), name))
        return name

    def apply(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Attributes that are arrays become tensors."""
        result = self._free_name(f"{operator}{next(self._numbers)}")
        given: dict[str, Any] = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in attributes.items()
        }
        names = [self.value(item) for item in inputs]
        self._graph.node.append(helper.make_node(operator, names, [result], domain=domain, **given))
        return result

    def refuse_where(self, is_wrong: str, value: str, message: str) -> str:
        """The doubles as they are, unless a row is wrong.

        ONNX has no assertion. An index out of range fails the run, with the name of its node.
        """
        zeros = self.apply("Gather", [0.0], self.as_integer(is_wrong))
        self._graph.node[-1].name = message
        return self.apply("Add", value, zeros)

    def has_input(self, name: str) -> bool:
        return any(given.name == name for given in self._graph.input)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """For a part of the graph that several features share."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def encode(self, value: str, keys: list[Any], first: int, default: int) -> str:
        """Number texts or integers by their position among the `keys`, counted from `first`."""
        listed: Any = {"keys_strings" if isinstance(keys[0], str) else "keys_int64s": keys}
        numbers = list(range(first, first + len(keys)))
        return self.apply(
            "LabelEncoder", value, domain=ML, values_int64s=numbers, default_int64=default, **listed
        )

    def nan_where_missing(self, keys: str, doubles: str) -> str:
        return self.apply("Where", self.apply("Equal", keys, MISSING), np.nan, doubles)

    def as_double(self, value: str) -> str:
        return self.apply("Cast", value, to=onnx.TensorProto.DOUBLE)

    def as_integer(self, value: str) -> str:
        return self.apply("Cast", value, to=onnx.TensorProto.INT64)

    def floor_divide(self, value: str, by: int) -> str:
        return self.apply("Div", self.apply("Sub", value, self.apply("Mod", value, by)), by)

    def sort_rows(self, matrix: str, n_columns: int) -> str:
        ascending = self.apply("TopK", matrix, [n_columns], axis=1, largest=0)
        self._graph.node[-1].output.append(self._free_name(f"{ascending}_places"))
        return ascending

    def count_below(self, value: str, ascending: Array) -> str:
        """How many of the numbers are less than each value, by an unrolled binary search."""
        n_steps = max(len(ascending).bit_length(), 1)
        padding = np.full(
            2**n_steps - len(ascending), np.inf if ascending.dtype.kind == "f" else HIGHEST
        )
        table, found = self.value(np.append(ascending, padding)), self.value(0)
        for step in (2**power for power in reversed(range(n_steps))):
            probe = self.apply("Gather", table, self.apply("Add", found, step - 1))
            is_below = self.apply("Less", probe, value)
            found = self.apply("Where", is_below, self.apply("Add", found, step), found)
        return found

    def serialise(self) -> bytes:
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(
            self._graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="hornbeam"
        )
        return bytes(model.SerializeToString())


def _description(name: str, dtype: Any, shape: tuple[int, ...], meaning: str) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape], meaning)
