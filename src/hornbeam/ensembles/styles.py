"""Ways of growing boosted trees, and which of them are worth a trial on a table of some size."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    depth: int | None = 6
    l2: float = 3.0
    row_share: float = 0.8
    feature_share: float = 0.5
    at_random: bool = False
    is_symmetric: bool = False
    has_linear: bool = True
    has_large_sets: bool = False
    """Whether a category of many levels may be split into sets, beside its statistics."""

    def __str__(self) -> str:
        shape = "symmetric trees" if self.is_symmetric else "trees"
        extras = ["random thresholds"] * self.at_random + ["linear columns"] * self.has_linear
        return f"{shape} of depth {self.depth}" + f", with {' and '.join(extras)}" * bool(extras)


TEXTBOOK = Style(l2=1.0, row_share=1.0, feature_share=1.0)


def bin_count(n_rows: int) -> int:
    """A node of a small table costs more to scan than to fill, and gains nothing from fine bins."""
    return 32 if n_rows < 1500 else 64 if n_rows < 8000 else 255


def for_one_booster(n_rows: int) -> list[Style]:
    return [Style(is_symmetric=True), Style(depth=8)]


def for_a_blend(n_rows: int) -> list[Style]:
    return [
        Style(is_symmetric=True),
        Style(depth=8, at_random=True),
        Style(depth=4, has_linear=False),
    ]
