"""Kernels against the same functions run by Python."""

import gc
import math
import operator
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

from hornbeam.jit import Float64s, Int64s, Struct, UInt32s, inline, kernel, settings
from hornbeam.jit.simd import convert, load, maximum, store


def swaps_in_a_loop(values: Int64s, count: int) -> int:
    first, second, third, before = 1, 2, 3, 0
    for at in range(len(values)):
        before = first
        first, second, third = second, third + values[at], first
    return ((before * 100 + first) * 100 + second) * 100 + third


def leaves_loops_early(values: Int64s, count: int) -> int:
    total = at = 0
    while at < len(values):
        at += 1
        if values[at - 1] % 3 == 0:
            continue
        for step in range(count, -4, -2):
            if step == values[at - 1]:
                break
            total += step // 3
        else:
            total += 1000
        if total > 3000 and (at > 2 or not count):
            return -total
    return total


def sets_a_variable_on_one_path(values: Int64s, count: int) -> int:
    if count > 0:
        quarter = count / 4
    total = 0
    for weight in (3, 1, 2):
        total += weight * quarter if count > 0 else weight
    return int(total)


def uses_builtins(values: Int64s, count: int) -> int:
    cut = min(max(count, 0), len(values))
    pair = len(values[:cut]), len(values[cut:]) / 2
    ends = max(count, -2.5, pair[1]) + min(abs(count), 3, pair[0]) + len(values[:])
    return int(ends * -1.5) + int(count > 1) + count**2 + max(count > 2, count < -2)


PROGRAMS = [leaves_loops_early, sets_a_variable_on_one_path, swaps_in_a_loop, uses_builtins]


@pytest.mark.parametrize(
    "compiled", list(map(kernel, PROGRAMS)), ids=lambda program: program.__name__
)
@given(st.lists(st.integers(-9, 9), max_size=8), st.integers(-6, 9))
def test_a_kernel_means_what_python_does(compiled, values, count):
    assert compiled(np.array(values, np.int64), count) == compiled.function(values, count)


@inline
def scaled(value, factor=3, offset=None):
    if offset is None:
        return value * factor
    return value * factor + offset


@inline
def ends(*values):
    return values[0], values[-1]


def test_an_inline_function_takes_any_types_defaults_and_keywords():
    @kernel
    def fill(results: Float64s, number: int) -> None:
        results[0], results[1] = scaled(number), scaled(number, 0.5)
        results[2], results[3] = scaled(0.25, offset=number), scaled(number, 2, None)
        results[4], results[5] = ends(number, 0, 1.5)

    fill(results := np.zeros(6), 7)
    assert results.tolist() == [21, 3.5, 7.75, 14, 7, 1.5]


def test_kernels_of_one_name_stay_apart():
    def adding(increment):
        @kernel
        def add(number: int) -> int:
            return number + increment

        return add

    first, second = adding(1), adding(2)
    assert (first(0), second(0), first(0)) == (1, 2, 1)


def test_a_mistake_is_reported_with_its_line_and_harms_nothing():
    @kernel
    def wrong(values: Int64s) -> int:
        return scaled(values)

    with pytest.raises(TypingError, match=r"return value \* factor"):
        wrong(np.zeros(1, np.int64))
    assert gc.isenabled()
    with pytest.raises(TypeError, match="Only a kernel"):
        scaled(1)


INT64S = st.integers(-(2**63) + 1, 2**63 - 1)


@kernel
def divide_and_shift(first: int, second: int, results: Int64s) -> None:
    results[0], results[1], results[2] = first // second, first % second, first >> (second & 63)


@given(INT64S, INT64S | st.integers(-3, 3))
def test_integers_divide_and_shift_as_in_python_and_a_zero_divisor_gives_zero(first, second):
    divide_and_shift(first, second, results := np.zeros(3, np.int64))
    assert results.tolist() == [
        *(divmod(first, second) if second else (0, 0)),
        first >> second % 64,
    ]


@kernel
def compare_each_way(pair: Float64s, results: Int64s) -> None:
    first, second = pair[0], pair[1]
    one, other = load(pair, 0, 1), load(pair, 1, 1)
    results[0], results[6] = first < second, (one < other)[0]
    results[1], results[7] = first <= second, (one <= other)[0]
    results[2], results[8] = first > second, (one > other)[0]
    results[3], results[9] = first >= second, (one >= other)[0]
    results[4], results[10] = first == second, (one == other)[0]
    results[5], results[11] = first != second, (one != other)[0]


@pytest.mark.parametrize("pair", [(np.nan, np.nan), (1, np.nan), (0.0, -0.0), (-np.inf, 1)])
def test_scalars_and_vectors_compare_as_in_python(pair):
    compare_each_way(np.array(pair, float), results := np.zeros(12, np.int64))
    expected = [getattr(operator, name)(*pair) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
    assert results.tolist() == expected * 2


def test_unsigned_lanes_have_no_sign():
    @kernel
    def halve(values: Float64s, results: UInt32s) -> None:
        store(results, 0, convert(load(values, 0, 4), np.uint32) >> 1)

    halve(np.array([0, 7, 2**31, 2**32 - 1], float), results := np.zeros(4, np.uint32))
    assert results.tolist() == [0, 3, 2**30, 2**31 - 1]


def test_a_float_is_never_cut_short_to_suit_an_integer_beside_it():
    @kernel
    def positive_part(value: float) -> float:
        return maximum(0, value)

    with pytest.raises(AssertionError, match="float64 beside int64"):
        positive_part(0.5)


@kernel
def shifted(value: float, count: int) -> int:
    return int(value) << count


@pytest.mark.skipif(not settings.IS_CHECKED, reason="nothing is checked")
@pytest.mark.parametrize(("value", "count"), [(1, 64), (1, -1), (np.nan, 0), (2.0**63, 0)])
def test_what_llvm_leaves_undefined_fails_under_test(value, count):
    assert (shifted(-(2.0**63), 0), shifted(-1.9, 63)) == (-(2**63), -(2**63))
    with pytest.raises(IndexError, match="out of range"):
        shifted(value, count)


def test_structs_of_one_name_stay_apart():
    def reader_of(*names):
        pair = type("Pair", (Struct,), {"__annotations__": dict.fromkeys(names, int)})

        @kernel
        def read(both: pair) -> int:
            return both.wanted

        return read(pair(1, 2))

    assert (reader_of("wanted", "other"), reader_of("other", "wanted")) == (1, 2)


def test_a_kernel_that_a_process_without_numba_could_not_load_is_refused():
    @kernel
    def exponent(value: float) -> int:
        return math.frexp(value)[1]

    with pytest.raises(TypeError, match="numba_frexp"):
        exponent(3.0)


def test_kernels_compile_when_a_user_has_turned_numba_off():
    program = """
from hornbeam.jit import kernel
@kernel
def square(number: int) -> int: return sum((number,) + (number**2,)) - number
import numba
print(square(5), numba.config.DISABLE_JIT)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert done.stdout.split() == [b"25", b"1"], done.stderr


def test_a_users_own_numba_code_works_before_and_after():
    program = """
import numba, numpy as np
def spread(values): return int(max(values[::2]) - min(values[1:]))
before = numba.njit(spread)(np.arange(9.0))
from hornbeam.jit import Int64s, kernel
@kernel
def first(values: Int64s) -> int: return int(max(values[1:][0], 0.5))
assert first(np.arange(3)) == 1
print(before, numba.njit(spread)(np.arange(9.0)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["7", "7"], done.stderr
