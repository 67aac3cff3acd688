"""One tree, drawn from its root on the left to its leaves on the right."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch, Rectangle

from hornbeam.core.column_kind import Unordered
from hornbeam.core.model import LEAF, Model
from hornbeam.core.nodes import left_categories
from hornbeam.data.columns import category_text
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_fitted
from hornbeam.diagnostics.two_classes import distance_from
from hornbeam.diagnostics.wording import counted, number, percent, signed
from hornbeam.explain.rules import conditions, feature_name
from hornbeam.explain.structure import view_tree
from hornbeam.jit import Array
from hornbeam.plot import layout, style, text
from hornbeam.plot.direction import embed
from hornbeam.plot.layout import POINTS_PER_INCH
from hornbeam.plot.style import drawing

MAX_DEPTH = 6
_MARGIN_INCHES = 0.1
_COLUMN_INCHES, _ROW_INCHES, _BOX_WIDTH, _BOX_HEIGHT = 2.15, 0.6, 0.91, 0.91
_POINTS, _INSET, _LINE_HEIGHT, _MOST_NAME_LINES, _MOST_CATEGORIES = 9, 0.03, 1.2, 4, 6
_TEXT_WIDTH = (_BOX_WIDTH - 2 * _INSET) * _COLUMN_INCHES * POINTS_PER_INCH / _POINTS
"""In ems."""
_THRESHOLD = re.compile(r"(<=|>) (-?\d[\d.]*(?:e[+-]\d+)?)(?= |$)")


class Box(NamedTuple):
    node: int
    depth: int
    height: float
    lines: list[str]
    children: list[Box]


class Key(NamedTuple):
    letter: str
    label: str
    hue: str


@documented("ax = hb.plot.tree(classifier, max_depth=2)")
def tree(model: Any, index: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Draw one tree. Each box has the condition that leads to it, and what it predicts or adds.

    Parameters
    ----------
    index : int
        The tree's position in an ensemble.
    max_depth : int
        How deep to draw, from 1 to 6. A decision tree's `rules()` has every exact threshold.
    """
    require_fitted(model)
    whole = model.fitted_.require_trees("has no tree to draw")
    if not isinstance(index, int | np.integer) or not -whole.n_trees <= index < whole.n_trees:
        raise ValueError(f"index must name one of the {whole.n_trees:,} trees, not {index!r}.")
    if max_depth not in range(1, MAX_DEPTH + 1):
        raise ValueError(
            f"max_depth must be from 1 to {MAX_DEPTH}, beyond which no figure is legible. "
            f"Got {max_depth!r}. A decision tree's rules() lists any depth."
        )
    member = next(islice(whole.members(), index % whole.n_trees, None))
    boxes = _lay_out(member, max_depth)
    values = _node_values(model, member)[[box.node for box in boxes]]
    outcomes, colours, keys = _outcomes(model, values, whole.combination == "sum")
    pairs = zip(boxes, outcomes, strict=True)
    notes = [_note_lines(outcome, int(member.nodes[box.node]["n_rows"])) for box, outcome in pairs]
    n_lines = max(len(box.lines) + len(note) for box, note in zip(boxes, notes, strict=True))
    n_columns, n_rows = _extent(boxes)
    row_points = (n_lines + 0.5) * _LINE_HEIGHT * _POINTS / _BOX_HEIGHT
    row_points = max(row_points, _ROW_INCHES * POINTS_PER_INCH)
    needed = np.array([n_columns * _COLUMN_INCHES * POINTS_PER_INCH, n_rows * row_points])
    with drawing(ax, grid=None, size=figure_size(member, max_depth)) as ax:
        ax.set(xlim=(-0.02, n_columns), ylim=(n_rows - 0.5, -0.5))
        ax.set_axis_off()
        if keys:
            letters, labels, hues = zip(*keys, strict=True)
            patches = [Patch(color=hue, alpha=0.45, linewidth=0) for hue in hues]
            prefixes = [f"{letter}: " for letter in letters]
            layout.legend(ax, patches, labels, prefixes, side="left")  # Beside the root.
        margins = _MARGIN_INCHES * POINTS_PER_INCH + np.array([0, layout.legend_height(ax)])
        layout.grow(ax, needed[1] + margins[1] - layout.available_size(ax)[1])
        available = np.array(ax.bbox.size) * POINTS_PER_INCH / ax.figure.dpi
        if ax.figure.figure.get_layout_engine():  # The axes will spread to fill their space.
            available = layout.available_size(ax) - margins
        points = _POINTS * min(1, *(available / needed))
        step = _LINE_HEIGHT * _POINTS / row_points
        for box, note, colour in zip(boxes, notes, colours, strict=True):
            _draw_box(ax, box, member.nodes[box.node], colour)
            _write_box(ax, box, note, points, step)
    return ax


def _extent(boxes: list[Box]) -> tuple[int, int]:
    return max(box.depth for box in boxes) + 1, sum(not box.children for box in boxes)


def figure_size(member: Model, max_depth: int) -> tuple[float, float]:
    """The size in inches, before it grows for boxes of many lines."""
    n_columns, n_rows = _extent(_lay_out(member, max_depth))
    return n_columns * _COLUMN_INCHES + _MARGIN_INCHES, n_rows * _ROW_INCHES + _MARGIN_INCHES


def _node_values(model: Any, member: Model) -> Array:
    """Nodes × width; above the leaves, their mean by cover."""
    if hasattr(model, "tree_") and model.n_outputs_ == 1:
        return np.asarray(model.tree_.value[:, 0])
    member = replace(member, impurities=np.zeros(len(member.nodes)))
    with np.errstate(invalid="ignore", divide="ignore"):
        return view_tree(member, np.array([member.width]), False).value[:, 0]


def _lay_out(member: Model, max_depth: int) -> list[Box]:
    boxes: list[Box] = []
    labels = _name_features(member, max_depth)

    def place(at: int, depth: int, lines: list[str]) -> Box:
        node, children = member.nodes[at], []
        if node["feature"] != LEAF and depth < max_depth:
            children = [
                place(int(node["left"]) + side, depth + 1, condition)
                for side, condition in enumerate(_describe_sides(member, node, labels))
            ]
        if children:
            height = (children[0].height + children[1].height) / 2
        else:
            height = sum(not box.children for box in boxes)
        boxes.append(Box(at, depth, height, lines, children))
        return boxes[-1]

    place(0, 0, ["All rows"])
    return boxes


def _name_features(member: Model, max_depth: int) -> dict[int, str]:
    """Labels for the features that are drawn, wrapped together so that they stay distinct."""
    schema, nodes, names = member.schema, member.nodes[:1], {}
    columns = dict(enumerate(schema.names or ()))
    for _ in range(max_depth):
        nodes = nodes[nodes["feature"] != LEAF]
        for feature in nodes["feature"].tolist():
            # Rules spell out a column's wide spaces and joiners, but they draw well.
            names[feature] = columns.get(feature) or feature_name(schema, feature)
        nodes = member.nodes[np.append(nodes["left"], nodes["left"] + 1)]
    labels = text.wrap_names(list(names.values()), _TEXT_WIDTH, _MOST_NAME_LINES, is_bold=True)
    return dict(zip(names, labels, strict=True))


def _describe_sides(member: Model, node: Any, labels: dict[int, str]) -> list[list[str]]:
    """For each side, the lines of its condition."""
    schema, feature = member.schema, int(node["feature"])
    name, kind = feature_name(schema, feature), schema.kinds.get(feature)
    if isinstance(kind, Unordered):
        # The side that missing values take also has every unseen category, so the other is listed.
        others = np.flatnonzero(left_categories(member, node) != bool(node["missing_left"]))
        listed = _list_categories([kind.categories[at] for at in others])
        tests = [f"is {listed}", f"is not {listed}"][:: -1 if node["missing_left"] else 1]
    else:
        tests = [_rounded(side.removeprefix(name).strip()) for side in conditions(member, node)]
    return [text.join_or_stack(labels[feature], test, _TEXT_WIDTH, is_bold=True) for test in tests]


def _rounded(test: str) -> str:
    if found := _THRESHOLD.match(test):
        sign = "≤" if found[1] == "<=" else ">"
        return f"{sign} {number(float(found[2]), digits=6)}{test[found.end() :]}"
    return test


def _list_categories(names: list[str]) -> str:
    """As many as fit two lines, and a count of the others."""
    short = text.shorten(names[:_MOST_CATEGORIES], _TEXT_WIDTH - 3, 2, is_bold=True)
    for count in range(len(short), 0, -1):
        listed = ", ".join(map(embed, short[:count]))
        listed += f" +{len(names) - count:,}" * (count < len(names))
        if count == 1 or len(text.wrap(f"is not {listed}", _TEXT_WIDTH, is_bold=True)) <= 2:
            return listed
    return "present"


def _note_lines(outcome: str, n_rows: int) -> list[str]:
    rows = counted(n_rows, "row")
    if n_rows and text.width(f"{outcome} · {rows}") <= _TEXT_WIDTH:
        return [f"{outcome} · {rows}"]
    return text.wrap(outcome, _TEXT_WIDTH) + [rows] * bool(n_rows)


def _hue(at: int) -> str:
    return style.PALETTE[at % len(style.PALETTE)]


def _name_classes(labels: dict[int, str]) -> tuple[dict[int, str], list[Key]]:
    """How boxes name each class. Long labels go in a legend, and the boxes have letters."""
    short = dict(zip(labels, text.shorten(list(labels.values()), 2 * _TEXT_WIDTH, 1), strict=True))
    if max(map(text.width, short.values())) + text.width("100% “”") <= _TEXT_WIDTH:
        return {at: f"“{embed(label)}”" for at, label in short.items()}, []
    keys = {
        at: Key(text.key_letter(place), labels[at], _hue(at)) for place, at in enumerate(labels)
    }
    return {at: f"class {key.letter}" for at, key in keys.items()}, list(keys.values())


def _outcomes(
    model: Any, values: Array, is_added: bool
) -> tuple[list[str], list[Array], list[Key]]:
    """Each box's text and colour, and the entries of a legend."""
    classes, keys = getattr(model, "classes_", None), list[Key]()
    if isinstance(classes, np.ndarray) and values.shape[1] == len(classes):
        # An ensemble's threshold applies to all its trees together, and not to each.
        task = model.fitted_.task
        has_threshold = hasattr(model, "tree_") and task.threshold is not None
        best = task.predicted_numbers(values) if has_threshold else values.argmax(axis=1)
        highest = values[np.arange(len(values)), best]
        names, keys = _name_classes({at: category_text(classes[at]) for at in np.unique(best)})
        texts = [
            f"{signed(top) if is_added else percent(top, 0)} {names[at]}"
            for top, at in zip(highest, best, strict=True)
        ]
        hues = [_hue(at) for at in best]
        leads = np.nan_to_num(highest - values.mean(axis=1))
        strengths = leads / ((leads.max() or 1) if is_added else 1 - 1 / max(len(classes), 2))
        if has_threshold:
            strengths = distance_from(task.threshold, values[:, 1])
    else:
        spread = float(np.ptp(np.nan_to_num(values[:, 0])))
        texts = [
            ", ".join(signed(value) if is_added else number(value, spread) for value in row[:2])
            + ", …" * (len(row) > 2)
            for row in values
        ]
        steps = np.nan_to_num(values[:, 0] - (0 if is_added else values[-1, 0]))
        hues = [style.ORANGE if step > 0 else style.BLUE for step in steps]
        strengths = np.abs(steps) / (np.abs(steps).max() or 1)
    tints = 0.06 + 0.4 * np.nan_to_num(strengths)
    pairs = zip(hues, tints, strict=True)
    return texts, [1 - tint * (1 - np.array(to_rgb(hue))) for hue, tint in pairs], keys


def _draw_box(ax: Axes, box: Box, node: Any, colour: Any) -> None:
    corner, right = (box.depth, box.height - _BOX_HEIGHT / 2), box.depth + _BOX_WIDTH
    ax.add_patch(Rectangle(corner, _BOX_WIDTH, _BOX_HEIGHT, fc=colour, ec=style.GREY, lw=0.6))
    for child in box.children:
        middle = (right + child.depth) / 2
        across, down = [right, middle, middle, child.depth], [box.height] * 2 + [child.height] * 2
        ax.plot(across, down, color=style.GREY, linewidth=1)
    if node["feature"] != LEAF and not box.children:  # The tree goes on.
        ax.plot([right, box.depth + 1], [box.height] * 2, ":", color=style.MUTED, linewidth=1.5)


def _write_box(ax: Axes, box: Box, note: list[str], points: float, step: float) -> None:
    lines = [*box.lines, *note]
    for at, line in enumerate(lines):
        ax.text(
            box.depth + _INSET,
            box.height + step * (at - (len(lines) - 1) / 2),
            text.literal(line),
            va="center",
            color=style.INK,
            fontsize=points,
            fontweight="bold" if at < len(box.lines) else "normal",
        )
