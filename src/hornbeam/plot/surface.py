"""Draw a model's prediction over a grid of two columns."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D

from hornbeam.data.columns import Column, Labels, Numbers, category_text, plain_values, take_rows
from hornbeam.data.files.target import has_value
from hornbeam.data.inference import find_columns
from hornbeam.data.table import Table
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import judge
from hornbeam.diagnostics.inputs import Inputs, drawable, has_external_members, response_name
from hornbeam.diagnostics.statistics import commonest, sample_rows
from hornbeam.diagnostics.two_classes import distance_from
from hornbeam.estimators.sources import with_offset
from hornbeam.jit import Array
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import AROUND_NEUTRAL, drawing

_MOST_POINTS, _MOST_RESOLUTION, _CELLS_AT_ONCE, _MOST_KEYS = 1_500, 2_000, 2**22, 20
_MARKERS = "o^sDvP"


@documented("ax = hb.plot.decision_surface(classifier, X, y)")
def decision_surface(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction over two numeric columns, with the rows of `X` on top if `y` is given.

    Any other column is held at its median or commonest value. A class is paler where less sure.

    Parameters
    ----------
    resolution : int
        The number of grid points along each axis.
    """
    X, offset = with_offset(model, X, None)
    inputs = Inputs(model, X)
    pair = _find_pair(inputs, columns)
    if model.fitted_.task.n_targets > 1 or getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("decision_surface takes a model of one output.")
    if not 2 <= resolution <= _MOST_RESOLUTION:
        raise ValueError(f"resolution must be from 2 to {_MOST_RESOLUTION:,}. Got {resolution!r}.")
    across, up = (_axis(inputs, at, resolution) for at in pair)
    answers = _predict_grid(inputs, dict(zip(pair, np.meshgrid(across, up), strict=True)), offset)
    rows = None if y is None else judge(model, X, y).sample(_MOST_POINTS)
    points = () if rows is None else [rows.inputs.values(at) for at in pair]
    half = (across[1] - across[0]) / 2, (up[1] - up[0]) / 2
    extent = across[0] - half[0], across[-1] + half[0], up[0] - half[1], up[-1] + half[1]
    placing: Any = {"extent": extent, "origin": "lower", "aspect": "auto"}
    dots: Any = {"s": 22 if inputs.n_rows < 500 else 9, "edgecolors": "white", "linewidths": 0.5}
    with drawing(ax, grid=None, size=(5.6, 5)) as ax:
        if answers.ndim == 1:
            scale = Normalize(answers.min(), answers.max())
            image = ax.imshow(answers.reshape(resolution, -1), AROUND_NEUTRAL, scale, **placing)
            title = response_name(model).capitalize()
            bar = ax.figure.colorbar(image, label=title, format=ticks.NumberFormatter())
            bar.outline.set_visible(False)
            if rows is not None:
                dots |= {"c": AROUND_NEUTRAL(scale(rows.y)), "edgecolors": style.INK}
                ax.scatter(*points, **dots)
        else:
            labels = rows.labels if rows else [category_text(label) for label in model.classes_]
            hues = _hues(len(labels or ()))
            ax.imshow(
                _tint(model.fitted_.task, answers, hues).reshape(resolution, -1, 3), **placing
            )
            for at in () if rows is None else np.unique(rows.y):
                of_class = (values[rows.y == at] for values in points)  # type: ignore[union-attr]
                ax.scatter(*of_class, color=hues[at], marker=_MARKERS[at % len(_MARKERS)], **dots)
            if labels and len(labels) <= _MOST_KEYS:
                keys = zip(hues, cycle(_MARKERS), labels)
                marks = [Line2D([], [], marker=mark, ls="", color=hue) for hue, mark, _ in keys]
                layout.legend(ax, marks, labels)
        ticks.as_numbers(ax.xaxis, ax.yaxis)
        ax.set(xlim=extent[:2], ylim=extent[2:])
        layout.x_title(ax, "{}", inputs.names[pair[0]])
        layout.y_title(ax, "{}", inputs.names[pair[1]])
    return ax


def _find_pair(inputs: Inputs, columns: Sequence[str | int] | None) -> list[int]:
    if columns is None and inputs.n_columns != 2:
        raise ValueError(
            f"The model has {inputs.n_columns} columns. Name two with columns=, "
            "or use partial_dependence for one."
        )
    pair = [0, 1] if columns is None else find_columns(inputs.schema, columns, "columns")
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"columns must name two different columns. Got {columns!r}.")
    return pair


def _axis(inputs: Inputs, at: int, resolution: int) -> Array:
    values = inputs.values(at)
    if not isinstance(inputs.column(at), Numbers) or not len(drawable(values)):
        raise ValueError(
            f"{inputs.schema.describe(at)} has no numbers to lay along an axis. "
            "partial_dependence draws text and dates."
        )
    finite = drawable(values).astype(np.float64)
    margin = 0.05 * (np.ptp(finite) or abs(finite[0]) or 1)
    return np.linspace(finite.min() - margin, finite.max() + margin, resolution)


def _typical(column: Column) -> Column:
    """One row: the median, or the commonest category."""
    present = np.flatnonzero(has_value(column))
    if not len(present):
        return take_rows(column, np.zeros(1, np.intp))
    if isinstance(column, Labels):
        return Labels(np.zeros(1, np.intp), commonest(column)[:1])
    middle = len(present) // 2
    return take_rows(column, present[np.argpartition(column.values[present], middle)[[middle]]])


def _predict_grid(inputs: Inputs, grids: dict[int, Array], offset: Array | None) -> Array:
    model, few = inputs.model, inputs.take(sample_rows(inputs.n_rows, 20_000))
    usual = "predict_proba" if hasattr(model, "classes_") else "predict"
    method = getattr(model, model.fitted_.task.response_method or usual)
    names, n_points = inputs.schema.names, next(iter(grids.values())).size

    def predict(points: Array) -> Array:
        def read(at: int, subject: str = "") -> Column:
            if at in grids:
                return Numbers(grids[at].ravel()[points])
            return take_rows(_typical(few.column(at)), np.zeros(len(points), np.intp))

        if not has_external_members(model):
            held = {} if offset is None else {"offset": np.full(len(points), np.median(offset))}
            return np.asarray(method(Table(len(points), inputs.n_columns, None, read), **held))
        columns = [plain_values(read(at)) for at in range(inputs.n_columns)]
        table = dict(zip(names, columns, strict=True)) if names else np.column_stack(columns)
        return np.asarray(method(table))

    n_parts = min(-(-n_points * inputs.n_columns // _CELLS_AT_ONCE), n_points)
    return np.concatenate([predict(part) for part in np.array_split(np.arange(n_points), n_parts)])


def _hues(n_classes: int) -> Array:
    if n_classes <= len(style.PALETTE):
        return np.array([to_rgb(colour) for colour in style.PALETTE])
    return np.asarray(colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3])


def _tint(task: Any, probabilities: Array, hues: Array) -> Array:
    leading = np.sort(np.pad(probabilities, [(0, 0), (1, 0)]), axis=1)[:, -2:]
    lead = np.diff(leading, axis=1)
    if task.threshold is not None:
        lead = distance_from(task.threshold, probabilities[:, 1:])
    return np.asarray(1 - (0.1 + 0.32 * lead) * (1 - hues[task.predicted_numbers(probabilities)]))
