"""What a fit chose, as the parameters that repeat it without trials."""

from __future__ import annotations

from typing import Any

from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.presets import TreePreset

CHOSEN_SETTINGS = (
    "max_depth",
    "symmetric_trees",
    "splitter",
    "l2_regularization",
    "subsample",
    "max_features",
)


def tree_parameters(factory: BoosterFactory, preset: TreePreset, fold: Fold) -> dict[str, Any]:
    """The preset's name, and those of its settings that have parameters."""
    config = factory.config
    if config.is_textbook:
        return {}
    values = (
        preset.depth,
        preset.is_symmetric,
        "random" if preset.random_cuts else "best",
        factory.l2_penalty(preset),
        preset.row_fraction,
        factory.max_features(preset, fold.schema),
    )
    chosen = {"preset": preset.name} | dict(zip(CHOSEN_SETTINGS, values, strict=True))
    if factory.data.cycles.trending is not None:
        # Given as parameters, these two would also limit the first tree, which fits the trend.
        del chosen["max_depth"], chosen["symmetric_trees"]
    return chosen
