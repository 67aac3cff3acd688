"""Draw an additive model's terms: curves, points for categories, and heat maps for pairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from hornbeam.data.errors import listing
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_kind
from hornbeam.diagnostics.terms import Cells, ShownTerm, show_term
from hornbeam.estimators.additive import Additive
from hornbeam.jit import Array
from hornbeam.plot import heat_map, layout, style, ticks
from hornbeam.plot.dependence import lay_along, title_along
from hornbeam.plot.importances import require_top
from hornbeam.plot.style import GREY, drawing

_MOST_CATEGORIES = 12
_FEWEST_STEPS, _PANEL, _LABEL_WIDTH = 8, (4.8, 3.5), 0.34
_DENSITY_BINS, _DENSITY_HEIGHT, _MISSING_WIDTH = 30, 0.14, 0.18
_CROWDED, _WIDE_RATIO = 0.1, 100
"""A scale is logarithmic if most rows are in this fraction of its length, and its ends are so far
apart."""


@documented(
    "X, y, _ = hb.datasets.moons(200)\nfigure = hb.plot.terms(hb.AdditiveClassifier().fit(X, y))"
)
def terms(
    model: Any,
    term: str | Sequence[str] | None = None,
    *,
    top: int = 9,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw an additive model's terms: one on axes, or several in a grid on a new figure.

    A curve has a 95% band, and grey bars that show where the training rows lie. Of a column's
    categories, 12 are drawn: the highest, the lowest and the commonest. Missing values are drawn if
    training had any. Under a log link, the values are multipliers. Each term has its own scale.

    Parameters
    ----------
    term : str or list of str, optional
        A key of `model.terms()`, or several. By default, the `top` terms that vary most.
    output : label or float, optional
        The class or quantile to draw. Of two classes, the default is the positive one. Of more, it
        is the four that the term moves most, or for a pair the one.
    """
    require_kind(model, Additive, "terms", "an AdditiveClassifier or an AdditiveRegressor")
    require_top(top)
    known, is_one = model.terms_, term is not None and not isinstance(term, list | tuple)
    names: Any = list(known)[:top] if term is None else [term] if is_one else term
    if not known:
        raise ValueError("The model has no terms to draw: it predicts one value for all rows.")
    if not names or any(name not in known for name in names):
        raise ValueError(f"term must be among {listing(list(known))}. Got {term!r}.")
    shown = [show_term(model, name, known[name], output) for name in names]
    if is_one:
        return draw_term(shown[0], ax)
    if ax is not None:
        raise ValueError(f"ax has room for one term. Name it, as in term={names[0]!r}.")
    return _draw_grid(shown)


def _draw_grid(shown: list[ShownTerm]) -> Figure:
    from matplotlib import pyplot  # The report draws without it.

    n_columns = min(ceil(len(shown) ** 0.5), 3)
    n_rows = ceil(len(shown) / n_columns)
    figure = pyplot.figure(figsize=np.multiply(_PANEL, (n_columns, n_rows)), layout="constrained")
    # In subfigures, one term's long labels or colour bar take no room from the others.
    panels = figure.subfigures(n_rows, n_columns, squeeze=False, wspace=0.06, hspace=0.07)
    for term, panel in zip(shown, panels.flat, strict=False):
        draw_term(term, panel.add_subplot())
    return figure


def draw_term(term: ShownTerm, ax: Axes | None) -> Axes:
    title = "Multiplier" if term.neutral else f"Added to the {term.unit}", term.output_names[0]
    if len(term.sides) == 2:
        return _draw_pair(term, title, ax)
    (cells,) = term.sides
    is_curve = has_many_steps(cells)
    # Where there are colours enough, a class keeps its colour from term to term.
    places = term.outputs if max(term.outputs) < len(style.PALETTE) else range(len(term.outputs))
    colours = [style.PALETTE[at] for at in places]
    with drawing(ax, grid="both" if is_curve else "x") as ax:
        (ax.axhline if is_curve else ax.axvline)(term.neutral, color=GREY, linewidth=1)
        ticks.as_numbers(ax.yaxis if is_curve else ax.xaxis)
        keys = (_draw_curve if is_curve else _draw_points)(ax, term, colours)
        if len(keys) > 1:
            layout.legend(ax, keys, term.output_names)
        if is_curve:
            layout.y_title(ax, *title)
        else:
            layout.x_title(ax, *title, has_rows=True)
            labels = [cells.labels[at] for at in _rows_of_points(term)]
            layout.name_rows(ax, layout.names_labeller(labels), _LABEL_WIDTH)
            layout.y_title(ax, "{}" + _how_many(cells), cells.name)
    return ax


def has_many_steps(cells: Cells) -> bool:
    """Whether they are too many to name each."""
    return len(cells.bound_labels) + 1 >= _FEWEST_STEPS


def drawn_cells(term: ShownTerm) -> list[Array]:
    """Their places along each side, in order. Missing values are always among them."""
    return [_drawn_along(term, side) for side in range(len(term.sides))]


def _drawn_along(term: ShownTerm, side: int) -> Array:
    """Of many categories, those with each output's extremes come first, and then the commonest."""
    cells = term.sides[side]
    if cells.bounds is not None:
        return np.arange(len(cells.labels))
    count = len(cells.labels) - cells.has_missing
    priority = np.moveaxis(term.weights, side, 0).reshape(len(cells.labels), -1).sum(1, float)
    places = np.argwhere(term.weights > 0)
    if len(places := places[places[:, side] < count]):
        values = term.values[tuple(places.T)]
        priority[places[[*values.argmin(axis=0), *values.argmax(axis=0)], side]] = np.inf
    order = np.argsort(-priority[:count], kind="stable")
    return np.array(sorted(order[:_MOST_CATEGORIES]) + [count] * cells.has_missing, np.intp)


def _how_many(cells: Cells) -> str:
    count = len(cells.labels) - cells.has_missing
    is_cut = cells.bounds is None and count > _MOST_CATEGORIES
    return f" ({_MOST_CATEGORIES} of {count:,})" * is_cut


def _rows_of_points(term: ShownTerm) -> Array:
    """Categories have no order of their own, so the highest comes first."""
    (cells,) = term.sides
    (kept,) = drawn_cells(term)
    if cells.bounds is not None:
        return kept
    is_missing = kept == len(cells.labels) - cells.has_missing
    return np.asarray(kept[np.lexsort([-term.values[kept, 0], is_missing])])


def _draw_points(ax: Axes, term: ShownTerm, colours: list[str]) -> list[Any]:
    rows, keys = _rows_of_points(term), []
    for at, colour in enumerate(colours):
        heights = np.arange(len(rows)) + 0.17 * (at - (len(colours) - 1) / 2)
        ax.hlines(heights, term.low[rows, at], term.high[rows, at], colour, alpha=0.45, lw=2.5)
        keys += ax.plot(term.values[rows, at], heights, "o", color=colour, markersize=5)
    return keys


def _draw_curve(ax: Axes, term: ShownTerm, colours: list[str]) -> list[Any]:
    (cells,) = term.sides
    n_steps, keys = len(cells.labels) - cells.has_missing, []
    edges = _lay_out_steps(ax, cells, term.weights[:n_steps])
    span = edges[-1] - edges[0]
    beyond = edges[-1] + 0.55 * _MISSING_WIDTH * span
    for at, colour in enumerate(colours):
        values, low, high = (part[:, at] for part in (term.values, term.low, term.high))
        band: Any = {"fill": True, "color": colour, "alpha": 0.18, "linewidth": 0}
        ax.stairs(high[:n_steps], edges, baseline=low[:n_steps], **band).sticky_edges.y.clear()
        heights = np.append(values[:n_steps], values[n_steps - 1])
        keys += ax.step(edges, heights, where="post", color=colour, linewidth=1.8)
        if cells.has_missing:
            place = beyond + 0.025 * span * (at - (len(colours) - 1) / 2)
            ax.vlines(place, low[-1], high[-1], colour, alpha=0.45, linewidth=2.5)
            ax.plot(place, values[-1], "o", color=colour, markersize=5)
    _draw_density(ax, edges, term.weights, beyond if cells.has_missing else None)
    lowest, highest = min(term.low.min(), term.neutral), max(term.high.max(), term.neutral)
    height = (highest - lowest) or 1
    ax.set_ylim(lowest - 1.4 * _DENSITY_HEIGHT * height, highest + 0.04 * height)
    ax.set_xlim(edges[0], edges[-1] + _MISSING_WIDTH * span * cells.has_missing)
    if cells.has_missing:
        ax.axvline(edges[-1], color=GREY, linewidth=0.7)
        ax.set_xticks([at for at in ax.get_xticks() if edges[0] <= at <= edges[-1] - 0.04 * span])
        ax.set_xticks([beyond], ["missing"], minor=True)
        ax.tick_params(which="minor", length=0, pad=5)
    return keys


def _lay_out_steps(ax: Axes, cells: Cells, weights: Array) -> Array:
    """Title the bottom and set its ticks. Returns where each step begins, and the last ends."""
    bounds: Any = cells.bounds
    place: Callable[[Array], Array] = np.log10
    if _is_crowded(bounds, weights):
        ticks.as_powers_of_ten(ax.xaxis)
        unit = " (log scale)"
    else:
        place, unit = lay_along(ax, cells.zone, bounds, cells.part)
    title_along(ax, "{}" + unit, cells.name, bounds)
    inner = date2num(bounds) if bounds.dtype.kind == "M" else place(bounds).astype(np.float64)
    margin = max(np.median(np.diff(inner)), 0.02 * np.ptp(inner))  # The outer steps have no end.
    return np.concatenate([inner[:1] - margin, inner, inner[-1:] + margin])


def _is_crowded(bounds: Array, weights: Array) -> bool:
    if bounds.dtype.kind != "f" or not 0 < _WIDE_RATIO * bounds[0] < bounds[-1]:
        return False
    return bool(weights[:-1][bounds < _CROWDED * bounds[-1]].sum() > 0.6 * weights.sum())


def _draw_density(ax: Axes, edges: Array, weights: Array, missing_at: float | None) -> None:
    """Bars of equal width, since the steps were chosen to hold about equal numbers of rows."""
    n_steps = len(edges) - 1
    even = np.linspace(edges[0], edges[-1], min(_DENSITY_BINS, n_steps) + 1)
    totals = np.diff(np.interp(even, edges, np.append(0, np.cumsum(weights[:n_steps]))))
    middles, width = (even[:-1] + even[1:]) / 2, even[1] - even[0]
    if missing_at is not None:
        middles, totals = np.append(middles, missing_at), np.append(totals, weights[-1])
    heights, place = _DENSITY_HEIGHT * totals / totals.max(), ax.get_xaxis_transform()
    ax.bar(middles, heights, 0.9 * width, color=GREY, alpha=0.45, linewidth=0, transform=place)


def _draw_pair(term: ShownTerm, title: tuple[str, str], ax: Axes | None) -> Axes:
    kept = drawn_cells(term)
    values, sides = term.values[np.ix_(*kept)][..., 0], []
    for cells, places in zip(term.sides, kept, strict=True):
        labels = np.array(cells.labels, object)[places]
        if has_many_steps(cells):  # A step is so narrow that its upper end can stand for it.
            labels[1 : len(cells.bound_labels)] = cells.bound_labels[1:]
        is_text = cells.bounds is None or cells.part == "weekday"
        part = "weekday" if cells.part == "weekday" else None
        sides.append(heat_map.Side(cells.name + _how_many(cells), labels, part, is_text))
    across, down = (1, 0) if heat_map.fits_better_down(sides[0], sides[1]) else (0, 1)
    values = values.transpose(across, down)
    ax = heat_map.draw_heat_map(sides[across], sides[down], values, title, False, ax, term.neutral)
    for at, draw_line in (across, ax.axvline), (down, ax.axhline):
        if term.sides[at].has_missing and term.sides[at].bounds is not None:
            draw_line(len(kept[at]) - 1.5, color="white", linewidth=2.5)
    return ax
