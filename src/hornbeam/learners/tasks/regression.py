"""Regression: one or several numbers for each row, or quantiles of one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data import targets
from hornbeam.data.errors import listing
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks.task import Task, read_numeric_target, require_regression_link


@dataclass(frozen=True, eq=False)
class Regression(Task):
    metric, predicts_response = "r2", True
    takes_several_targets: bool = True
    quantiles: Array | None = None
    """Those that the model predicts, in ascending order."""
    n_targets: int = 1

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        name, columns = f"y{suffix}", targets.split_outputs(y)
        if len(columns) == 1:
            # scikit-learn warns of a column vector only where several columns are not allowed.
            y = columns[0] if self.takes_several_targets else y
            values = read_numeric_target(y, n_rows, weights, name)
        elif self.takes_several_targets:
            values = np.empty((n_rows, len(columns)))
            for at, column in enumerate(columns):
                values[:, at] = read_numeric_target(
                    column, n_rows, weights, f"Column {at} of {name}"
                )
        else:
            raise ValueError(
                f"{name} has {len(columns)} columns. Only trees, forests, bagging and boosters "
                "with loss='squared_error' take several. Fit a model to each."
            )
        return replace(self, n_targets=len(columns)), Outcomes(values, weights)

    def read_offset(self, offset: Any, n_rows: int, n_outputs: int, name: str) -> Array | None:
        if offset is None or self.quantiles is None:
            return super().read_offset(offset, n_rows, n_outputs, name)
        # A row has one target, and so one offset for all its quantiles.
        return np.tile(targets.read_numbers(offset, n_rows, name)[:, None], n_outputs)

    @property
    def n_boosted_outputs(self) -> int:
        return self.n_targets if self.quantiles is None else len(self.quantiles)

    def quantile_positions(self, wanted: Any) -> Array:
        """The positions of these quantiles among the model's outputs. None asks for all."""
        if (fitted := self.quantiles) is None:
            raise ValueError("The model was not fitted with loss='quantile'. Fit it again.")
        wanted = np.array(fitted if wanted is None else wanted, np.float64).ravel()
        positions = np.abs(wanted[:, None] - fitted).argmin(axis=1)
        absent = wanted[~np.isclose(fitted[positions], wanted, rtol=1e-6, atol=0)]
        if len(absent):
            raise ValueError(
                f"The model predicts the quantiles {listing(fitted.tolist())}, and not "
                f"{listing(absent.tolist())}. Fit it with all that you need in alpha."
            )
        return np.asarray(positions)

    def score(self, y: Any, predictions: Array, sample_weight: Any) -> float:
        from sklearn.metrics import d2_pinball_score, r2_score  # It would slow every start.

        if self.quantiles is None or predictions.ndim == 1:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        explained = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=quantile)
            for column, quantile in zip(predictions.T, self.quantiles, strict=True)
        ]
        return float(np.mean(explained))

    def held_out_score(self, y: Array, response: Array, weights: Array) -> float:
        """R², for `y` as targets × rows. Rows of weight 0 may have NaN in `response`."""
        if len(rows := np.flatnonzero(weights)) < 2:
            return np.nan
        y, weights = y[:, rows], weights[rows]
        total = ((y - np.average(y, axis=1, weights=weights)[:, None]) ** 2 * weights).sum(axis=1)
        error = ((y - response[rows].T) ** 2 * weights).sum(axis=1)
        return float(np.mean(1 - np.divide(error, total, (error > 0) * 1.0, where=total > 0)))

    def held_out_loss(self, y: Array, response: Array, weights: Array | None) -> float:
        """The root mean squared error."""
        return float(np.sqrt(np.average((y.T - response) ** 2, 0, weights).mean()))

    def as_given(self, y: Array) -> Array:
        """From targets × rows to the form of `predictions`."""
        return y[0] if len(y) == 1 else y.T

    def saved(self) -> dict[str, Any]:
        return {"quantiles": self.quantiles}

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        require_regression_link(model)
        if (quantiles := saved.get("quantiles")) is None:
            return cls(n_targets=model.n_outputs)
        matches = (quantiles.dtype, quantiles.shape) == (np.float64, (model.n_outputs,))
        matches = matches and model.link == ("sorted" if model.n_outputs > 1 else "identity")
        if not (matches and np.all(np.diff(quantiles, prepend=0, append=1) > 0)):
            raise ValueError("its quantiles do not suit its trees")
        return cls(quantiles=quantiles)
