"""What happens as trees are added: losses, margins and variance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.diagnostics import curves, margin, variance
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import BAGGED, require_estimator
from hornbeam.diagnostics.metrics import title_of
from hornbeam.diagnostics.tree_count import as_losses
from hornbeam.diagnostics.wording import counted, number
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import BLUE, GREEN, GREY, ORANGE, drawing

_MOST_POINTS = 500
_LINES: dict[str, Any] = {
    "Held out": {"c": BLUE},
    "Out of bag": {"c": GREEN, "ls": "--"},
    "Training": {"c": GREY},
}


@documented("ax = hb.plot.learning_curve(classifier, X, y, X_test, y_test)")
def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the loss or `eval_metric` as trees are added.

    `options` go to `hb.diagnostics.learning_curve`.
    """
    options.setdefault("max_points", _MOST_POINTS)
    result = curves.learning_curve(model, X, y, X_val, y_val, **options)
    return draw_learning_curve(result, curves.is_bagging(model), ax)


def named_losses(result: curves.LearningCurve) -> dict[str, Any]:
    pairs = zip(_LINES, (result.validation, result.out_of_bag, result.training), strict=True)
    return {name: losses for name, losses in pairs if losses is not None}


def draw_learning_curve(result: curves.LearningCurve, is_bagging: bool, ax: Axes | None) -> Axes:
    with drawing(ax) as ax:
        marker = "o" if len(result.n_trees) < 10 else None
        lines = {}
        for name, losses in named_losses(result).items():
            (lines[name],) = ax.plot(result.n_trees, losses, lw=2, marker=marker, **_LINES[name])
        if result.validation is not None and not is_bagging:
            best = int(np.argmin(as_losses(result.validation, result.is_higher_better)))
            point = result.n_trees[best], result.validation[best]
            name = "Highest" if result.is_higher_better else "Lowest"
            (lines[name],) = ax.plot(*point, "o", color=ORANGE, markersize=6)
        ticks.as_numbers(ax.xaxis, whole=True)
        (ticks.as_percentages if result.metric == "error" else ticks.as_numbers)(ax.yaxis)
        ax.set_xlabel("Trees" if is_bagging else "Rounds")
        layout.legend(ax, list(lines.values()), list(lines))
        layout.y_title(ax, "{}", title_of(result.metric))
    return ax


@documented("ax = hb.plot.out_of_bag_curve(classifier, X, y)")
def out_of_bag_curve(
    model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw a forest's out-of-bag loss as trees are added, given its training rows.

    Without them, it draws the accuracy or R² that a fit with `oob_score=True` has kept.
    `options` go to `hb.diagnostics.learning_curve`.
    """
    require_estimator(model)
    if not isinstance(model, BAGGED):
        raise ValueError(f"out_of_bag_curve takes forests and bagging, not {type(model).__name__}.")
    is_classifier = hasattr(model, "classes_")
    if X is None:
        if not hasattr(model, "oob_curve_"):
            raise ValueError("Pass the training rows X and y, or fit with oob_score=True.")
        values, title = model.oob_curve_, "Accuracy" if is_classifier else "R²"
        counts, are_fractions = np.arange(1, len(values) + 1), is_classifier
    else:
        result = curves.learning_curve(model, X, y, **options)
        if result.out_of_bag is None:
            raise ValueError(
                "No member left out any of these rows. Pass the table that the model was fitted "
                "on, and fit with bootstrap=True or max_samples."
            )
        counts, values, title = result.n_trees, result.out_of_bag, title_of(result.metric)
        are_fractions = result.metric == "error"
    with drawing(ax) as ax:
        ax.plot(counts, values, color=GREEN, linewidth=2)
        ticks.as_numbers(ax.xaxis, whole=True)
        (ticks.as_percentages if are_fractions else ticks.as_numbers)(ax.yaxis)
        ax.set(xlabel="Trees", ylabel=f"{title}, out of bag")
    return ax


@documented("ax = hb.plot.margins(classifier, X, y)")
def margins(
    model: Any, X: Any, y: Any, rounds: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the cumulative distribution of the margins. A row with a negative margin is wrong."""
    if rounds is None and not curves.why_no_curve(model):
        rounds = np.geomspace(1, curves.count_rounds(model), 5)[1:].round().astype(int).tolist()
    result = margin.margins(model, X, y, rounds)
    n_rows = result.margins.shape[1]
    places = np.linspace(0, n_rows - 1, min(n_rows, _MOST_POINTS)).round().astype(np.intp)
    fractions = (places + 1) / n_rows
    shades = style.SHADES(np.linspace(1, 0.4, len(result.rounds))[::-1])
    with drawing(ax) as ax:
        ax.axvline(0, color=GREY, linewidth=1)
        lines = []
        for values, shade in zip(result.margins, shades, strict=True):
            steps = [-1, *np.sort(values)[places], 1]
            lines += ax.step(steps, [0, *fractions, 1], where="post", color=shade, linewidth=1.8)
        ticks.as_numbers(ax.xaxis)
        ticks.as_percentages(ax.yaxis)
        ax.set(xlabel="Margin", ylabel="Rows at or under it")
        noun = "tree" if curves.is_bagging(model) else "round"
        layout.legend(ax, lines, [counted(count, noun) for count in result.rounds.tolist()])
    return ax


@documented("ax = hb.plot.variance_curve(regressor, X, y, n_refits=4)")
def variance_curve(
    estimator: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the variance of a mean of B trees, as measured and by ρσ² + (1 − ρ)σ²/B.

    Parameters
    ----------
    estimator, X, **options
        As in `hb.diagnostics.variance_curve`. Pass its result as `estimator` to avoid refitting.
    """
    result = estimator
    if not isinstance(result, variance.VarianceCurve):
        result = variance.variance_curve(estimator, X, y, **options)
    floor = result.correlation * result.tree_variance
    with drawing(ax) as ax:
        (seen,) = ax.plot(result.n_trees, result.observed, "o", color=ORANGE, markersize=3.5)
        (formula,) = ax.plot(result.n_trees, result.predicted, color=BLUE, linewidth=1.8)
        limit = ax.axhline(floor, color=GREY, linewidth=1, linestyle=(0, (4, 3)))
        figures = f"σ² = {number(result.tree_variance)}\nρ = {number(result.correlation, digits=2)}"
        ax.text(0.97, 0.95, figures, ha="right", va="top", transform=ax.transAxes)
        ticks.as_numbers(ax.xaxis, whole=True)
        ticks.as_numbers(ax.yaxis)
        ax.set_ylim(bottom=0)
        ax.set(xlabel="Trees", ylabel="Variance of the prediction")
        layout.legend(ax, [seen, formula, limit], ["Observed", "Formula", "Floor, ρσ²"])
    return ax
