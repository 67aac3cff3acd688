"""hornbeam fit"""

from __future__ import annotations

import ast
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hornbeam.cli import options

Task = Literal["classification", "regression"]
Family = Literal["tree", "bagging", "forest", "extra-trees", "adaboost", "boosting"]
_CLASS_NAMES = {
    "tree": "DecisionTree",
    "bagging": "Bagging",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
}


def fit(
    file: options.TableFile,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", dir_okay=False, help="Where to save.")
    ],
    task: Annotated[Task | None, typer.Option(help="By default, inferred from the target.")] = None,
    model: Annotated[Family, typer.Option(help="The kind of model.")] = "boosting",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An estimator's parameter. Repeatable."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read a column as categories. Repeatable."),
    ] = None,
    missing: options.Missing = None,
    decimal: options.DecimalMark = None,
    dates: options.DateOrder = None,
) -> None:
    """Fit a model to a table and save it."""
    options.check_output(output, file)
    parameters = dict(map(_parse_setting, settings or ()))
    import hornbeam
    from hornbeam.data.files.reading import read_table
    from hornbeam.data.files.request import Request
    from hornbeam.data.files.target import looks_like_classes, take_target

    request = Request(target, None, drop or (), text or (), missing or (), decimal, dates)
    table = read_table(file, request)
    X, y = take_target(table, target)
    if len(y) < table.n_rows:
        print(f"Left out {table.n_rows - len(y):,} rows with no {target!r}.", file=sys.stderr)
    task = task or ("classification" if looks_like_classes(y) else "regression")
    kind = "Classifier" if task == "classification" else "Regressor"
    estimator = getattr(hornbeam, _CLASS_NAMES[model] + kind)()
    if hasattr(estimator, "estimator") and any("__" in name for name in parameters):
        estimator.set_params(estimator=estimator._member_template())
    estimator.set_params(**parameters).fit(X, y).save(output)
    classes = f" ({estimator.n_classes_} classes)" if task == "classification" else ""
    print(f"Fitted {task}{classes} of {target!r} on {len(y):,} rows and {X.n_columns:,} columns.")
    if hasattr(estimator, "oob_score_"):
        print(f"Out-of-bag {'accuracy' if classes else 'R²'}: {estimator.oob_score_:.4f}.")
    n_trees = estimator.model_.n_trees
    print(f"Saved {n_trees:,} tree{'s' * (n_trees != 1)} to {output}.")


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, has_value, value = setting.partition("=")
    if not has_value:
        raise ValueError(f"--set takes NAME=VALUE, such as max_depth=4, but got {setting!r}.")
    value = value.strip()
    words = {"true": True, "false": False, "none": None}
    try:
        return name.strip(), words[value] if value in words else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name.strip(), value
