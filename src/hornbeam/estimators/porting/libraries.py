"""The table of all the libraries, and which of them some settings are from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hornbeam.estimators.porting.catboost import CATBOOST
from hornbeam.estimators.porting.lightgbm import LIGHTGBM
from hornbeam.estimators.porting.scikit_learn import SCIKIT_LEARN
from hornbeam.estimators.porting.table import Library, all_names, usual_names
from hornbeam.estimators.porting.xgboost import XGBOOST

LIBRARIES = XGBOOST, LIGHTGBM, CATBOOST, SCIKIT_LEARN


def library_named(name: Any) -> Library:
    for library in LIBRARIES:
        if str(name).lower() in (library.title.lower(), library.package):
            return library
    names = ", ".join(repr(library.title.lower()) for library in LIBRARIES)
    raise ValueError(f"library must be one of {names}. Got {name!r}.")


def library_of_estimator(estimator: Any) -> Library:
    """That of its nearest base, since the estimators of the others extend scikit-learn's."""
    packages = {library.package: library for library in LIBRARIES}
    for kind in type(estimator).__mro__ if hasattr(estimator, "get_params") else ():
        if (package := kind.__module__.partition(".")[0]) in packages:
            return packages[package]
    raise TypeError(
        "from_params takes a dict, or an estimator of XGBoost, LightGBM, CatBoost or scikit-learn. "
        f"Got {type(estimator).__name__}. For a trained model's trees, use from_model."
    )


def library_of_dict(settings: Mapping[str, Any]) -> Library:
    """The one that knows most of the names, or among those, that usually spells them so."""
    matches = [_match(library, settings) for library in LIBRARIES]
    best = [item for item, match in zip(LIBRARIES, matches, strict=True) if match == max(matches)]
    if len(best) > 1:
        options = (f"library={item.package!r}" for item in best if item is not SCIKIT_LEARN)
        raise ValueError(
            "The names do not tell which library these settings are for, and the defaults differ. "
            f"Pass {' or '.join(options)}, or pass the estimator itself."
        )
    return best[0]


def _match(library: Library, settings: Mapping[str, Any]) -> tuple[int, int]:
    known = usual = 0
    for name, value in settings.items():
        if (setting := library.by_name.get(name)) is None:
            continue
        known += 1
        usual += name in usual_names(setting.names)
        if setting.ours == "loss":
            known += library.loss_of(value) is not None
            usual += str(value) in all_names(" ".join(library.objectives.values()))
    return known, usual
