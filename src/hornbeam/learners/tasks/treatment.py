"""Treatment effects: an outcome for each row, and whether the row was treated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.text import canonical
from hornbeam.data import targets
from hornbeam.data.columns import Labels, category_text
from hornbeam.data.errors import listing
from hornbeam.data.series import from_sequence
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks.task import Task

_USUAL_CONTROLS = frozenset({"0", "false", "no", "control", "placebo", "untreated"})
_MOST_ARMS = 20


@dataclass(frozen=True, eq=False)
class Treatment(Task):
    """Its response is the effect, which no row shows by itself."""

    metric, response_method = "r_score", "predict"
    control: str | None = None
    """The control arm's label, as text."""
    treated: tuple[str, ...] = ()
    """Those of the other arms. Empty before a fit."""

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        column = from_sequence(targets.one_per_row(y, n_rows, "y"), "y")
        if isinstance(column, Labels) and len(column.categories) <= 2:
            y = targets.read_flags(y, n_rows, "y", "if it is not a number").astype(np.float64)
        return super().read(y, n_rows, weights)

    def with_control(self, label: Any) -> Self:
        return replace(self, control=None if label is None else _spelled(category_text(label)))

    def read_arms(self, values: Any, n_rows: int, used: Array) -> tuple[Self, Array]:
        """Return the task with its arms, and whether each row was treated."""
        if values is None:
            raise ValueError("A causal forest needs treatment=, with the arm of each row.")
        remedy = "If that means untreated, fill in the control arm's label."
        codes, texts = targets.read_texts(values, n_rows, "treatment", remedy)
        labels = np.array(list(map(_spelled, texts)), object)
        arms = sorted(set(labels[np.unique(codes[used])]))
        if len(arms) == 1:
            raise ValueError(
                f"treatment has one arm: it is {arms[0]!r} in every row. An effect is a difference "
                "between treated rows and control rows, so both are needed."
            )
        if len(arms) > _MOST_ARMS:
            raise ValueError(
                f"treatment has {len(arms):,} different values, but must name each row's arm. If "
                "it is a dose, compare it with a threshold."
            )
        control = self._control_among(arms)
        others = tuple(arm for arm in arms if arm != control)
        if self.treated and (unknown := [arm for arm in others if arm not in self.treated]):
            raise ValueError(f"treatment has arms that fit did not see: {listing(unknown)}.")
        return replace(self, control=control, treated=others), (labels != control)[codes]

    def _control_among(self, arms: list[str]) -> str:
        usual = [arm for arm in arms if arm.lower() in _USUAL_CONTROLS]
        if self.control is None and len(arms) == 2 and len(usual) == 1:
            return usual[0]
        if self.control is None:
            pooled = (
                " The others then count as one arm, even if they are doses. To study one alone, "
                "drop the rest."
            )
            likely = [*usual, *(arm for arm in arms if arm.lower().startswith("no")), *arms]
            raise ValueError(
                f"treatment has the arms {listing(arms)}. Name the control arm, as in "
                f"control={likely[0]!r}.{pooled * (len(arms) > 2)}"
            )
        if self.control not in arms:
            raise ValueError(
                f"The control arm is {self.control!r}, but treatment has only {listing(arms)}."
            )
        return self.control

    def saved(self) -> dict[str, Any]:
        return {"arms": [self.control, *self.treated]}

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        control, *treated = saved["arms"]
        has_shape = (model.link, model.combination, model.n_outputs) == ("identity", "mean", 1)
        if not (has_shape and model.n_trees % 2 == 0 and model.width == 1):
            raise ValueError("its trees are not a causal forest's")
        if not (treated and all(type(arm) is str for arm in saved["arms"])):
            raise ValueError("its arms are wrong")
        return cls(control, tuple(treated))


def _spelled(text: str) -> str:
    """A file may give True where a frame gave 1."""
    return {"true": "1", "false": "0"}.get(text := canonical(text), text)
