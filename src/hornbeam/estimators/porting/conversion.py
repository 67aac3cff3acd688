"""Make a Hornbeam estimator that has another library's settings."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from hornbeam.estimators import MODULES, estimator_class
from hornbeam.estimators.parameters import check_parameters, described, is_allowed
from hornbeam.estimators.porting import advice, libraries
from hornbeam.estimators.porting.scikit_learn import SCIKIT_LEARN
from hornbeam.estimators.porting.table import (
    RANKING,
    Library,
    NoEquivalentError,
    Parameters,
    Role,
    Setting,
    Source,
)
from hornbeam.estimators.porting.values import labels_of, listed

_LOSS_BY_ENDING = {"Classifier": "log_loss", "Regressor": "squared_error", "Ranker": RANKING}
_CLASS_METRICS = {"auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "log_loss"}
_CLASS_COUNTS = "num_class", "classes_count"


def from_params(estimator_or_dict: Any, library: str | None = None) -> Any:
    """An unfitted estimator with settings from XGBoost, LightGBM, CatBoost or scikit-learn.

    Whatever is unset takes that library's default, and the objective decides between a classifier,
    a regressor and a ranker: see [Coming from another library](migrating.md). One `ValueError`
    names all the settings that have no equivalent.

    Parameters
    ----------
    estimator_or_dict : estimator or dict
        An estimator, fitted or not, or the parameters of `xgboost.train`, `lightgbm.train` or
        `catboost.train`, under any of their aliases.
    library : {"xgboost", "lightgbm", "catboost", "scikit-learn"} or None
        Whose settings a dict holds. It is needed only if the names do not tell.

    Returns
    -------
    estimator
        One of Hornbeam's.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.from_params({"objective": "binary", "num_leaves": 63, "lambda_l2": 5})
    >>> type(model).__name__, model.max_leaf_nodes, model.l2_regularization
    ('GradientBoostingClassifier', 63, 5)
    """
    named = None if library is None else libraries.library_named(library)
    if isinstance(estimator_or_dict, Mapping):
        if (found := named or libraries.library_of_dict(estimator_or_dict)) is SCIKIT_LEARN:
            raise ValueError(
                "scikit-learn's estimators share names but not defaults, so pass the estimator, as "
                "in from_params(HistGradientBoostingClassifier(**settings))."
            )
        return _booster(found, estimator_or_dict, None)
    estimator = estimator_or_dict
    found = libraries.library_of_estimator(estimator)
    if named not in (None, found):
        raise ValueError(f"{type(estimator).__name__} is {found.title}'s, but library={library!r}.")
    if found is SCIKIT_LEARN and "GradientBoosting" not in (name := _scikit_learn_class(estimator)):
        return _namesake(name, estimator)
    return _booster(found, estimator.get_params(deep=False), estimator)


def _scikit_learn_class(estimator: Any) -> str:
    for kind in type(estimator).__mro__:
        name = kind.__name__.removeprefix("Hist")
        if kind.__module__.startswith("sklearn.") and name in MODULES:
            return name
    raise TypeError(
        "from_params takes scikit-learn's trees, forests, bagging, AdaBoost and boosters. "
        f"Got {type(estimator).__name__}. From a pipeline or a search, pass the model inside it."
    )


def _namesake(name: str, estimator: Any) -> Any:
    """scikit-learn's trees, forests, bagging and AdaBoost have the same parameters as ours."""
    kind, given = estimator_class(name), clone(estimator).get_params(deep=False)
    # Any other member can stay as it is.
    if any(base.__name__ == "BaseDecisionTree" for base in type(given.get("estimator")).__mro__):
        given["estimator"] = from_params(given["estimator"])
    ours, theirs = (inspect.signature(item).parameters for item in (kind, type(estimator)))
    changed = [key for key in given if key not in ours and given[key] != theirs[key].default]
    _refuse(SCIKIT_LEARN, [_entry(key, given[key], "") for key in changed])
    converted = kind(**{key: value for key, value in given.items() if key in ours})
    check_parameters(converted, kind._choices)
    return converted


def _booster(library: Library, settings: Mapping[str, Any], estimator: Any) -> Any:
    # LightGBM's `get_params` gives the same dict for a classifier as for a regressor.
    is_ambiguous = estimator is None and settings.get("objective", "") is None
    settings = {name: value for name, value in settings.items() if not _is_unset(value)}
    spelled = _spellings(library, settings)
    given = {name: _parsed(settings[key], library.by_name[name]) for name, key in spelled.items()}
    source = _source(library, given, estimator)
    if is_ambiguous and source.loss == "squared_error":
        raise ValueError("The objective is None. Name one, or pass the estimator itself.")
    problems = [
        _entry(name, value, advice.for_stray_setting(name, library))
        for name, value in settings.items()
        if name not in library.by_name
    ]
    parameters: dict[str, Any] = {}
    for setting in library.settings:
        if library.by_name[setting.name] is not setting or (value := source[setting.name]) is None:
            continue
        try:
            _add(parameters, _converted(setting, value, source), source.booster)
        except NoEquivalentError as error:
            name = spelled.get(setting.name, setting.name)
            problems.append(_entry(name, value, str(error) or setting.note))
    _refuse(library, problems)
    return source.booster(**_for_our_hessians({**library.baseline(source), **parameters}, source))


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple) and len(value) == 0)


def _spellings(library: Library, settings: Mapping[str, Any]) -> dict[str, str]:
    """For each setting that is given, the name whose value counts.

    This is LightGBM's order, and its estimators pass their defaults beside the user's aliases.
    """
    known = [name for name in settings if name in library.by_name]
    known.sort(
        key=lambda key: (key != library.by_name[key].name, key == "n_estimators", len(key), key)
    )
    return {library.by_name[name].name: name for name in reversed(known)}


def _parsed(value: Any, setting: Setting) -> Any:
    """The native interfaces also take numbers and flags as text."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str) and not isinstance(setting.default, str):
        with contextlib.suppress(ValueError, SyntaxError):
            if isinstance(number := ast.literal_eval(value.capitalize()), int | float):
                return number
    return value


def _source(library: Library, given: dict[str, Any], estimator: Any) -> Source:
    counts = [len(labels_of(estimator)), *(given.get(name, 0) for name in _CLASS_COUNTS)]
    n_classes = next((count for count in counts if isinstance(count, int) and count > 1), None)
    loss = library.loss_of(given.get(library.setting_for("loss").name))
    loss = loss or _loss_by_class(estimator)
    loss = loss or ("log_loss" if n_classes else _loss_by_other_settings(library, given))
    return Source(library, given, estimator, loss, n_classes)


def _loss_by_class(estimator: Any) -> str | None:
    names = [kind.__name__ for kind in type(estimator).__mro__]
    found = (loss for name in names for end, loss in _LOSS_BY_ENDING.items() if name.endswith(end))
    return next(found, None)


def _loss_by_other_settings(library: Library, given: dict[str, Any]) -> str:
    """Squared error is every library's default, but it would not suit these settings."""
    named = listed(given.get(library.setting_for("eval_metric").name, ()))
    metrics = set(map(library.metric_of, named))
    weighs_classes = any(library.by_name[name].ours == "class_weight" for name in given)
    if weighs_classes or metrics & _CLASS_METRICS:
        return "log_loss"
    return RANKING if "ndcg" in metrics else "squared_error"


def _converted(setting: Setting, value: Any, source: Source) -> Parameters:
    if setting.role is Role.ARGUMENT:
        raise NoEquivalentError(f"Use {advice.quoted(setting.ours.split())}. {setting.note}")
    if setting.role is Role.UNSUPPORTED and not _is_among(
        value, setting.default, *setting.harmless
    ):
        raise NoEquivalentError
    if setting.role is not Role.CONVERTED:
        return Parameters()
    try:
        found = value if setting.convert is None else setting.convert(value, source)
    except NoEquivalentError:
        raise
    except (ValueError, TypeError, SyntaxError, AttributeError):
        raise NoEquivalentError(f"{source.library.title} takes no such value.") from None
    return found if isinstance(found, Parameters) else Parameters({setting.ours: found})


def _is_among(value: Any, *others: Any) -> bool:
    """NaN equals NaN here, and an array equals no single value."""
    return any(np.array_equal(value, other) or repr(value) == repr(other) for other in others)


def _add(parameters: dict[str, Any], new: Parameters, kind: Any) -> None:
    for name, value in new.items():
        if (allowed := kind._choices.get(name)) is None:
            raise NoEquivalentError(f"{kind.__name__} has no `{name}`.")
        if not is_allowed(allowed, value):
            raise NoEquivalentError(f"`{name}` must be {described(allowed)}.")
        if name in parameters and parameters[name] != value:
            raise NoEquivalentError(f"Another of the settings gives `{name}` too. Keep one.")
        parameters[name] = value


def _for_our_hessians(parameters: dict[str, Any], source: Source) -> dict[str, Any]:
    """Give the leaves and gains that the library gets from its larger Hessians."""
    if (factor := source.library.hessian_factor(source)) == 1:
        return parameters
    scales = dict.fromkeys(("learning_rate", "l2_regularization", "min_child_weight"), 1 / factor)
    scales["min_split_gain"] = factor
    if source.n_classes == 2:  # Our one tree takes the steps of both classes' trees.
        scales["learning_rate"] *= 2
    scaled = {name: parameters[name] * scales[name] for name in scales.keys() & parameters.keys()}
    return parameters | scaled


def _entry(name: str, value: Any, note: str) -> str:
    shown = f"{name}={value!r}" if len(repr(value)) <= 60 else name
    return f"{shown}: {note}".rstrip(": ")


def _refuse(library: Library, problems: list[str]) -> None:
    if problems:
        raise ValueError(
            f"These settings of {library.title} have no equivalent. Remove them, or see "
            "docs/migrating.md." + "".join(f"\n- {problem}" for problem in problems)
        )
