"""A problem and a run at one step, as JSON. Places are fractions of the frame, from bottom left."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from hornbeam.datasets import Sample
from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.lab.problems import Axis, Problem
from hornbeam.lab.runs.base import Run
from hornbeam.lab.settings import FAMILIES
from hornbeam.lab.shades import class_shades, palette_of, prediction_shades, target_shades
from hornbeam.lab.tree_view import TreeView

Json = dict[str, Any]
_CURVE_RESOLUTION = 600


def draw_problem(problem: Problem) -> Json:
    y = np.append(problem.training.y, problem.test.y)
    extremes = np.array([y.min(), y.max()])
    return {
        "note": problem.note,
        "classes": problem.classes,
        "palette": palette_of(problem),
        "is_curve": problem.is_curve,
        "axes": [axis._asdict() for axis in (*problem.features, problem.target)],
        # The target's axis has margins, so a legend cannot take the range from it.
        "extremes": {
            "values": extremes.tolist(),
            "shades": target_shades(problem, extremes).tolist(),
        },
        "training": _points(problem, problem.training),
        "flipped": np.flatnonzero(problem.flipped).tolist(),
        "test": _points(problem, problem.test),
    }


def draw_run(run: Run, pinned: Run | None, step: int | None, chosen_class: int) -> Json:
    step = min(step or run.n_steps, run.n_steps)
    return {
        "step": step,
        "n_steps": run.n_steps,
        "unit": run.unit,
        "title": f"{FAMILIES[run.learner.family]} after {counted(step, run.unit)}",
        "code": run.code,
        "surface": _surface(run, step),
        "tree": _tree(run.problem, run.tree_view(step, chosen_class)),
        "curves": _curves(run, pinned, step),
    }


def _places(axis: Axis, values: Array) -> Any:
    return axis.fractions(values).round(4).tolist()


def _points(problem: Problem, sample: Sample) -> Json:
    up = (problem.target, sample.y) if problem.is_curve else (problem.features[1], sample.X[:, 1])
    # On a curve, a point's height already shows its target.
    shades = class_shades(0 * sample.y) if problem.is_curve else target_shades(problem, sample.y)
    return {
        "across": _places(problem.features[0], sample.X[:, 0]),
        "up": _places(*up),
        "shades": shades.tolist(),
    }


def _surface(run: Run, step: int) -> Json:
    problem = run.problem
    if problem.is_curve:
        X = problem.features[0].centres(_CURVE_RESOLUTION)[:, None]
        return {"heights": _places(problem.target, run.predict(X, step)[:, 0])}
    across, up = (axis.centres(run.resolution) for axis in problem.features)
    X = np.stack(np.meshgrid(across, up[::-1]), axis=-1).reshape(-1, 2)
    shades = prediction_shades(problem, run.predict(X, step))
    return {"side": run.resolution, "shades": base64.b64encode(shades.tobytes()).decode()}


def _tree(problem: Problem, tree: TreeView) -> Json:
    spans = [_places(axis, tree.boxes[:, at]) for at, axis in enumerate(problem.features)]
    leaves, points = {"across": spans[0]}, _points(problem, problem.training)
    palette, values = palette_of(problem), tree.values[:, 0]
    up = tree.residual_axis or problem.target if problem.is_curve else problem.features[1]
    if problem.is_curve:
        leaves["heights"] = _places(up, values)
        if tree.residuals is not None:
            points["up"] = _places(up, tree.residuals)
    elif tree.residuals is None:
        leaves |= {"up": spans[1], "shades": prediction_shades(problem, tree.values).tolist()}
    else:
        strengths = np.abs(values) / (np.abs(values).max() or 1)
        shades = class_shades(np.take(tree.signs, values > 0), strengths)
        palette, leaves = "classes", leaves | {"up": spans[1], "shades": shades.tolist()}
        if not problem.classes:
            points["shades"] = class_shades(tree.residuals > 0).tolist()
    return {
        "title": tree.title,
        "caption": tree.caption,
        "key": tree.key,
        "palette": palette,
        "up": up._asdict(),
        "has_residual_heights": problem.is_curve and tree.residuals is not None,
        "leaves": leaves,
        "points": points | {"sizes": tree.sizes.round(3).tolist()},
    }


def _curves(run: Run, pinned: Run | None, step: int) -> list[Json]:
    test = "Test" if pinned is None else f"Test, {_size(run, step)}"
    curves = [
        _curve("training", "Training", run.errors["training"], step),
        _curve("test", test, run.errors["test"], step),
    ]
    if run.out_of_bag_errors is not None:
        curves.append(_curve("out-of-bag", "Out of bag", run.out_of_bag_errors, step))
    if pinned is not None:
        errors = pinned.errors["test"]
        # A tree's levels are no steps of an ensemble, so between them only the end is compared.
        is_alike = (run.unit == "level") == (pinned.unit == "level")
        reached = min(step, pinned.n_steps) if is_alike else pinned.n_steps
        name = f"Test, {_size(pinned, reached)}: {pinned.name}"
        errors, marked = (errors, reached) if is_alike else (errors[-1:], None)
        curves.append(_curve("pinned", name, errors, marked))
    return curves


def _size(run: Run, step: int) -> str:
    whole = counted(run.n_steps, run.unit)
    return whole if step == run.n_steps else f"{step} of {whole}"


def _curve(kind: str, name: str, errors: Array, step: int | None) -> Json:
    """`step` is the one to mark. Without it, the one error is a horizontal line to compare with."""
    values = [None if error != error else error for error in errors.tolist()]
    return {"kind": kind, "name": name, "errors": values, "step": step}
