"""The model file: safetensors, with a JSON header and a checksum. See docs/model-file.md."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hornbeam.core.model import MODEL_NODE, SAMPLE, Model
from hornbeam.core.schema import Categories, Codes, Durations, Hashes, Instants, Integers, Schema
from hornbeam.files import replacing
from hornbeam.formats.packing import check_sizes, pack, unpack
from hornbeam.formats.validation import check_model
from hornbeam.formats.values import from_json, to_json
from hornbeam.jit import Array

VERSION = 1
_KINDS = {
    kind.__name__: kind for kind in (Categories, Codes, Durations, Hashes, Instants, Integers)
}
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


def write_model(path: str | os.PathLike[str], model: Model, estimator: dict[str, Any]) -> None:
    schema = model.schema
    kinds = [[at, type(kind).__name__, to_json(asdict(kind))] for at, kind in schema.kinds.items()]
    header = {
        "format": "hornbeam",
        "version": VERSION,
        "schema": {
            "n_columns": schema.n_columns,
            "names": to_json(schema.names),
            "kinds": kinds,
            "absent_is_missing": schema.absent_is_missing,
        },
        "lengths": {name: len(getattr(model, name)) for name in _ARRAYS},
        **{name: getattr(model, name) for name in _SETTINGS},
        "estimator": to_json(estimator),
    }
    tensors = {name: pack(getattr(model, name)) for name in _ARRAYS}
    tensors["header"] = np.frombuffer(json.dumps(header, separators=(",", ":")).encode(), np.uint8)
    tensors["checksum"] = _checksum(tensors)
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors))


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether it starts as safetensors does: the length of a JSON header, then the header."""
    with Path(path).open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def read_model(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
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
        if header["version"] == VERSION:
            return _build_model(header, tensors), from_json(header["estimator"])
    except DAMAGE as error:
        raise damaged(path, error) from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this Hornbeam reads version "
        f"{VERSION}. Upgrade Hornbeam."
    )


def _build_model(header: dict[str, Any], tensors: dict[str, Array]) -> Model:
    described, lengths = header["schema"], header["lengths"]
    kinds = {at: _KINDS[name](**from_json(fields)) for at, name, fields in described["kinds"]}
    check_sizes([(tensors[name], dtype, lengths[name]) for name, dtype in _ARRAYS.items()])
    parts = {name: header[name] for name in _SETTINGS}
    parts |= {name: unpack(tensors[name], dtype, lengths[name]) for name, dtype in _ARRAYS.items()}
    names, absent_is_missing = from_json(described["names"]), described["absent_is_missing"]
    model = Model(Schema(described["n_columns"], names, kinds, absent_is_missing), **parts)
    check_model(model)
    return model
