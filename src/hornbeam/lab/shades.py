"""One byte for each colour on the page. static/colours.js holds the palettes.

In the "classes" palette a byte is a class times 32, plus how strongly it leads. In the "values"
palette it is a place along the target's axis.
"""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array
from hornbeam.lab.problems import Problem
from hornbeam.lab.settings import MOST_CLASSES

NO_CLASS = MOST_CLASSES
_STRENGTHS = 32


def palette_of(problem: Problem) -> str:
    return "classes" if problem.classes or problem.is_curve else "values"


def class_shades(classes: Array, strengths: Array | float = 1.0) -> Array:
    return np.asarray(classes * _STRENGTHS + np.rint(strengths * (_STRENGTHS - 1)), np.uint8)


def target_shades(problem: Problem, y: Array) -> Array:
    if problem.classes:
        return class_shades(y)
    return np.rint(255 * problem.target.fractions(y).clip(0, 1)).astype(np.uint8)


def prediction_shades(problem: Problem, values: Array) -> Array:
    """From rows × class probabilities, or rows × 1 for regression."""
    if not problem.classes:
        return target_shades(problem, values[:, 0])
    # A pass for each class is several times as fast as sorting such short rows.
    leader, first, second = (
        np.zeros(len(values), np.uint8),
        values[:, 0],
        np.zeros(len(values)),
    )
    for number, column in enumerate(values.T[1:], 1):
        leader[column > first] = number
        first, second = np.maximum(first, column), np.maximum(second, np.minimum(first, column))
    return class_shades(leader, first - second)
