"""Features with one column's values replaced."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from hornbeam.core.features import KEYS, DenseFeatures, Features, SparseFeatures
from hornbeam.jit import Array


def with_keys(features: Features, place: int, keys: Array) -> Features:
    """`keys` has one for each row, or one for all."""
    keys = np.broadcast_to(keys, features.n_rows)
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
