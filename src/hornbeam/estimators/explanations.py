"""SHAP values and words, as `explain` and `explain_words` return them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.features import in_memory
from hornbeam.core.schema import Schema
from hornbeam.data.columns import plain_values
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_columns, take_rows
from hornbeam.data.table import Table
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.parameters import whole
from hornbeam.explain.credit import features_to_explain
from hornbeam.explain.rules import column_names
from hornbeam.explain.shap import Explanation, shap_values
from hornbeam.explain.words import MOST_PHRASES, WordEffects, word_effects
from hornbeam.inference.links import samme_decisions
from hornbeam.jit import Array
from hornbeam.learners.tasks.task import squeezed


def explain_rows(
    fitted: FittedModel,
    table: Table,
    background: Table | None,
    interactions: bool,
    n_jobs: int | None,
    X: Any,
) -> Explanation:
    """`X` is what the user gave. Unless it is the table, the table is a view of it."""
    if fitted.model.combination == "median":
        raise ValueError(
            f"{fitted.name} predicts a weighted median of its trees, which is not a sum, so it has "
            "no exact SHAP values. Use hornbeam.partial_dependence."
        )
    features = partial(fitted.features, n_jobs=n_jobs, wanted=features_to_explain(fitted.predictor))
    others = None if background is None else in_memory(features(background))
    values, base, pairs = shap_values(
        fitted.predictor, features(table), others, interactions, n_jobs
    )

    def shown(terms: Array, is_base: bool = False) -> Array:
        """From terms of the raw outputs, along the last axis, to those of `decision_function`."""
        if fitted.link != "samme":
            return squeezed(terms)
        flat = terms.reshape(-1, terms.shape[-1])
        scores = samme_decisions(flat) - (0 if is_base else samme_decisions(flat[:1] * 0))
        return scores.reshape(terms.shape[:-1] + scores.shape[1:])

    values, classes = shown(values), getattr(fitted.task, "classes", [])
    has_class_axis = values.ndim == 3 and len(classes) == 1
    return Explanation(
        values=values,
        base_values=shown(np.tile(base, (table.n_rows, 1)), is_base=True),
        feature_names=column_names(fitted.schema),
        interactions=None if pairs is None else shown(pairs),
        output_names=list(map(str, classes[0].tolist())) if has_class_axis else None,
        index=X.index if hasattr(X, "iloc") else None,
        read_data=_ShownCells(
            table if table is X else _copied(table, fitted.schema), fitted.schema
        ),
    )


def explain_words(fitted: FittedModel, table: Table, count: int) -> WordEffects:
    if not whole(1, MOST_PHRASES).accepts(count):
        raise ValueError(
            f"count must be a whole number from 1 to {MOST_PHRASES}, but is {count!r}."
        )
    if not fitted.schema.text_columns:
        raise ValueError(
            f"This {fitted.name} reads no column as free text, so it has no words to list. Fit a "
            "GradientBoosting or Auto model, and name the columns in text_features."
        )
    positions = match_columns(table, fitted.schema, fitted.name)
    effects = word_effects(fitted.predictor, table, positions, count)
    return replace(effects, value=squeezed(effects.value))


def _copied(table: Table, schema: Schema) -> Table:
    """The user may change a frame or an array before its cells are shown. A file stays put."""
    if table.read_pieces is not None:
        return table
    if table.matrix is None:
        table = only_columns(table, match_columns(table, schema).tolist())
    return take_rows(table, np.arange(table.n_rows))


class _ShownCells:
    """They are put together only if they are asked for."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema

    def __call__(self) -> list[Array]:
        positions = match_columns(self._table, self._schema)
        return [plain_values(self._table.whole_column(at)) for at in positions]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (list, self())  # A table holds local functions.
