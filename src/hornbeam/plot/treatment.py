"""Draw treatment effects: each row's, those of groups, the Qini curve and the arms' overlap."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.diagnostics import effects as judging
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.rows import read_rows
from hornbeam.diagnostics.statistics import Z_95
from hornbeam.diagnostics.wording import alike, counted, percent
from hornbeam.jit import Array
from hornbeam.learners.causal.centring import Centred
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import BLUE, DASHED, GREY, ORANGE, drawing

_MOST_POINTS, _MOST_BARS, _BINS = 500, 200, 40


@documented("ax = hb.plot.qini_curve(causal_forest, X, y, treatment=treated)")
def qini_curve(
    model: Any, X: Any, y: Any, *, treatment: Any, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw what is gained by treating rows in the order of their predicted effects.

    Parameters
    ----------
    y, **options
        As in `hb.diagnostics.qini_curve`.
    """
    return draw_qini(judging.qini_curve(model, X, y, treatment=treatment, **options), ax)


def draw_qini(curve: judging.QiniCurve, ax: Axes | None) -> Axes:
    kept = np.unique(np.searchsorted(curve.fraction, np.linspace(0, 1, _MOST_POINTS)))
    fraction, gain, at_random = curve.fraction[kept], curve.gain[kept], curve.random_gain[kept]
    write = alike([2 * curve.standard_error], 2)
    area = f"Qini {write(curve.coefficient)} ± {write(2 * curve.standard_error)}"
    with drawing(ax) as ax:
        keys: list[Any] = ax.plot(fraction, gain, color=BLUE, linewidth=1.8)
        keys += ax.plot([0, 1], at_random[[0, -1]], **DASHED)
        keys.append(ax.fill_between(fraction, at_random, gain, color=BLUE, alpha=0.12, linewidth=0))
        ticks.as_percentages(ax.xaxis)
        ticks.as_numbers(ax.yaxis)
        layout.x_title(ax, "Rows treated, the highest predicted effect first")
        layout.legend(ax, keys, ["Model", "At random", area])
        layout.y_title(ax, "Gain in the mean outcome")
    return ax


@documented("ax = hb.plot.effects(causal_forest, X)")
def effects(
    model: Any, X: Any, *, coverage: float = 0.95, max_rows: int = 2_000, ax: Axes | None = None
) -> Axes:
    """Draw rows' predicted effects in order, with the intervals of up to 200 of them.

    Parameters
    ----------
    coverage : float
        The fraction of intervals that should hold the true effect.
    """
    judging.require_causal_forest(model, "effects")
    rows = read_rows(model, X).sample(max(max_rows, 1))
    return draw_effects(model.predict_interval(rows.inputs.X, coverage), coverage, ax)


def draw_effects(bounds: Array, coverage: float, ax: Axes | None) -> Axes:
    """`bounds` is rows × (low, high), with each effect in the middle."""
    bounds, n_rows = bounds[np.argsort(bounds.sum(axis=1), kind="stable")], len(bounds)
    places = (np.arange(n_rows) + 0.5) / n_rows
    barred = np.unique(np.linspace(0, n_rows - 1, _MOST_BARS).round().astype(np.intp))
    with drawing(ax, grid="y") as ax:
        ax.axhline(0, color=style.MUTED, linewidth=0.9)
        width = np.clip(0.5 * layout.plot_width(ax) / len(barred), 0.5, 3)
        spans = ax.vlines(places[barred], *bounds[barred].T, color=BLUE, alpha=0.3, linewidth=width)
        shape = "o" if n_rows <= _MOST_BARS / 4 else "-"
        (line,) = ax.plot(places, bounds.mean(axis=1), shape, color=BLUE, lw=2, markersize=4)
        ticks.as_percentages(ax.xaxis)
        ticks.as_numbers(ax.yaxis)
        ax.set(xlim=(-0.01, 1.01), ylabel="Effect of the treatment")
        layout.x_title(ax, f"{counted(n_rows, 'row')}, from the lowest effect to the highest")
        level = percent(coverage).replace(".0%", "%")
        layout.legend(ax, [line, spans], ["Predicted", f"{level} interval"])
    return ax


def draw_effect_groups(groups: list[judging.EffectGroup], ax: Axes | None) -> Axes:
    places = np.arange(len(groups))
    observed, errors = np.transpose([group.observed for group in groups])
    with drawing(ax, grid="y") as ax:
        ax.axhline(0, color=style.MUTED, linewidth=0.9)
        margins = Z_95 * errors
        spans = ax.vlines(places, observed - margins, observed + margins, BLUE, alpha=0.45, lw=2.5)
        keys: list[Any] = [*ax.plot(places, observed, "o", color=BLUE, markersize=6), spans]
        predicted = [group.predicted for group in groups]
        keys += ax.plot(places + 0.14, predicted, "D", color=ORANGE, markersize=5)
        ax.set_xticks(places, style.group_names(len(groups)))
        ticks.as_numbers(ax.yaxis)
        ax.set(xlim=(-0.5, len(groups) - 0.5), xlabel="Rows, grouped by predicted effect")
        layout.legend(ax, keys, ["Measured", "95% interval", "Predicted"])
        layout.y_title(ax, "Mean effect")
    return ax


def draw_overlap(rows: Centred, ax: Axes | None) -> Axes:
    """Each arm's propensities, as fractions of that arm."""
    edges = np.linspace(0, 1, _BINS + 1)
    with drawing(ax, grid="y") as ax:
        keys = []
        for is_in, colour in (rows.treated, ORANGE), (~rows.treated, GREY):
            counts = np.histogram(rows.propensities[is_in], edges, weights=rows.weights[is_in])[0]
            keys.append(
                ax.stairs(counts / counts.sum(), edges, fill=True, color=colour, alpha=0.45)
            )
            ax.stairs(counts / counts.sum(), edges, color=colour, linewidth=1.2)
        ticks.as_percentages(ax.xaxis, ax.yaxis)
        ax.set(xlim=(0, 1), xlabel="Probability of being treated", ylabel="Rows of the arm")
        layout.legend(ax, keys, ["Treated", "Control"])
    return ax
