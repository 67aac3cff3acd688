"""Send a block of rows down a tree with about one bitwise operation for each split.

A tree's *crown* is all of it or, if it is very large, its top. A row leaves it by an *exit*: a
leaf, or a fork from which it walks on. The crown ends in *twigs*, numbered from the left, which
are padded to three levels and eight exits. The splits above them are *branches*.

*Border* n is the mask of the rows whose twig is at least n. A branch lies between two borders and
makes the one that parts its sides: rows that go right take their bit from the lower border, and
the rest from the higher. Bit k of the twig's number is the parity of every 2ᵏth border.

A *layered* crown is a nearly full tree made of twigs alone, and an exit's number is the path to it.
An upper twig puts the masks of the rows at its eight exits where the borders would be.

In a *symmetric* tree, which has one test for each level, the tests' masks are the exit's bits.
"""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.inference.bitmask.bits import WORDS, between, choose, four_numbers, transpose
from hornbeam.jit import Float64s, Int32s, UInt16s, inline, kernel, prefetch, record, variant
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS
from hornbeam.jit.simd import bit_length, count_ones, load, splat, store

MOST_BITS, TWIG_LEVELS, TWIG_EXITS = 16, 3, 8
EVERYBODY, NOBODY, FIRST_FREE = range(3)
"""The first masks, and the first borders."""
SLOT = 8
"""A *script* gives masks and borders as multiples of this, which an address scales at no cost.

It has each branch's mask, lower border and higher border; then each twig's higher border and its
seven masks, level by level. A layered crown's twigs come layer by layer, each with the mask of its
rows first. A symmetric tree's script has only the masks.
"""
BRANCH_WORDS = 3
AHEAD = 6 * TWIG_EXITS
"""Masks are asked for so many words before their turn. As many words follow the last script."""
BRANCHED, LAYERED, SYMMETRIC = range(3)
LAYER_BITS = 12
_MOST_NEAR_MASKS = 4000
"""More than these outgrow the second cache of most processors that lack AVX-512."""
CROWN = record(
    first_word=np.int64,  # In the scripts.
    n_words=np.int64,
    first_exit=np.int64,
    n_exits=np.int64,
    first_value=np.int64,  # In the exits' values or pages.
    tree=np.int64,
    output=np.int64,
    upper_twigs=np.int64,  # `LAYER_BITS` for the count in each layer, from the last but one up.
    form=np.uint8,
    is_whole=np.uint8,  # Whether every exit is a leaf.
)
Crown: TypeAlias = Annotated[Any, CROWN]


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
def _four_words(script: UInt16s, word: int) -> Any:
    if HAS_WIDE_REGISTERS:  # There, a mask is one load, so loads are less scarce.
        return script[word], script[word + 1], script[word + 2], script[word + 3]
    return four_numbers(script[word : word + 4])


@inline
def _eight_words(script: UInt16s, word: int) -> Any:
    return _four_words(script, word) + _four_words(script, word + 4)


@inline
def _read_twig(tests: Any, word: int) -> Any:
    script, _, masks, _, is_far = tests
    if is_far:
        for slot in _eight_words(script, word + AHEAD)[1:]:
            prefetch(masks, slot * (WORDS // SLOT))
    return _eight_words(script, word)


@inline
def _part(rows: Any, tests: Any, slots: Any, word: int, number: int) -> Any:
    right = rows & _right(tests, slots, word, number)
    return rows ^ right, right


@inline
def _descend(reached: Any, tests: Any, slots: Any, word: int, bits: Any, exits: Any) -> Any:
    """Add a twig to three bits of the exit, and write its exits' masks unless given None."""
    ones, twos, fours = bits
    if HAS_WIDE_REGISTERS:  # There, it is quicker to choose from the bottom up.
        top = _right(tests, slots, word, 1)
        left, right = _right(tests, slots, word, 2), _right(tests, slots, word, 3)
        low_left = choose(left, _right(tests, slots, word, 5), _right(tests, slots, word, 4))
        low_right = choose(right, _right(tests, slots, word, 7), _right(tests, slots, word, 6))
        ones |= reached & choose(top, low_right, low_left)
        return ones, twos | reached & choose(top, right, left), fours | reached & top
    halves = _part(reached, tests, slots, word, 1)
    for half in range(2):
        quarters = _part(halves[half], tests, slots, word, 2 + half)
        twos |= quarters[1]
        for quarter in range(2):
            number = 4 + 2 * half + quarter
            left, right = _part(quarters[quarter], tests, slots, word, number)
            ones |= right
            if exits is not None:
                store(exits, (2 * number - TWIG_EXITS) * WORDS, left)
                store(exits, (2 * number + 1 - TWIG_EXITS) * WORDS, right)
    return ones, twos, fours | halves[1]


@inline
def _no_bits() -> Any:
    nobody = splat(0, np.int32, WORDS)
    return nobody, nobody, nobody


@inline
def _clear(planes: Int32s, lowest: int, crown: Crown) -> None:
    """Loops of fixed lengths, since others would become calls."""
    for bit in range(lowest, 8):
        store(planes, bit * WORDS, splat(0, np.int32, WORDS))
    if crown.n_exits > 128:
        for bit in range(8, MOST_BITS):
            store(planes, bit * WORDS, splat(0, np.int32, WORDS))


@inline
def _keep_bits(bits: Any, lowest: int, planes: Int32s) -> None:
    for bit in range(TWIG_LEVELS):
        store(planes, (lowest + bit) * WORDS, bits[bit])


@inline
def _follow_layers(
    tests: Any, crown: Crown, values: Float64s, borders: Int32s, planes: Int32s
) -> None:
    word, n_layers = 0, (bit_length(crown.n_exits - 1) + TWIG_LEVELS - 1) // TWIG_LEVELS
    _clear(planes, 2 * TWIG_LEVELS, crown)
    for layer in range(n_layers - 1, 0, -1):
        bits = _no_bits()
        for _ in range(crown.upper_twigs >> LAYER_BITS * (layer - 1) & (1 << LAYER_BITS) - 1):
            slots, exits = _read_twig(tests, word), borders[(FIRST_FREE + word) * WORDS :]
            bits = _descend(_at(borders, slots[0]), tests, slots, word, bits, exits)
            word += TWIG_EXITS
        _keep_bits(bits, layer * TWIG_LEVELS, planes)
    bits, first = _no_bits(), word
    for word in range(first, crown.n_words, TWIG_EXITS):
        prefetch(values, 2 * (word - first))  # There are about twice as many lines as twigs.
        prefetch(values, 2 * (word - first) + TWIG_EXITS)
        slots = _read_twig(tests, word)
        bits = _descend(_at(borders, slots[0]), tests, slots, word, bits, None)
    _keep_bits(bits, 0, planes)


@inline
def _follow_branches(
    tests: Any, crown: Crown, values: Float64s, borders: Int32s, planes: Int32s
) -> None:
    script, _, masks, _, is_far = tests
    word, n_twigs = 0, crown.n_exits >> TWIG_LEVELS
    _clear(planes, TWIG_LEVELS, crown)
    for branch in range(FIRST_FREE, FIRST_FREE + n_twigs - 1):
        if is_far:
            prefetch(masks, script[word + AHEAD] * (WORDS // SLOT))
        slots = _four_words(script, word)
        low, high = _at(borders, slots[1]), _at(borders, slots[2])
        store(borders, branch * WORDS, between(_right(tests, slots, word, 0), low, high))
        word += BRANCH_WORDS
    low, bits = splat(-1, np.int32, WORDS), _no_bits()
    for twig in range(1, n_twigs + 1):
        prefetch(values, (twig - 1) * TWIG_EXITS)
        slots = _read_twig(tests, word)
        high = _at(borders, slots[0])
        # The twig's number is kept as a Gray code, in which a border flips only one bit.
        at = (count_ones(twig ^ (twig - 1)) + 2) * WORDS
        store(planes, at, load(planes, at, WORDS) ^ high)
        bits, low = _descend(low ^ high, tests, slots, word, bits, None), high
        word += TWIG_EXITS
    _keep_bits(bits, 0, planes)
    above = splat(0, np.int32, WORDS)
    for bit in range(bit_length(n_twigs - 1) + 2, 2, -1):
        above ^= load(planes, bit * WORDS, WORDS)
        store(planes, bit * WORDS, above)


@inline
def _follow_levels(
    tests: Any, crown: Crown, values: Float64s, borders: Int32s, planes: Int32s
) -> None:
    _clear(planes, 0, crown)
    for level in range(crown.n_words):
        plane = _right(tests, (tests[0][level],), level, 0)
        store(planes, (crown.n_words - 1 - level) * WORDS, plane)


def _finder(name: str, follow: Any) -> Any:
    @variant(name)
    def find_exits(
        crown: Crown,
        script: UInt16s,
        present: UInt16s,
        values: Float64s,
        masks: Int32s,
        borders: Int32s,
        planes: Int32s,
    ) -> None:
        """A mask for each bit of the rows' exits: 8 of them, or 16 if seven are too few.

        `present` is empty if the block has no gaps. The exits' `values` are only brought to cache.
        """
        is_far = not HAS_WIDE_REGISTERS and len(masks) > _MOST_NEAR_MASKS * WORDS
        is_far &= crown.n_exits > 32
        if len(present):
            follow((script, present, masks, True, is_far), crown, values, borders, planes)
        else:
            follow((script, present, masks, False, is_far), crown, values, borders, planes)

    return find_exits


FINDERS = (
    _finder("branched", _follow_branches),
    _finder("layered", _follow_layers),
    _finder("symmetric", _follow_levels),
)
"""For each form of crown."""


@kernel
def number_exits(planes: Int32s, n_exits: int) -> None:
    """Turn the masks of the exits' bits into pairs."""
    if n_exits > 256:
        transpose(planes, MOST_BITS)
        return
    transpose(planes, 8)
    for at in range(0, 8 * WORDS, WORDS):
        packed = load(planes, at, WORDS)
        store(planes, at, packed & 0x00FF00FF)
        store(planes, at + 8 * WORDS, packed >> 8 & 0x00FF00FF)
