"""What happens as trees are added: losses, margins and variance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.diagnostics import curves, margin, variance
from hornbeam.diagnostics.inputs import require_estimator
from hornbeam.diagnostics.measures import TITLES
from hornbeam.diagnostics.wording import counted, number
from hornbeam.plot import layout, style, ticks
from hornbeam.plot.style import BLUE, GREEN, GREY, ORANGE, drawing

_MOST_POINTS = 500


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
    """The loss as trees are added: on the training rows `X`, out of bag, and on `X_val`.

    The options are those of `hornbeam.diagnostics.learning_curve`.
    """
    options.setdefault("max_points", _MOST_POINTS)
    result = curves.learning_curve(model, X, y, X_val, y_val, **options)
    return draw_learning_curve(result, curves.is_bag(model), ax)


def draw_learning_curve(result: curves.LearningCurve, is_bag: bool, ax: Axes | None) -> Axes:
    kinds = (
        ("Held out", result.validation, BLUE, "-"),
        ("Out of bag", result.out_of_bag, GREEN, (0, (4, 1.5))),
        ("Training", result.training, GREY, "-"),
    )
    with drawing(ax) as ax:
        marker = "o" if len(result.n_trees) < 10 else None
        lines = {
            name: ax.plot(result.n_trees, losses, color=colour, lw=2, ls=dashes, marker=marker)[0]
            for name, losses, colour, dashes in kinds
            if losses is not None
        }
        if result.validation is not None and not is_bag:
            best = int(np.argmin(result.validation))
            lowest = result.n_trees[best], result.validation[best]
            (lines["Lowest"],) = ax.plot(*lowest, "o", color=ORANGE, markersize=6)
        ticks.as_amounts(ax.xaxis, whole=True)
        (ticks.as_shares if result.metric == "error" else ticks.as_amounts)(ax.yaxis)
        ax.set(xlabel="Trees" if is_bag else "Rounds", ylabel=TITLES[result.metric])
        layout.legend(ax, list(lines.values()), list(lines))
    return ax


def out_of_bag_curve(
    model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """A bag's out-of-bag loss as trees are added, given its training rows.

    Without them it is the accuracy or R² kept by a fit with `oob_score=True`.
    """
    require_estimator(model)
    if not curves.is_bag(model) or not hasattr(model, "out_of_bag_members"):
        raise ValueError(
            f"out_of_bag_curve takes Hornbeam's forests and bagging, not {type(model).__name__}."
        )
    is_classifier = hasattr(model, "classes_")
    if X is None:
        if not hasattr(model, "oob_curve_"):
            raise ValueError("Pass the training rows X and y, or fit with oob_score=True.")
        values, title = model.oob_curve_, "Accuracy" if is_classifier else "R²"
        counts, are_shares = np.arange(1, len(values) + 1), is_classifier
    else:
        result = curves.learning_curve(model, X, y, **options)
        if result.out_of_bag is None:
            raise ValueError(
                "No member left out any of these rows. Pass the table that the model was fitted "
                "on, and fit with bootstrap=True or max_samples."
            )
        counts, values, title = result.n_trees, result.out_of_bag, TITLES[result.metric]
        are_shares = result.metric == "error"
    with drawing(ax) as ax:
        ax.plot(counts, values, color=GREEN, linewidth=2)
        ticks.as_amounts(ax.xaxis, whole=True)
        (ticks.as_shares if are_shares else ticks.as_amounts)(ax.yaxis)
        ax.set(xlabel="Trees", ylabel=f"{title}, out of bag")
    return ax


def margins(
    model: Any, X: Any, y: Any, rounds: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of rows at or under each margin after so many `rounds`. Under 0, a row is wrong."""
    if rounds is None and not curves.why_no_curve(model):
        rounds = np.geomspace(1, curves.count_rounds(model), 5)[1:].round().astype(int).tolist()
    result = margin.margins(model, X, y, rounds)
    n_rows = result.margins.shape[1]
    places = np.linspace(0, n_rows - 1, min(n_rows, _MOST_POINTS)).round().astype(np.intp)
    shares = (places + 1) / n_rows
    shades = style.SHADES(np.linspace(1, 0.4, len(result.rounds))[::-1])
    with drawing(ax) as ax:
        ax.axvline(0, color=GREY, linewidth=1)
        lines = []
        for own, shade in zip(result.margins, shades, strict=True):
            steps = [-1, *np.sort(own)[places], 1]
            lines += ax.step(steps, [0, *shares, 1], where="post", color=shade, linewidth=1.8)
        ticks.as_amounts(ax.xaxis)
        ticks.as_shares(ax.yaxis)
        ax.set(xlabel="Margin", ylabel="Share of rows at or under it")
        noun = "tree" if curves.is_bag(model) else "round"
        layout.legend(ax, lines, [counted(count, noun) for count in result.rounds.tolist()])
    return ax


def variance_curve(
    estimator: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """The variance of a mean of B trees, seen and by ρσ² + (1 − ρ)σ²/B.

    It takes the arguments of `hornbeam.diagnostics.variance_curve`, which refits, or its result.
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
        ticks.as_amounts(ax.xaxis, whole=True)
        ticks.as_amounts(ax.yaxis)
        ax.set_ylim(bottom=0)
        ax.set(xlabel="Trees", ylabel="Variance of the prediction")
        layout.legend(ax, [seen, formula, limit], ["Seen", "Formula", "Floor, ρσ²"])
    return ax
