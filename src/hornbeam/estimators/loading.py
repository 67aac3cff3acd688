"""Turn a model file back into the estimator that saved it."""

from __future__ import annotations

import os
from typing import Any

from hornbeam.estimators import adaboost, bagging, boosting, forest, tree
from hornbeam.estimators.parameters import COMMON, check_parameters
from hornbeam.formats.model_file import DAMAGE, damaged, read_model

_CLASSES = {
    name: kind
    for module in (adaboost, bagging, boosting, forest, tree)
    for name, kind in vars(module).items()
    if name.endswith(("Classifier", "Regressor")) and kind.__module__ == module.__name__
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by an estimator's `save`. Nothing in the file is run as code."""
    model, saved = read_model(path)
    try:
        estimator = _build(saved)
        check_parameters(estimator, COMMON)
        for name in estimator._saved_attributes:
            setattr(estimator, name, saved["attributes"][name])
        estimator._adopt(model, saved["has_text_names"])
        estimator._check_restored()
    except DAMAGE as error:
        raise damaged(path, f"its estimator cannot be rebuilt ({error!r})") from error
    return estimator


def _build(saved: dict[str, Any]) -> Any:
    parameters = saved["parameters"]
    if parameters.get("estimator") is not None:
        parameters["estimator"] = _build(parameters["estimator"])
    return _CLASSES[saved["class"]](**parameters)
