"""Write a model in a format that runs without Hornbeam, or say why that cannot be exact.

A format is a module of its name, with two functions:

- `render(model, classes, **options) -> bytes`. `classes` has each target's labels, or is None.
- `run(content, inputs, classes, **options) -> Answers`, which `hornbeam export --verify` calls.
"""

from __future__ import annotations

import importlib
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hornbeam.extras import require_extra
from hornbeam.files import write_file

if TYPE_CHECKING:  # The command line's help lists the formats, and must not wait for Numba.
    from hornbeam.core.model import Model
    from hornbeam.jit import Array


class Format(NamedTuple):
    suffix: str
    package: str | None = None
    """What it needs from the extra `export`."""


FORMATS = {
    "onnx": Format(".onnx", "onnx"),
    "xgboost": Format(".json"),
    "lightgbm": Format(".txt"),
    "sql": Format(".sql", "sqlglot"),
}
CHOICES = ", ".join(f"{name} ({known.suffix})" for name, known in FORMATS.items())


def choose_format(path: str | os.PathLike[str], format: str | None) -> str:
    by_suffix = {known.suffix: name for name, known in FORMATS.items()}
    if format is None and (format := by_suffix.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"The suffix of {path} does not tell the format. Name one of {CHOICES}.")
    if format not in FORMATS:
        raise ValueError(f"The format {format!r} is unknown. Name one of {CHOICES}.")
    return format


def load_format(format: str) -> Any:
    if package := FORMATS[format].package:
        require_extra("export", f"Export to {format}", package)
    return importlib.import_module(f"{__name__}.{format}")


def export_model(
    model: Model,
    classes: list[Array] | None,
    path: str | os.PathLike[str],
    format: str | None = None,
    **options: Any,
) -> None:
    from hornbeam.formats.exporters.limits import check_exportable

    format = choose_format(path, format)
    check_exportable(model, classes)
    render = load_format(format).render
    known = list(inspect.signature(render).parameters)[2:]
    for option in options.keys() - known:
        raise ValueError(
            f"The {format} format has no option {option!r}. It takes {', '.join(known) or 'none'}."
        )
    write_file(path, render(model, classes, **options))
