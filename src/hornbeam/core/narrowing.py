"""Restate a model of a table for some of its columns, and back again.

`columns` ascend, and include every column that has a kind or that the model reads.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.core.schema import Schema
from hornbeam.jit import Array


def columns_needed(model: Model) -> Array:
    """The columns that its trees or learned features read, and all that are not plain numbers."""
    learned = (feature.inputs for feature in model.schema.learned)
    read = np.concatenate([model.nodes["feature"], np.fromiter(model.schema.kinds, int), *learned])
    return np.unique(read[(read != LEAF) & (read < model.schema.n_columns)])


def features_kept(schema: Schema, columns: Array) -> Array:
    """For each feature of the narrow schema, its number in the wide one."""
    return np.append(columns, np.arange(schema.n_columns, schema.n_features))


def narrow_schema(schema: Schema, columns: Array) -> Schema:
    """The schema of only these columns, without learned features."""
    if len(columns) == schema.n_columns:
        return replace(schema, learned=()) if schema.learned else schema
    names = schema.names and tuple(schema.names[column] for column in columns.tolist())
    kinds = {int(np.searchsorted(columns, at)): kind for at, kind in schema.kinds.items()}
    return replace(schema, n_columns=len(columns), names=names, kinds=kinds, learned=())


def narrow_model(model: Model, columns: Array) -> Model:
    kept = features_kept(model.schema, columns)
    return _renumbered(model, narrow_schema(model.schema, columns), kept.searchsorted)


def widen_model(model: Model, wide: Schema, columns: Array) -> Model:
    kept = features_kept(replace(wide, learned=model.schema.learned), columns)
    return _renumbered(model, wide, kept.take)


def _renumbered(model: Model, schema: Schema, renumber: Callable[[Array], Array]) -> Model:
    nodes, is_split = model.nodes.copy(), model.nodes["feature"] != LEAF
    nodes["feature"][is_split] = renumber(nodes["feature"][is_split])
    learned = tuple(one.with_inputs(renumber(one.inputs)) for one in model.schema.learned)
    return replace(model, schema=replace(schema, learned=learned), nodes=nodes)
