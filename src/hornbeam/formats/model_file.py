"""The model file: safetensors, with a JSON header and a checksum. See docs/model-file.md."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hornbeam.core.model import MODEL_NODE, SAMPLE, Model
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.registry import COLUMN_KINDS
from hornbeam.files import write_file
from hornbeam.formats import learned_features
from hornbeam.formats.kinds import build_kind, describe_fields
from hornbeam.formats.packing import check_sizes, pack, unpack
from hornbeam.formats.validation import check_model, require
from hornbeam.formats.values import check_text_size, from_json, to_json
from hornbeam.jit import Array

VERSION = 2
_MAX_ATTACHED_MODELS = 8
_SETTINGS = ("link", "width", "combination", "votes", "needs_offset")
_ARRAYS = {
    "base": np.dtype(np.float64),
    "nodes": MODEL_NODE,
    "values": np.dtype(np.float64),
    "sets": np.dtype(np.uint8),
    "roots": np.dtype(np.int64),
    "first_values": np.dtype(np.int64),
    "outputs": np.dtype(np.int64),
    "weights": np.dtype(np.float64),
    "impurities": np.dtype(np.float64),
    "samples": SAMPLE,
}
_DTYPES = _ARRAYS | learned_features.DTYPES
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What reading well-formed JSON of the wrong shape can raise."""


def damaged(path: str | os.PathLike[str], cause: object) -> ValueError:
    return ValueError(f"The model file {path} is damaged: {cause}. Save or copy it again.")


def _checksum(tensors: dict[str, Array]) -> Array:
    digest = hashlib.sha256()
    for name in sorted(tensors.keys() - {"checksum"}):
        digest.update(f"{name} {tensors[name].dtype.str} {tensors[name].size}\n".encode())
        digest.update(tensors[name].data)
    return np.frombuffer(digest.digest(), np.uint8)


def _describe_schema(schema: Schema, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    kinds = [[at, type(kind).__name__, describe_fields(kind)] for at, kind in schema.kinds.items()]
    return {
        "n_columns": schema.n_columns,
        "names": to_json(schema.names),
        "kinds": kinds,
        "absent_is_missing": schema.absent_is_missing,
        "underscores_are_spaces": schema.underscores_are_spaces,
        "units": to_json(schema.units),
        "expands_multipliers": schema.expands_multipliers,
        "learned": learned_features.describe(schema.learned, f"{prefix}learned/", arrays),
    }


def _build_schema(described: dict[str, Any], prefix: str, arrays: dict[str, Array]) -> Schema:
    return Schema(
        n_columns=described["n_columns"],
        names=from_json(described["names"]),
        kinds={at: build_kind(COLUMN_KINDS, *kind) for at, *kind in described["kinds"]},
        absent_is_missing=described["absent_is_missing"],
        learned=learned_features.build(described["learned"], f"{prefix}learned/", arrays),
        # The defaults are for files from before these were saved.
        underscores_are_spaces=bool(described.get("underscores_are_spaces", True)),
        units=from_json(described.get("units", ())),
        expands_multipliers=bool(described.get("expands_multipliers", False)),
    )


def _describe(part: Model | Array, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Its entry in the header. Its numbers are added to `arrays`."""
    if not isinstance(part, Model):
        arrays[f"{prefix}values"] = part.ravel()
        return {"shape": part.shape}
    arrays |= {prefix + name: getattr(part, name) for name in _ARRAYS}
    return {"schema": _describe_schema(part.schema, prefix, arrays)} | {
        name: getattr(part, name) for name in _SETTINGS
    }


def _build(described: dict[str, Any], prefix: str, arrays: dict[str, Array]) -> Any:
    if prefix and "shape" in described:
        return arrays[f"{prefix}values"].reshape(described["shape"])
    parts = {name: described[name] for name in _SETTINGS}
    parts |= {name: arrays[prefix + name] for name in _ARRAYS}
    model = Model(_build_schema(described["schema"], prefix, arrays), **parts)
    check_model(model)
    return model


def write_model(
    path: str | os.PathLike[str],
    model: Model,
    estimator: dict[str, Any],
    rebuild: Callable[[Model, dict[str, Any]], object] = lambda model, estimator: None,
) -> None:
    """Nothing is written if `read_model` would raise, or `rebuild` does on what that returns."""
    attached: list[Model | Array] = []
    arrays: dict[str, Array] = {}
    header = {"format": "hornbeam", "version": VERSION} | _describe(model, "", arrays)
    header["estimator"] = to_json(estimator, attached)
    header["attached"] = [_describe(part, f"{at}/", arrays) for at, part in enumerate(attached)]
    header["lengths"] = {name: len(array) for name, array in arrays.items()}
    try:
        text = json.dumps(header, separators=(",", ":")).encode()
        # Packing is exact and keeps within `check_sizes`, so the arrays need not be unpacked.
        for name, array in arrays.items():
            require(array.dtype == _dtype_of(name) and array.ndim == 1, f"its {name} are malformed")
        rebuild(*_build_parts(json.loads(text), arrays))
    except DAMAGE as error:
        cause = str(error).rstrip(".") if isinstance(error, ValueError) else repr(error)
        raise ValueError(
            f"This model cannot be saved: {cause}. hornbeam.load would refuse the file, so "
            f"nothing was written to {path}. Correct that, or pickle the model."
        ) from error
    tensors = {name: pack(array) for name, array in arrays.items()}
    tensors["header"] = np.frombuffer(text, np.uint8)
    tensors["checksum"] = _checksum(tensors)
    write_file(path, safetensors.numpy.save(tensors))


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether it starts as safetensors does: the length of a JSON header, then the header."""
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        raise ValueError(f"{path} is not a regular file. Copy the model to one.")
    with Path(path).open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def read_model(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    if not is_model_file(path):  # It may be a table far larger than memory.
        raise ValueError(
            f"{path} is not a Hornbeam model file, or is truncated or damaged. For another "
            "library's file, use hornbeam.from_model."
        )
    try:
        tensors = safetensors.numpy.load(Path(path).read_bytes())
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(
            f"{path} is not a Hornbeam model file, or is truncated or damaged ({error})."
        ) from error
    if not {"header", "checksum"} <= tensors.keys():
        raise ValueError(f"{path} is not a Hornbeam model file, or is damaged: it has no header.")
    if tensors["checksum"].dtype != np.uint8 or not np.array_equal(
        tensors["checksum"], _checksum(tensors)
    ):
        raise damaged(path, "its checksum does not match, so it was altered after it was saved")
    try:
        header = json.loads(tensors["header"].tobytes())
        require(type(header["version"]) is int, "it has no version")
        if 1 <= header["version"] <= VERSION:
            return _build_parts(header, _unpack_arrays(header["lengths"], tensors))
    except DAMAGE as error:
        raise damaged(path, error) from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this Hornbeam reads up to "
        f"version {VERSION}. Upgrade Hornbeam."
    )


def _dtype_of(name: str) -> np.dtype[Any]:
    return _DTYPES[name.rpartition("/")[2]]


def _unpack_arrays(lengths: dict[str, int], tensors: dict[str, Array]) -> dict[str, Array]:
    packed = {name: (tensors[name], _dtype_of(name), length) for name, length in lengths.items()}
    check_sizes(list(packed.values()))
    return {name: unpack(*parts) for name, parts in packed.items()}


def _build_parts(header: dict[str, Any], arrays: dict[str, Array]) -> tuple[Model, dict[str, Any]]:
    check_text_size(header)
    n_models = sum("shape" not in part for part in header["attached"])
    require(n_models <= _MAX_ATTACHED_MODELS, "it holds too many models")
    attached = [_build(part, f"{at}/", arrays) for at, part in enumerate(header["attached"])]
    return _build(header, "", arrays), from_json(header["estimator"], attached)
