"""SHAP values, in terms of the user's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from hornbeam.core.features import Features, in_memory, pieces_of
from hornbeam.data.derivation import inputs_of
from hornbeam.data.results import Result
from hornbeam.explain.credit import Credit, features_to_explain, has_joint_features
from hornbeam.explain.permutations import PermutationShap
from hornbeam.explain.shap_cells import shap_cells
from hornbeam.inference.drivers import as_rows
from hornbeam.inference.predictor import Predictor
from hornbeam.inference.shap.runner import shapley_sums
from hornbeam.jit import Array

MAX_VALUES = 2**31


@dataclass(frozen=True)
class Explanation(Result):
    """SHAP values of some rows, as an estimator's `explain` returns them.

    For each row, `base_values` plus the sum of `values` is the raw prediction.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        How much each column adds to each row's raw prediction.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The mean raw prediction over the training rows, or over the background if one was given.
    feature_names : sequence of str
        The names of the columns.
    interactions : ndarray of shape (n_rows, n_columns, n_columns) or None
        If they were asked for, the values split among pairs of columns, with a last axis for
        outputs if there are several. Summed over either axis of columns, they give `values`.
    output_names : sequence of str or None
        The classes, if the last axis of `values` has one output for each.
    index : pandas.Index or None
        That of the explained rows, if they were a pandas frame. `to_frame` keeps it.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(100)
    >>> hb.DecisionTreeRegressor(max_depth=2).fit(X, y).explain(X[:5]).values.shape
    (5, 2)
    """

    values: Array
    base_values: Array
    feature_names: Sequence[str]
    interactions: Array | None = None
    output_names: Sequence[str] | None = None
    index: Any = field(default=None, repr=False, compare=False)
    read_data: Any = field(default=None, repr=False, compare=False)
    """Returns the cells of the rows, as an array for each column, or None."""

    def _columns(self) -> dict[str, Any]:
        columns = dict(zip(self.feature_names, np.moveaxis(self.values, 0, -1), strict=True))
        if self.values.ndim == 2:
            return columns
        return {
            f"{name}_{at}": values
            for name, each in columns.items()
            for at, values in enumerate(each)
        }

    def to_frame(self, backend: str | None = None) -> Any:
        """Convert to a data frame, with a column of values for each column and output.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the frame. By default, the first of these that is installed.

        Returns
        -------
        DataFrame or pyarrow.Table
            In pandas, it has the `index` of the explained rows.
        """
        frame = super().to_frame(backend)
        has_index = self.index is not None and hasattr(frame, "set_axis")
        return frame.set_axis(self.index) if has_index else frame

    def to_shap(self) -> Any:
        """Convert to the form that the plots of the `shap` package take.

        Returns
        -------
        shap.Explanation
            It also holds the cells of the explained rows, with dates as fractional years.
        """
        columns = self.read_data()
        data, labels = (None, None) if columns is None else shap_cells(columns)
        return import_module("shap").Explanation(
            self.values,
            self.base_values,
            data,
            display_data=labels,
            feature_names=[*self.feature_names],
            output_names=None if self.output_names is None else [*self.output_names],
        )


def shap_values(
    predictor: Predictor,
    features: Features,
    background: Features | None,
    with_pairs: bool,
    n_jobs: int | None,
) -> tuple[Array, Array, Array | None]:
    """Values as rows × columns × outputs, each output's base, and the interactions if wanted.

    Both tables hold the `features_to_explain`.
    """
    model, n_rows = predictor.model, features.n_rows
    n_columns, n_outputs = model.schema.n_columns, model.n_outputs
    if n_rows * n_outputs * n_columns ** (1 + with_pairs) > MAX_VALUES:
        raise ValueError(
            f"The explanation would have over {MAX_VALUES:,} values. Explain fewer rows at a time."
        )
    if background is not None and background.n_rows == 0:
        raise ValueError("background has no rows. Pass some, or None to use the training cover.")
    in_trees = np.arange(len(predictor.used_features))
    # Two probabilities add up to 1, so the first's values are the second's negated.
    is_mirrored = (
        model.width == 2
        and model.link in ("shares", "samme")
        and np.allclose(model.values.reshape(-1, 2).sum(axis=1), 1, 0, 1e-14)
    )
    others = None if background is None else background.select(in_trees)
    values = np.zeros((n_rows, n_columns, n_outputs))
    interactions = np.zeros((n_rows, n_columns, n_columns, n_outputs)) if with_pairs else None

    def take(credit: Credit, first: int, rows: slice, sums: Array) -> None:
        columns = credit.columns
        if not len(columns):  # No tree has a split.
            return
        if is_mirrored:
            sums[:, 0] = -sums[:, 1]
        sums /= model.divisor * (1 if others is None else others.n_rows)
        for some, credited, pairs in credit.to_columns(rows, sums):
            placed = slice(first + some.start, first + some.stop)
            values[placed, columns] = credited.transpose(0, 2, 1)
            if interactions is not None:
                interactions[placed, columns[:, None], columns] = pairs.transpose(0, 2, 3, 1)

    estimate, wanted = None, features_to_explain(predictor)
    if background is not None and has_joint_features(predictor):
        by_number = np.argsort(wanted)
        inputs = by_number[np.isin(wanted[by_number], inputs_of(model.schema, wanted[in_trees]))]
        estimate = PermutationShap(predictor, background.select(inputs), n_jobs)
    needs_trees = estimate is None or with_pairs
    for span, piece in (
        pieces_of(features if n_rows else in_memory(features)) if needs_trees else ()
    ):
        credit = Credit(predictor, piece, background)
        expected = shapley_sums(
            predictor.trees,
            as_rows(piece.select(in_trees)),
            piece.n_rows,
            credit.players,
            credit.n_players,
            n_outputs,
            int(is_mirrored),
            with_pairs,
            None if others is None else (as_rows(others), others.n_rows),
            n_jobs,
            partial(take, credit, span.start),
        )
    if estimate is not None:
        for span, piece in pieces_of(features.select(inputs)):
            values[span, estimate.columns] = estimate.values(piece)
        if interactions is not None:
            each = np.arange(n_columns)
            interactions[:, each, each] += values - interactions.sum(axis=2)
    if others is None:
        return values, (model.base + expected) / model.divisor, interactions
    return values, predictor.raw(others, None, n_jobs).mean(axis=0), interactions
