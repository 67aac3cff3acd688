"""Cox's partial likelihood, with Efron's correction for tied events.

Given the cumulative hazard that each row has met, the derivatives are those of a Poisson loss. The
loss that is reported is the likelihood of equal risks over the model's, for each row. It falls from
1 whatever the number of rows, which the partial likelihood itself does not.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core import portable
from hornbeam.core.elementary import precise_log
from hornbeam.core.losses import limiting_step
from hornbeam.core.portable import exp_in_place
from hornbeam.jit import Array, Float64s, Int64s, Struct, clear, kernel
from hornbeam.jit.simd import convert, lane_sum, load, maximum, splat, store
from hornbeam.jit.team import Team, run_tasks
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.survival.baseline import LARGEST_RISK
from hornbeam.learners.survival.kaplan_meier import events_and_at_risk, place_on_grid
from hornbeam.trees.histogram.gradients import GIVEN, LANES, Derivatives, pack_pairs, weights_at

_ROWS_PER_TASK = 16_384
_MOST_TERMS_OF_WEIGHT = 64
"""An event of weight k counts as k tied events. Beyond this many, a term stands for several."""


class _RiskSets(Struct):
    """A *term* is one of Efron's denominators. Arrays of rows and terms are padded with zeros."""

    rows: Derivatives
    steps: Int64s
    events: Float64s
    ratios: Float64s
    """Each row's hazard ratio, and later its expected number of events."""
    by_step: Float64s
    """The weighted sums of the ratios, and later the cumulative hazard."""
    term_steps: Int64s
    fractions: Float64s
    """How much of the tied events each term leaves out of the risk set."""
    term_weights: Float64s
    terms: Float64s


@kernel
def _find_ratios(sets: _RiskSets, task: int, thread: int) -> None:
    start = task * _ROWS_PER_TASK
    ratios, raw = sets.ratios[start : min(start + _ROWS_PER_TASK, len(sets.ratios))], sets.rows.raw
    for row in range(len(ratios)):
        ratios[row] = min(max(raw[start + row], -LARGEST_RISK), LARGEST_RISK)
    exp_in_place(ratios)


@kernel
def _find_hazards(sets: _RiskSets) -> float:
    """Return the log-likelihood."""
    rows, by_step, terms = sets.rows, sets.by_step, sets.terms
    clear(by_step)
    for row in range(rows.n_rows):
        by_step[sets.steps[row]] += sets.ratios[row] * (
            rows.weights[row] if len(rows.weights) else 1.0
        )
    survivors = 0.0
    for step in range(len(by_step) - 1, 0, -2):
        by_step[step] += survivors
        survivors = by_step[step] + by_step[step - 1]
    for term in range(len(sets.term_steps)):
        step = sets.term_steps[term]
        terms[term] = by_step[step + 1] + by_step[step] * (1 - sets.fractions[term])
    total = splat(0, np.float64, LANES)
    for row in range(0, rows.n_rows, LANES):
        total += load(rows.raw, row, LANES) * load(sets.events, row, LANES) * weights_at(rows, row)
    for term in range(0, len(sets.term_steps), LANES):
        denominators = maximum(load(terms, term, LANES), 1e-300)
        weights = load(sets.term_weights, term, LANES)
        total -= weights * precise_log(denominators)
        store(terms, term, weights / denominators)
    hazard = spared = 0.0
    by_step[0] = last = 0
    for term in range(len(sets.term_steps)):
        step = sets.term_steps[term]
        hazard += terms[term]
        spared = spared * (step == last) + terms[term] * sets.fractions[term]
        by_step[step], by_step[step + 1], last = hazard - spared, hazard, step
    return lane_sum(total)


@kernel
def _write_pairs(sets: _RiskSets, task: int, thread: int) -> None:
    start = task * _ROWS_PER_TASK
    for row in range(start, min(start + _ROWS_PER_TASK, sets.rows.n_rows)):
        sets.ratios[row] *= sets.by_step[sets.steps[row]]
    for row in range(start, min(start + _ROWS_PER_TASK, len(sets.ratios)), LANES):
        expected = load(sets.ratios, row, LANES)
        gradient = convert(expected - load(sets.events, row, LANES), np.float32)
        hessian = limiting_step(gradient, convert(expected, np.float32))
        store(sets.rows.pairs, row, pack_pairs(gradient, hessian))


@kernel
def _derive(team: Team, sets: _RiskSets) -> float:
    n_tasks = (len(sets.ratios) + _ROWS_PER_TASK - 1) // _ROWS_PER_TASK
    run_tasks(team, _find_ratios, sets, n_tasks)
    likelihood = _find_hazards(sets)
    run_tasks(team, _write_pairs, sets, n_tasks)
    return likelihood


class Cox(Objective):
    rule, link, may_lose_rows = GIVEN, "identity", True

    def __init__(self, team: Team, outcomes: Outcomes, n_outputs: int, parameter: Any) -> None:
        super().__init__(team, outcomes, n_outputs)
        assert outcomes.events is not None
        grid, steps = place_on_grid(self.y, outcomes.events)
        tied = events_and_at_risk(steps, self.weights, len(grid))[0]
        n_rows = events_and_at_risk(steps, None, len(grid))[0]
        counts = np.maximum(n_rows, np.rint(tied).clip(1, _MOST_TERMS_OF_WEIGHT)).astype(np.int64)
        places = np.repeat(np.arange(len(grid)), counts)
        numbers = np.arange(len(places)) - (np.cumsum(counts) - counts)[places]
        fractions = (numbers + 0.5) / counts[places] - 0.5 / tied[places]
        self._sets = _RiskSets(
            rows=self.rows,
            steps=steps,
            events=_padded(outcomes.events, self.rows.stride),
            ratios=np.empty(self.rows.stride),
            by_step=np.empty(2 * len(grid) + 1),
            term_steps=2 * places + 1,
            fractions=np.maximum(fractions, 0),
            term_weights=_padded((tied / counts)[places], len(places) + LANES),
            terms=np.zeros(len(places) + LANES),
        )
        self._of_equal_risks = _derive(team, self._sets)

    def best_constant(self) -> Array:
        return np.zeros(1)

    def derive(self) -> float:
        likelihood = _derive(self.team, self._sets)
        self._total_loss()
        return float(portable.exp((self._of_equal_risks - likelihood) / self.total_weight))


def _padded(values: Array, size: int) -> Array:
    result = np.zeros(size)
    result[: len(values)] = values
    return result
