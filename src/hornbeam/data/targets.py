"""Read and check what comes with X: the target, weights, offsets, groups and times."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.text import canonical, tidy
from hornbeam.data.columns import Labels, Times, as_labels, category_text, is_missing
from hornbeam.data.conversion import as_floats, as_instants, as_numbers
from hornbeam.data.errors import listing, refuse_rows
from hornbeam.data.series import from_sequence
from hornbeam.data.table import is_sparse
from hornbeam.deferred import deferred
from hornbeam.jit import Array

exceptions, nw = deferred("sklearn.exceptions"), deferred("narwhals")
MAX_CLASSES = 10_000
MAX_MAGNITUDE = 1e150
"""Above it, squares overflow."""
_MAX_FRACTIONAL_CLASSES = 20
_CHUNK = 2**18
_FLAGS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_DROP = "Drop those rows or fill them in."


def one_per_row(values: Any, n_rows: int, subject: str) -> Any:
    if values is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if is_sparse(values):
        raise ValueError(f"{subject} is a sparse matrix. Give it as a dense array.")
    if isinstance(values, list | tuple):
        if values and isinstance(values[0], list | np.ndarray):
            values = np.array(values)
    elif not hasattr(values, "shape"):
        values = np.asarray(values)
    shape = getattr(values, "shape", None) or np.shape(values)[:1]
    if len(shape) == 2 and shape[1] == 1 and subject.startswith("y"):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Its one column is used.",
            exceptions.DataConversionWarning,
            stacklevel=4,
        )
        values, shape = np.asarray(values)[:, 0], shape[:1]
    if tuple(shape) != (n_rows,):
        raise ValueError(
            f"{subject} must have one value for each of the {n_rows:,} rows of X, "
            f"but its shape is {tuple(shape)}."
        )
    return values


def read_numbers(values: Any, n_rows: int, subject: str, counted: Array | None = None) -> Array:
    """Finite float64 values. Only rows that are `counted` must be in range."""
    column = from_sequence(one_per_row(values, n_rows, subject), subject)
    remedy = "Correct it, or use a classifier for labels." if subject == "y" else "Correct it."
    numbers = np.asarray(as_floats(as_numbers(column, subject, remedy), subject), np.float64)
    refuse_rows(np.isnan(numbers), subject, "is missing (NaN)", _DROP)
    too_large = np.abs(numbers) > MAX_MAGNITUDE
    if counted is not None:
        too_large &= counted
    refuse_rows(too_large, subject, f"is infinite or beyond {MAX_MAGNITUDE:g}", _DROP)
    return numbers


def read_weights(values: Any, n_rows: int, subject: str = "sample_weight") -> Array | None:
    if values is None:
        return None
    if isinstance(values, int | float):
        values = np.full(n_rows, values)
    weights = read_numbers(values, n_rows, subject)
    refuse_rows(weights < 0, subject, "is negative", "A weight counts a row: use 0 or more.")
    n_positive = workers.total(np.count_nonzero(weights))
    if n_positive == 0:
        refuse_rows(weights == 0, subject, "is zero", "At least one weight must be above zero.")
    if sums.total(weights) < n_positive:
        weights = weights / workers.highest(weights.max(initial=0))  # Equal ones become exactly 1.
        weights /= sums.total(weights) / n_positive
    return weights if workers.anywhere(np.any(weights != 1)) else None


def read_labels(values: Any, n_rows: int, subject: str = "y") -> tuple[Array, Array]:
    """The distinct labels in order, and each row's position among them."""
    values = one_per_row(values, n_rows, subject)
    if isinstance(values, np.ma.MaskedArray):
        refuse_rows(np.ma.getmaskarray(values), subject, "is missing", _DROP)
    is_mixed = isinstance(values, list | tuple) and (
        len(set(map(type, values))) > 1 or isinstance(values[0], tuple)
    )
    labels = np.fromiter(values, object, n_rows) if is_mixed else np.asarray(values)
    if labels.dtype.kind == "c":
        raise ValueError(f"{subject} is complex. Complex data not supported as labels.")
    classes, codes = _number(labels, subject)
    if workers.size() > 1:
        first = workers.first(classes)
        classes, numbers = _number(workers.joined(classes), subject)
        codes, n_rows = numbers[first:][codes], workers.total(n_rows)
    if classes.dtype.kind == "f":
        refuse_rows(np.isinf(classes)[codes], subject, "is infinite", _DROP)
        few = len(classes) <= min(_MAX_FRACTIONAL_CLASSES, max(n_rows // 2, 2))
        if not few and np.any(classes != np.rint(classes)):
            raise ValueError(
                f"Unknown label type: continuous. {subject} has {len(classes):,} different "
                "numbers, some with fractions. Use a regressor, or make the labels text."
            )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{subject} has {len(classes):,} different labels, and the limit is {MAX_CLASSES:,}. "
            "If they are quantities, use a regressor."
        )
    return classes, codes


def _number(labels: Array, subject: str) -> tuple[Array, Array]:
    if labels.dtype.kind in "OT":
        return _number_objects(labels.tolist(), subject)
    refuse_rows(labels != labels, subject, "is missing (NaN)", _DROP)
    classes, codes = np.unique(labels), np.empty(len(labels), np.int16)
    for start in range(0, len(labels), _CHUNK):
        codes[start : start + _CHUNK] = np.searchsorted(classes, labels[start : start + _CHUNK])
    return classes, codes


def _number_objects(labels: list[Any], subject: str) -> tuple[Array, Array]:
    distinct = set(labels)
    if any(map(is_missing, distinct)):
        refuse_rows(np.array([is_missing(label) for label in labels]), subject, "is missing", _DROP)
    try:
        ordered = sorted(distinct)
    except TypeError:
        _refuse_lookalikes(labels, subject)
        ordered = sorted(distinct, key=lambda label: (type(label).__name__, str(label)))
    positions = {label: position for position, label in enumerate(ordered)}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int32, len(labels)).astype(np.int16)
    types = set(map(type, ordered))
    if len(types) == 1 and issubclass(types.pop(), (int, float, np.number, np.bool_)):
        return np.array(ordered), codes
    return np.fromiter(ordered, object, len(ordered)), codes


def _refuse_lookalikes(labels: list[Any], subject: str) -> None:
    """Labels come back as they went in, so 0 and "0" can be neither merged nor kept apart."""
    distinct = dict.fromkeys(labels)
    texts = {canonical(label): label for label in distinct if isinstance(label, str)}
    for label in distinct:
        if not isinstance(label, str) and (text := texts.get(canonical(category_text(label)))):
            raise ValueError(
                f"{subject} has the label {label!r} at row {labels.index(label)} and the text "
                f"{text!r} at row {labels.index(text)}. Give all labels one type."
            )


def renumber_labels(found: Array, codes: Array, classes: Array, subject: str) -> Array:
    """Positions in `classes` for `codes`, which are positions in `found`."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    known = np.array([positions.get(label, -1) for label in found.tolist()], np.int16)
    unknown = [found[code : code + 1].tolist()[0] for code in np.unique(codes[known[codes] < 0])]
    if unknown:
        raise ValueError(
            f"{subject} has labels that are not among the model's classes: {listing(unknown)}. "
            f"The classes are {listing(classes.tolist())}."
        )
    return known[codes]


def read_texts(values: Any, n_rows: int, subject: str, remedy: str = _DROP) -> Labels:
    """Any values as categories, of which none may be missing."""
    labels = as_labels(from_sequence(one_per_row(values, n_rows, subject), subject))
    refuse_rows(labels.codes < 0, subject, "is missing", remedy)
    return labels


def read_flags(values: Any, n_rows: int, subject: str, when: str) -> Array:
    """1 for True, 1 or "yes", and 0 for their opposites. `when` says in an error what they mean."""
    codes, texts = read_texts(values, n_rows, subject)
    flags = np.array([_FLAGS.get(tidy(text).lower(), -1) for text in texts], np.int16)[codes]
    if np.any(flags < 0):
        raise ValueError(
            f"{subject} must be True or False, or 1 or 0, {when}. It holds "
            f"{listing([texts[code] for code in np.unique(codes)])}. Compare it with the value "
            "that means True."
        )
    return np.asarray(flags)


def read_groups(values: Any, n_rows: int, subject: str = "groups") -> Array:
    """Each row's group, numbered in the order of the groups' names."""
    codes, texts = read_texts(values, n_rows, subject)
    present, codes = np.unique(codes, return_inverse=True)
    names = np.array(list(map(tidy, texts)), object)[present]
    return np.unique(workers.joined(names), return_inverse=True)[1][workers.first(names) :][codes]


def read_times(values: Any, n_rows: int) -> Array:
    """Values that sort as the times do."""
    column = from_sequence(one_per_row(values, n_rows, "time"), "time")
    if isinstance(column, Labels):
        times = as_instants(column, None, "time")
    else:
        times = column.values if isinstance(column, Times) else as_floats(column, "time")
    refuse_rows(times != times, "time", "is missing", _DROP)
    return times


def read_offset(values: Any, n_rows: int, n_outputs: int, subject: str) -> Array | None:
    """Rows × outputs."""
    if values is None:
        return None
    if n_outputs == 1:
        return read_numbers(values, n_rows, subject)[:, None]
    table = np.asarray(values)
    if table.shape != (n_rows, n_outputs):
        raise ValueError(
            f"{subject} must have a value for each of {n_rows:,} rows and {n_outputs} outputs, "
            f"but its shape is {table.shape}."
        )
    return np.column_stack([read_numbers(column, n_rows, subject) for column in table.T])


def split_outputs(y: Any) -> list[Any]:
    """The columns of a target that may have several."""
    if isinstance(y, list) and y and isinstance(y[0], list | np.ndarray):
        kinds = {type(value) for row in y for value in row}
        y = np.array(y, object if len(kinds) > 1 else None)
    elif y is not None and not hasattr(y, "shape") and not isinstance(y, list | tuple):
        y = np.asarray(y)
    if len(getattr(y, "shape", ())) != 2 or is_sparse(y) or y.shape[1] == 0:
        return [y]
    if hasattr(y, "iloc"):
        return [y.iloc[:, at] for at in range(y.shape[1])]
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [column.to_native() for column in frame.iter_columns()]
    return list(np.asarray(y).T)


def count_classes(numbers: Array) -> int:
    """From each row's class number, over all workers: one may have no row of the last class."""
    return int(workers.highest(numbers.max(initial=0))) + 1
