"""How answers differ from the truth. These take rows that the model was not fitted on."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from hornbeam.diagnostics import mistakes, promises, segments
from hornbeam.diagnostics.judged import Judged, judge
from hornbeam.diagnostics.wording import alike, number, percent
from hornbeam.jit import Array
from hornbeam.plot import style
from hornbeam.plot.style import BLUE, GREY, ORANGE, drawing, literal

MOST_POINTS = 3_000
_MOST_CLASSES, _MOST_NUMBERED, _MOST_ROC_POINTS, _MOSTLY = 26, 10, 400, 0.7


def calibration(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """How often what is given a probability comes about, with 95% ranges."""
    return draw_calibration(mistakes.calibration(judge(model, X, y, **options)), ax)


def draw_calibration(result: mistakes.Calibration, ax: Axes | None) -> Axes:
    with drawing(ax) as ax:
        _draw_promises(ax, result)
        if result.label is None:
            ax.set(xlabel="Probability of the predicted class", ylabel="Share that were right")
        else:
            label = literal(result.label, 14)
            ax.set(xlabel=f"Predicted probability of “{label}”", ylabel="How often it is")
    return ax


def _draw_promises(ax: Axes, result: Any) -> None:
    low = min(result.promised.min(), result.low.min())
    high = max(result.promised.max(), result.high.max())
    ideal = style.diagonal(ax, 0 if low < 0.2 * high else low, 1 if high > 0.8 else high)
    ax.vlines(result.promised, result.low, result.high, color=BLUE, alpha=0.45, linewidth=2)
    (seen,) = ax.plot(result.promised, result.observed, "o-", color=BLUE, linewidth=1.6, ms=5)
    style.as_shares(ax.xaxis, ax.yaxis)
    style.legend(ax, [seen, ideal], ["Seen", "As promised"])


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
        style.as_amounts(ax.yaxis)
        ax.set(xticks=[], xlabel=f"{len(order)} rows, from low predictions to high")
        style.legend(ax, [spans, inside, outside], ["Interval", "Actual", "Missed"])
    return ax


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """What each class is taken for, shaded by its share. Of many classes, the commonest."""
    return draw_confusion(mistakes.confusion(judge(model, X, y, **options)), ax)


def draw_confusion(result: mistakes.Confusion, ax: Axes | None, most: int = _MOST_CLASSES) -> Axes:
    totals = result.totals
    occurs = np.flatnonzero(totals + np.bincount(result.predicted, minlength=len(totals)))
    shown = np.sort(occurs[np.argsort(-totals[occurs], kind="stable")][:most])
    if len(shown) < len(occurs):
        shown = np.delete(shown, totals[shown].argmin())
    labels = [result.labels[at] for at in shown] + ["(others)"] * (len(shown) < len(occurs))
    places = np.full(len(totals), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)))
    np.add.at(counts, (places[result.actual], places[result.predicted]), result.count)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    size, edges = len(labels), np.arange(len(labels) + 1) - 0.5
    with drawing(ax, grid=None) as ax:
        # The root lets a small share of mistakes show beside a large one of right answers.
        hues = np.where(np.eye(size, dtype=bool)[..., None], to_rgb(BLUE), to_rgb(ORANGE))
        tints = 1 - (0.02 + 0.56 * np.sqrt(shares))[..., None] * (1 - hues)
        ax.pcolormesh(edges, edges, tints, edgecolor="white", linewidth=1)
        for (row, column), share in np.ndenumerate(shares if size <= _MOST_NUMBERED else []):
            text = number(float(counts[row, column]))
            if share or size <= 4:
                ax.text(
                    column,
                    row,
                    f"{text}\n{percent(share, 0)}" if size <= 4 else text,
                    ha="center",
                    va="center",
                    color=style.INK,
                    fontsize="medium" if size <= 4 else "small" if size <= 6 else "x-small",
                )
        names = [literal(label, 14) for label in labels]
        is_crowded = size * (max(map(len, names)) + 1) > 40 and max(map(len, names)) > 1
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(size), names, **(slant if is_crowded else {}))
        ax.set_yticks(range(size), names)
        if size > _MOST_NUMBERED + 2:
            ax.tick_params(labelsize="x-small")
        ax.set(xlabel="Predicted", ylabel="Actual", ylim=(size - 0.5, -0.5))
        ax.spines[:].set_visible(False)
    return ax


def draw_recall(result: mistakes.Confusion, top: int, ax: Axes | None) -> Axes:
    """The classes that are found least often."""
    recall = result.recall
    order = np.argsort(recall, kind="stable")[: min(top, np.count_nonzero(result.totals))]
    with drawing(ax, grid=None) as ax:
        style.bars(ax, [result.labels[at] for at in order], recall[order], percent)
        ax.set_xlabel("Share of the class that is found")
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
        style.as_shares(ax.xaxis, ax.yaxis)
        ax.set(xlabel="False alarms among the rest", ylabel=f"“{literal(labels[focus], 14)}” found")
        style.legend(ax, [curve, point, chance], ["Any threshold", "At 50%", "Chance"])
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
        style.legend(ax, list(keys.values()), list(keys))
    return ax


def _draw_means(
    ax: Axes, judged: Judged, heights: Array, bands: mistakes.Residuals, means: Array
) -> dict[str, Any]:
    """`heights` are for the dots. Returns what the legend needs."""
    style.as_amounts(ax.xaxis, ax.yaxis)
    keys = {"Mean": ax.plot(bands.predicted, means, "o-", color=ORANGE, markersize=4)[0]}
    if shows_rows(judged):
        style.cloud(ax, judged.sample(MOST_POINTS).answers, heights)
        return keys | {"A row": Line2D([], [], marker="o", ls="", color=BLUE, alpha=0.5, ms=4)}
    low, high = means - bands.doubt, means + bands.doubt
    return keys | {"95% range": ax.vlines(bands.predicted, low, high, ORANGE, alpha=0.4, lw=2)}


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Actual less predicted, with its mean and middle 80%. A large table's dots are a sample."""
    judged = judge(model, X, y, **options)
    return draw_residuals(judged, mistakes.residuals(judged), ax)


def draw_residuals(judged: Judged, bands: mistakes.Residuals, ax: Axes | None) -> Axes:
    few = judged.sample(MOST_POINTS)
    with drawing(ax) as ax:
        ax.axhline(0, color=GREY, linewidth=1)
        keys = _draw_means(ax, judged, few.y - few.answers, bands, bands.mean)
        if shows_rows(judged):
            ends, dashes = np.column_stack([bands.low, bands.high]), (0, (3, 2))
            keys["Middle 80%"] = ax.plot(bands.predicted, ends, color=ORANGE, lw=1.3, ls=dashes)[0]
        ax.set(xlabel="Predicted", ylabel="Actual − predicted")
        style.legend(ax, list(keys.values()), list(keys))
    return ax


def weak_spots(model: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The groups of rows with surely more error than others, beside all rows."""
    judged = judge(model, X, y, **options)
    return draw_weak_spots(judged, segments.weak_spots(judged), ax)


def draw_weak_spots(judged: Judged, spots: segments.WeakSpots, ax: Axes | None) -> Axes:
    with drawing(ax, grid=None) as ax:
        errors, colours = [*spots.error, spots.overall], [ORANGE] * len(spots.error) + [GREY]
        style.bars(
            ax, [""] * len(errors), errors, percent if judged.labels else alike(errors), colours
        )
        pairs = zip(spots.column, spots.condition, strict=True)
        names = [f"{literal(name, 22)}\n{literal(own, 24)}" for name, own in pairs]
        ax.set_yticks(range(len(errors)), [*names, "All rows"], fontsize="small")
        ax.set_xlabel(judged.error_name.capitalize())
    return ax


def draw_grades(names: list[str], grades: list[float], ax: Axes | None) -> Axes:
    with drawing(ax, grid=None) as ax:
        style.bars(ax, names, grades, alike(grades))
        ax.set_xlabel("Mean grade")
    return ax


def draw_queries(values: Array, title: str, ax: Axes | None) -> Axes:
    with drawing(ax, grid="y") as ax:
        ax.hist(values, np.linspace(0, 1, 21).tolist(), color=BLUE, edgecolor="white")
        style.as_amounts(ax.xaxis)
        style.as_amounts(ax.yaxis, whole=True)
        ax.set(xlabel=title, ylabel="Queries")
    return ax
