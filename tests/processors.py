"""Predict by blocks as another kind of processor would, in this one's instructions.

The layouts and kernels are the other's; only its permutes are replaced, by plain loads. The cases
come pickled on the standard input.
"""

import pickle
import sys

import numpy as np

from hornbeam.jit import settings
from hornbeam.jit.compiler import machine_code

FEATURES = {"generic": "", "avx2": "+avx2", "avx512": "+avx512f,+avx512vbmi"}


def main(kind):
    machine_code._machine()  # From here on, it keeps the real features.
    settings.FEATURES = FEATURES[kind]
    from hornbeam.inference.choice import Engine
    from hornbeam.jit import inline, lookups
    from hornbeam.jit.simd import compress, store

    def store_compressed(span, index, vector, mask):
        store(span, index, compress(vector, mask))

    assert {"generic": 0, "avx2": 256, "avx512": 512}[kind] == lookups.REGISTER_BITS
    lookups.can_permute = lambda bits, n_entries: False
    lookups._store_by_table = inline(store_compressed)
    for model, table, expected in pickle.load(sys.stdin.buffer):
        found = model.fitted_.predictor.raw_by(
            model.fitted_.features(table), None, Engine.BLOCKS, 1
        )
        assert np.array_equal(found, expected), model
        if kind != "generic" and type(table) is np.ndarray and model.max_leaf_nodes in (9, 70):
            model.fitted_.predictor._chooser.max_slots = 10**4  # So that the trees are scanned.
            assert np.array_equal(model.fitted_.predictor.few_rows(table[:41]), expected[:41])


if __name__ == "__main__":
    main(sys.argv[1])
