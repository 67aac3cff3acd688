"""Predict the rows of a matrix that is on the GPU. A thread walks one row down every tree."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, Model
from hornbeam.core.routing import key_goes_left
from hornbeam.jit import Array
from hornbeam.jit.cuda import DeviceArray, DeviceKernel, Shape, cuda, read, to_device
from hornbeam.trees.cuda.arrays import Bytes, Float64s, Float64Table, Int64s
from hornbeam.trees.cuda.encoding import FLOAT_MATRICES, key_of_number

ModelNodes: TypeAlias = Annotated[Any, Shape(MODEL_NODE)]


def _walk(
    matrix: Any,
    columns: Int64s,
    nodes: ModelNodes,
    sets: Bytes,
    values: Float64s,
    roots: Int64s,
    first_values: Int64s,
    outputs: Int64s,
    width: int,
    raw: Float64Table,
) -> None:
    for row in range(cuda.grid(1), len(raw), cuda.gridsize(1)):
        for tree in range(len(roots) - 1):
            node = nodes[roots[tree]]
            while node.feature != LEAF:
                key = key_of_number(matrix[row, columns[node.feature]])
                node = nodes[roots[tree] + node.left + (0 if key_goes_left(key, node, sets) else 1)]
            first = (first_values[tree] + node.left) * width
            for output in range(width):
                raw[row, outputs[tree] + output] += values[first + output]


_WALK = {dtype: DeviceKernel(_walk, kind) for dtype, kind in FLOAT_MATRICES.items()}


def raw_on_device(model: Model, matrix: DeviceArray, columns: Array, offset: Array | None) -> Array:
    """Rows × outputs, on the host, for a sum of trees on plain numbers."""
    start = np.tile(model.base, (len(matrix), 1))
    if not len(start):
        return start
    raw, values = to_device(start if offset is None else start + offset), model.weighted_values()
    trees = model.nodes, model.sets, values.ravel(), model.roots, model.first_values, model.outputs
    arguments = map(to_device, (columns, *trees))
    _WALK[matrix.dtype].by_threads(len(matrix), matrix, *arguments, model.width, raw)
    return read(raw)
