"""Turn a model file, or another library's model, into an estimator."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from hornbeam.core.model import Model
from hornbeam.deferred import deferred
from hornbeam.estimators import HOMES, estimator_class
from hornbeam.estimators.answering import Answering
from hornbeam.estimators.parameters import COMMON, check_parameters
from hornbeam.formats.model_file import DAMAGE, damaged, is_model_file, read_model, write_model
from hornbeam.learners.validation.row_records import check_columns, saved_records

imported = deferred("hornbeam.estimators.imported")
recognition = deferred("hornbeam.formats.importers.recognition")


class _UnknownNameError(ValueError):
    """The file was probably saved by a later version."""

    def __str__(self) -> str:
        return f"{self.args[0]}, which this Hornbeam does not know"


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by an estimator's `save`. Nothing in the file is run as code."""
    return restore(path, _unfitted)


def restore(path: str | os.PathLike[str], make: Callable[[dict[str, Any]], Answering]) -> Any:
    """Give the file's model and attributes to what `make` returns for its saved estimator."""
    model, saved = read_model(path)
    try:
        return _rebuild(make, model, saved)
    except _UnknownNameError as error:
        raise ValueError(f"{path} has {error}. Upgrade Hornbeam.") from None
    except DAMAGE as error:
        raise damaged(path, f"its estimator cannot be rebuilt ({error!r})") from error


def write_loadable(path: str | os.PathLike[str], model: Model, saved: dict[str, Any]) -> None:
    """Write the model file, unless `load` would refuse it."""
    write_model(path, model, saved, partial(_rebuild, _unfitted))


def _rebuild(make: Callable[[dict[str, Any]], Any], model: Model, saved: dict[str, Any]) -> Any:
    _require_known(saved["class"])
    estimator = make(saved)
    check_parameters(estimator, {name: COMMON[name] for name in COMMON.keys() & vars(estimator)})
    for name in estimator._saved_attributes:
        # One that is newer than the file keeps its class's default.
        if name in saved["attributes"] or not _has_default(type(estimator), name):
            setattr(estimator, name, saved["attributes"][name])
    estimator._adopt(model, saved["has_text_names"])
    estimator._check_restored()
    estimator._row_records = saved_records(saved.get("rows", ()))
    check_columns(estimator._row_records, model.schema)
    if origin := saved.get("origin"):  # What the command line knew of the training file.
        estimator.origin_ = dict(origin)
    return estimator


def open_model(path: str | os.PathLike[str]) -> Any:
    """Read a file of Hornbeam, XGBoost, LightGBM or CatBoost, whatever its name."""
    if is_model_file(path):
        return load(path)
    found = recognition.import_file(path)
    try:
        return imported.estimator_of(found)
    except DAMAGE as error:
        raise damaged(path, error) from error


def from_model(model_or_path: Any) -> Any:
    """An estimator that predicts as a model of XGBoost, LightGBM, CatBoost or scikit-learn does.

    Pass the fitted model or, for the first three, its file, which is read without that library.
    A model that cannot be reproduced exactly raises a ValueError that names what is in the way.
    """
    if isinstance(model_or_path, str | os.PathLike):
        return open_model(model_or_path)
    if isinstance(model_or_path, Answering):
        return model_or_path
    return imported.estimator_of(recognition.import_object(model_or_path))


def _unfitted(saved: dict[str, Any]) -> Any:
    parameters = saved["parameters"]
    if parameters.get("estimator") is not None:
        parameters["estimator"] = _unfitted(parameters["estimator"])
    _require_known(saved["class"])
    kind = estimator_class(saved["class"])
    if unknown := parameters.keys() - inspect.signature(kind).parameters:
        raise _UnknownNameError(f"the parameter {min(unknown)!r}")
    return kind(**parameters)


def _require_known(name: str) -> None:
    if name not in HOMES:
        raise _UnknownNameError(f"the estimator {name!r}")


def _has_default(kind: type, name: str) -> bool:
    return hasattr(kind, name) and not isinstance(getattr(kind, name), property)
