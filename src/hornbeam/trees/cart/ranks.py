"""Number the distinct codes in order, without sorting and without a branch that data decides.

A code sets a bit in a table of words; its rank is the count of the bits before. A range too wide
for that is taken six bits at a time, each pass ranking within the groups of the pass before.
"""

from __future__ import annotations

from hornbeam.jit import Int64s, UInt32s, clear, kernel
from hornbeam.jit.simd import bit_length, count_ones


@kernel
def rank_codes(codes: UInt32s, highest: int, words: Int64s, ranks: UInt32s) -> int:
    """Return the number of distinct codes. `words` needs 8 for each code."""
    n_passes = max((bit_length(highest) - bit_length(len(codes)) + 4) // 6, 1)
    for position in range(len(codes)):
        ranks[position] = codes[position] >> 6 * n_passes
    n_groups = (highest >> 6 * n_passes) + 1
    for shift in range(6 * n_passes - 6, -1, -6):
        bits, before = words[:n_groups], words[n_groups:]
        clear(bits)
        for position in range(len(codes)):
            bits[ranks[position]] |= 1 << (codes[position] >> shift & 63)
        n_groups = 0
        for group in range(len(bits)):
            before[group] = n_groups
            n_groups += count_ones(bits[group])
        for position in range(len(codes)):
            group, below = ranks[position], (1 << (codes[position] >> shift & 63)) - 1
            ranks[position] = before[group] + count_ones(bits[group] & below)
    return n_groups
