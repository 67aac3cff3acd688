"""One byte for each colour on the page. static/colours.js holds the palettes.

In the "classes" palette a byte is a class times 32, plus how strongly it leads. In the "amounts"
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
    return "classes" if problem.classes or problem.is_curve else "amounts"


def class_shades(classes: Array, strengths: Array | float = 1.0) -> Array:
    return np.asarray(classes * _STRENGTHS + np.rint(strengths * (_STRENGTHS - 1)), np.uint8)


def target_shades(problem: Problem, y: Array) -> Array:
    if problem.classes:
        return class_shades(y)
    return np.rint(255 * problem.target.shares(y).clip(0, 1)).astype(np.uint8)


def answer_shades(problem: Problem, answers: Array) -> Array:
    """From rows × class shares, or rows × one amount."""
    if not problem.classes:
        return target_shades(problem, answers[:, 0])
    # A pass for each class is several times as fast as sorting such short rows.
    leader, first, second = np.zeros(len(answers), np.uint8), answers[:, 0], np.zeros(len(answers))
    for number, shares in enumerate(answers.T[1:], 1):
        leader[shares > first] = number
        first, second = np.maximum(first, shares), np.maximum(second, np.minimum(first, shares))
    return class_shades(leader, first - second)
