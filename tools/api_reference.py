"""Write docs/api.md from the docstrings: `python -m tools.api_reference`."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hornbeam as hb
from hornbeam.docstrings import Entries, declared, entries, sections
from hornbeam.estimators import (
    adaboost,
    additive,
    auto,
    bagging,
    base,
    boosting,
    ensemble,
    forest,
    losses,
    survival,
    tree,
)
from hornbeam.estimators.arguments import ARGUMENTS

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
_FAMILIES = {
    "All estimators": base.TreeEstimator,
    "Auto": auto.Auto,
    "Boosters": boosting.Boosting,
    "Additive models": additive.Additive,
    "Survival models": survival.SurvivalModel,
    "Losses of boosted and Auto regressors": losses.RegressionLosses,
    "Losses of boosted and Auto classifiers": losses.ClassificationLosses,
    "Decision trees": tree.DecisionTree,
    "Forests, bagging and AdaBoost": ensemble.Ensemble,
    "Forests": forest.Forest,
    "Bagging": bagging.Bagging,
    "AdaBoost": adaboost.AdaBoost,
}
_MIXED_IN = losses.RegressionLosses, losses.ClassificationLosses
_MODULES = {
    "Functions": hb,
    "Diagnostics": hb.diagnostics,
    "Figures": hb.plot,
    "Synthetic tables": hb.datasets,
    "Dask": hb.distributed,
    "MLflow": hb.mlflow,
}
_INTRODUCTION = """# API reference

<!-- Written by `python -m tools.api_reference`. Edit the docstrings, not this page. -->

This page is made from the docstrings, which `help(hb.AutoClassifier)` shows too. Start with
`import hornbeam as hb`. A fault in your data or parameters raises a `ValueError` that names the
cause. Estimators follow scikit-learn's conventions: they also have `get_params` and `set_params`,
and they can be pickled."""


def public(module: Any) -> dict[str, Any]:
    names = dir(hb) if module is hb else module.__all__
    return {name: getattr(module, name) for name in names if name[0] != "_"}


ESTIMATORS = [item for item in public(hb).values() if inspect.isclass(item)]


def markdown_table(headings: str, rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if cells:
        rule = "|---" * len(cells[0]) + "|"
        yield "\n".join([f"| {headings} |", rule, *(f"| {' | '.join(row)} |" for row in cells)])


def _listed(kind: str, found: Entries) -> Iterator[str]:
    return markdown_table(
        f"{kind} | Type | Meaning", ((f"`{name}`", *found[name]) for name in found)
    )


def _signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [item.replace(annotation=item.empty) for item in parameters if item.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def _example(parts: dict[str, str]) -> Iterator[str]:
    if "Examples" in parts:
        lines = parts["Examples"].removeprefix(">>> import hornbeam as hb\n")
        yield f"```pycon\n{lines}\n```"


def _defaults(name: str, estimators: list[type]) -> str:
    """With the estimators that have each, if they differ."""
    by_default: dict[str, list[str]] = {}
    for kind in estimators:
        if (item := inspect.signature(kind).parameters.get(name)) is not None:
            by_default.setdefault(f"`{item.default!r}`", []).append(kind.__name__)
    usual, *others = sorted(by_default, key=lambda default: -len(by_default[default]))
    return "; ".join([usual, *(f"{item} in {', '.join(by_default[item])}" for item in others)])


def _methods(cls: type, inherited: bool = True) -> Iterator[str]:
    rows = []
    for name, member in vars(cls).items():
        member = getattr(member, "fn", member)  # Under scikit-learn's `available_if`.
        is_method = name[0] != "_" and inspect.isfunction(member) and not name.startswith("set_")
        if is_method and (inherited or member.__qualname__.startswith(cls.__name__ + ".")):
            rows.append((f"`{_signature(name, member)}`", sections(member.__doc__)[""]))
    return markdown_table("Method | Gives", rows)


def _estimator(cls: type) -> Iterator[str]:
    """What the class adds to its bases."""
    parts = sections(vars(cls).get("_declared_doc", cls.__doc__))
    estimators = [kind for kind in ESTIMATORS if issubclass(kind, cls)]
    parameters = declared(cls, "Parameters")
    others = [
        f"`{name}={item.default!r}`"
        for name, item in inspect.signature(cls).parameters.items()
        if name in vars(cls).get("__annotations__", {}) and name not in parameters
        if item.default is not item.empty
    ]
    yield parts[""]
    rows = (
        (f"`{name}`", _defaults(name, estimators), kind, text)
        for name, (kind, text) in parameters.items()
    )
    yield from markdown_table("Parameter | Default | Type | Meaning", rows)
    if others:
        yield f"These are described above, and have these defaults here: {', '.join(others)}."
    yield from _methods(cls, inherited=False)
    attributes = {name: text for name, (_, text) in declared(cls, "Attributes").items()}
    for name, member in vars(cls).items():
        if isinstance(member, property) and name[0] != "_":
            attributes.setdefault(name, member.__doc__)
    yield from markdown_table(
        "Attribute | Meaning", ((f"`{name}`", attributes[name]) for name in attributes)
    )
    yield from _example(parts)


def _member(name: str, item: Any) -> Iterator[str]:
    parts = sections(item.__doc__)
    yield f"### `{name}`"
    if inspect.isfunction(item):
        yield f"`{_signature(name, item)}`"
    yield parts[""]
    yield from _listed("Parameter", entries(parts.get("Parameters", "")))
    yield from _listed("Attribute", entries(parts.get("Attributes", "")))
    for returned, (kind, text) in entries(parts.get("Returns", "")).items():
        yield f"Returns `{kind or returned}`. {text}".strip()
    if dataclasses.is_dataclass(item):
        yield from _methods(item)
    yield from _example(parts)


def _family_of(kind: type) -> type:
    return next(base for base in kind.__bases__ if base not in _MIXED_IN)


def _blocks() -> Iterator[str]:
    yield _INTRODUCTION
    for title, family in _FAMILIES.items():
        yield f"## {title}"
        yield from _estimator(family)
        if family is base.TreeEstimator:
            yield from _listed("Argument", ARGUMENTS)
        for kind in ESTIMATORS:
            if _family_of(kind) is family:
                yield f"### `{kind.__name__}`"
                yield from _estimator(kind)
    for title, module in _MODULES.items():
        yield f"## {title}"
        if module is not hb:
            yield f"These are in `hb.{module.__name__.rpartition('.')[2]}`."
            yield sections(module.__doc__)[""]
        for name, item in public(module).items():
            if not (inspect.ismodule(item) or hasattr(item, "fit")):
                yield from _member(name, item)


def reference() -> str:
    return "\n\n".join(filter(None, _blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
