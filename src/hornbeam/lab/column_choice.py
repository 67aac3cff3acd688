"""Which columns of the user's table are the target and the axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hornbeam.data.files.request import find_column, fold
from hornbeam.estimators.forest import RandomForestClassifier, RandomForestRegressor
from hornbeam.lab.settings import Columns
from hornbeam.lab.user_table import FEWEST_ROWS, UserTable

_ROWS_TO_RANK = 2000
_LEAST_FILLED = 0.1
"""A column with values in a smaller fraction of the rows is likelier remarks than the target."""


def first_columns(file: UserTable, number: int, target: str | None, axes: Sequence[str]) -> Columns:
    """Those named. Otherwise the last usable target, and the two axes that predict it best."""
    if not file.features:
        raise ValueError(f"{file.name} has no column of numbers to draw.")
    chosen = [find_column(file.names, name) for name in axes]
    at = _default_target(file, chosen) if target is None else find_column(file.names, target)
    file.check_columns(at, chosen)
    if len({at, *chosen}) <= len(chosen):
        raise ValueError("Choose a different column for the target and for each axis.")
    # An axis on the target's column has to move, so this leaves its choice to `with_free_axes`.
    across, up, *_ = [*(chosen or [at, at]), None]
    assert across is not None
    return with_free_axes(file, Columns(number, at, across, up))


def with_free_axes(file: UserTable, columns: Columns) -> Columns:
    """Move each axis whose column is taken to the best free one. Classes get a second axis."""
    target = columns.target
    file.check_columns(target, [at for at in columns.axes if at != target])
    across = None if columns.across == target else columns.across
    up = None if columns.up in (target, across) else columns.up
    needs_up = columns.up is not None or file.holds_classes(target, columns.task)
    if across is None or (up is None and needs_up):
        ranked = _ranked_features(file, target, columns.task)
        if across is None:
            across = _best_beside(file, ranked, target, up)
        if across is None:
            across, up = up, None
        if across is None:
            raise ValueError(f"{file.name} has no column of numbers besides the target.")
        if up is None and needs_up:
            up = _best_beside(file, ranked, target, across)
    return replace(columns, across=across, up=up)


def same_column(before: UserTable, at: int, after: UserTable, among: Sequence[int]) -> int | None:
    """Where a column lies in another reading of its file, if it is still there."""
    name, names = fold(before.names[at]), after.names
    found = [place for place in among if fold(names[place]) == name]
    return at if at in found else next(iter(found), None)


def _default_target(file: UserTable, axes: Sequence[int]) -> int:
    free = [at for at in file.targets if at not in axes] or file.targets
    return next((at for at in reversed(free) if _can_be_learned(file, at)), free[-1])


def _can_be_learned(file: UserTable, at: int) -> bool:
    """Whether it is not nearly empty, constant, or text that differs in every row."""
    values = file.values(at, file.complete_rows(at))
    n_distinct = len(np.unique(values))
    is_filled = len(values) >= max(FEWEST_ROWS, _LEAST_FILLED * file.table.n_rows)
    return is_filled and n_distinct > 1 and (at in file.features or n_distinct < len(values))


def _best_beside(file: UserTable, ranked: list[int], target: int, other: int | None) -> int | None:
    """The first feature that leaves enough complete rows. Failing that, any for a first axis."""
    taken = [target] if other is None else [target, other]
    free = [at for at in ranked if at not in taken]
    for at in free:
        if len(file.complete_rows(at, *taken)) >= FEWEST_ROWS:
            return at
    return free[0] if free and other is None else None


def _ranked_features(file: UserTable, target: int, task: str | None) -> list[int]:
    features = [at for at in file.features if at != target]
    rows = file.complete_rows(target)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _ROWS_TO_RANK), replace=False)
    if len(features) < 2 or len(np.unique(file.values(target, rows))) < 2:
        return features  # The page opens, says what is wrong, and offers other targets.
    y, classes = file.read_target(target, rows, task)
    kind = RandomForestClassifier if classes else RandomForestRegressor
    X = np.column_stack([file.values(at, rows) for at in features])
    importances = kind(30, max_depth=6).fit(X, y).feature_importances_
    return [features[at] for at in np.argsort(-importances, kind="stable")]
