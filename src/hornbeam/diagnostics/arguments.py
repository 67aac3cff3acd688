"""The arguments and example models that diagnostics, figures and the report have in common."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from hornbeam.docstrings import _section, _written, entries, sections

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ARGUMENTS = entries("""\
model : estimator
    A fitted Hornbeam estimator. `from_model` converts the models of other libraries.
X, X_val : table
    Rows in any form that `predict` takes.
y, y_val : array-like
    The true target of each row.
sample_weight, sample_weight_val : array-like, optional
    Each row's weight. Rows of weight 0 are left out.
offset, offset_val : array-like or str, optional
    For a model that was fitted with an offset: its values, or the name of its column.
groups, groups_val : array-like, optional
    For a ranker, each row's query.
event : array-like or str, optional
    For a survival model, whether each row had its event, if `y` holds only the times.
treatment : array-like or str
    For a causal forest, each row's arm.
judged : Judged
    A model with held-out rows, from `judge`.
column : str or int
    The column's name or position.
columns : sequence of str or int, optional
    The names or positions of the columns to look at.
positive_class : label, optional
    The class to find. By default it is the model's `positive_class_`.
costs : dict or pair, optional
    What a false positive and a false negative cost, as in `tune_threshold`.
top : int
    The most entries to give.
rounds : sequence of int, optional
    The numbers of trees or boosting rounds to look at.
random_state : int
    The seed of the random draws.
output : label or float, optional
    The class or quantile to explain, if the model has several. Of two classes, the default is the
    positive one.
max_rows : int
    A larger `X` is sampled down to this many rows.
ax : matplotlib.axes.Axes, optional
    Where to draw. By default a new figure is made.
""")
_EXAMPLE_SETUP = {
    "classifier": "X, y, _ = hb.datasets.moons()\n"
    "classifier = hb.RandomForestClassifier(20).fit(X, y)",
    "regressor": "X, y, _ = hb.datasets.noisy_curve()\n"
    "regressor = hb.RandomForestRegressor(20).fit(X, y)",
    "survival_model": "X, y = hb.datasets.lifetimes()\n"
    "survival_model = hb.RandomSurvivalForest(n_estimators=20).fit(X, y)",
    "causal_forest": "X, y, treated, _ = hb.datasets.campaign(1000)\n"
    "causal_forest = hb.CausalForest(n_estimators=100).fit(X, y, treatment=treated)",
}


def documented(example: str) -> Callable[[_Function], _Function]:
    """Complete a docstring with the common arguments, the returned type and the `example`.

    The example may use a model of `_EXAMPLE_SETUP` that was fitted on `X` and `y`, the held-out
    `X_test` and `y_test`, and the two together as `judged`.
    """
    lines = ["import hornbeam as hb"]
    name = next((name for name in _EXAMPLE_SETUP if name in example), "classifier")
    if name in example or "judged" in example:
        lines += _EXAMPLE_SETUP[name].splitlines()
    if "X_test" in example or "judged" in example:
        lines.append(lines[1].replace("X, y", "X_test, y_test").replace("()", "(random_state=1)"))
    if "judged" in example:
        lines.append(f"judged = hb.diagnostics.judge({name}, X_test, y_test)")

    def complete(function: _Function) -> _Function:
        parts, signature = sections(function.__doc__), inspect.signature(function)
        listed = _ARGUMENTS | entries(parts.get("Parameters", ""))
        known = {name.strip("*"): listed[names] for names in listed for name in names.split(", ")}
        function.__doc__ = _written(
            {
                "": parts[""],
                "Parameters": _section(known, signature.parameters),
                "Returns": signature.return_annotation,
                "Examples": "\n".join(f">>> {line}" for line in [*lines, *example.splitlines()]),
            }
        )
        return function

    return complete
