"""Save an estimator, and turn a model file or another library's model into one."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.deferred import deferred
from hornbeam.estimators import MODULES, estimator_class
from hornbeam.estimators.base import TreeEstimator
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.parameters import COMMON, check_parameters
from hornbeam.formats.model_file import DAMAGE, damaged, is_model_file, read_model, write_model
from hornbeam.formats.saved_estimator import SavedEstimator
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.tasks import Classification, Ranking, Regression
from hornbeam.learners.validation.calibration import ConformalCalibration
from hornbeam.learners.validation.row_records import check_columns, records_to_save, saved_records

imported = deferred("hornbeam.estimators.imported")
recognition = deferred("hornbeam.formats.importers.recognition")
_TASKS_BY_ENDING = {"Classifier": Classification, "Regressor": Regression, "Ranker": Ranking}


class _UnknownNameError(ValueError):
    """The file was probably saved by a later version."""

    def __str__(self) -> str:
        return f"{self.args[0]}, which this Hornbeam does not know"


def save(estimator: TreeEstimator, path: str | os.PathLike[str]) -> None:
    """Write the model file, unless `load` would refuse it."""
    fitted = estimator.fitted_
    model = fitted.require_trees("cannot be saved, but can be pickled")
    attributes = {key: getattr(estimator, name) for key, name in estimator._saved.items()}
    if calibration := fitted.calibrated(estimator.n_jobs):
        attributes["calibration"] = calibration.saved()
    if fitted.held_out_counts is not None:
        attributes["held_out_counts"] = np.array(fitted.held_out_counts)
    recipe = _recipe(estimator)
    saved = SavedEstimator(
        class_name=recipe["class"],
        parameters=recipe["parameters"],
        attributes=attributes | fitted.task.saved(),
        has_text_names=fitted.has_text_names,
        origin=getattr(estimator, "origin_", {}),
        rows=records_to_save(fitted.training_rows),
    )
    write_model(path, model, saved.as_dict(), partial(_rebuild, _unfitted))


def _recipe(estimator: TreeEstimator) -> dict[str, Any]:
    """A user's subclass is saved as the class of ours that it extends."""
    parameters = estimator._parameters_to_save()
    # Any other member is refused, as is every value that a model file cannot hold.
    if isinstance(parameters.get("estimator"), TreeEstimator):
        parameters["estimator"] = _recipe(parameters["estimator"])
    name = next(kind.__name__ for kind in type(estimator).__mro__ if kind.__name__ in MODULES)
    return {"class": name, "parameters": parameters}


def load(path: str | os.PathLike[str]) -> TreeEstimator:
    """Read a [model file](model-file.md). Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A file written by an estimator's `save`.

    Returns
    -------
    estimator
        Of the class that was saved, with the same parameters and predictions.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> hb.DecisionTreeClassifier().fit(X, y).save("moons.hb")
    >>> hb.load("moons.hb").score(X, y)
    1.0
    """
    return _restore(path, _unfitted)


def open_model(path: str | os.PathLike[str]) -> Any:
    """Read a file of Hornbeam, XGBoost, LightGBM or CatBoost, whatever its name."""
    if is_model_file(path):
        return load(path)
    found = recognition.import_file(path)
    try:
        return imported.estimator_of(found)
    except DAMAGE as error:
        raise damaged(path, error) from error


def open_for_prediction(path: str | os.PathLike[str]) -> Any:
    """Like `open_model`, but the result may lack its parameters and its family's attributes.

    Importing scikit-learn, and the code that fits, takes longer than most commands do.
    """
    return _restore(path, _predicting) if is_model_file(path) else open_model(path)


def from_model(model_or_path: Any) -> TreeEstimator:
    """[Import a model](importing.md) of XGBoost, LightGBM, CatBoost or scikit-learn.

    A model that cannot be reproduced exactly raises a ValueError that names what is in the way.

    Parameters
    ----------
    model_or_path : model or path
        The fitted model or, for the first three libraries, its file, which is read without them.

    Returns
    -------
    estimator
        It predicts as the source does, and can be explained, saved and exported, but not fitted.
        Its `source_` names the library.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y, _ = hb.datasets.moons(200)
    >>> hb.from_model(RandomForestClassifier(5).fit(X, y)).source_
    'scikit-learn'
    """
    if isinstance(model_or_path, str | os.PathLike):
        return open_model(model_or_path)
    if isinstance(model_or_path, TreeEstimator):
        return model_or_path
    return imported.estimator_of(recognition.import_object(model_or_path))


MakeEstimator = Callable[[str, dict[str, Any]], TreeEstimator]
"""From the name of a class and its parameters."""


def _restore(path: str | os.PathLike[str], make: MakeEstimator) -> TreeEstimator:
    model, saved = read_model(path)
    try:
        return _rebuild(make, model, saved)
    except _UnknownNameError as error:
        raise ValueError(f"{path} has {error}. Upgrade Hornbeam.") from None
    except DAMAGE as error:
        raise damaged(path, f"its estimator cannot be rebuilt ({error!r})") from error


def _rebuild(make: MakeEstimator, model: Model, entry: dict[str, Any]) -> TreeEstimator:
    saved = SavedEstimator.of(entry)
    estimator = make(saved.class_name, saved.parameters)
    check_parameters(estimator, COMMON)
    if estimator._links and model.link not in estimator._links:
        raise ValueError(f"its trees are not those of a {saved.class_name}")
    task = estimator._task.restore(saved.attributes, model)
    fitted = FittedModel(saved.class_name, task, model, saved.has_text_names)
    fitted.training_rows = saved_records(saved.rows)
    check_columns(fitted.training_rows, model.schema)
    if (calibration := saved.attributes.get("calibration")) is not None:
        fitted.calibration = ConformalCalibration.restore(calibration, model.schema)
        fitted.calibrator.check(fitted.calibration)
    if (counts := saved.attributes.get("held_out_counts")) is not None:
        fitted.held_out_counts = RocCorners.restore(counts)
    estimator._adopt(fitted)
    for key, name in estimator._saved.items():
        default = getattr(type(estimator), name, property())
        # An entry that is newer than the file keeps its class's default.
        if key in saved.attributes or isinstance(default, property):
            setattr(estimator, name, saved.attributes[key])
    estimator._check_restored()
    if saved.origin:
        vars(estimator)["origin_"] = saved.origin
    return estimator


def _unfitted(name: str, parameters: dict[str, Any]) -> TreeEstimator:
    if (member := parameters.get("estimator")) is not None:
        parameters = parameters | {"estimator": _unfitted(member["class"], member["parameters"])}
    if name not in MODULES:
        raise _UnknownNameError(f"the estimator {name!r}")
    kind = estimator_class(name)
    if unknown := parameters.keys() - inspect.signature(kind).parameters:
        raise _UnknownNameError(f"the parameter {min(unknown)!r}")
    return kind(**parameters)


def _predicting(name: str, parameters: dict[str, Any]) -> TreeEstimator:
    for ending, task in _TASKS_BY_ENDING.items():
        if name in MODULES and name.endswith(ending):
            kind = type(name, (TreeEstimator,), {"_task": task})  # Messages name the class.
            return kind(n_jobs=parameters.get("n_jobs"))
    return _unfitted(name, parameters)
