"""Counter-based random numbers: a draw depends on its key, never on the draws before it."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from hornbeam.jit import Array, Int64s, inline, kernel

_GOLDEN, _FIRST, _SECOND = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
RESOLUTION = 2**53


class Purpose(IntEnum):
    TREE = 1
    VALIDATION = 2
    EDGES = 3
    BAG = 4
    COLUMNS = 5
    MEMBER = 6
    SKETCH = 7
    FOLDS = 8
    STATISTICS = 9
    THINNING = 10


@inline
def derive(key: Any, counter: Any) -> Any:
    """A new key: output number `counter` of the SplitMix64 generator seeded with `key`."""
    state = (counter + 1) * _GOLDEN + key
    state = (state ^ ((state >> 30) & (2**34 - 1))) * _FIRST
    state = (state ^ ((state >> 27) & (2**37 - 1))) * _SECOND
    return state ^ ((state >> 31) & (2**33 - 1))


@inline
def draw(key: Any, counter: Any) -> Any:
    """A uniform integer below `RESOLUTION`."""
    return derive(key, counter) & (RESOLUTION - 1)


@inline
def counting_from(key: int, first: int) -> int:
    """The key whose draw for 0 is this one's for `first`."""
    return key + first * _GOLDEN


@kernel
def _draw_each(seed: int, purpose: int, first: int, counters: Int64s) -> None:
    key = counting_from(derive(seed, purpose), first)
    for position in range(len(counters)):
        counters[position] = draw(key, counters[position])


def draws(seed: int, purpose: Purpose, counters: Array, first: int = 0) -> Array:
    """`first` is added to the counters."""
    results = counters.astype(np.int64)
    _draw_each(seed, purpose, first, results)
    return results


@kernel
def member_key(seed: int, purpose: int, member: int) -> int:
    """A seed for one member of an ensemble."""
    return draw(derive(seed, purpose), member)


@inline
def draw_below(key: int, counter: int, bound: int) -> int:
    return np.int64(draw(key, counter) * (bound / RESOLUTION * (1 - 2.0**-52)))  # type: ignore[return-value]
