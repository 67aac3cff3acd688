"""What drives predictions: importances and SHAP values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from hornbeam.data.columns import Column, Labels, plain_values
from hornbeam.diagnostics import importances
from hornbeam.diagnostics.contributions import Contributions, contributions
from hornbeam.diagnostics.inputs import Inputs, gaps, sample_rows
from hornbeam.diagnostics.wording import alike, cell, counted, number, percent, signed
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text, ticks
from hornbeam.plot.style import BLUE, GREY, ORANGE, drawing

IMPORTANCE_TITLES = {
    "gain": "Share of the gain in training",
    "shap": "Mean absolute SHAP value",
    "permutation": "Rise in squared error when shuffled",
    "out-of-bag": "Rise in out-of-bag error when shuffled",
}
_SWARM_CELLS = 80


def require_top(top: int) -> None:
    if top < 1:
        raise ValueError(f"top is how many to show, so it must be at least 1. Got {top!r}.")


def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    method: importances.Method | None = None,
    top: int = 15,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The `top` columns by `hornbeam.importance`, which takes the other arguments."""
    require_top(top)
    method = method or ("gain" if X is None else "shap" if y is None else "permutation")
    result = importances.importance(model, X, y, method=method, **options)
    order = np.argsort(-result.importance, kind="stable")[:top]
    names, title = result.column[order].tolist(), IMPORTANCE_TITLES[method]
    return draw_importance(names, result.importance[order], title, method == "gain", ax)


def draw_importance(
    names: Sequence[str], sizes: Array, title: str, are_shares: bool, ax: Axes | None
) -> Axes:
    with drawing(ax, grid=None) as ax:
        show = percent if are_shares else alike(sizes)
        style.bars(ax, layout.names_labeller(names), sizes, show, title)
    return ax


def _effect_title(parts: Contributions, output: int) -> tuple[str, str]:
    """A title, and the class that stands for its {}."""
    return parts.subject(output, lambda _: "“{}”"), parts.outputs[output] if parts.outputs else ""


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    top: int = 12,
    max_rows: int = 2_000,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each row's SHAP value in each of the `top` columns, coloured by the cell's value.

    `output` is a class; by default the one with the largest values. A larger X is sampled.
    """
    require_top(top)
    inputs = Inputs(model, X)
    parts = contributions(inputs.take(sample_rows(inputs.n_rows, max_rows)))
    sizes = parts.sizes()
    chosen = parts.main_output if output is None else parts.find_output(output)
    return draw_summary(parts, chosen, np.argsort(-sizes[:, chosen], kind="stable")[:top], ax)


def draw_summary(parts: Contributions, output: int, columns: Array, ax: Axes | None) -> Axes:
    values, names = parts.values[:, columns, output].T, parts.inputs.names
    width = (np.ptp(values) or 1) / _SWARM_CELLS
    heights = np.array([place + _swarm(own / width) for place, own in enumerate(values)])
    shades = np.array([_shades(parts.inputs.column(int(at))) for at in columns])
    with drawing(ax, grid="x") as ax:
        ax.axvline(0, color=GREY, linewidth=0.9, zorder=0.8)
        colours = style.LOW_TO_HIGH.with_extremes(bad=GREY)(shades.ravel())
        area = np.clip(5000 / values.shape[1], 5, 16)
        style.cloud(ax, values.ravel(), heights.ravel(), c=colours, s=area, alpha=0.75)
        ticks.as_amounts(ax.xaxis)
        title, label = _effect_title(parts, output)
        layout.x_title(ax, f"Effect on the {title}", label, has_rows=True)
        is_plain = np.isnan(shades)
        keys = {} if is_plain.all() else {"Low": BLUE, "High": ORANGE}
        keys |= {"Category or missing": GREY} if is_plain.any() else {}
        dots = [Line2D([], [], marker="o", linestyle="", color=own) for own in keys.values()]
        layout.legend(ax, dots, list(keys))
        layout.name_rows(ax, layout.names_labeller([names[at] for at in columns]))
    return ax


def _swarm(places: Array) -> Array:
    """Heights that spread the dots of each cell of the axis, more where there are more."""
    _, cells, counts = np.unique(np.floor(places), return_inverse=True, return_counts=True)
    reach = np.sqrt((counts - 1) / max(int(counts.max()) - 1, 1))[cells]
    return np.asarray(0.38 * reach * np.random.default_rng(0).uniform(-1, 1, len(places)))


def _shades(column: Column) -> Array:
    """From 0 to 1 by rank, so that an outlier does not take the whole scale."""
    is_missing_value = gaps(column)
    shades = np.full(len(is_missing_value), np.nan)
    if not isinstance(column, Labels) and not is_missing_value.all():
        values = plain_values(column)[~is_missing_value]
        ranks = rankdata(np.unique(values, return_inverse=True)[1])
        shades[~is_missing_value] = (ranks - ranks.min()) / np.ptp(ranks) if np.ptp(ranks) else 0.5
    return shades


def shap_waterfall(
    model: Any, X: Any, row: int = 0, *, output: Any = None, top: int = 9, ax: Axes | None = None
) -> Axes:
    """How each column moves one row from the average to its own raw prediction.

    `row` is a position in X. `output` is a class; by default the one predicted.
    """
    require_top(top)
    inputs = Inputs(model, X)
    if not isinstance(row, int | np.integer) or not -inputs.n_rows <= row < inputs.n_rows:
        raise ValueError(f"row must be a position among the {inputs.n_rows:,} of X. Got {row!r}.")
    parts = contributions(inputs.take(np.array([row % inputs.n_rows])))
    totals = parts.base + parts.values[0].sum(axis=0)
    chosen = int(totals.argmax()) if hasattr(model, "classes_") else parts.main_output
    chosen = chosen if output is None else parts.find_output(output)
    return draw_waterfall(parts, 0, chosen, top, ax)


def draw_waterfall(parts: Contributions, row: int, output: int, top: int, ax: Axes | None) -> Axes:
    values, base, inputs = parts.values[row, :, output], parts.base[output], parts.inputs
    order, names = np.argsort(-np.abs(values), kind="stable"), inputs.names
    shown = order if len(order) == top + 1 else order[:top]
    cells = [cell(inputs.values(int(at))[row]) for at in shown]
    steps, others = values[shown], []
    if len(shown) < len(order):
        others.append(counted(len(order) - len(shown), "other column"))
        steps = np.append(steps, values[order[top:]].sum())
    ends = base + np.cumsum([0, *steps])
    span, places = np.ptp(ends) or abs(base) or 1, np.arange(1, len(steps) + 1)

    def labeller(width: float, most_lines: int) -> list[str]:
        labels = text.wrap_conditions(
            [names[at] for at in shown], ["="] * len(shown), cells, width, most_lines
        )
        return ["Average row", *labels, *others, "This row"]

    with drawing(ax, grid=None) as ax:
        ax.set_xticks([])
        title, label = _effect_title(parts, output)
        layout.x_title(ax, title[0].upper() + title[1:], label, has_rows=True)
        height = style.bar_height(layout.name_rows(ax, labeller))
        colours = np.where(steps > 0, ORANGE, BLUE).tolist()
        ax.barh(places, steps, height, left=ends[:-1], color=colours)
        tops = np.arange(len(ends))
        ax.vlines(ends, tops, tops + 1, color=GREY, linewidth=0.8, zorder=0.9)
        for place, step, end in zip(places, steps, np.maximum(ends[:-1], ends[1:]), strict=True):
            style.beside(ax, signed(step, alike(steps)), end, place)
        for line, end in ((0, ends[0]), (len(ends), ends[-1])):
            ax.plot(end, line, "o", color=style.MUTED, markersize=5)
            style.beside(ax, f"\N{NO-BREAK SPACE}{number(end, span)}", end, line, fontweight="bold")
        style.fit_values(ax, ends.min() - 0.05 * span, ends.min() + span)
    return ax
