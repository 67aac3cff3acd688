"""Turn raw predictions into regression predictions and class probabilities.

The results have the same bits on every processor.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import Link
from hornbeam.core.portable import exp_in_place
from hornbeam.jit import Array, Float64s, Struct, inline, kernel, span_at, stack
from hornbeam.jit.quick_calls import array_fields, as_builtin
from hornbeam.jit.simd import magnitude, maximum, where

_BLOCK = 512
_MAX_QUICK = 4096
"""Up to so many values, a call that holds the GIL is worth the microseconds that it saves."""
_INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "log": portable.exp,
    "logistic": lambda raw: _pairs(raw)[..., 1].copy(),
    "softplus": lambda raw: np.maximum(raw, 0) + portable.log1p(portable.exp(-np.abs(raw))),
    "signed-square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
    "sorted": np.sort,
}


class _NoArguments(Struct):
    pass


_NO_ARGUMENTS = _NoArguments()


@cache
def _builtin(target: Any) -> Callable[[Array, Array], Any]:
    return as_builtin(target, _NO_ARGUMENTS)


def inverse_link(raw: Array, link: Link) -> Array:
    return _INVERSE_LINKS[link](raw)


def probabilities(raw: Array, link: Link) -> Array:
    if link == "shares":
        return raw
    if link in ("logistic", "step"):  # Each output is a separate binary label.
        result = inverse_link(raw, link)
        return result if raw.shape[1] > 1 else np.hstack([1 - result, result])
    if link == "samme":
        raw = samme_scores(raw) / (raw.shape[1] - 1)
    if link in ("softmax", "samme"):
        raw, result = np.ascontiguousarray(raw, np.float64), np.empty(raw.shape)
        if raw.size <= _MAX_QUICK:
            _builtin(_softmax_of_arrays)(raw, result)
        else:
            _write_softmax(raw, raw.shape[1], result)
        return result
    return _pairs(raw[:, 0] * 2 if link == "half-logit" else raw[:, 0])


def pairs_of_few(log_odds: Array) -> Array:
    """Both classes' probabilities, for a short and contiguous vector of float64."""
    result = np.empty((len(log_odds), 2))
    _builtin(_pairs_of_arrays)(log_odds, result)
    return result


def _pairs(log_odds: Array) -> Array:
    result = np.empty((*log_odds.shape, 2))
    write = _builtin(_pairs_of_arrays) if log_odds.size <= _MAX_QUICK else _write_pairs
    write(np.ascontiguousarray(log_odds, np.float64), result)
    return result


def samme_scores(votes: Array) -> Array:
    """Scores from fractions of the weighted vote.

    A vote is 1 for its class and -1 for the rest together.
    """
    n_classes = votes.shape[1]
    return np.asarray((votes * n_classes - 1) / (n_classes - 1))


def samme_decisions(votes: Array) -> Array:
    scores = samme_scores(votes)
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


@kernel
def _write_pairs(log_odds: Float64s, result: Float64s) -> None:
    """For each of the log-odds, write the probabilities of the negative and the positive class."""
    odds = stack(np.float64, _BLOCK)
    for first in range(0, len(log_odds), _BLOCK):
        block, pairs = log_odds[first : min(first + _BLOCK, len(log_odds))], result[2 * first :]
        for row in range(len(block)):
            odds[row] = -magnitude(block[row])
        exp_in_place(odds[: len(block)])
        for row in range(len(block)):
            against, total = where(block[row] < 0, 1.0, odds[row]), 1.0 + odds[row]
            in_favour = where(block[row] < 0, odds[row], 1.0)
            pairs[2 * row], pairs[2 * row + 1] = against / total, in_favour / total


@kernel
def _write_softmax(raw: Float64s, n_classes: int, result: Float64s) -> None:
    size = (_BLOCK // n_classes + 1) * n_classes
    for start in range(0, len(raw), size):
        stop = min(start + size, len(raw))
        for first in range(start, stop, n_classes):
            highest = raw[first]
            for at in range(first, first + n_classes):
                highest = maximum(highest, raw[at])
            for at in range(first, first + n_classes):
                result[at] = raw[at] - highest
        exp_in_place(result[start:stop])
        for first in range(start, stop, n_classes):
            total = 0.0
            for at in range(first, first + n_classes):
                total += result[at]
            for at in range(first, first + n_classes):
                result[at] /= total


@inline
def _values_of(array_id: int) -> Float64s:
    address, shape, _, _ = array_fields(array_id)
    size = 1
    for axis in range(len(shape)):
        size *= shape[axis]
    return span_at(address, np.float64, size)


@kernel
def _pairs_of_arrays(unused: _NoArguments, log_odds_id: int, result_id: int) -> bool:
    _write_pairs(_values_of(log_odds_id), _values_of(result_id))
    return True


@kernel
def _softmax_of_arrays(unused: _NoArguments, raw_id: int, result_id: int) -> bool:
    _write_softmax(_values_of(raw_id), array_fields(raw_id)[1][1], _values_of(result_id))
    return True
