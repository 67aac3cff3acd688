"""A model without learned features, for the formats whose trees read only the user's columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hornbeam.core.keys import floats_of_keys
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.model import Model
from hornbeam.core.routing import CATEGORY_SET
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.formats.exporters.trees import used_features


def with_category_sets(model: Model, format: str, max_listed: int) -> Model:
    """A split on a lookup of one column becomes a split on the set of categories that go left.

    `max_listed` limits the number of categories in those sets, over all splits and outputs.
    """
    schema = model.schema
    if not schema.learned:
        return model
    first = schema.first_learned
    used = {at: schema.learned[at - first] for at in used_features(model) if at >= first}
    lookups = {
        at: one for at, one in used.items() if isinstance(one, Lookup) and one.is_of_one_category
    }
    if others := {at: feature for at, feature in used.items() if at not in lookups}:
        part = f"is part of {others[min(others)].description}"
        cause = f"{part} that the trees split on, which {format} cannot work out"
        raise _refusal(schema, min(others), cause, list(others.values()))

    nodes, sets, n_bytes, n_listed = model.nodes.copy(), [model.sets], len(model.sets), 0
    for number, lookup in lookups.items():
        places = np.flatnonzero(nodes["feature"] == number)
        by_code = lookup.by_code(schema)
        if (n_listed := n_listed + len(places) * len(by_code) * model.width) > max_listed:
            widest = max(lookups, key=lambda at: len(lookups[at].cells))
            cause = f"is split on by its statistics, and {format} would list too many categories"
            raise _refusal(schema, widest, cause, [lookup])
        keys, found = np.unique(nodes["threshold"][places], return_inverse=True)
        goes_left = by_code <= floats_of_keys(keys)[:, None]
        sets.append(bits := np.packbits(goes_left, axis=1, bitorder="little"))
        nodes["feature"][places], nodes["form"][places] = lookup.columns[0], CATEGORY_SET
        nodes["threshold"][places] = n_bytes + found * bits.shape[1]
        nodes["missing_left"][places] = goes_left[found, 0]
        n_bytes += bits.size
    plain = replace(schema, learned=())
    return replace(model, schema=plain, nodes=nodes, sets=np.concatenate(sets, axis=None))


def _refusal(
    schema: Schema, feature: int, cause: str, obstacles: list[LearnedFeature]
) -> ValueError:
    remedy = "linear_columns=False"
    if any(isinstance(one, Lookup) and not one.is_generated for one in obstacles):
        remedy += " and category_statistics=False"
    other = "Export to ONNX or SQL"
    if any(one.reads_text for one in schema.learned):
        other, remedy = "Keep the model with save", f"{remedy} and text_features=None"
    return ValueError(
        f"{schema.describe(int(schema.feature_columns[feature]))} {cause}. {other}, "
        f"or fit a GradientBoosting estimator with {remedy}."
    )
