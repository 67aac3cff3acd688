"""What drives its predictions? Importance, SHAP values, and the shape of the leading effects."""

from __future__ import annotations

from datetime import UTC
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels, Times
from hornbeam.diagnostics import cycles
from hornbeam.diagnostics.dependence import partial_dependence
from hornbeam.diagnostics.inputs import drawable, response_name
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.shap_values import Contributions, why_no_shap
from hornbeam.diagnostics.statistics import commonest
from hornbeam.diagnostics.wording import (
    counted,
    duration,
    in_sentence,
    joined,
    listed,
    number,
    percent,
    quoted,
)
from hornbeam.estimators.additive import Additive
from hornbeam.estimators.tree import DecisionTree
from hornbeam.jit import Array
from hornbeam.plot import importances, style, trees
from hornbeam.plot.dependence import draw_dependence, moving_outputs
from hornbeam.reporting.blocks import Chart, Listing, Section, chart
from hornbeam.reporting.budget import Budget, affordable
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.sections import words
from hornbeam.reporting.table_evidence import Drivers, TableEvidence

_QUESTION = "What drives its predictions?"
_CAUTION = "These say what the model relies on, not what causes the outcome."
_MOST_BARS, _MOST_CURVES, _POINTS, _CATEGORIES, _SECONDS_PER_CURVE = 10, 4, 32, 10, 0.2
_MOST_TRIED, _FEWEST_ROWS = 500, 50
_CLEAR_TREND, _ARRIVED, _TURN, _DEPTH = 0.5, 0.03, 0.15, 3
_ROWS_PER_BIN, _MOST_BINS, _MOST_SETBACK = 20, 10, 1 / 3


def section(
    evidence: TableEvidence[Any], question: str = _QUESTION, caution: str = _CAUTION
) -> Section:
    found, model = evidence.drivers, evidence.model
    if found is None:
        answer = f"This {type(model).__name__} cannot say: {why_no_shap(model)}."
        return Section("drivers", question, "note", answer)
    sizes, names = np.maximum(found.sizes, 0), evidence.given.inputs.names
    ranked = evidence.ranked_columns[: np.count_nonzero(sizes)]
    if not len(ranked):
        answer = "Nothing: no column makes a difference to its answers on these rows."
        return Section("drivers", question, "check", answer)
    fractions = sizes[ranked] / sizes.sum()
    n_leading = min(int(np.searchsorted(np.cumsum(fractions), 0.8)) + 1, 3)
    leading = listed([names[at] for at in ranked[:n_leading]])
    verb = "carries" if n_leading == 1 else "carry"
    answer = f"{leading} {verb} {percent(fractions[:n_leading].sum(), 0)} of the importance."
    scope = sentences(evidence.sample_note(found.rows), found.trees_note)
    blocks: list[Chart | Listing] = [_importance_chart(found, names, ranked, fractions, scope)]
    if found.parts is not None:
        blocks.append(_summary_chart(found, found.parts, ranked[:_MOST_BARS], scope))
    cost, tried = Budget(found.model).predicting * _POINTS, ranked[: _MOST_CURVES + 2].tolist()
    most = affordable(_SECONDS_PER_CURVE, cost, _FEWEST_ROWS, 1_000)
    of_text = words.listings(evidence, found)
    curves = (
        of_text.get(names[at]) or _dependence_chart(evidence, found, at, most) for at in tried
    )
    if not isinstance(model, Additive):  # Its terms are these curves, and have their own section.
        blocks += islice(filter(None, curves), _MOST_CURVES)
    if isinstance(model, DecisionTree):
        blocks.append(_tree_chart(model))
    note = f"{caution} Columns that carry the same information share the credit."
    return Section("drivers", question, "note", answer, blocks, note)


def _importance_chart(
    found: Drivers, names: list[str], ranked: Array, fractions: Array, scope: str
) -> Chart:
    sentence = f"{quoted(names[ranked[0]])} leads, with {percent(fractions[0], 0)}"
    if len(names) > 2:
        n_needed = int(np.searchsorted(np.cumsum(fractions), 0.9 - 1e-9)) + 1
        verb = "makes" if n_needed == 1 else "make"
        sentence += f"; {n_needed:,} of the {len(names):,} columns {verb} up nine tenths"
    title, method = "Fraction of the total importance", "By mean absolute SHAP value."
    if found.parts is None:
        method = "By the rise in squared error when the column is shuffled. This model has no SHAP "
        method += f"values: {why_no_shap(found.rows.model)}."
    shown = [names[at] for at in ranked[:_MOST_BARS]]
    draw = partial(style.bars, shown, fractions[:_MOST_BARS], percent, title)
    return chart("Which columns matter", f"{sentence}.", draw, sentences(method, scope))


def _summary_chart(found: Drivers, parts: Contributions, columns: Array, scope: str) -> Chart:
    output, names = parts.main_output, parts.inputs.names
    trends = {int(at): _trend(parts, int(at), output) for at in columns}
    response = f"the {response_name(found.model)}"
    subject = response if found.rows.labels is None else None
    subject = subject or f"the probability of {quoted((parts.outputs or ['it'])[output])}"
    rising, falling = (
        [quoted(names[at]) for at, trend in trends.items() if sign * trend > _CLEAR_TREND][:2]
        for sign in (1, -1)
    )
    verbs = {"rises": rising, "falls": falling}
    phrases = [f"{verb} with {joined(verbs[verb])}" for verb in verbs if verbs[verb]]
    if phrases:
        sentence = f"{subject[0].upper()}{subject[1:]} {', and '.join(phrases)}."
    else:
        effects = parts.values[:, columns[0], output]
        sentence = (
            f"No column moves {subject} in one direction; the effect of {quoted(names[columns[0]])}"
            f" runs from {number(effects.min())} to {number(effects.max())}."
        )
    note = sentences("Each dot is a row's SHAP value, coloured by the column's value.", scope)
    draw = partial(importances.draw_summary, parts, output, columns)
    return chart(f"How they move {response}", sentence, draw, note)


def _trend(parts: Contributions, at: int, output: int) -> float:
    """The correlation of a column's SHAP values with the ranks of its values.

    It is 0 if they turn back on the way, since a zigzag can have a high correlation too.
    """
    ranks = importances.value_ranks(parts.inputs.column(at))
    ranks, effects = ranks[~np.isnan(ranks)], parts.values[~np.isnan(ranks), at, output]
    if len(ranks) < 5 or not (np.ptp(ranks) and np.ptp(effects)):
        return 0.0
    trend = float(np.corrcoef(ranks, effects / np.ptp(effects))[0, 1])
    n_bins = int(np.clip(len(ranks) // _ROWS_PER_BIN, 2, _MOST_BINS))
    bins = np.round((ranks - ranks.min()) / np.ptp(ranks) * (n_bins - 1))
    means = np.sign(trend) * np.array([effects[bins == own].mean() for own in np.unique(bins)])
    setback = np.max(np.maximum.accumulate(means) - means)
    return trend if setback <= _MOST_SETBACK * np.ptp(means) else 0.0


def _grid(rows: ModelRows, at: int) -> Array:
    """The commonest categories, or values spread by rank and by size, short of the extremes."""
    column = rows.inputs.column(at)
    if isinstance(column, Labels):
        return np.array(commonest(column)[:_MOST_TRIED], object)
    values = np.sort(drawable(rows.inputs.values(at)))
    if len(distinct := np.unique(values)) <= _POINTS:
        return np.asarray(distinct)
    inner = values[len(values) // 200 : len(values) - len(values) // 200]
    values = inner if inner[0] < inner[-1] else values
    sizes, steps = values.astype(np.float64), np.linspace(0, 1, _POINTS // 2)
    by_size = np.searchsorted(sizes, sizes[0] * (1 - steps) + sizes[-1] * steps)
    by_size, distinct = values[np.minimum(by_size, len(values) - 1)], np.unique(values)
    return np.union1d(by_size, distinct[(steps * (len(distinct) - 1)).astype(np.intp)])


def _dependence_chart(
    evidence: TableEvidence[Any], found: Drivers, at: int, most_rows: int
) -> Chart | None:
    grid = _grid(evidence.sample(20_000), at)
    if len(grid) < 2:
        return None
    rows = evidence.sample(max(most_rows * _POINTS // max(len(grid), _POINTS), _FEWEST_ROWS))
    column = rows.inputs.column(at)
    points: Any = grid
    part = cycles.main_part(rows.inputs, at)
    if part in cycles.CYCLES:
        points = None
    elif isinstance(column, Times) and column.zone:
        points = [instant.replace(tzinfo=UTC) for instant in grid.astype("M8[us]").tolist()]
    options: Any = rows.options | {"part": part, "grid": points, "grid_resolution": _POINTS}
    result: Any = partial_dependence(found.model, rows.inputs.X, at, **options)
    grid = result.grid if points is None else grid
    average = np.average(result.individual, axis=0, weights=rows.weights).reshape(len(grid), -1)
    is_binary = rows.labels is not None and len(rows.model.classes_) == 2
    if is_binary and evidence.focus == 0:
        average = 1 - average
    if not np.ptp(average, axis=0).any():
        return None
    output, name = int(moving_outputs(average)[0]), rows.inputs.names[at]
    curve = average[:, output]
    if getattr(rows.model, "quantiles_", None) is not None:
        output = int(np.abs(rows.model.quantiles_ - 0.5).argmin())
        curve = average[:, output]
        subject = f"the {number(rows.model.quantiles_[output], digits=6)} quantile"
        show = partial(number, scale=np.ptp(curve))
    elif rows.labels is None:
        subject = f"the mean {response_name(rows.model)}"
        show = partial(number, scale=np.ptp(curve))
    else:
        label = rows.labels[evidence.focus if is_binary else output]
        subject = f"the probability of {quoted(label)}"
        show = partial(percent, decimals=0 if np.ptp(curve) > 0.05 else 1)
    is_text = isinstance(column, Labels) or part == "weekday"
    scale = float(grid[-1]) - float(grid[0]) if grid.dtype.kind == "f" else None
    if part == "time of day":
        places = [duration(3600 * hours) for hours in grid]
    else:
        places = [in_sentence(value, scale) for value in grid]
    if is_text and len(grid) == _MOST_TRIED:
        subject = f"among the {_MOST_TRIED} commonest values, {subject}"
    sentence = _course(subject, curve, [show(value) for value in curve], places, is_text)
    extremes = None
    if is_text and len(grid) > _CATEGORIES:
        extremes = f"The {_CATEGORIES // 2} lowest and highest of {len(grid):,} values are shown."
        ends = [np.argsort(sign * curve, kind="stable")[: _CATEGORIES // 2] for sign in (1, -1)]
        grid, average = grid[np.union1d(*ends)], average[np.union1d(*ends)]
    sampled = f"{len(rows):,} sampled rows" if len(rows) < len(evidence.given) else "every row"
    note = sentences(
        f"The {part or 'column'} is set to each value in {sampled}.",
        "Each row keeps its place in the day, week and month." * (part == cycles.TREND),
        found.trees_note,
        extremes,
    )
    options = {"focus": evidence.focus, "part": part}
    draw = partial(draw_dependence, rows.inputs, at, grid, average, None, **options)
    title = f"As the {part} of {quoted(name)} changes" if part else f"As {quoted(name)} changes"
    return chart(title, sentence, draw, note, (4.7, 2.7))


def _course(subject: str, values: Array, shown: list[str], places: list[str], is_text: bool) -> str:
    """What a curve does. `shown` are its values as text, and `places` where it has them."""
    rising = values * np.sign(values[-1] - values[0])
    span, lost = np.ptp(values), np.max(np.maximum.accumulate(rising) - rising)
    subject = subject[0].upper() + subject[1:]
    if is_text or not rising.any() or lost > _TURN * span:
        low, high, at = int(values.argmin()), int(values.argmax()), "for" if is_text else "at"
        return (
            f"{subject} is lowest {at} {places[low]} ({shown[low]}) and "
            f"highest {at} {places[high]} ({shown[high]})."
        )
    # Where it sets out and arrives says more than the ends of long flat stretches.
    end = int(np.argmax(rising >= rising.max() - _ARRIVED * span))
    start = int(np.flatnonzero(rising[: max(end, 1)] <= rising[0] + _ARRIVED * span)[-1])
    verb = "rises" if values[-1] > values[0] else "falls"
    where = f"between {places[start]} and {places[end]}"
    return f"{subject} {verb} from {shown[start]} to {shown[end]} {where}."


def _tree_chart(model: DecisionTree) -> Chart:
    depth, leaves = model.get_depth(), counted(model.get_n_leaves(), "leaf", "leaves")
    sentence = f"It has {leaves}, at most {counted(depth, 'split')} from the root."
    note = f"The first {_DEPTH} levels; rules() lists them all." * (depth > _DEPTH)
    size = trees.figure_size(model.model_, _DEPTH)
    return chart(
        "The tree", sentence, lambda ax: trees.tree(model, max_depth=_DEPTH, ax=ax), note, size
    )
