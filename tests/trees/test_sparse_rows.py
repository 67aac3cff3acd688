import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hornbeam.trees.sparse_search import _match

ascending = st.builds(
    lambda seed, density: np.flatnonzero(np.random.default_rng(seed).random(400) < density),
    st.integers(0, 1000),
    st.sampled_from([0, 0.01, 0.2, 0.9, 1]),
)


@given(ascending, ascending)
def test_matching_finds_the_rows_that_both_lists_have(few, many):
    places = np.empty((2, len(few)), np.uint32)
    count = _match(few.astype(np.uint32), many.astype(np.uint32), *places)
    np.testing.assert_array_equal(places[:, :count], np.intersect1d(few, many, True, True)[1:])
