"""Ridge regression on terms, by conjugate gradients.

The rows are in `N_BLOCKS` blocks, and one regression is fitted without each. All of them advance
together, one to each lane of a vector, so they cost little more than one would.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.data.text.vocabulary import TermMatrix
from hornbeam.jit import Array, Float32s, Int32s, Int64s, Struct, clear, kernel
from hornbeam.jit.simd import load, splat, store, where

N_BLOCKS = 8
_STEPS = 15
_BY_TERM = "diagonal", "solution", "residual", "direction", "product"


class RidgeInput(NamedTuple):
    """One column of the table, as the regression sees it."""

    matrix: TermMatrix
    texts: Array
    """Each row's text, as its row in the matrix."""
    rarities: Array

    @classmethod
    def one_hot(cls, codes: Array, scale: float) -> RidgeInput:
        """For a column whose codes, counted from 0, are each a text of one term."""
        count = int(codes.max(initial=0)) + 1
        scales = np.full(count, scale, np.float32)
        matrix = TermMatrix(np.arange(count + 1), np.arange(count, dtype=np.int32), scales)
        return cls(matrix, codes, np.ones(count, np.float32))


class Solution(NamedTuple):
    """Each has an array for each input."""

    weights: list[Array]
    """Of its terms, averaged over the regressions."""
    out_of_fold: list[Array]
    """Its part in each row's prediction, by the regression that left the row's block out."""


class _Design(Struct):
    n_inputs: int
    texts: Int32s
    """Rows × inputs."""
    bounds: Int64s
    terms: Int32s
    scales: Float32s


class _Solver(Struct):
    """Arrays have a lane for each block, but for `penalties`."""

    design: _Design
    penalties: Float32s
    row_weights: Float32s
    by_row: Float32s
    by_text: Float32s
    diagonal: Float32s
    solution: Float32s
    residual: Float32s
    direction: Float32s
    product: Float32s


class Ridge:
    def __init__(self, inputs: Sequence[RidgeInput]) -> None:
        self._firsts = np.cumsum([0, *(len(one.rarities) for one in inputs)]).tolist()
        first_texts = np.cumsum([0, *(len(one.matrix.scales) for one in inputs)])
        pairs = zip(inputs, self._firsts, strict=False)
        matrix = TermMatrix.joined(
            [one.matrix._replace(terms=one.matrix.terms + first) for one, first in pairs]
        )
        texts = np.column_stack([one.texts for one in inputs]) + first_texts[:-1]
        self._texts = texts.astype(np.int32)
        self._design = _Design(len(inputs), self._texts.ravel(), *matrix)
        self._rarities = np.concatenate([one.rarities for one in inputs])

    def fit(
        self, residuals: Array, weights: Array, blocks: Array, penalty: float, n_steps: int = _STEPS
    ) -> Solution:
        """`residuals` are already weighted. A row with a negative block is in no regression."""
        design, n_terms = self._design, len(self._rarities)
        is_used = (blocks[:, None] != np.arange(N_BLOCKS)) & (blocks >= 0)[:, None]
        row_weights, by_row = (
            np.multiply(values[:, None], is_used, dtype=np.float32)
            for values in (weights, residuals)
        )
        by_text = np.empty((len(design.scales), N_BLOCKS), np.float32)
        # The weights sought already include the rarity, by which tf-idf multiplies a term.
        penalties = np.float32(penalty) / np.square(self._rarities)
        by_term = {name: np.zeros((n_terms, N_BLOCKS), np.float32) for name in _BY_TERM}
        solver = _Solver(design, penalties, row_weights, by_row, by_text, **by_term)
        _start(solver)
        for _ in range(n_steps):
            _step(solver)
        _score_texts(design, solver.solution, by_text)
        out_of_fold = by_text[self._texts, np.maximum(blocks, 0)[:, None]]
        means = by_term["solution"].T.copy().mean(axis=0)
        return Solution(np.split(means, self._firsts[1:-1]), list(out_of_fold.T))


@kernel
def _score_texts(design: _Design, by_term: Float32s, by_text: Float32s) -> None:
    terms = design.terms
    for text in range(len(design.scales)):
        total = splat(0, np.float32, N_BLOCKS)
        for at in range(design.bounds[text], design.bounds[text + 1]):
            total += load(by_term, terms[at] * N_BLOCKS, N_BLOCKS)
        store(by_text, text * N_BLOCKS, total * design.scales[text])


@kernel
def _sum_by_term(solver: _Solver, by_row: Float32s, is_squared: bool, by_term: Float32s) -> None:
    """Multiply by the transpose of the design matrix, or of its squared entries."""
    design, by_text, width = solver.design, solver.by_text, solver.design.n_inputs
    texts, terms = design.texts, design.terms
    clear(by_text)
    for row in range(len(by_row) // N_BLOCKS):
        values = load(by_row, row * N_BLOCKS, N_BLOCKS)
        for at in range(row * width, (row + 1) * width):
            place = texts[at] * N_BLOCKS
            store(by_text, place, load(by_text, place, N_BLOCKS) + values)
    clear(by_term)
    for text in range(len(design.scales)):
        values = load(by_text, text * N_BLOCKS, N_BLOCKS) * design.scales[text]
        if is_squared:
            values *= design.scales[text]
        for at in range(design.bounds[text], design.bounds[text + 1]):
            place = terms[at] * N_BLOCKS
            store(by_term, place, load(by_term, place, N_BLOCKS) + values)


@kernel
def _start(solver: _Solver) -> None:
    _sum_by_term(solver, solver.row_weights, True, solver.diagonal)
    _sum_by_term(solver, solver.by_row, False, solver.residual)
    for term in range(len(solver.penalties)):
        at = term * N_BLOCKS
        diagonal = load(solver.diagonal, at, N_BLOCKS) + solver.penalties[term]
        store(solver.diagonal, at, diagonal)
        store(solver.direction, at, load(solver.residual, at, N_BLOCKS) / diagonal)


@kernel
def _multiply(solver: _Solver) -> None:
    """The matrix of the normal equations, without the penalties, times the direction."""
    design, by_text, width = solver.design, solver.by_text, solver.design.n_inputs
    _score_texts(design, solver.direction, by_text)
    for row in range(len(solver.by_row) // N_BLOCKS):
        total = splat(0, np.float32, N_BLOCKS)
        for at in range(row * width, (row + 1) * width):
            total += load(by_text, design.texts[at] * N_BLOCKS, N_BLOCKS)
        weights = load(solver.row_weights, row * N_BLOCKS, N_BLOCKS)
        store(solver.by_row, row * N_BLOCKS, total * weights)
    _sum_by_term(solver, solver.by_row, False, solver.product)


@kernel
def _step(solver: _Solver) -> None:
    """With the matrix's diagonal as the preconditioner."""
    _multiply(solver)
    zeros = error = curvature = new_error = splat(0, np.float32, N_BLOCKS)
    for term in range(len(solver.penalties)):
        at = term * N_BLOCKS
        direction = load(solver.direction, at, N_BLOCKS)
        product = load(solver.product, at, N_BLOCKS) + direction * solver.penalties[term]
        store(solver.product, at, product)
        residual = load(solver.residual, at, N_BLOCKS)
        error += residual * residual / load(solver.diagonal, at, N_BLOCKS)
        curvature += direction * product
    length = where(curvature > zeros, error / curvature, zeros)
    for at in range(0, len(solver.solution), N_BLOCKS):
        move = length * load(solver.direction, at, N_BLOCKS)
        store(solver.solution, at, load(solver.solution, at, N_BLOCKS) + move)
        residual = load(solver.residual, at, N_BLOCKS) - length * load(solver.product, at, N_BLOCKS)
        store(solver.residual, at, residual)
        new_error += residual * residual / load(solver.diagonal, at, N_BLOCKS)
    kept = where(error > zeros, new_error / error, zeros)
    for at in range(0, len(solver.solution), N_BLOCKS):
        steepest = load(solver.residual, at, N_BLOCKS) / load(solver.diagonal, at, N_BLOCKS)
        store(solver.direction, at, steepest + kept * load(solver.direction, at, N_BLOCKS))
