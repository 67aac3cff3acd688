"""Write a model in a format that runs without Hornbeam, or say why that cannot be exact."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from hornbeam.core.model import Model
from hornbeam.files import replacing
from hornbeam.formats.exporters.limits import check_exportable
from hornbeam.jit import Array


class _Format(NamedTuple):
    """Its module, of the same name, has `render(model, classes, **options) -> bytes`."""

    suffix: str
    package: str | None = None
    options: tuple[str, ...] = ()


_FORMATS = {
    "onnx": _Format(".onnx", "onnx"),
    "xgboost": _Format(".json"),
    "lightgbm": _Format(".txt"),
    "sql": _Format(".sql", "sqlglot", ("dialect", "table", "keep")),
}


def choose_format(path: str | os.PathLike[str], format: str | None) -> str:
    by_suffix = {known.suffix: name for name, known in _FORMATS.items()}
    choices = ", ".join(f"{name} ({suffix})" for suffix, name in by_suffix.items())
    if format is None and (format := by_suffix.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"The suffix of {path} does not tell the format. Name one of {choices}.")
    if format not in _FORMATS:
        raise ValueError(f"The format {format!r} is unknown. Name one of {choices}.")
    return format


def export_model(
    model: Model,
    classes: list[Array] | None,
    path: str | os.PathLike[str],
    format: str | None = None,
    **options: Any,
) -> None:
    """`classes` has each output's labels, and is None for a regressor."""
    format = choose_format(path, format)
    known = _FORMATS[format]
    for option in options.keys() - known.options:
        raise ValueError(
            f"The {format} format has no option {option!r}. "
            f"It takes {', '.join(known.options) or 'none'}."
        )
    check_exportable(model, classes)
    if known.package:
        _require_package(known.package, format)
    content = importlib.import_module(f"{__name__}.{format}").render(model, classes, **options)
    with replacing(path) as draft:
        draft.write_bytes(content)


def _require_package(package: str, format: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"Export to {format} needs the {package} package, from the extra hornbeam[export]: "
            f"pip install {package}"
        ) from error
