"""Send a block of rows down a tree with about one bitwise operation for each split.

A tree's *crown* is all of it or, if it is very large, its top. A row leaves it by an *exit*: a
leaf, or a fork from which it walks on. The crown ends in *twigs*, numbered from the left, which
are padded to three levels and eight exits. The splits above them are *branches*.

*Border* n is the mask of the rows whose twig is at least n. A branch lies between two borders and
makes the one that parts its sides: rows that go right take their bit from the lower border, and
the rest from the higher. Bit k of the twig's number is the parity of every 2ᵏth border.

In a *symmetric* tree, which has one test for each level, the tests' masks are the exit's bits.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.backends.cpu.bits import WORDS, choose, transpose
from hornbeam.jit import Int32s, UInt16s, inline, kernel, record
from hornbeam.jit.simd import bit_length, load, splat, store

MOST_BITS, TWIG_LEVELS, TWIG_EXITS = 16, 3, 8
EVERYBODY, NOBODY, FIRST_FREE = range(3)
"""The first masks, and the first borders."""
SLOT = 8
"""A *script* gives masks and borders as multiples of this, which an address scales at no cost.

It has each branch's mask, lower border and higher border; then each twig's higher border and its
seven masks, level by level. A symmetric tree's has only the masks.
"""
BRANCH_WORDS = 3
CROWN = record(
    first_word=np.int64,  # In the scripts.
    n_words=np.int64,
    first_exit=np.int64,
    n_exits=np.int64,
    first_value=np.int64,  # In the exits' values or pages.
    output=np.int64,
    is_symmetric=np.uint8,
    is_whole=np.uint8,  # Whether every exit is a leaf.
)
Crown: TypeAlias = Annotated[Any, CROWN]


@inline
def _at(masks: Int32s, slot: int) -> Any:
    return load(masks, slot * (WORDS // SLOT), WORDS)


@inline
def _right(tests: Any, word: int) -> Any:
    """The rows that a test sends right. So do those outside its mask in `present`."""
    script, present, masks, has_gaps = tests
    mask = _at(masks, script[word])
    return mask | (_at(masks, present[word]) ^ -1) if has_gaps else mask


@inline
def _follow(tests: Any, n_twigs: int, borders: Int32s, planes: Int32s) -> None:
    script, word = tests[0], 0
    for branch in range(FIRST_FREE, FIRST_FREE + n_twigs - 1):
        low, high = _at(borders, script[word + 1]), _at(borders, script[word + 2])
        store(borders, branch * WORDS, choose(_right(tests, word), low, high))
        word += BRANCH_WORDS
    low = splat(-1, np.int32, WORDS)
    ones = twos = fours = eights = sixteens = flips = splat(0, np.int32, WORDS)
    for twig in range(1, n_twigs + 1):
        high = _at(borders, script[word])
        top, left, right = _right(tests, word + 1), _right(tests, word + 2), _right(tests, word + 3)
        low_left = choose(left, _right(tests, word + 5), _right(tests, word + 4))
        low_right = choose(right, _right(tests, word + 7), _right(tests, word + 6))
        reached, low = low ^ high, high
        fours |= reached & top
        twos |= reached & choose(top, right, left)
        ones |= reached & choose(top, low_right, low_left)
        eights ^= high
        if twig & 1 == 0:
            sixteens ^= high
            if twig & 2 == 0:
                flips ^= high
                if twig & 4 == 0:
                    # The higher bits are kept as a Gray code, in which a border flips only one.
                    at = (bit_length(twig & -twig) + 2) * WORDS
                    store(planes, at, load(planes, at, WORDS) ^ high)
        word += TWIG_EXITS
    for bit in range(bit_length(n_twigs - 1) + 1, 5, -1):
        above = load(planes, (bit + 1) * WORDS, WORDS)
        store(planes, bit * WORDS, load(planes, bit * WORDS, WORDS) ^ above)
    for bit, plane in enumerate((ones, twos, fours, eights, sixteens, flips)):
        store(planes, bit * WORDS, plane)


@kernel
def find_exits(
    crown: Crown, script: UInt16s, present: UInt16s, masks: Int32s, borders: Int32s, planes: Int32s
) -> None:
    """A mask for each bit of the rows' exits: 8 of them, or 16 if seven are too few.

    `present` is empty if the block has no gaps.
    """
    for bit in range(8):
        store(planes, bit * WORDS, splat(0, np.int32, WORDS))
    if crown.n_exits > 128:
        for bit in range(8, MOST_BITS):
            store(planes, bit * WORDS, splat(0, np.int32, WORDS))
    if crown.is_symmetric:
        for level in range(crown.n_words):
            plane = _right((script, present, masks, len(present) > 0), level)
            store(planes, (crown.n_words - 1 - level) * WORDS, plane)
    elif len(present):
        _follow((script, present, masks, True), crown.n_exits >> TWIG_LEVELS, borders, planes)
    else:
        _follow((script, present, masks, False), crown.n_exits >> TWIG_LEVELS, borders, planes)


@inline
def _spread(planes: Int32s, n_bits: int, exits: Int32s) -> None:
    transpose(planes, n_bits)
    for vector in range(n_bits):
        packed = load(planes, vector * WORDS, WORDS)
        for part in range(32 // n_bits):
            own = packed >> (part * n_bits) & (1 << n_bits) - 1
            store(exits, (part * n_bits + vector) * WORDS, own)


@kernel
def number_exits(planes: Int32s, n_exits: int, exits: Int32s) -> None:
    if n_exits <= 256:
        _spread(planes, 8, exits)
    else:
        _spread(planes, MOST_BITS, exits)
