"""Turn a model file back into the estimator that saved it."""

from __future__ import annotations

import os
from typing import Any

from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.estimators.parameters import COMMON, check_parameters
from hornbeam.formats.model_file import DAMAGE, damaged, read_model

_CLASSES = {kind.__name__: kind for kind in (GradientBoostingClassifier, GradientBoostingRegressor)}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by an estimator's `save`. Nothing in the file is run as code."""
    model, saved = read_model(path)
    try:
        estimator = _CLASSES[saved["class"]](**saved["parameters"])
        check_parameters(estimator, COMMON)
        for name in estimator._saved_attributes:
            setattr(estimator, name, saved["attributes"][name])
        estimator._adopt(model, saved["has_text_names"])
        estimator._check_restored()
    except DAMAGE as error:
        raise damaged(path, f"its estimator cannot be rebuilt ({error!r})") from error
    return estimator
