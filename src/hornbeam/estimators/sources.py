"""Let estimators take files or batches as X, and the names of its columns for what goes with X."""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hornbeam.core.cores import limited_to
from hornbeam.data.columns import Labels, category_text, plain_values
from hornbeam.data.sources import is_source
from hornbeam.data.table import Table, as_table
from hornbeam.deferred import deferred

nw, markers = deferred("narwhals"), deferred("hornbeam.data.files.markers")
_BY_ROW = ("y", "sample_weight", "groups", "offset", "time", "event", "treatment")


def table_for(estimator: Any, X: Any) -> Table:
    """X at prediction. A file's columns are read as the kinds that they were in training."""
    table = as_table(_scan(X, estimator, {}) if is_source(X) else X)
    if table is not X:  # Otherwise it has been here before.
        _refuse_shuffled_keys(estimator, X, table)
        warn_if_matched_by_position(estimator, table.has_text_names)
    if has_markers(estimator):
        return markers.table_without_markers(table, markers.recorded_markers(estimator))
    return table


def has_markers(estimator: Any) -> bool:
    """Whether its training file had the user's own markers of missing values."""
    return bool((origin := vars(estimator).get("origin_")) and origin.get("missing"))


def _refuse_shuffled_keys(estimator: Any, X: Any, table: Table) -> None:
    """Exports name an array's columns x0, x1 and so on, but here a dict goes by its order."""
    if isinstance(X, dict | list) and table.names and "feature_names_in_" not in vars(estimator):
        expected = [f"x{at}" for at in range(table.n_columns)]
        if table.names != expected and set(table.names) == set(expected):
            raise ValueError(
                "The model was fitted without column names, so it reads a dict's values in order, "
                "but the keys of X are not in the order x0, x1 and so on. Put them in the order of "
                "the columns in fit, or pass a list of values for each row."
            )


def warn_if_matched_by_position(estimator: Any, has_names: bool) -> None:
    """In scikit-learn's words, so that filters written for its warnings apply."""
    if has_names == ("feature_names_in_" in vars(estimator)):
        return
    name = type(estimator).__name__
    if has_names:
        message = f"X has feature names, but {name} was fitted without feature names"
    else:
        message = f"X does not have valid feature names, but {name} was fitted with feature names"
    warnings.warn(message, UserWarning, stacklevel=_level_of_user())


def _level_of_user() -> int:
    """The caller's `stacklevel` for the first code outside Hornbeam, however many calls it took."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("hornbeam."):
        frame, level = frame.f_back, level + 1
    return level


def with_offset(estimator: Any, X: Any, offset: Any) -> tuple[Any, Any]:
    """X and the offset, which is read from X if its column is named here or was named in fit."""
    if not isinstance(name := offset_or_its_name(estimator, offset), str):
        return X, offset
    table = _scan(X, estimator, {"offset": name}) if is_source(X) else as_table(X)
    if not table.names:
        raise ValueError(f"X has no column names, so pass the values of {name!r} as offset=.")
    try:
        places, _ = _located({"offset": name}, table.names, estimator)
    except ValueError as error:
        raise ValueError(f"{error} X must hold the offset, unless you pass offset=.") from None
    return table, _values(table, places["offset"], None)


def offset_or_its_name(estimator: Any, offset: Any) -> Any:
    """The one that is given, or else the name of the column that held it in fit."""
    return getattr(estimator, "origin_", {}).get("offset") if offset is None else offset


def accept_files_and_names(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of X and y."""

    @functools.wraps(method)
    def call(estimator: Any, /, *arguments: Any, **keywords: Any) -> Any:
        tables = (*arguments[:1], keywords.get("X"), keywords.get("X_val"))
        has_names = any(isinstance(value, str) for value in (*arguments, *keywords.values()))
        if not has_names and not any(map(is_source, tables)):
            return method(estimator, *arguments, **keywords)
        bound = inspect.signature(method).bind(estimator, *arguments, **keywords)
        is_new = method.__name__ == "fit" and not getattr(estimator, "warm_start", False)
        fitted = None if is_new else estimator
        offset = bound.arguments.get("offset")
        if method.__name__ != "fit" and (name := offset_or_its_name(estimator, offset)) is not None:
            bound.arguments["offset"] = name
        has_validation = bound.arguments.get("X_val") is not None
        if isinstance(offset, str) and has_validation and bound.arguments.get("offset_val") is None:
            bound.arguments["offset_val"] = offset
        with limited_to(estimator.n_jobs):
            for suffix in ("", "_val"):
                bound.arguments.update(_resolved(bound.arguments, suffix, fitted))
            result = method(*bound.args, **bound.kwargs)
        if method.__name__ == "fit" and isinstance(offset, str):
            estimator.origin_ = {"offset": offset}
        return result

    call.accepts_files_and_names = True  # type: ignore[attr-defined]
    return call


def _resolved(given: dict[str, Any], suffix: str, fitted: Any) -> dict[str, Any]:
    """The table, and the values of each argument that names one of its columns."""
    X: Any = given.get(f"X{suffix}")
    named = {role: name for role in _BY_ROW if isinstance(name := given.get(role + suffix), str)}
    if is_source(X):
        X = _scan(X, fitted, named, _text_columns(given["X"]) if suffix else ())
    elif not named:
        return {}
    if hasattr(X, "__dask_graph__"):  # Its columns stay on the cluster.
        labels = list(getattr(X, "columns", ()))
        places, aside = _located(named, labels, fitted)
        values = {role + suffix: X[labels[at]] for role, at in places.items()}
        return values | {
            f"X{suffix}": X.drop(columns=[label for label in labels if str(label) in aside])
        }
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, Table | nw.DataFrame):
        return {}
    from hornbeam.data.files.scans import Scan

    table = as_table(X)
    places, aside = _located(named, table.names or (), fitted)
    values = {
        role + suffix: _values(table, at, fitted if role == "y" else None)
        for role, at in places.items()
    }
    if isinstance(frame, nw.DataFrame):
        return values | {f"X{suffix}": frame.drop(aside).to_native()}
    return values | {f"X{suffix}": Scan.of(table).drop(aside)}


def _located(
    named: dict[str, str], labels: Sequence[Any], fitted: Any
) -> tuple[dict[str, int], set[str]]:
    """Each role's column, and the names of those that are then no features."""
    from hornbeam.data.files.request import find_column

    names = list(map(str, labels))
    places = {role: find_column(names, name) for role, name in named.items()}
    if "y" in places and list(places.values()).count(places["y"]) > 1:
        raise ValueError(f"The target {named['y']!r} cannot also be the weights, groups or time.")
    known = fitted.model_.schema.positions if hasattr(fitted, "model_") else ()
    # Times stay a feature.
    return places, {names[at] for role, at in places.items() if role != "time"}.difference(known)


def _scan(source: Any, fitted: Any, named: dict[str, str], text: Sequence[str] = ()) -> Table:
    # The readers would slow every start.
    from hornbeam.data.files.reading import read_with_options
    from hornbeam.data.files.scans import Scan, scan

    model = fitted if hasattr(fitted, "model_") else None
    also = [name for role, name in named.items() if role != "y"]
    table = read_with_options(scan, source, model, 4, target=named.get("y"), text=text, also=also)
    return Scan.of(table)


def _text_columns(X: Any) -> list[str]:
    """Codes that were text in the training table must not be numbers in the validation table."""
    table = as_table(X)
    if table.matrix is not None or not table.has_text_names:
        return []
    piece = table if table.read_pieces is None else next(table.read_pieces(range(table.n_columns)))
    names = table.names or ()
    return [name for at, name in enumerate(names) if isinstance(piece.column(at), Labels)]


def _values(table: Table, at: int, fitted: Any) -> Any:
    """Labels that were read as text become the classes that they spell."""
    column, classes = table.whole_column(at), getattr(fitted, "classes_", None)
    if not (isinstance(column, Labels) and isinstance(classes, np.ndarray)):
        return plain_values(column)
    spelled = {category_text(label): label for label in classes.tolist()}
    labels = plain_values(
        Labels(column.codes, [spelled.get(text, text) for text in column.categories])
    )
    is_known = spelled.keys() >= set(column.categories) and column.codes.min(initial=0) >= 0
    return labels.astype(classes.dtype) if is_known else labels
