"""Draw survival curves, predicted and observed, with their errors and the censoring behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hornbeam.diagnostics import survival
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.wording import cell
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import BLUE, DASHED, GREY, INK, ORANGE, drawing

N_GROUPS = 4
_MOST_GROUPS, _MOST_CURVES, _POINTS = 6, 40, 300
_PREDICTED: Any = {"linewidth": 1.6, "linestyle": (0, (3, 1.5))}


@documented("ax = hb.plot.survival_curves(survival_model, X_test, y_test)")
def survival_curves(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    event: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    n_groups: int = N_GROUPS,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows' predicted survival curves: up to six by name, and of more a sample of 40.

    Given `y`, it groups the rows by risk instead. Each group's mean predicted curve is drawn
    against its Kaplan-Meier curve, which has a 95% confidence band.

    Parameters
    ----------
    y : array-like or str, optional
        A structured array or a frame of the event and the time. With `event`, only the time.
    n_groups : int
        The number of risk groups, from 1 to 6.
    """
    survival.require_survival_model(model, "survival_curves")
    if n_groups not in range(1, _MOST_GROUPS + 1):
        raise ValueError(f"n_groups must be from 1 to {_MOST_GROUPS}. Got {n_groups!r}.")
    if y is not None or event is not None:
        known = survival.read_lifetimes(model, X, y, event, sample_weight, offset)
        return draw_risk_groups(survival.risk_groups(known, n_groups), ax)
    given = named_columns(model, X, sample_weight=sample_weight, offset=offset)
    rows = read_rows(model, *given).with_weight().sample(_MOST_CURVES)
    return _draw_rows(rows, X.index[rows.rows] if hasattr(X, "iloc") else rows.rows, ax)


def _draw_rows(rows: ModelRows, names: Any, ax: Axes | None) -> Axes:
    times = survival.times_to_draw(rows.model, rows.model.unique_times_[-1])
    curves = survival.predicted_curves(rows, times)
    with drawing(ax) as ax:
        lines = ax.step(times, curves.T, where="post", linewidth=1.8)
        if len(rows) <= len(style.PALETTE):
            colours: Any = style.PALETTE
            layout.legend(ax, lines, [f"Row {cell(name)}" for name in names])
        else:
            risks = rows.model.predict(rows.inputs.X, **rows.options)
            ranks = np.unique(risks, return_inverse=True)[1]
            colours = style.LOW_TO_HIGH(ranks / max(ranks.max(), 1), alpha=0.7)
            keys = [Line2D([], [], color=colour) for colour in (BLUE, ORANGE)]
            layout.legend(ax, keys, ["A row of low risk", "A row of high risk"])
        for line, colour in zip(lines, colours, strict=False):
            line.set(color=colour, linewidth=1.8 if len(rows) <= len(style.PALETTE) else 1)
        _label_axes(ax, "Probability of no event yet")
    return ax


def draw_risk_groups(groups: list[survival.RiskGroup], ax: Axes | None) -> Axes:
    with drawing(ax) as ax:
        keys = []
        for group, colour in zip(groups, style.ordered_colours(len(groups)), strict=True):
            seen, last = group.rows.observed, group.rows.times.max()
            grid = np.searchsorted(seen.time, np.linspace(0, last, _POINTS))
            kept = np.unique(grid) if len(seen.time) > _POINTS else slice(None)
            times = np.append(0, seen.time[kept])
            low, middle, high = (
                np.append(1, at[kept]) for at in (seen.low, seen.survival, seen.high)
            )
            ax.fill_between(times, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
            keys += ax.step(times, middle, where="post", color=colour, linewidth=1.5)
            is_shown = group.times <= last
            ax.step(
                group.times[is_shown],
                group.predicted[is_shown],
                where="post",
                color=colour,
                **_PREDICTED,
            )
        keys += [Line2D([], [], color=INK, lw=1.5), Line2D([], [], color=INK, **_PREDICTED)]
        names = style.group_names(len(groups), "risk")
        layout.legend(ax, keys, [*names, "Observed", "Predicted"])
        _label_axes(ax, "Rows with no event yet")
    return ax


def _label_axes(ax: Axes, title: str) -> None:
    """Where events are rare, an axis from 0 would leave the curves too close to tell apart."""
    lowest = ax.dataLim.ymin if 0.5 < ax.dataLim.ymin < 1 else 0
    ticks.as_numbers(ax.xaxis)
    ticks.as_percentages(ax.yaxis)
    ax.set(xlabel="Time", xlim=(0, None), ylim=(lowest, 1 + 0.02 * (1 - lowest)))
    layout.y_title(ax, title)


def draw_brier_scores(scores: survival.SurvivalScores, ax: Axes | None) -> Axes:
    marker = "o" if len(scores.times) == 1 else None
    with drawing(ax) as ax:
        lines = ax.plot(scores.times, scores.brier_score, color=BLUE, linewidth=2, marker=marker)
        lines += ax.plot(scores.times, scores.baseline_brier_score, marker=marker, **DASHED)
        ticks.as_numbers(ax.xaxis, ax.yaxis)
        ax.set(xlabel="Time", ylabel="Brier score", ylim=(0, None))
        layout.legend(ax, lines, ["Model", "One curve for all rows"])
    return ax


def draw_follow_up(rows: survival.Lifetimes, ax: Axes | None) -> Axes:
    """At each time, what has become of the rows."""
    times = np.linspace(0, rows.times.max(), _POINTS)
    places, weights = np.searchsorted(times, rows.times), rows.weights / rows.weights.sum()
    had_event, censored = (
        np.cumsum(np.bincount(places, weights * is_so, _POINTS))
        for is_so in (rows.events > 0, rows.events == 0)
    )
    parts = 1 - had_event - censored, censored, had_event
    with drawing(ax, grid=None) as ax:
        areas = ax.stackplot(times, *parts, colors=[BLUE, GREY, ORANGE], alpha=0.6, step="post")
        ax.axvline(rows.horizon, **DASHED | {"color": INK})
        layout.legend(ax, areas, ["Still observed", "Censored", "Had the event"])
        _label_axes(ax, "Rows")
        ax.set(xlim=(0, times[-1]), ylim=(0, 1))
    return ax
