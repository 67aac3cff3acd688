"""Refuse the CatBoost models whose JSON lacks some of the tables that their CTRs read.

The JSON names a table by its combination and its type alone. Where a model has several tables
with one name, CatBoost writes only one of them, and does not say so.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import Any

from hornbeam.formats.importers.result import unsupported

_OF_BINNED_TARGET = {"Borders", "Buckets", "BinarizedTargetMeanValue"}
_SEVERAL_TARGETS = "MultiRMSE MultiRMSEWithMissingValues MultiLogloss MultiCrossEntropy SurvivalAft"
_SORTED_BY = ("target_border_idx", "prior_numerator", "prior_denomerator", "shift", "scale")


def require_all_tables(document: dict[str, Any], loss: str) -> None:
    ctrs, about = document["features_info"].get("ctrs") or (), document["model_info"]
    if ctrs and "ctr_data" not in document:
        raise unsupported(
            "a CatBoost model that has CTRs but not their tables",
            "Train without final_ctr_computation_mode='Skip'.",
        )
    kinds = {ctr["ctr_type"] for ctr in ctrs} & _OF_BINNED_TARGET
    if kinds and loss in _SEVERAL_TARGETS.split():
        raise unsupported(
            f"a {loss} model with CTRs of its targets, since CatBoost's JSON keeps the counts of "
            "only one target",
            "Train with simple_ctr='Counter' and combinations_ctr='Counter', or with a larger "
            "one_hot_max_size.",
        )
    by_table = defaultdict(list)
    for ctr in ctrs:
        by_table[ctr["identifier"]].append([ctr[name] for name in _SORTED_BY])
    # A sum does not record whether its tables were merged or all kept.
    if "params" not in about and len(by_table) < len(ctrs):
        raise unsupported(
            "a sum of CatBoost models with CTRs, since its JSON may keep the counts of only one",
            "Import each model, and add up their raw predictions.",
        )
    # A table's CTRs are listed in order, so a step back starts those of another table.
    steps_back = any(a >= b for listed in by_table.values() for a, b in pairwise(listed))
    if steps_back or any(_bins_target_in_several_ways(about, kind) for kind in kinds):
        raise unsupported(
            "a model whose CTRs of one type bin the target in several ways, since CatBoost's JSON "
            "keeps the counts of only one",
            "Train with one TargetBorderCount and TargetBorderType for each type of CTR.",
        )


def _bins_target_in_several_ways(about: dict[str, Any], kind: str) -> bool:
    """A model that continued from an `init_model` has that one's parameters as well."""
    ways: dict[str, set[str]] = defaultdict(set)
    for name in (name for name in about if name.rpartition(":")[2] == "params"):
        options = about[name].get("cat_feature_params", {})
        lists = {key: options.get(key, ()) for key in ("simple_ctrs", "combinations_ctrs")}
        for key, described in (lists | options.get("per_feature_ctrs", {})).items():
            alike = [one for one in described if one["ctr_type"] == kind]
            ways[key] |= {str(one.get("target_binarization")) for one in alike}
    return any(len(found) > 1 for found in ways.values())
