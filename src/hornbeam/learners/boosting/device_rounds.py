"""Boosting on a GPU. Rows stay there from the first round to the last; sums and nodes come back."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.dataset import Bins, Codes
from hornbeam.core.fixed_point import ALL_WEIGHT
from hornbeam.core.model import FittedTree, Model
from hornbeam.jit.cuda import block_count, block_size, device_empty, read, to_device, write
from hornbeam.jit.team import ALONE
from hornbeam.learners.boosting.booster import Booster, Plan
from hornbeam.learners.boosting.rounds import set_newton_values, start_output
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.cuda.encoding import DeviceCodes
from hornbeam.trees.cuda.gradients import deriver, measure_rows, quantize_rows
from hornbeam.trees.cuda.grower import DeviceGrower
from hornbeam.trees.histogram.finish import finish, room_for
from hornbeam.trees.histogram.layout import lay_out
from hornbeam.trees.histogram.quantize import choose_scale, loses_too_much


def runs_on_device(loss: type[Objective]) -> bool:
    """The device takes Newton steps along a loss that stays the same from round to round."""
    return not loss.always_searches and loss.adapt is Objective.adapt


class DeviceObjective:
    """An objective's rows on the device, from its present raw predictions and unit."""

    def __init__(self, host: Objective, codes: DeviceCodes) -> None:
        self.host, self.codes, self.in_target_units = host, codes, host.in_target_units
        self.raw = to_device(np.ascontiguousarray(host.raw))
        self._targets = to_device(np.array(host.y.T, np.float64, order="C", ndmin=2))
        self.weights = to_device(np.ones(1) if host.weights is None else host.weights)
        self.pairs = tuple(device_empty(host.raw.shape, np.float32) for _ in range(2))
        self._n_blocks = block_count(-(-codes.n_rows // block_size()))
        self._losses = device_empty(self._n_blocks, np.float64)
        self._moments = device_empty((self._n_blocks, 3), np.float64)

    def adapt(self) -> None:
        """No loss on the device changes from round to round."""

    def derive(self) -> float:
        host, shape = self.host, self.host.rows.shape[0]
        deriver(host.rule.name, host.rule.at_row).by_blocks(
            self._n_blocks,
            *(shape["unit"], shape["log_unit"], host.rows.parameters[0]),
            *(self.raw, self._targets, self.weights, *self.pairs, self._losses),
        )
        return host.mean_loss(float(read(self._losses).sum()))

    def measure(self, output: int) -> None:
        """Give the host one output's moments."""
        measure_rows.by_blocks(self._n_blocks, output, *self.pairs, self.weights, self._moments)
        self.host.rows.totals[output] = *read(self._moments).sum(axis=0), 0.0


class DeviceRounds:
    def __init__(
        self, plan: Plan, bins: Bins, one_row: Codes, objectives: list[DeviceObjective]
    ) -> None:
        """Trees are grown on the first of the objectives, and added to all."""
        self._plan, self._bins, self._training = plan, bins, objectives[0]
        self._recipients = [(own.codes, own.raw) for own in objectives]
        host, layout = self._training.host, lay_out(ALONE, one_row, bins, plan.rules.signs, 1)
        self._grower = DeviceGrower(
            layout, self._training.codes, host.rows, plan.rules, host.may_lose_rows
        )
        self._finished, self._totals = room_for(self._grower.tree, 1), device_empty(4, np.int64)

    def boost(self, round_number: int) -> list[FittedTree]:
        outputs = range(self._training.host.n_outputs)
        return [self._boost_output(round_number, output) for output in outputs]

    def _boost_output(self, round_number: int, output: int) -> FittedTree:
        grower, tree, planes = self._grower, self._grower.tree, self._grower.planes
        key = start_output(tree, self._plan.seed, round_number, output, 0)
        self._training.measure(output)
        lost = self._quantize(output, planes.always_wide)
        if planes.may_lose_rows and not planes.always_wide and loses_too_much(lost):
            self._quantize(output, True)
        grower.grow(key)
        gradient_unit = self._training.host.gradient_unit
        set_newton_values(tree, gradient_unit, self._plan.learning_rate)
        grower.workspace.add_leaves(self._recipients)
        finish(tree, tree.values, self._bins, gradient_unit, self._finished)
        return self._finished.take(output)

    def _quantize(self, output: int, is_wide: bool) -> int:
        """Give the root its sums, and return the weight of the rows that got no quantum."""
        training, workspace, planes = self._training, self._grower.workspace, self._grower.planes
        tree = planes.tree
        choose_scale(planes, training.host.gradient_unit, is_wide)
        write(workspace.scales, tree.scale)
        write(self._totals, np.zeros(4, np.int64))
        quantize_rows.by_threads(
            training.codes.n_rows,
            *(output, *training.pairs, training.weights, planes.weights_are_repeats),
            *(ALL_WEIGHT / planes.total_weight, workspace.scales, tree.state["row_key"][0]),
            *(planes.sampled_below, workspace.planes, workspace.rows, self._totals),
        )
        gradient, hessian, count, lost = read(self._totals).tolist()
        root = tree.nodes[0]
        root["gradient"], root["hessian"] = gradient, hessian
        root["count"] = count if tree.scale["min_count"][0] else 0
        return int(lost)


class DeviceBooster(Booster):
    _training: Any
    _watched: Any
    _rounds: Any

    def __init__(
        self,
        plan: Plan,
        blank: Model,
        bins: Bins,
        one_row: Codes,
        training: tuple[DeviceCodes, Objective],
        validation: tuple[DeviceCodes, Objective] | None,
    ) -> None:
        self.plan, self._blank, self.history, self._trees = plan, blank, [], []
        self._training = DeviceObjective(training[1], training[0])
        self._watched, self.validation_weight = None, 0.0
        if validation is not None:
            codes, watched = validation
            watched.adopt_unit(training[1])
            self._watched = DeviceObjective(watched, codes)
            self.validation_weight = float(watched.total_weight)
        objectives = [own for own in (self._training, self._watched) if own is not None]
        self._rounds = DeviceRounds(plan, bins, one_row, objectives)
        self.first_train_loss = self._training.in_target_units(self._training.derive())
        self.first_loss, self.chance_gain = self._validation_loss(), training[1].chance_gain
