"""A saved model with only what it takes to predict and explain.

Importing scikit-learn, and the code that fits, takes longer than most commands do.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from hornbeam.estimators.answering import Answering
from hornbeam.estimators.by_link import AmountsByLink, ClassesByLink
from hornbeam.estimators.loading import open_model, restore
from hornbeam.estimators.uncertainty import Calibrated, Intervals, Sets
from hornbeam.formats.model_file import is_model_file
from hornbeam.jit import Array

_WANTED = ("_classes", "quantiles_", *Calibrated._saved_attributes)


class _Regressor(AmountsByLink, Intervals):
    _classes = None
    quantiles_: Array | None = None

    @property
    def _n_targets(self) -> int:
        return self.model_.n_outputs if self.quantiles_ is None else 1

    def _check_restored(self) -> None:
        super()._check_restored()
        shares, shape = self.quantiles_, (self.model_.n_outputs,)
        if shares is not None and (shares.dtype, shares.shape) != (np.float64, shape):
            raise ValueError("its quantiles do not suit its trees")


class _Classifier(ClassesByLink, Sets):
    @property
    def _n_targets(self) -> int:
        return len(self._classes)


def open_bare(path: str | os.PathLike[str]) -> Any:
    """Like `open_model`, but the result may lack parameters, and attributes of its own family."""
    if is_model_file(path) and not (bare := restore(path, _bare)).model_.needs_offset:
        return bare
    return open_model(path)


def _bare(saved: dict[str, Any]) -> Answering:
    name, attributes = saved["class"], saved["attributes"]
    if "classes_" in attributes:
        attributes["_classes"] = [attributes["classes_"]]
    kind = _Classifier if name.endswith("Classifier") else _Regressor
    found = {
        "_saved_attributes": tuple(own for own in _WANTED if own in attributes),
        "n_jobs": saved["parameters"].get("n_jobs"),
    }
    bare: Answering = type(name, (kind,), {})()  # Messages name the class.
    vars(bare).update(found)
    return bare
