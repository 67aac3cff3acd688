"""How answers differ from the truth. These take rows that the model was not fitted on."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hornbeam.diagnostics import mistakes, promises, segments
from hornbeam.diagnostics.judged import Judged, judge
from hornbeam.diagnostics.wording import alike, percent
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text, ticks
from hornbeam.plot.confusion_matrix import draw_confusion
from hornbeam.plot.style import BLUE, GREY, ORANGE, drawing

MOST_POINTS = 3_000
_MOST_ROC_POINTS, _MOSTLY = 400, 0.7


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """How often what is given a probability comes about, with 95% ranges."""
    return draw_calibration(mistakes.calibration(judge(model, X, y, **options)), ax)


def draw_calibration(result: mistakes.Calibration, ax: Axes | None) -> Axes:
    with drawing(ax) as ax:
        _draw_promises(ax, result)
        if result.label is None:
            ax.set(xlabel="Probability of the predicted class", ylabel="Share that were right")
        else:
            layout.x_title(ax, "Predicted probability of “{}”", result.label)
            ax.set_ylabel("How often it is")
    return ax


def _draw_promises(ax: Axes, result: Any) -> None:
    low = min(result.promised.min(), result.low.min())
    high = max(result.promised.max(), result.high.max())
    ideal = style.diagonal(ax, 0 if low < 0.2 * high else low, 1 if high > 0.8 else high)
    ax.vlines(result.promised, result.low, result.high, color=BLUE, alpha=0.45, linewidth=2)
    (seen,) = ax.plot(result.promised, result.observed, "o-", color=BLUE, linewidth=1.6, ms=5)
    ticks.as_shares(ax.xaxis, ax.yaxis)
    layout.legend(ax, [seen, ideal], ["Seen", "As promised"])


def coverage(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """How often intervals or sets hold the truth, beside what they promise."""
    return draw_coverage(promises.coverage(judge(model, X, y, **options)), ax)


def draw_coverage(
    result: promises.Coverage, ax: Axes | None, seen: str = "Share that held the truth"
) -> Axes:
    with drawing(ax) as ax:
        _draw_promises(ax, result)
        ax.set(xlabel="Promised", ylabel=seen)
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
        ticks.as_amounts(ax.yaxis)
        ax.set(xticks=[], xlabel=f"{len(order)} rows, from low predictions to high")
        layout.legend(ax, [spans, inside, outside], ["Interval", "Actual", "Missed"])
    return ax


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """What each class is taken for, shaded by its share. Of many classes, the commonest."""
    return draw_confusion(mistakes.confusion(judge(model, X, y, **options)), ax)


def draw_recall(result: mistakes.Confusion, top: int, ax: Axes | None) -> Axes:
    """The classes that are found least often."""
    recall = result.recall
    order = np.argsort(recall, kind="stable")[: min(top, np.count_nonzero(result.totals))]
    with drawing(ax, grid=None) as ax:
        labeller = layout.names_labeller([result.labels[at] for at in order])
        style.bars(ax, labeller, recall[order], percent, "Share of the class that is found")
    return ax


def roc(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """For two classes: how much of the second is found against false alarms, by threshold."""
    return draw_roc(judge(model, X, y, **options), ax)


def draw_roc(judged: Judged, ax: Axes | None, focus: int = 1) -> Axes:
    from sklearn.metrics import roc_curve

    labels, is_sought = mistakes.class_labels(judged, "roc"), judged.y == focus
    if judged.predicted.shape[1] != 2 or is_sought.all() or not is_sought.any():
        raise ValueError("roc takes a model of two classes, and rows of both.")
    alarms, found, _ = roc_curve(
        is_sought, judged.predicted[:, focus], sample_weight=judged.weights
    )
    steps = np.searchsorted(alarms + found, np.linspace(0, 2, _MOST_ROC_POINTS))
    kept = np.unique(np.minimum(np.append(steps, steps - 1).clip(0), len(found) - 1))
    with drawing(ax) as ax:
        chance = style.diagonal(ax)
        ax.fill_between(alarms[kept], alarms[kept], found[kept], color=BLUE, alpha=0.08, lw=0)
        (curve,) = ax.plot(alarms[kept], found[kept], color=BLUE, linewidth=2)
        own = (judged.mean(judged.answers == focus, among) for among in (~is_sought, is_sought))
        (point,) = ax.plot(*own, "o", color=ORANGE, markersize=7)
        ticks.as_shares(ax.xaxis, ax.yaxis)
        ax.set_xlabel("False alarms among the rest")
        layout.legend(ax, [curve, point, chance], ["Any threshold", "At 50%", "Chance"])
        layout.y_title(ax, "“{}” found", labels[focus])
    return ax


def actual_and_predicted(
    model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """A regressor's answers against the truth. A large table's dots are a sample."""
    return draw_actual(judge(model, X, y, **options), ax)


def shows_rows(judged: Judged) -> bool:
    """Where most outcomes are 0, as with rare claims, dots would be stripes that hide the means."""
    return bool(np.mean(judged.y == 0) < _MOSTLY)


def draw_actual(judged: Judged, ax: Axes | None) -> Axes:
    bands, few = mistakes.residuals(judged), judged.sample(MOST_POINTS)
    with drawing(ax) as ax:
        along = few.answers if shows_rows(judged) else bands.predicted
        keys = {"Exact": style.diagonal(ax, along.min(), along.max())}
        keys |= _draw_means(ax, judged, few.y, bands, bands.predicted + bands.mean)
        ax.set(xlabel="Predicted", ylabel="Actual")
        layout.legend(ax, list(keys.values()), list(keys))
    return ax


def _draw_means(
    ax: Axes, judged: Judged, heights: Array, bands: mistakes.Residuals, means: Array
) -> dict[str, Any]:
    """`heights` are for the dots. Returns what the legend needs."""
    ticks.as_amounts(ax.xaxis, ax.yaxis)
    keys = {"Mean": ax.plot(bands.predicted, means, "o-", color=ORANGE, markersize=4)[0]}
    if shows_rows(judged):
        style.cloud(ax, judged.sample(MOST_POINTS).answers, heights)
        return keys | {"A row": Line2D([], [], marker="o", ls="", color=BLUE, alpha=0.5, ms=4)}
    low, high = means - bands.doubt, means + bands.doubt
    return keys | {"95% range": ax.vlines(bands.predicted, low, high, ORANGE, alpha=0.4, lw=2)}


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Actual less predicted, with its mean, its middle 80% and the mean absolute error.

    A large table's dots are a sample.
    """
    judged = judge(model, X, y, **options)
    return draw_residuals(judged, mistakes.residuals(judged), ax)


def draw_residuals(judged: Judged, bands: mistakes.Residuals, ax: Axes | None) -> Axes:
    few = judged.sample(MOST_POINTS)
    with drawing(ax) as ax:
        ax.axhline(0, color=GREY, linewidth=1)
        keys = _draw_means(ax, judged, few.y - few.answers, bands, bands.mean)
        if shows_rows(judged):
            sizes, dashes = np.column_stack([-bands.size, bands.size]), (0, (3, 2))
            lines = ax.plot(bands.predicted, sizes, color=style.INK, lw=1.3, ls=dashes)
            band: Any = {"color": ORANGE, "alpha": 0.16, "linewidth": 0, "zorder": 0.9}
            keys["Middle 80%"] = ax.fill_between(bands.predicted, bands.low, bands.high, **band)
            keys["± mean absolute error"] = lines[0]
        ax.set(xlabel="Predicted", ylabel="Actual − predicted")
        layout.legend(ax, list(keys.values()), list(keys))
    return ax


def weak_spots(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The groups of rows with surely more error than others, beside all rows."""
    judged = judge(model, X, y, **options)
    return draw_weak_spots(judged, segments.weak_spots(judged), ax)


def draw_weak_spots(judged: Judged, spots: segments.WeakSpots, ax: Axes | None) -> Axes:
    conditions = [condition.partition(" ") for condition in spots.condition]
    relations, values = ([parts[at] for parts in conditions] for at in (0, 2))

    def labeller(width: float, most_lines: int) -> list[str]:
        names = spots.column.tolist()
        return [*text.wrap_conditions(names, relations, values, width, most_lines), "All rows"]

    errors, colours = [*spots.error, spots.overall], [ORANGE] * len(spots.error) + [GREY]
    show = percent if judged.labels else alike(errors)
    with drawing(ax, grid=None) as ax:
        style.bars(ax, labeller, errors, show, judged.error_name.capitalize(), colours)
    return ax


def draw_grades(names: list[str], grades: list[float], ax: Axes | None) -> Axes:
    with drawing(ax, grid=None) as ax:
        style.bars(ax, layout.names_labeller(names), grades, alike(grades), "Mean grade")
    return ax


def draw_queries(values: Array, title: str, ax: Axes | None) -> Axes:
    with drawing(ax, grid="y") as ax:
        ax.hist(values, np.linspace(0, 1, 21).tolist(), color=BLUE, edgecolor="white")
        ticks.as_amounts(ax.xaxis)
        ticks.as_amounts(ax.yaxis, whole=True)
        ax.set(xlabel=title, ylabel="Queries")
    return ax
