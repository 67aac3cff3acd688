"""Training and test points, and the frame that they are drawn in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam import datasets
from hornbeam.datasets import Sample
from hornbeam.jit import Array
from hornbeam.lab.settings import Data, Points

N_TEST_POINTS = 1000
_TEST_SEEDS = 2**32
"""Above any that the page can ask for, so that no test sample is also a training sample."""


class Axis(NamedTuple):
    name: str
    low: float
    high: float

    @classmethod
    def around(cls, name: str, *samples: Array) -> Axis:
        values = np.concatenate(samples)
        low, high = float(values.min()), float(values.max())
        margin = 0.04 * (high - low) or 0.04 * abs(low) or 1.0
        return cls(name, low - margin, high + margin)

    def including(self, values: Array) -> Axis:
        reach = np.append(values, (self.low, self.high))
        return Axis(self.name, float(reach.min()), float(reach.max()))

    def fractions(self, values: Array) -> Array:
        """How far along each value lies, from 0 to 1."""
        return (values - self.low) / (self.high - self.low)

    def centres(self, n_cells: int) -> Array:
        return self.low + (np.arange(n_cells) + 0.5) / n_cells * (self.high - self.low)


@dataclass(frozen=True, eq=False)
class Problem:
    training: Sample
    test: Sample
    """As noisy as the training points, so that out-of-bag error estimates the test error."""
    features: tuple[Axis, ...]
    target: Axis
    classes: tuple[str, ...]
    """Empty for regression."""
    note: str

    @classmethod
    def framed(
        cls, training: Sample, test: Sample, names: list[str], classes: tuple[str, ...], note: str
    ) -> Problem:
        """`names` are the features' and then the target's."""
        *features, target = map(
            Axis.around, names, (*training.X.T, training.y), (*test.X.T, test.y)
        )
        return cls(training, test, tuple(features), target, classes, note)

    @property
    def is_curve(self) -> bool:
        """Whether the target goes up the page, rather than a second feature."""
        return len(self.features) == 1

    @property
    def flipped(self) -> Array:
        return self.training.flipped & bool(self.classes)

    def with_points(self, points: Points) -> Problem:
        width = len(self.features) + 1
        if any(len(point) != width for point in points):
            raise ValueError(f"Each added point must have {width} values.")
        table = np.array(points).reshape(-1, width)
        X, y = table[:, :-1], table[:, -1]
        if self.classes and not np.isin(y, range(len(self.classes))).all():
            raise ValueError(f"An added point's class must be from 0 to {len(self.classes) - 1}.")
        y = y.astype(self.training.y.dtype)
        return replace(
            self,
            training=Sample(*map(np.concatenate, zip(self.training, (X, y, y), strict=True))),
            features=tuple(map(Axis.including, self.features, X.T)),
            target=self.target.including(y),
        )


def synthetic_problem(data: Data) -> Problem:
    if data.source == "curve":
        draw = partial(datasets.noisy_curve, noise=data.noise)
        names, classes = ["x", "y"], tuple[str, ...]()
    else:
        draw = partial(getattr(datasets, data.source), label_noise=data.noise)
        names, classes = ["x₁", "x₂", "class"], ("Class 0", "Class 1")
    training = draw(data.n_points, random_state=data.seed)
    test = draw(N_TEST_POINTS, random_state=_TEST_SEEDS + data.seed)
    note = f"{N_TEST_POINTS:,} test points, with the same noise."
    return Problem.framed(training, test, names, classes, note)
