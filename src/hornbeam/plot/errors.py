"""Draw how predictions differ from the true targets of held-out rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hornbeam.diagnostics import errors, intervals, segments
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.thresholds import find_positive
from hornbeam.diagnostics.wording import alike, percent
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text, ticks
from hornbeam.plot.confusion_matrix import draw_confusion
from hornbeam.plot.style import BLUE, GREY, ORANGE, drawing

MOST_POINTS = 3_000
_MOSTLY = 0.7


@documented("ax = hb.plot.calibration(classifier, X_test, y_test)")
def calibration(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive_class: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw observed frequencies against predicted probabilities, with 95% confidence intervals."""
    judged = judge(model, X, y, **options)
    result = errors.calibration(judged, focus=find_positive(judged, positive_class))
    return draw_calibration(result, ax)


def draw_calibration(result: errors.Calibration, ax: Axes | None) -> Axes:
    with drawing(ax) as ax:
        _draw_reliability(ax, result)
        if result.label is None:
            layout.x_title(ax, "Probability of the predicted class")
        else:
            layout.x_title(ax, "Probability of “{}”", result.label)
        ax.set_ylabel("Observed frequency")
    return ax


def _draw_reliability(ax: Axes, result: Any) -> None:
    low = min(result.promised.min(), result.low.min())
    high = max(result.promised.max(), result.high.max())
    ideal = style.diagonal(ax, 0 if low < 0.2 * high else low, 1 if high > 0.8 else high)
    ax.vlines(result.promised, result.low, result.high, color=BLUE, alpha=0.45, linewidth=2)
    (seen,) = ax.plot(result.promised, result.observed, "o-", color=BLUE, linewidth=1.6, ms=5)
    ticks.as_percentages(ax.xaxis, ax.yaxis)
    layout.legend(ax, [seen, ideal], ["Observed", "Ideal"])


@documented("ax = hb.plot.coverage(regressor, X_test, y_test)")
def coverage(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw how often prediction intervals or sets hold the true target, by confidence level."""
    return draw_coverage(intervals.coverage(judge(model, X, y, **options)), ax)


def draw_coverage(result: intervals.Coverage, ax: Axes | None, of_quantiles: bool = False) -> Axes:
    with drawing(ax) as ax:
        _draw_reliability(ax, result)
        layout.x_title(ax, "Quantile" if of_quantiles else "Confidence level")
        ax.set_ylabel("Rows under the quantile" if of_quantiles else "Observed coverage")
    return ax


def draw_intervals(judged: Judged, bounds: Array, is_held: Array, ax: Axes | None) -> Axes:
    """Some rows in the order of their intervals' middles."""
    order = np.argsort(bounds.sum(axis=1), kind="stable")
    order = order[np.unique(np.linspace(0, len(order) - 1, 70).astype(np.intp))]
    places, held, y = np.arange(len(order)), is_held[order], judged.y[order]
    with drawing(ax, grid="y") as ax:
        spans = ax.vlines(places, *bounds[order].T, color=BLUE, alpha=0.3, linewidth=2.6)
        (inside,) = ax.plot(places[held], y[held], "o", color=BLUE, markersize=2.8)
        (outside,) = ax.plot(places[~held], y[~held], "x", color=ORANGE, ms=5, mew=1.5)
        ticks.as_numbers(ax.yaxis)
        ax.set(xticks=[], xlabel=f"{len(order)} rows, from low predictions to high")
        layout.legend(ax, [spans, inside, outside], ["Interval", "Actual", "Missed"])
    return ax


@documented("ax = hb.plot.confusion(classifier, X_test, y_test)")
def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the confusion matrix. Of many classes, the commonest are shown."""
    return draw_confusion(errors.confusion(judge(model, X, y, **options)), ax)


@documented("ax = hb.plot.actual_and_predicted(regressor, X_test, y_test)")
def actual_and_predicted(
    model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw a regressor's true targets against its predictions. A large table is sampled."""
    return draw_actual(judge(model, X, y, **options), ax)


def shows_rows(judged: Judged) -> bool:
    """Where most outcomes are 0, as with rare claims, dots would be stripes that hide the means."""
    return bool(np.mean(judged.y == 0) < _MOSTLY)


def draw_actual(judged: Judged, ax: Axes | None) -> Axes:
    bins, few = errors.residuals(judged), judged.sample(MOST_POINTS)
    with drawing(ax) as ax:
        along = few.answers if shows_rows(judged) else bins.predicted
        keys = {"Exact": style.diagonal(ax, along.min(), along.max())}
        keys |= _draw_means(ax, judged, few.y, bins, bins.predicted + bins.mean)
        ax.set(xlabel="Predicted", ylabel="Actual")
        layout.legend(ax, list(keys.values()), list(keys))
    return ax


def _draw_means(
    ax: Axes, judged: Judged, heights: Array, bins: errors.Residuals, means: Array
) -> dict[str, Any]:
    """`heights` are for the dots. Returns what the legend needs."""
    ticks.as_numbers(ax.xaxis, ax.yaxis)
    keys = {"Mean": ax.plot(bins.predicted, means, "o-", color=ORANGE, markersize=4)[0]}
    if shows_rows(judged):
        style.cloud(ax, judged.sample(MOST_POINTS).answers, heights)
        return keys | {"A row": Line2D([], [], marker="o", ls="", color=BLUE, alpha=0.5, ms=4)}
    low, high = means - bins.doubt, means + bins.doubt
    return keys | {"95% range": ax.vlines(bins.predicted, low, high, ORANGE, alpha=0.4, lw=2)}


@documented("ax = hb.plot.residuals(regressor, X_test, y_test)")
def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw residuals against predictions. If 70% of the targets are 0, only means are drawn."""
    judged = judge(model, X, y, **options)
    return draw_residuals(judged, errors.residuals(judged), ax)


def draw_residuals(judged: Judged, bins: errors.Residuals, ax: Axes | None) -> Axes:
    few = judged.sample(MOST_POINTS)
    with drawing(ax) as ax:
        ax.axhline(0, color=GREY, linewidth=1)
        keys = _draw_means(ax, judged, few.y - few.answers, bins, bins.mean)
        if shows_rows(judged):
            sizes, dashes = np.column_stack([-bins.size, bins.size]), (0, (3, 2))
            lines = ax.plot(bins.predicted, sizes, color=style.INK, lw=1.3, ls=dashes)
            band: Any = {"color": ORANGE, "alpha": 0.16, "linewidth": 0, "zorder": 0.9}
            keys["Middle 80%"] = ax.fill_between(bins.predicted, bins.low, bins.high, **band)
            keys["± mean absolute error"] = lines[0]
        ax.set(xlabel="Predicted", ylabel="Actual − predicted")
        layout.legend(ax, list(keys.values()), list(keys))
    return ax


@documented("ax = hb.plot.weak_spots(classifier, X_test, y_test)")
def weak_spots(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the error of the groups of rows that are clearly harder, beside that of all rows."""
    judged = judge(model, X, y, **options)
    return draw_weak_spots(judged, segments.weak_spots(judged), ax)


def draw_weak_spots(judged: Judged, spots: segments.WeakSpots, ax: Axes | None) -> Axes:
    pairs = zip(spots.column, spots.condition, strict=True)
    conditions = [(name, *condition.partition(" ")[::2]) for name, condition in pairs]

    def labeller(width: float, most_lines: int) -> list[str]:
        return [*text.wrap_conditions(conditions, width, most_lines), "All rows"]

    sizes, colours = [*spots.error, spots.overall], [ORANGE] * len(spots.error) + [GREY]
    show = percent if judged.labels else alike(sizes)
    return style.bars(labeller, sizes, show, judged.error_name.capitalize(), ax, colours)


def draw_queries(values: Array, title: str, ax: Axes | None) -> Axes:
    with drawing(ax, grid="y") as ax:
        ax.hist(values, np.linspace(0, 1, 21).tolist(), color=BLUE, edgecolor="white")
        ticks.as_numbers(ax.xaxis)
        ticks.as_numbers(ax.yaxis, whole=True)
        ax.set(xlabel=title, ylabel="Queries")
    return ax
