"""Say what to write in place of a name or a value that Hornbeam does not take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from hornbeam.estimators import estimator_class
from hornbeam.estimators.losses import FUNCTIONS
from hornbeam.estimators.porting.libraries import LIBRARIES
from hornbeam.estimators.porting.table import (
    RANKING,
    Library,
    Role,
    Setting,
    all_names,
    booster_for,
    usual_names,
)
from hornbeam.estimators.porting.values import AS_FLOAT

_IN_OTHER_FAMILIES = {
    "loss": "criterion",
    "subsample": "max_samples",
    "min_split_gain": "min_impurity_decrease",
    "max_features_per_tree": "max_features",
    "n_rounds": "staged_predict",
}
"""The nearest thing to a booster's parameter in trees, forests, bagging and AdaBoost."""
_IN_PLACE_OF_0_OR_LESS = {
    "max_depth": "For no limit, write max_depth=None.",
    "max_leaf_nodes": "For no limit, write max_leaf_nodes=None.",
    "min_samples_leaf": "For no limit, write min_samples_leaf=1.",
    "n_iter_no_change": "For no early stopping, write n_iter_no_change=None.",
    "n_jobs": "For every core, write n_jobs=None.",
    "verbose": "For silence, write verbose=0.",
}
_IN_PLACE_OF_CALLBACKS = {
    "earlystopping": "For early stopping, set n_iter_no_change to the number of rounds to wait.",
    "recordevaluation": "The metrics of each round are in evals_result_ after the fit.",
    "evaluation": "To see the fit's progress, write verbose=1.",
}
"""By a part of the callback's name. The first that matches counts."""
_OWN_CALLBACK = "Write a function of one argument, the fit's progress, that returns True to stop."


def quoted(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def for_call(kind: type, method: str, unknown: Collection[str]) -> str:
    """The message for a call with these unknown keywords. It starts as Python's or sklearn's."""
    listed = ", ".join(map(repr, unknown))
    if method == "set_params":
        start, method = f"Invalid parameter {listed} for estimator {kind.__name__}.", "__init__"
    else:
        called = kind.__name__ if method == "__init__" else f"{kind.__name__}.{method}"
        start = f"{called}() got an unexpected keyword argument {listed}."
    lines = [line for name in unknown if (line := for_name(kind, method, name))]
    if not lines:
        lines.append(f"It takes {', '.join(_arguments(kind, method))}.")
    if method == "__init__" and sum(bool(_settings_named(name, method)) for name in unknown) > 1:
        lines.append("`hornbeam.from_params` converts all of another library's settings at once.")
    return ("\n" if len(lines) > 1 else " ").join([start, *lines])


def for_name(kind: type, method: str, name: str) -> str:
    """What to write in place of a keyword that the method lacks, or "" if nothing is like it."""
    found = _settings_named(name, method)
    is_ours = not found or any(setting.ours == name for setting, _ in found)
    if is_ours or name in _arguments(kind, "__init__"):
        if usage := _usage(kind, method, [name]):
            return f"{usage[0].upper()}{usage[1:]}."
        if holder := _booster_with(kind, name):
            return f"{kind.__name__} has no `{name}`, but {holder} has."
    by_advice: dict[str, list[str]] = {}
    for setting, library in found:
        by_advice.setdefault(_for_setting(kind, method, setting), []).append(f"{library.title}'s")
    if by_advice:
        return " ".join(
            f"For {_either(titles)} `{name}`, {text}" for text, titles in by_advice.items()
        )
    return _for_typo(kind, method, name)


def _either(items: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _settings_named(name: str, method: str) -> list[tuple[Setting, Library]]:
    """Those whose usual name it is, if there are any. `num_iteration` depends on the method."""
    rows = [(setting, library) for library in LIBRARIES for setting in library.settings]
    found = [row for row in rows if name in all_names(row[0].names)]
    suited = [row for row in found if (row[0].role is Role.ARGUMENT) == (method != "__init__")]
    found = suited or found
    return [row for row in found if name in usual_names(row[0].names)] or found


def _for_setting(kind: type, method: str, setting: Setting) -> str:
    ours = setting.ours.split()
    if setting.role is Role.IGNORED:
        return f"nothing is needed, so leave it out. {setting.note}".strip()
    if usage := _usage(kind, method, ours):
        is_booster_s = not _booster_with(kind, ours[0]) or hasattr(kind, "n_trees_per_iteration_")
        # Notes are about boosters, and only this one holds for every family.
        note = setting.note if is_booster_s or setting.note == AS_FLOAT else ""
        return f"{usage}. {note}".strip()
    lacking = f"{kind.__name__} has no equivalent"
    if ours and (holder := _booster_with(kind, ours[0])):
        return f"{lacking}, but {holder} has {quoted(ours)}."
    return f"{lacking}. {setting.note}".strip()


def _usage(kind: type, method: str, names: list[str]) -> str:
    """How this class takes Hornbeam's `names`, or "" if it does not."""
    if not names:
        return ""
    first, listed = names[0], quoted(names)
    if first in _arguments(kind, method):
        return f"write {listed}"
    if first in (parameters := _arguments(kind, "__init__")):
        return f"pass {listed} to the constructor"
    for other in "fit", "predict":
        if first in _arguments(kind, other):
            return f"pass {listed} to `{other}`"
    if methods := [f"`{name}`" for name in names if _is_method(kind, name)]:
        return f"call {' or '.join(methods)}"
    if "estimator" in parameters and first in _arguments(
        _sibling(kind, "DecisionTree"), "__init__"
    ):
        return f"set {listed} on the tree that you pass as `estimator`"
    nearest = _IN_OTHER_FAMILIES.get(first)
    usage = nearest and _usage(kind, method, [nearest])
    return f"{usage}, which is the nearest thing to a booster's {listed}" if usage else ""


def _is_method(kind: type, name: str) -> bool:
    return name[0] != "_" and inspect.isfunction(getattr(kind, name, None))


def _arguments(kind: type, method: str) -> list[str]:
    function = getattr(kind, method, None)
    return list(inspect.signature(function).parameters)[1:] if function else []


def _sibling(kind: type, family: str) -> type:
    """The estimator of another family for the same kind of target."""
    return estimator_class(family + ("Classifier" if hasattr(kind, "classes_") else "Regressor"))


def _booster_with(kind: type, name: str) -> str:
    """The name of the booster for the same kind of target, if it takes this."""
    booster = _sibling(kind, "GradientBoosting")
    methods = "__init__", "fit", "predict"
    has_it = _is_method(booster, name) or any(name in _arguments(booster, at) for at in methods)
    return booster.__name__ if has_it else ""


def _for_typo(kind: type, method: str, name: str) -> str:
    ours = _arguments(kind, method)
    rows = (setting for library in LIBRARIES for setting in library.settings if setting.ours)
    theirs = [spelling for setting in rows for spelling in usual_names(setting.names)]
    alike = _closest(name, [*ours, *theirs])
    if alike is None or alike in ours:
        return f"Did you mean `{alike}` instead of `{name}`?" if alike else ""
    return f"`{name}` looks like `{alike}`. {for_name(kind, method, alike)}"


def _closest(name: str, names: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name.lower(), list(names), n=1, cutoff=0.75)), None)


def for_stray_setting(name: Any, library: Library) -> str:
    """For a name among a library's settings that the library does not have."""
    if owners := [other.title for other in LIBRARIES if name in other.by_name]:
        return f"This is a setting of {' and '.join(owners)}, and not of {library.title}."
    alike = _closest(str(name), library.by_name)
    return f"Did you mean `{alike}`?" if alike else "The name is unknown."


def for_value(name: str, value: Any, accepts: Callable[[Any], bool]) -> str:
    """What to write in place of a value that the parameter does not take, or ""."""
    if name in FUNCTIONS and any(
        isinstance(item, str) and item == "custom" for item in _items(value)
    ):
        return (
            "A model file holds no functions, so a loaded model has 'custom' in their place. Set "
            f"the function again, with set_params({name}=...)."
        )
    if name == "eval_metric":
        return _for_metrics(value, accepts)
    if name in ("loss", "criterion") and isinstance(value, str):
        return _for_loss(name, value, accepts)
    if name == "device" and isinstance(value, str) and value.lower().startswith(("gpu", "cuda")):
        return "Write device='cuda', and choose among GPUs with the variable CUDA_VISIBLE_DEVICES."
    if name in ("monotonic_cst", "interaction_cst") and isinstance(value, str):
        return "Write a list in place of the text." if value.startswith(("(", "[")) else ""
    if not isinstance(value, Integral) or isinstance(value, bool):
        return ""
    if name == "validation_fraction" and int(value) > 1:
        return f"For {value:,} rows, write {value} / len(X), or pass those rows as X_val and y_val."
    return _IN_PLACE_OF_0_OR_LESS.get(name, "") if int(value) <= 0 else ""


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def for_foreign_callback(callbacks: Any) -> str:
    """What to write in place of the first that is another library's, or "" if none is."""
    titles = {
        library.package: library.title for library in LIBRARIES if library.package != "sklearn"
    }
    for callback in _items(callbacks):
        for owner in (callback, *type(callback).__mro__):
            if title := titles.get(str(getattr(owner, "__module__", "")).partition(".")[0]):
                name = getattr(owner, "__name__", type(callback).__name__).lower().replace("_", "")
                found = (text for word, text in _IN_PLACE_OF_CALLBACKS.items() if word in name)
                return f"Got one of {title}'s. {next(found, _OWN_CALLBACK)}"
    return ""


def _for_loss(name: str, value: str, accepts: Callable[[Any], bool]) -> str:
    loss = next(filter(None, (library.loss_of(value) for library in LIBRARIES)), None)
    if loss is None:
        losses = (ours for library in LIBRARIES for ours in library.objectives if accepts(ours))
        alike = _closest(value, losses)
        return f"Did you mean {alike!r}?" if alike else ""
    if accepts(loss):
        return f"Write {name}={loss!r}."
    return f"Use {booster_for(loss)}" + ("." if loss == RANKING else f"(loss={loss!r}).")


def _for_metrics(value: Any, accepts: Callable[[Any], bool]) -> str:
    is_list = isinstance(value, list | tuple)
    ours = [our_metric(item) for item in _items(value)]
    wanted = ours if is_list else ours[0]
    if not accepts(wanted):
        return ""
    caveat = " 'loss' is the training loss, so set `loss` to match." * ("loss" in ours)
    return f"Write eval_metric={wanted!r}.{caveat}"


def our_metric(metric: Any) -> Any:
    if not isinstance(metric, str):
        return metric
    known = (library.metric_of(metric) for library in LIBRARIES)
    ours = {name for library in LIBRARIES for name in library.metrics}
    return next(filter(None, known), None) or _closest(metric, ours) or metric
