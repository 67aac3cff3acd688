"""Give a booster the GPU's grower."""

from __future__ import annotations

from functools import partial

from hornbeam.core.dataset import Bins, Codes
from hornbeam.core.model import Model
from hornbeam.learners.boosting.booster import Booster
from hornbeam.learners.boosting.rounds import Plan
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.cuda.encoding import DeviceCodes
from hornbeam.trees.cuda.grower import DeviceGrower
from hornbeam.trees.cuda.rows import DeviceRows
from hornbeam.trees.grower import Grower


def runs_on_device(loss: type[Objective]) -> bool:
    """The device takes Newton steps along a loss that stays the same from round to round."""
    return not loss.always_searches and loss.adapt is Objective.adapt


def device_grower(
    one_row: Codes,
    plan: Plan,
    width: int,
    bins: Bins,
    row_sets: list[tuple[DeviceCodes, Objective]],
) -> Grower:
    """Like `cpu_grower`. `one_row` has the host's codes for any one training row."""
    rows = [DeviceRows(codes, loss.rows, loss.rule, loss.mean_loss) for codes, loss in row_sets]
    may_lose_rows = row_sets[0][1].may_lose_rows
    return DeviceGrower(
        one_row, bins, rows, plan.rules, may_lose_rows, plan.seed, plan.learning_rate
    )


def DeviceBooster(
    plan: Plan,
    blank: Model,
    bins: Bins,
    one_row: Codes,
    training: tuple[DeviceCodes, Objective],
    validation: tuple[DeviceCodes, Objective] | None,
) -> Booster:
    return Booster(plan, blank, bins, *training, validation, partial(device_grower, one_row))
