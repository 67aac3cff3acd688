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


def with_level_sets(model: Model, format: str, most_levels: int) -> Model:
    """A split on a lookup of one category becomes the set of levels that go left.

    `most_levels` limits the sum of those categories' levels, over all splits and outputs.
    """
    schema = model.schema
    if not schema.learned:
        return model
    used = {
        at: schema.learned[at - schema.first_learned]
        for at in used_features(model)
        if at >= schema.first_learned
    }
    lookups = {
        at: how for at, how in used.items() if isinstance(how, Lookup) and len(how.columns) == 1
    }
    if others := [how for at, how in used.items() if at not in lookups]:
        part = f"is part of {others[0].description}"
        cause = f"{part} that the trees split on, which {format} cannot work out"
        raise _refusal(schema, min(used.keys() - lookups.keys()), cause, others)

    nodes, sets, n_bytes, n_levels = model.nodes.copy(), [model.sets], len(model.sets), 0
    for feature, how in lookups.items():
        places = np.flatnonzero(nodes["feature"] == feature)
        by_code = how.by_code(schema)
        if (n_levels := n_levels + len(places) * len(by_code) * model.width) > most_levels:
            widest = max(lookups, key=lambda at: len(lookups[at].cells))
            cause = f"is split on by its statistics, and {format} would list its levels too often"
            raise _refusal(schema, widest, cause, [how])
        keys, found = np.unique(nodes["threshold"][places], return_inverse=True)
        goes_left = by_code <= floats_of_keys(keys)[:, None]
        sets.append(bits := np.packbits(goes_left, axis=1, bitorder="little"))
        nodes["feature"][places], nodes["form"][places] = how.columns[0], CATEGORY_SET
        nodes["threshold"][places] = n_bytes + found * bits.shape[1]
        nodes["missing_left"][places] = goes_left[found, 0]
        n_bytes += bits.size
    plain = replace(schema, learned=())
    return replace(model, schema=plain, nodes=nodes, sets=np.concatenate(sets, axis=None))


def _refusal(
    schema: Schema, feature: int, cause: str, obstacles: list[LearnedFeature]
) -> ValueError:
    remedy = "linear_columns=False"
    if any(isinstance(how, Lookup) for how in obstacles):
        remedy += " and category_statistics=False"
    return ValueError(
        f"{schema.describe(int(schema.feature_columns[feature]))} {cause}. Export to ONNX or SQL, "
        f"or fit a GradientBoosting estimator with {remedy}."
    )
