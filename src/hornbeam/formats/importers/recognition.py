"""Choose the importer: by a file's content, or by the library that defines an object's class."""

from __future__ import annotations

import json
import os
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.formats.importers import catboost, lightgbm, ubjson, xgboost
from hornbeam.formats.importers.result import Imported, UnsupportedModelError, unsupported
from hornbeam.formats.model_file import DAMAGE, damaged

MAX_FILE_BYTES = 2**32
"""Parsing takes about ten times as much memory."""
_PREDICTING = {"predict", "predict_proba", "decision_function", "score_samples"}
# `check_model` finds any value that is not finite.
_quietly = np.errstate(all="ignore")


def _scikit_learn(source: Any) -> Imported:
    from hornbeam.formats.importers import scikit_learn  # Its imports are slow.

    return scikit_learn.from_object(source)


_READERS = {
    "xgboost": xgboost.from_object,
    "lightgbm": lightgbm.from_object,
    "catboost": catboost.from_object,
    "sklearn": _scikit_learn,  # Last, as the others' wrappers derive from its classes.
}


@_quietly
def import_object(source: Any) -> Imported:
    kinds, name = type(source).__mro__, type(source).__name__
    library = next((package for package in _READERS if package in map(_package, kinds)), None)
    if library is None:
        raise unsupported(
            f"an object of type {name}",
            "Pass a model of XGBoost, LightGBM, CatBoost or scikit-learn, or the path of its file.",
        )
    imported = _READERS[library](source)
    for kind in takewhile(lambda kind: _package(kind) != library, kinds):
        for method in sorted(vars(kind).keys() & _PREDICTING):
            raise unsupported(f"{name}, whose {method} is not {imported.library}'s own")
    has_one_class = any(len(labels) < 2 for labels in imported.classes or ())
    if has_one_class and imported.model.link != "shares":
        raise unsupported(f"{name} with one class")
    return imported


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


@_quietly
def import_file(path: str | os.PathLike[str]) -> Imported:
    try:
        imported = _read(Path(path))
    except UnsupportedModelError:
        raise
    except KeyError as error:
        raise damaged(path, f"it lacks {error}") from error
    except DAMAGE as error:
        raise damaged(path, error) from error
    if imported is None:
        raise ValueError(
            f"{path} is not a model file of Hornbeam, XGBoost (JSON or UBJSON), LightGBM (text) "
            "or CatBoost (JSON). Hornbeam writes one with save, and the others with save_model."
        )
    return imported


def _read(path: Path) -> Imported | None:
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith(b"CBM1"):
        raise unsupported(
            f"{path}, which is in CatBoost's binary format",
            "Save it as JSON, with save_model(path, format='json').",
        )
    if start.startswith(b"\x80"):
        raise unsupported(
            f"{path}, a pickle, as reading one can run any code",
            "If you trust it, unpickle it and pass the model to from_model.",
        )
    is_lightgbm = start.startswith((b"tree\n", b"tree\r\n"))
    if not (is_lightgbm or start.lstrip().startswith(b"{")):
        return None
    if path.stat().st_size > MAX_FILE_BYTES:
        raise unsupported(f"{path}, which has over {MAX_FILE_BYTES:,} bytes")
    if is_lightgbm:
        return lightgbm.from_text(path.read_bytes().decode())
    document = (ubjson.decode if ubjson.starts_as_ubjson(start) else json.loads)(path.read_bytes())
    if "learner" in document:
        return xgboost.from_document(document)
    return catboost.from_document(document) if "features_info" in document else None
