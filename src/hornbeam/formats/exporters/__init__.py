"""Write a model in a format that runs without Hornbeam, or say why that cannot be exact.

A format is a module of its name, with two functions:

- `render(model, interface, **options) -> bytes`. The `Interface` has the classes, the threshold and
  the names of the offsets.
- `run(content, inputs, interface, **options) -> Answers`, which `hornbeam export --verify` calls.

A format with a header beside its file also has the functions of `programs.c_header`.
Its line in `FORMATS` says what it can do, and a model that needs more is refused before `render`.
"""

from __future__ import annotations

import importlib
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hornbeam.extras import require_extra

if TYPE_CHECKING:  # The command line's help lists the formats, and must not wait for Numba.
    from hornbeam.core.model import Model
    from hornbeam.formats.exporters.interface import Interface


class Format(NamedTuple):
    suffix: str
    package: str | None = None
    """What it needs from the extra `export`."""
    gives_labels: bool = False
    """Whether it decides a classifier's label, by the threshold if there is one."""
    takes_offset: bool = False
    sorts_quantiles: bool = False
    is_program: bool = False
    """Whether it holds any model, with its intervals or sets."""
    computes_features: bool = True
    """Whether it renders the features' expressions, and does not take a ready matrix."""


FORMATS = {
    "c": Format(".c", None, True, True, True, is_program=True),
    "python": Format(".py", None, True, True, True, is_program=True),
    "onnx": Format(".onnx", "onnx", gives_labels=True, takes_offset=True, sorts_quantiles=True),
    "xgboost": Format(".json", takes_offset=True, computes_features=False),
    "lightgbm": Format(".txt", takes_offset=True, computes_features=False),
    "sql": Format(".sql", "sqlglot", gives_labels=True, takes_offset=True, sorts_quantiles=True),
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


def render_files(
    model: Model, interface: Interface, path: Path, format: str, options: dict[str, Any]
) -> dict[Path, bytes]:
    """The content of `path`, and then of any header. `options` gain a default for `name`."""
    from hornbeam.formats.exporters.limits import check_exportable, check_format

    check_exportable(model, interface, FORMATS[format])
    check_format(model, interface, format, FORMATS[format])
    module = load_format(format)
    known = list(inspect.signature(module.render).parameters)[2:]
    for option in options.keys() - known:
        common = ["offset", "ignore_threshold", *["coverage"] * FORMATS[format].is_program]
        raise ValueError(
            f"The {format} format has no option {option!r}. It takes {', '.join(known + common)}."
        )
    if not hasattr(module, "header"):
        return {path: module.render(model, interface, **options)}
    options.setdefault("name", module.default_name(path))
    header = module.header_path(path)
    return {
        path: module.render(model, interface, **options),
        header: module.header(model, interface, **options),
    }
