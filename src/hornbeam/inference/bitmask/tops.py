"""Send a block of rows down a tree's top with about one bitwise operation for each split.

The result is a set of bit *slices*: mask k has bit k of the number of each row's exit. A top ends
in *subtrees*, numbered from the left, which are padded to three levels and eight exits. It has one
of three forms.

In a *branched* top, the splits above the subtrees are *branches*. *Boundary* n is the mask of the
rows whose subtree is at least n. A branch lies between two boundaries and makes the one that
divides its sides: rows that go right take their bit from the lower boundary, and the rest from the
higher. Bit k of the subtree's number is the parity of every 2ᵏth boundary.

A *layered* top is a nearly full tree made of subtrees alone, and an exit's number is the path to
it. An upper subtree puts the masks of the rows at its eight exits where the boundaries would be.

In a *symmetric* tree, which has one test for each level, the tests' masks are the slices.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.inference.bitmask.bits import WORDS, between, choose, four_numbers, transpose
from hornbeam.jit import Float64s, Int32s, UInt16s, inline, kernel, prefetch, record, variant
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS
from hornbeam.jit.simd import bit_length, count_ones, load, splat, store

MAX_BITS, SUBTREE_LEVELS, SUBTREE_EXITS = 16, 3, 8
ALL_ROWS, NO_ROWS, FIRST_FREE = range(3)
"""The first masks, and the first boundaries."""
SLOT = 8
"""A top's *program* lists masks and boundaries times this, which an address scales at no cost.

It has each branch's mask, lower boundary and higher boundary; then each subtree's higher boundary
and its seven masks, level by level. A layered top's subtrees come layer by layer, each with the
mask of its rows first. A symmetric tree's program has only the masks.
"""
BRANCH_WORDS = 3
AHEAD = 6 * SUBTREE_EXITS
"""Masks are prefetched this many words ahead, so as many words pad the last program."""
BRANCHED, LAYERED, SYMMETRIC = range(3)
LAYER_BITS = 12
_MAX_NEAR_MASKS = 4000
"""More than these outgrow the L2 cache of most processors that lack AVX-512."""
TOP = record(
    first_word=np.int64,  # In the programs.
    n_words=np.int64,
    first_exit=np.int64,
    n_exits=np.int64,
    first_value=np.int64,  # In the exits' values or pages.
    tree=np.int64,
    output=np.int64,
    upper_subtrees=np.int64,  # `LAYER_BITS` for the count in each layer, from the last but one up.
    form=np.uint8,
    is_whole=np.uint8,  # Whether every exit is a leaf.
)
Top: TypeAlias = Annotated[Any, TOP]


@inline
def _at(masks: Int32s, slot: int) -> Any:
    return load(masks, slot * (WORDS // SLOT), WORDS)


@inline
def _right(tests: Any, slots: Any, word: int, number: int) -> Any:
    """The rows that a test sends right. So do those outside its mask in `present`."""
    _, present, masks, has_missing, _ = tests
    mask = _at(masks, slots[number])
    return mask | (_at(masks, present[word + number]) ^ -1) if has_missing else mask


@inline
def _four_words(program: UInt16s, word: int) -> Any:
    if HAS_WIDE_REGISTERS:  # There, a mask is one load, so loads are less scarce.
        return program[word], program[word + 1], program[word + 2], program[word + 3]
    return four_numbers(program[word : word + 4])


@inline
def _eight_words(program: UInt16s, word: int) -> Any:
    return _four_words(program, word) + _four_words(program, word + 4)


@inline
def _read_subtree(tests: Any, word: int) -> Any:
    program, _, masks, _, is_far = tests
    if is_far:
        for slot in _eight_words(program, word + AHEAD)[1:]:
            prefetch(masks, slot * (WORDS // SLOT))
    return _eight_words(program, word)


@inline
def _part(rows: Any, tests: Any, slots: Any, word: int, number: int) -> Any:
    right = rows & _right(tests, slots, word, number)
    return rows ^ right, right


@inline
def _descend(reached: Any, tests: Any, slots: Any, word: int, bits: Any, exits: Any) -> Any:
    """Add a subtree to three bits of the exit, and write its exits' masks unless given None."""
    ones, twos, fours = bits
    if HAS_WIDE_REGISTERS:  # There, it is quicker to choose from the bottom up.
        root = _right(tests, slots, word, 1)
        left, right = _right(tests, slots, word, 2), _right(tests, slots, word, 3)
        low_left = choose(left, _right(tests, slots, word, 5), _right(tests, slots, word, 4))
        low_right = choose(right, _right(tests, slots, word, 7), _right(tests, slots, word, 6))
        ones |= reached & choose(root, low_right, low_left)
        return ones, twos | reached & choose(root, right, left), fours | reached & root
    halves = _part(reached, tests, slots, word, 1)
    for half in range(2):
        quarters = _part(halves[half], tests, slots, word, 2 + half)
        twos |= quarters[1]
        for quarter in range(2):
            number = 4 + 2 * half + quarter
            left, right = _part(quarters[quarter], tests, slots, word, number)
            ones |= right
            if exits is not None:
                store(exits, (2 * number - SUBTREE_EXITS) * WORDS, left)
                store(exits, (2 * number + 1 - SUBTREE_EXITS) * WORDS, right)
    return ones, twos, fours | halves[1]


@inline
def _no_bits() -> Any:
    no_rows = splat(0, np.int32, WORDS)
    return no_rows, no_rows, no_rows


@inline
def _clear(slices: Int32s, lowest: int, top: Top) -> None:
    """Loops of fixed lengths, since others would become calls."""
    for bit in range(lowest, 8):
        store(slices, bit * WORDS, splat(0, np.int32, WORDS))
    if top.n_exits > 128:
        for bit in range(8, MAX_BITS):
            store(slices, bit * WORDS, splat(0, np.int32, WORDS))


@inline
def _keep_bits(bits: Any, lowest: int, slices: Int32s) -> None:
    for bit in range(SUBTREE_LEVELS):
        store(slices, (lowest + bit) * WORDS, bits[bit])


@inline
def _follow_layers(
    tests: Any, top: Top, values: Float64s, boundaries: Int32s, slices: Int32s
) -> None:
    word, n_layers = 0, (bit_length(top.n_exits - 1) + SUBTREE_LEVELS - 1) // SUBTREE_LEVELS
    _clear(slices, 2 * SUBTREE_LEVELS, top)
    for layer in range(n_layers - 1, 0, -1):
        bits = _no_bits()
        for _ in range(top.upper_subtrees >> LAYER_BITS * (layer - 1) & (1 << LAYER_BITS) - 1):
            slots, exits = _read_subtree(tests, word), boundaries[(FIRST_FREE + word) * WORDS :]
            bits = _descend(_at(boundaries, slots[0]), tests, slots, word, bits, exits)
            word += SUBTREE_EXITS
        _keep_bits(bits, layer * SUBTREE_LEVELS, slices)
    bits, first = _no_bits(), word
    for word in range(first, top.n_words, SUBTREE_EXITS):
        prefetch(values, 2 * (word - first))  # There are about twice as many lines as subtrees.
        prefetch(values, 2 * (word - first) + SUBTREE_EXITS)
        slots = _read_subtree(tests, word)
        bits = _descend(_at(boundaries, slots[0]), tests, slots, word, bits, None)
    _keep_bits(bits, 0, slices)


@inline
def _follow_branches(
    tests: Any, top: Top, values: Float64s, boundaries: Int32s, slices: Int32s
) -> None:
    program, _, masks, _, is_far = tests
    word, n_subtrees = 0, top.n_exits >> SUBTREE_LEVELS
    _clear(slices, SUBTREE_LEVELS, top)
    for branch in range(FIRST_FREE, FIRST_FREE + n_subtrees - 1):
        if is_far:
            prefetch(masks, program[word + AHEAD] * (WORDS // SLOT))
        slots = _four_words(program, word)
        low, high = _at(boundaries, slots[1]), _at(boundaries, slots[2])
        store(boundaries, branch * WORDS, between(_right(tests, slots, word, 0), low, high))
        word += BRANCH_WORDS
    low, bits = splat(-1, np.int32, WORDS), _no_bits()
    for subtree in range(1, n_subtrees + 1):
        prefetch(values, (subtree - 1) * SUBTREE_EXITS)
        slots = _read_subtree(tests, word)
        high = _at(boundaries, slots[0])
        # The subtree's number is kept as a Gray code, in which a boundary flips only one bit.
        at = (count_ones(subtree ^ (subtree - 1)) + 2) * WORDS
        store(slices, at, load(slices, at, WORDS) ^ high)
        bits, low = _descend(low ^ high, tests, slots, word, bits, None), high
        word += SUBTREE_EXITS
    _keep_bits(bits, 0, slices)
    above = splat(0, np.int32, WORDS)
    for bit in range(bit_length(n_subtrees - 1) + 2, 2, -1):
        above ^= load(slices, bit * WORDS, WORDS)
        store(slices, bit * WORDS, above)


@inline
def _follow_levels(
    tests: Any, top: Top, values: Float64s, boundaries: Int32s, slices: Int32s
) -> None:
    _clear(slices, 0, top)
    for level in range(top.n_words):
        bit_slice = _right(tests, (tests[0][level],), level, 0)
        store(slices, (top.n_words - 1 - level) * WORDS, bit_slice)


def _finder(name: str, follow: Any) -> Any:
    @variant(name)
    def find_exits(
        top: Top,
        program: UInt16s,
        present: UInt16s,
        values: Float64s,
        masks: Int32s,
        boundaries: Int32s,
        slices: Int32s,
    ) -> None:
        """Write the slices of the rows' exits: 8 of them, or 16 if seven bits are too few.

        `present` is empty if the block has no missing values. `values` is only prefetched.
        """
        is_far = not HAS_WIDE_REGISTERS and len(masks) > _MAX_NEAR_MASKS * WORDS
        is_far &= top.n_exits > 32
        if len(present):
            follow((program, present, masks, True, is_far), top, values, boundaries, slices)
        else:
            follow((program, present, masks, False, is_far), top, values, boundaries, slices)

    return find_exits


FINDERS = (
    _finder("branched", _follow_branches),
    _finder("layered", _follow_layers),
    _finder("symmetric", _follow_levels),
)
"""For each form of top."""


@kernel
def number_exits(slices: Int32s, n_exits: int) -> None:
    """Turn the masks of the exits' bits into pairs."""
    if n_exits > 256:
        transpose(slices, MAX_BITS)
        return
    transpose(slices, 8)
    for at in range(0, 8 * WORDS, WORDS):
        packed = load(slices, at, WORDS)
        store(slices, at, packed & 0x00FF00FF)
        store(slices, at + 8 * WORDS, packed >> 8 & 0x00FF00FF)
