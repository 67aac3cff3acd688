"""What drives predictions: importances and SHAP values."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from hornbeam.data.columns import Column, Labels
from hornbeam.data.files.target import has_value
from hornbeam.diagnostics import importances
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import Inputs
from hornbeam.diagnostics.shap_values import Contributions, contributions
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.two_classes import class_to_draw
from hornbeam.diagnostics.wording import alike, cell, counted, number, percent, signed
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text, ticks
from hornbeam.plot.style import BLUE, GREY, ORANGE, drawing

_TITLES = {
    "gain": "Fraction of the gain in training",
    "shap": "Mean absolute SHAP value",
    "permutation": "Rise in squared error when shuffled",
    "out-of-bag": "Rise in out-of-bag error when shuffled",
}
_SWARM_CELLS = 80


def require_top(top: int) -> None:
    if top < 1:
        raise ValueError(f"top is how many to show, so it must be at least 1. Got {top!r}.")


@documented("ax = hb.plot.importance(classifier)")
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
    """Draw a bar for each of the most important columns.

    Parameters
    ----------
    method, **options
        As in `hb.importance`.
    """
    require_top(top)
    method = method or ("gain" if X is None else "shap" if y is None else "permutation")
    result = importances.importance(model, X, y, method=method, **options)
    order = np.argsort(-result.importance, kind="stable")[:top]
    names, sizes = result.column[order].tolist(), result.importance[order]
    show = percent if method == "gain" else alike(sizes)
    return style.bars(names, sizes, show, _TITLES[method], ax)


def _effect_title(parts: Contributions, output: int) -> tuple[str, str]:
    """A title, and the class that stands for its {}."""
    return parts.subject(output, lambda _: "“{}”"), parts.outputs[output] if parts.outputs else ""


@documented("ax = hb.plot.shap_summary(classifier, X)")
def shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    top: int = 12,
    max_rows: int = 2_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each row's SHAP value in each column, coloured by the column's value.

    Of more than two classes, it shows by default the one with the largest SHAP values.
    """
    require_top(top)
    inputs = Inputs(model, X)
    few = inputs.take(sample_rows(inputs.n_rows, max_rows))
    parts = contributions(few, class_to_draw(model, output))
    sizes = parts.sizes()
    chosen = parts.main_output if output is None else parts.find_output(output)
    return draw_summary(parts, chosen, np.argsort(-sizes[:, chosen], kind="stable")[:top], ax)


def draw_summary(parts: Contributions, output: int, columns: Array, ax: Axes | None) -> Axes:
    values, names = parts.values[:, columns, output].T, parts.inputs.names
    width = (np.ptp(values) or 1) / _SWARM_CELLS
    heights = np.array([place + _swarm(effects / width) for place, effects in enumerate(values)])
    shades = np.array([value_ranks(parts.inputs.column(int(at))) for at in columns])
    with drawing(ax, grid="x") as ax:
        ax.axvline(0, color=GREY, linewidth=0.9, zorder=0.8)
        colours = style.LOW_TO_HIGH.with_extremes(bad=GREY)(shades.ravel())
        area = np.clip(5000 / values.shape[1], 5, 16)
        style.cloud(ax, values.ravel(), heights.ravel(), c=colours, s=area, alpha=0.75)
        ticks.as_numbers(ax.xaxis)
        title, label = _effect_title(parts, output)
        # An effect on a predicted effect would read badly.
        lead = "Added to" if title.endswith("effect") else "Effect on"
        layout.x_title(ax, f"{lead} the {title}", label, has_rows=True)
        is_plain = np.isnan(shades)
        keys = {} if is_plain.all() else {"Low": BLUE, "High": ORANGE}
        keys |= {"Category or missing": GREY} if is_plain.any() else {}
        dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in keys.values()]
        layout.legend(ax, dots, list(keys))
        layout.name_rows(ax, layout.names_labeller([names[at] for at in columns]))
    return ax


def _swarm(places: Array) -> Array:
    """Heights that spread the dots of each cell of the axis, more where there are more."""
    _, cells, counts = np.unique(np.floor(places), return_inverse=True, return_counts=True)
    reach = np.sqrt((counts - 1) / max(int(counts.max()) - 1, 1))[cells]
    return np.asarray(0.38 * reach * np.random.default_rng(0).uniform(-1, 1, len(places)))


@documented("ax = hb.plot.shap_waterfall(classifier, X, row=3)")
def shap_waterfall(
    model: Any, X: Any, row: int = 0, *, output: Any = None, top: int = 9, ax: Axes | None = None
) -> Axes:
    """Draw how each column moves one row from the average prediction to its raw prediction.

    Parameters
    ----------
    row : int
        The row's position in `X`. Of more than two classes, its predicted one is the default.
    """
    require_top(top)
    inputs = Inputs(model, X)
    if not isinstance(row, int | np.integer) or not -inputs.n_rows <= row < inputs.n_rows:
        raise ValueError(f"row must be a position among the {inputs.n_rows:,} of X. Got {row!r}.")
    parts = contributions(
        inputs.take(np.array([row % inputs.n_rows])), class_to_draw(model, output)
    )
    totals = parts.base + parts.values[0].sum(axis=0)
    chosen = int(totals.argmax()) if hasattr(model, "classes_") else parts.main_output
    chosen = chosen if output is None else parts.find_output(output)
    return draw_waterfall(parts, 0, chosen, top, ax)


def draw_waterfall(parts: Contributions, row: int, output: int, top: int, ax: Axes | None) -> Axes:
    values, base, inputs = parts.values[row, :, output], parts.base[output], parts.inputs
    order, names = np.argsort(-np.abs(values), kind="stable"), inputs.names
    shown = order if len(order) == top + 1 else order[:top]
    conditions = [(names[at], "=", cell(inputs.values(int(at))[row])) for at in shown]
    steps, others = values[shown], []
    if len(shown) < len(order):
        others.append(counted(len(order) - len(shown), "other column"))
        steps = np.append(steps, values[order[top:]].sum())
    ends = base + np.cumsum([0, *steps])
    span, places = np.ptp(ends) or abs(base) or 1, np.arange(1, len(steps) + 1)

    def labeller(width: float, most_lines: int) -> list[str]:
        labels = text.wrap_conditions(conditions, width, most_lines)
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


def value_ranks(column: Column) -> Array:
    """Ranks from 0 to 1, with NaN for categories and missing values."""
    present = has_value(column)
    scaled = np.full(len(present), np.nan)
    if not isinstance(column, Labels) and present.any():
        ranks = rankdata(np.unique(column.values[present], return_inverse=True)[1])
        scaled[present] = (ranks - ranks.min()) / np.ptp(ranks) if np.ptp(ranks) else 0.5
    return scaled
