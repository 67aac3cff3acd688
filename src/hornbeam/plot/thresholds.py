"""Draw how well a model of two classes finds the positive one, and what a threshold does."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.diagnostics import thresholds
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.two_classes import RankedRows, precision
from hornbeam.diagnostics.wording import threshold_text
from hornbeam.jit import Array
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import BLUE, DASHED, GREEN, INK, ORANGE, drawing

_MOST_POINTS = 400
_LIFT_FRACTIONS = np.linspace(0.01, 1, 199)
_DOT: Any = {"marker": "o", "linestyle": "", "markersize": 7, "clip_on": False, "zorder": 3}


def _thinned(across: Array, up: Array) -> Array:
    """The places of some points, evenly spaced along a curve, with both ends of each long step."""
    length = np.r_[0, np.cumsum(np.abs(np.diff(across)) + np.abs(np.diff(up)))]
    steps = np.searchsorted(length, np.linspace(0, length[-1], _MOST_POINTS))
    return np.unique(np.r_[steps, steps - 1, len(length) - 1].clip(0, len(length) - 1))


def _at_threshold(threshold: float) -> str:
    return f"At {threshold_text(threshold, 3)}"


@documented("ax = hb.plot.roc(classifier, X_test, y_test)")
def roc(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive_class: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the ROC curve of a model of two classes, with a dot at its threshold."""
    return draw_roc(judge(model, X, y, **options), positive_class, ax)


def draw_roc(judged: Judged, positive_class: Any, ax: Axes | None) -> Axes:
    ranked, label = thresholds.ranked_rows(judged, positive_class, "roc")
    alarms, found = (part / part[-1] for part in (ranked.false_positives, ranked.true_positives))
    kept, at = _thinned(alarms, found), ranked.places(thresholds.current_threshold(judged))
    with drawing(ax) as ax:
        chance = style.diagonal(ax)
        ax.fill_between(alarms[kept], alarms[kept], found[kept], color=BLUE, alpha=0.08, lw=0)
        (curve,) = ax.plot(alarms[kept], found[kept], color=BLUE, linewidth=2)
        (point,) = ax.plot(alarms[at], found[at], color=ORANGE, **_DOT)
        ticks.as_percentages(ax.xaxis, ax.yaxis)
        ax.set_xlabel("False positive rate")
        names = ["Any threshold", _at_threshold(thresholds.current_threshold(judged)), "Chance"]
        layout.legend(ax, [curve, point, chance], names)
        layout.y_title(ax, "Recall of “{}”", label)
    return ax


@documented("ax = hb.plot.precision_recall(classifier, X_test, y_test)")
def precision_recall(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive_class: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the precision-recall curve of a model of two classes, with a dot at its threshold."""
    return draw_precision_recall(judge(model, X, y, **options), positive_class, ax)


def draw_precision_recall(judged: Judged, positive_class: Any, ax: Axes | None) -> Axes:
    ranked, label = thresholds.ranked_rows(judged, positive_class, "precision_recall")
    return draw_ranked_rows(ranked, thresholds.current_threshold(judged), label, ax)


def draw_ranked_rows(ranked: RankedRows, threshold: float, label: str, ax: Axes | None) -> Axes:
    """Their precision-recall curve."""
    cells, now = ranked.cells(ranked.thresholds), ranked.cells(threshold)
    kept = _thinned(cells.recall(), precision(cells))
    recalls, precisions = np.r_[0, cells.recall()[kept]], precision(cells)[np.r_[0, kept]]
    with drawing(ax) as ax:
        # In steps, so that the area under the curve is the average precision.
        ax.fill_between(recalls, precisions, step="pre", color=BLUE, alpha=0.08, lw=0)
        keys = {"Any threshold": ax.step(recalls, precisions, where="pre", color=BLUE, lw=1.8)[0]}
        if np.isfinite(precision(now)):
            point = now.recall(), precision(now)
            (keys[_at_threshold(threshold)],) = ax.plot(*point, color=ORANGE, **_DOT)
        keys["Chance"] = ax.axhline(ranked.base_rate, **DASHED)
        ticks.as_percentages(ax.xaxis, ax.yaxis)
        ax.set_ylim(bottom=0)
        ax.set_ylabel("Precision")
        layout.legend(ax, list(keys.values()), list(keys))
        layout.x_title(ax, "Recall of “{}”", label)
    return ax


@documented("ax = hb.plot.lift(classifier, X_test, y_test)")
def lift(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive_class: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw how much commoner the positive class is among the rows that are ranked highest."""
    return draw_lift(judge(model, X, y, **options), positive_class, ax)


def draw_lift(judged: Judged, positive_class: Any, ax: Axes | None) -> Axes:
    result = thresholds.lift(judged, _LIFT_FRACTIONS, positive_class=positive_class)
    with drawing(ax) as ax:
        ax.fill_between(result.fraction, 1, result.lift, color=BLUE, alpha=0.08, lw=0)
        (curve,) = ax.plot(result.fraction, result.lift, color=BLUE, linewidth=2)
        chance = ax.axhline(1, **DASHED)
        ticks.as_percentages(ax.xaxis)
        ticks.as_numbers(ax.yaxis)
        ax.set_ylim(bottom=0)
        ax.set_xlabel("Rows taken, the likeliest first")
        layout.legend(ax, [curve, chance], ["Model", "Chance"])
        layout.y_title(ax, "Lift of “{}”", result.label)
    return ax


@documented("ax = hb.plot.threshold_curve(classifier, X_test, y_test, costs=(1, 20))")
def threshold_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    costs: Any = None,
    positive_class: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw precision, recall and F1 against the threshold or, given `costs`, the total cost."""
    return draw_threshold_curve(judge(model, X, y, **options), costs, positive_class, ax)


def draw_threshold_curve(judged: Judged, costs: Any, positive_class: Any, ax: Axes | None) -> Axes:
    ranked, label = thresholds.ranked_rows(judged, positive_class, "threshold_curve")
    options = {"costs": costs, "positive_class": positive_class}
    table = thresholds.threshold_table(judged, **options)
    current, best = table.threshold[table.is_current][0], table.threshold[table.is_best][0]
    ends = np.r_[ranked.thresholds[[0, -1]].clip(0, 1), current, best]
    points = np.r_[np.linspace(ends.min(), ends.max(), _MOST_POINTS), table.threshold]
    curve = thresholds.threshold_table(judged, points, **options)
    with drawing(ax) as ax:
        if curve.cost is None:
            lines = {"Precision": curve.precision, "Recall": curve.recall, "F1": curve.f1}
            ticks.as_percentages(ax.yaxis)
        else:
            lines = {"Cost": curve.cost}
            ticks.as_numbers(ax.yaxis)
        keys = {
            name: ax.plot(curve.threshold, values, color=colour, linewidth=1.8)[0]
            for (name, values), colour in zip(lines.items(), (BLUE, GREEN, INK), strict=False)
        }
        keys["Now"] = ax.axvline(current, **DASHED)
        height = (table.f1 if table.cost is None else table.cost)[table.is_best][0]
        (keys["Best"],) = ax.plot(best, height, color=ORANGE, **_DOT)
        if table.cost is not None:
            _show_useful_costs(ax, lines["Cost"], table.cost[table.is_current][0])
        ticks.as_numbers(ax.xaxis)
        layout.legend(ax, list(keys.values()), list(keys))
        layout.x_title(ax, "Threshold on the probability of “{}”", (judged.labels or [])[1])
        layout.y_title(ax, "For “{}”" if table.cost is None else "Total cost", label)
    return ax


def _show_useful_costs(ax: Axes, costs: Array, current: float) -> None:
    """Flagging every row may cost so much that the rest of the curve would look flat."""
    lowest, useful = costs.min(), max(min(costs[0], costs[-1]), current)
    if lowest < useful and (top := useful + 2 * (useful - lowest)) < costs.max():
        ax.set_ylim(lowest - 0.08 * (top - lowest), top)
