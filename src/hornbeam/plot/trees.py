"""One tree, drawn from its root on the left to its leaves on the right."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from hornbeam.core.model import LEAF, Model
from hornbeam.core.nodes import left_levels
from hornbeam.core.schema import Unordered
from hornbeam.data.columns import level_text
from hornbeam.diagnostics.inputs import require_fitted
from hornbeam.diagnostics.wording import counted, number, percent, printable, signed
from hornbeam.explain.rules import conditions, feature_name
from hornbeam.explain.structure import view_tree
from hornbeam.jit import Array
from hornbeam.plot import style
from hornbeam.plot.style import drawing, literal

MAX_DEPTH = 6
_COLUMN_INCHES, _ROW_INCHES, _BOX_WIDTH, _BOX_HEIGHT = 2.4, 0.68, 0.88, 0.86
_LETTERS, _POINTS = 28, 8.5
_THRESHOLD = re.compile(r"(<=|>) (-?\d[\d.]*(?:e[+-]\d+)?)(?= |$)")


class Box(NamedTuple):
    node: int
    depth: int
    height: float
    lines: list[str]
    children: list[Box]


def tree(model: Any, index: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """A tree, or the tree at `index` of an ensemble, down to `max_depth`.

    Each box has the condition that leads to it, and what it predicts or, in a booster, adds.
    Thresholds are rounded; a decision tree's `rules()` has them in full.
    """
    require_fitted(model)
    whole = model._own_model("has no tree to draw")
    if not isinstance(index, int | np.integer) or not -whole.n_trees <= index < whole.n_trees:
        raise ValueError(
            f"index must be that of one of the {whole.n_trees:,} trees, not {index!r}."
        )
    if max_depth not in range(1, MAX_DEPTH + 1):
        raise ValueError(
            f"max_depth must be from 1 to {MAX_DEPTH}, beyond which no figure is legible. "
            f"Got {max_depth!r}. A decision tree's rules() lists any depth."
        )
    member = next(islice(whole.members(), index % whole.n_trees, None))
    boxes = _lay_out(member, max_depth)
    values = _node_values(model, member)[[box.node for box in boxes]]
    outcomes, colours = _outcomes(model, values, whole.combination == "sum")
    (n_columns, n_rows), size = _extent(boxes), figure_size(member, max_depth)
    with drawing(ax, grid=None, size=size) as ax:
        ax.set(xlim=(-0.02, n_columns), ylim=(n_rows - 0.5, -0.5))
        ax.set_axis_off()
        own = np.array(ax.get_window_extent().size) / ax.figure.dpi
        points = _POINTS * min(1, *(own / size * 1.08))
        for box, outcome, colour in zip(boxes, outcomes, colours, strict=True):
            _draw_box(ax, box, member.nodes[box.node], outcome, colour, points)
    return ax


def _extent(boxes: list[Box]) -> tuple[int, int]:
    return max(box.depth for box in boxes) + 1, sum(not box.children for box in boxes)


def figure_size(member: Model, max_depth: int) -> tuple[float, float]:
    n_columns, n_rows = _extent(_lay_out(member, max_depth))
    return n_columns * _COLUMN_INCHES, n_rows * _ROW_INCHES + 0.1


def _node_values(model: Any, member: Model) -> Array:
    """Nodes × width; above the leaves, their mean by cover."""
    if hasattr(model, "tree_") and model.n_outputs_ == 1:
        return np.asarray(model.tree_.value[:, 0])
    member = replace(member, impurities=np.zeros(len(member.nodes)))
    with np.errstate(invalid="ignore", divide="ignore"):
        return view_tree(member, np.array([member.width]), False).value[:, 0]


def _lay_out(member: Model, max_depth: int) -> list[Box]:
    boxes: list[Box] = []

    def place(at: int, depth: int, lines: list[str]) -> Box:
        node, children = member.nodes[at], []
        if node["feature"] != LEAF and depth < max_depth:
            children = [
                place(int(node["left"]) + side, depth + 1, condition)
                for side, condition in enumerate(_describe_sides(member, node))
            ]
        if children:
            height = (children[0].height + children[1].height) / 2
        else:
            height = sum(not box.children for box in boxes)
        boxes.append(Box(at, depth, height, lines, children))
        return boxes[-1]

    place(0, 0, ["All rows"])
    return boxes


def _describe_sides(member: Model, node: Any) -> list[list[str]]:
    """For each side, its condition in one line or two."""
    full_name = feature_name(member.schema, int(node["feature"]))
    name, kind = printable(full_name, _LETTERS - 7), member.schema.kinds.get(int(node["feature"]))
    if isinstance(kind, Unordered):
        # The side that gaps take also has every level unseen here, so the other is listed.
        others = np.flatnonzero(left_levels(member, node) != bool(node["missing_left"]))
        listed = _list_levels([kind.levels[at] for at in others])
        sides = [[f"{name} is", listed], [f"{name} is not", listed]]
        return sides[::-1] if node["missing_left"] else sides
    sides = []
    for condition in conditions(member, node):
        test = condition.removeprefix(full_name).strip()
        if found := _THRESHOLD.match(test):
            sign = "≤" if found[1] == "<=" else ">"
            test = f"{sign} {number(float(found[2]), digits=6)}{test[found.end() :]}"
        sides.append([f"{name} {test}"] if len(name + test) < _LETTERS else [name, test])
    return sides


def _list_levels(levels: list[str]) -> str:
    for count in range(min(len(levels), 6), 0, -1):
        rest = f" +{len(levels) - count:,}" * (count < len(levels))
        text = ", ".join(printable(level, _LETTERS - 7) for level in levels[:count]) + rest
        if len(text) <= _LETTERS or count == 1:
            return text
    return "present"


def _outcomes(model: Any, values: Array, is_added: bool) -> tuple[list[str], list[Array]]:
    classes = getattr(model, "classes_", None)
    if isinstance(classes, np.ndarray) and values.shape[1] == len(classes):
        best, highest = values.argmax(axis=1), values.max(axis=1)
        texts = [
            f"{signed(top) if is_added else percent(top, 0)} “{printable(level_text(label), 9)}”"
            for top, label in zip(highest, classes[best], strict=True)
        ]
        hues = [style.PALETTE[at % len(style.PALETTE)] for at in best]
        leads = np.nan_to_num(highest - values.mean(axis=1))
        strengths = leads / ((leads.max() or 1) if is_added else 1 - 1 / max(len(classes), 2))
    else:
        spread = float(np.ptp(np.nan_to_num(values[:, 0])))
        texts = [
            ", ".join(signed(value) if is_added else number(value, spread) for value in own[:2])
            + ", …" * (len(own) > 2)
            for own in values
        ]
        steps = np.nan_to_num(values[:, 0] - (0 if is_added else values[-1, 0]))
        hues = [style.ORANGE if step > 0 else style.BLUE for step in steps]
        strengths = np.abs(steps) / (np.abs(steps).max() or 1)
    tints = 0.06 + 0.4 * np.nan_to_num(strengths)
    pairs = zip(hues, tints, strict=True)
    return texts, [1 - tint * (1 - np.array(to_rgb(hue))) for hue, tint in pairs]


def _draw_box(ax: Axes, box: Box, node: Any, outcome: str, colour: Any, points: float) -> None:
    corner, right = (box.depth, box.height - _BOX_HEIGHT / 2), box.depth + _BOX_WIDTH
    ax.add_patch(Rectangle(corner, _BOX_WIDTH, _BOX_HEIGHT, fc=colour, ec=style.GREY, lw=0.6))
    for child in box.children:
        middle = (right + child.depth) / 2
        across, down = [right, middle, middle, child.depth], [box.height] * 2 + [child.height] * 2
        ax.plot(across, down, color=style.GREY, linewidth=1)
    if node["feature"] != LEAF and not box.children:  # The tree goes on.
        ax.plot([right, box.depth + 1], [box.height] * 2, ":", color=style.MUTED, linewidth=1.5)
    notes = [outcome] + [counted(int(node["n_rows"]), "row")] * bool(node["n_rows"])
    lines = [*box.lines, " · ".join(notes)]
    for at, line in enumerate(lines):
        ax.text(
            box.depth + 0.03,
            box.height + 0.26 * (at - (len(lines) - 1) / 2),
            literal(line, None),
            va="center",
            color=style.INK,
            fontsize=points,
            fontweight="normal" if at == len(box.lines) else "bold",
        )
