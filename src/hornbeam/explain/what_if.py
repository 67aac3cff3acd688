"""Features with one column's values replaced."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from hornbeam.core.features import KEYS, DenseFeatures, Features, SparseFeatures, in_memory, keys_of
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import Derivation, inputs_of
from hornbeam.data.extraction import extract
from hornbeam.data.table import Table
from hornbeam.jit import Array


class WhatIf:
    """*Inputs* are the features that are read from the table. Learned ones follow from them."""

    def __init__(self, table: Table, schema: Schema, positions: Array, wanted: Array) -> None:
        self._schema, self._inputs = schema, inputs_of(schema, wanted)
        self._derivation = Derivation(schema, self._inputs, wanted)
        self._given = extract(table, schema, positions, self._inputs)
        self._origins = schema.feature_columns[self._inputs]
        self.columns = np.unique(self._origins)
        """Those that the wanted features depend on."""

    def inputs_from(self, column: int) -> Array:
        return np.asarray(self._inputs[self._origins == column])

    def features(self, keys: dict[int, Array]) -> Features:
        """The wanted features, given new keys for some inputs: one a row, or one for all."""
        given = self._given
        for feature, own in keys.items():
            given = _with_keys(given, int(np.searchsorted(self._inputs, feature)), own)
        if not self._schema.learned:
            return given
        return self._derivation.derive(given)

    def reordered(self, column: int, order: Array) -> Features:
        places = np.flatnonzero(self._origins == column).tolist()
        return self.features({self._inputs[at]: keys_of(self._given, at)[order] for at in places})


def _with_keys(features: Features, place: int, keys: Array) -> Features:
    features, keys = in_memory(features), np.broadcast_to(keys, features.n_rows)
    if isinstance(features, DenseFeatures):
        sources = features.sources.copy()
        sources[place] = keys.ctypes.data, keys.strides[0], KEYS
        return DenseFeatures(features.n_rows, sources, [*features.owners, keys])
    matrix = features.keys.tocsc()
    start, stop = matrix.indptr[place : place + 2]
    data = np.concatenate([matrix.data[:start], keys, matrix.data[stop:]])
    rows = np.concatenate([matrix.indices[:start], np.arange(len(keys)), matrix.indices[stop:]])
    bounds = matrix.indptr + (np.arange(len(matrix.indptr)) > place) * (
        len(keys) - int(stop - start)
    )
    return SparseFeatures(
        features.n_rows,
        scipy.sparse.csc_matrix((data, rows, bounds), matrix.shape),
        features.absent_keys,
    )
