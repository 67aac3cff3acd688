"""Hand a fitted estimator to an exporter."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data.files.markers import marker_numbers, recorded_markers, spell_markers
from hornbeam.data.files.request import find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.table import as_table
from hornbeam.estimators import parameters as p
from hornbeam.estimators.sources import offset_or_its_name, with_offset
from hornbeam.files import write_file
from hornbeam.formats.exporters import FORMATS, choose_format, render_files
from hornbeam.formats.exporters.interface import Interface, Regions, offset_names
from hornbeam.jit import Array
from hornbeam.learners.tasks import Classification

_COVERAGE = 0.9


class Export(NamedTuple):
    """An export that has not been written yet."""

    format: str
    interface: Interface
    options: dict[str, Any]
    """Those of its format."""
    files: dict[Path, bytes]

    def write(self) -> None:
        for path, content in self.files.items():
            write_file(path, content)


def export(
    estimator: Any, path: str | os.PathLike[str], format: str | None, options: dict[str, Any]
) -> None:
    prepare(estimator, path, format, **options).write()


def prepare(
    estimator: Any,
    path: str | os.PathLike[str],
    format: str | None,
    /,
    offset: Any = None,
    ignore_threshold: bool = False,
    **options: Any,
) -> Export:
    model, task = estimator.fitted_.require_trees("cannot be exported"), estimator.fitted_.task
    task.require_response("An export", is_compared_with_y=False)
    interface = Interface(offsets=offsets_for(estimator, offset))
    format = choose_format(path, format)
    if isinstance(task, Classification):
        threshold = None if ignore_threshold else task.threshold
        interface = interface._replace(classes=task.classes, threshold=threshold)
    if FORMATS[format].is_program:
        interface = interface._replace(regions=_regions(estimator, options.pop("coverage", None)))
    if markers := tuple(map(float, marker_numbers(spell_markers(recorded_markers(estimator))))):
        model, interface = _with_markers(model, interface, markers, format)
    return Export(
        format, interface, options, render_files(model, interface, Path(path), format, options)
    )


def _with_markers(
    model: Model, interface: Interface, markers: tuple[float, ...], format: str
) -> tuple[Model, Interface]:
    """Have the export read these numbers as missing, as it was trained to."""

    def marked(trees: Model, n_columns: int) -> Model:
        by_column = dict.fromkeys(range(n_columns), markers)
        return replace(trees, schema=replace(trees.schema, markers=by_column))

    if not FORMATS[format].computes_features:
        warnings.warn(
            f"The {format} format cannot hold markers of missing values. Replace "
            f"{', '.join(f'{marker:g}' for marker in markers)} with NaN in its input.",
            stacklevel=5,
        )
    if (regions := interface.regions) and regions.forest:
        forest = marked(regions.forest, len(regions.columns))
        interface = interface._replace(regions=regions._replace(forest=forest))
    return marked(model, model.schema.n_columns), interface


def _regions(estimator: Any, coverage: Any) -> Regions | None:
    """By default those of the usual coverage, if the model can give them."""
    if not (coverage is None or coverage is False or p.PROPER_FRACTION.accepts(coverage)):
        raise ValueError(
            f"coverage must be between 0 and 1, such as 0.9, or False. Got {coverage!r}."
        )
    found = None if coverage is False else estimator.fitted_.calibrated(estimator.n_jobs)
    if found is None and coverage:
        raise ValueError(
            "An export with intervals or sets needs a calibrated model. Call calibrate(X, y) with "
            "rows that were not in fit."
        )
    if found is None or not (coverage or found.scores.suffice_for(_COVERAGE)):
        return None
    regions = Regions(coverage := float(coverage or _COVERAGE), found.scores.limit(coverage))
    if (scale := found.residual_scale) is None:
        return regions
    return regions._replace(forest=scale.forest, floor=scale.floor, columns=found.columns.tolist())


def offsets_for(estimator: Any, given: str | Sequence[str] | None) -> list[str]:
    return offset_names(estimator.model_, given, offset_or_its_name(estimator, None))


def take_offsets(estimator: Any, X: Any, names: Sequence[str]) -> tuple[Any, Array | None]:
    """X and `offset` as `predict` takes them, from a table that has the offsets as columns."""
    if not names:
        return X, None
    table = as_table(X)
    columns = [with_offset(estimator, table, name)[1] for name in names]
    if estimator.model_.schema.names is None:  # Its columns go by position.
        labels = list(map(str, table.names or ()))
        table = without_columns(table, {find_column(labels, name) for name in names})
    return table, np.column_stack(columns) if len(columns) > 1 else columns[0]
