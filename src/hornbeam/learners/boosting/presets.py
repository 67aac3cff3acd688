"""Presets for growing boosted trees, and which of them to try on a table of a given size."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from hornbeam.data import copies

_FEW_ROWS, _MANY_ROWS = 1_500, 8_000


@dataclass(frozen=True)
class TreePreset:
    depth: int | None = 6
    l2: float = 1.0
    row_fraction: float = 1.0
    feature_fraction: float = 1.0
    random_cuts: bool = False
    is_symmetric: bool = False
    has_linear: bool = True
    has_piecewise: bool = False
    """Whether its linear columns include the piecewise ones, which suit smooth targets."""
    has_large_sets: bool = False
    """Whether a column of many categories may be split into subsets, beside its statistics."""
    name: str = field(default="", compare=False)
    """The value of a booster's `preset` that has the three settings above."""

    def __str__(self) -> str:
        shape = "symmetric trees" if self.is_symmetric else "trees"
        extras = ["random thresholds"] * self.random_cuts + ["linear columns"] * self.has_linear
        return f"{shape} of depth {self.depth}" + f", with {' and '.join(extras)}" * bool(extras)


FOR_FIXED_ROUNDS = TreePreset(has_large_sets=True)

SYMMETRIC = TreePreset(l2=0.7, feature_fraction=0.5, is_symmetric=True, name="symmetric")
PLAIN = TreePreset(depth=4, l2=0.5, has_linear=False, has_large_sets=True, name="plain")
_RANDOM = TreePreset(depth=5, l2=0.5, random_cuts=True, has_piecewise=True, name="random")
FOR_ONE_BOOSTER = (SYMMETRIC, PLAIN, _RANDOM)
FOR_A_BLEND = (
    *FOR_ONE_BOOSTER,
    TreePreset(depth=7, feature_fraction=0.25, is_symmetric=True, has_piecewise=True),
    TreePreset(is_symmetric=True, has_linear=False),
    TreePreset(depth=8, feature_fraction=0.5, random_cuts=True),
)
"""A time budget tries them in this order."""
_FOR_A_TINY_TABLE = replace(PLAIN, l2=3.0, feature_fraction=0.5, random_cuts=True)
"""It samples no rows, so that weights and repeated rows give the same model."""
FOR_A_LARGE_TABLE = (
    TreePreset(depth=8, name="deep"),
    TreePreset(depth=8, has_linear=False, name="deep_plain"),
)
BY_NAME: dict[str | None, TreePreset] = {
    preset.name: preset for preset in (*FOR_ONE_BOOSTER, *FOR_A_LARGE_TABLE)
}


def bin_count(n_rows: int) -> int:
    """A node of a small table costs more to scan than to fill, and gains nothing from fine bins."""
    return 32 if n_rows < _FEW_ROWS else 64 if n_rows < _MANY_ROWS else 255


def suited(presets: Iterable[TreePreset], n_rows: int) -> list[TreePreset]:
    """On few rows the best split is often luck, so trees see fewer features and rows."""
    if n_rows >= _FEW_ROWS:
        return list(presets)
    if n_rows < copies.FEW_ROWS:
        return [_FOR_A_TINY_TABLE]
    return [replace(preset, feature_fraction=0.25, row_fraction=0.85) for preset in presets]
