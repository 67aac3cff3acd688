"""Features with one column's values replaced."""

from __future__ import annotations

import numpy as np

from hornbeam.core.features import Features, in_memory, keys_of
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import Derivation, inputs_of, with_columns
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
        given, places = self._given, np.arange(len(self._inputs))
        if keys:
            places[np.searchsorted(self._inputs, list(keys))] = len(places) + np.arange(len(keys))
            columns = [np.broadcast_to(column, given.n_rows) for column in keys.values()]
            given = with_columns(in_memory(given), columns, are_keys=True).select(places)
        if not self._schema.learned:
            return given
        return self._derivation.derive(given)

    def reordered(self, column: int, order: Array) -> Features:
        places = np.flatnonzero(self._origins == column).tolist()
        return self.features({self._inputs[at]: keys_of(self._given, at)[order] for at in places})
