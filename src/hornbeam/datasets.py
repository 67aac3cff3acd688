"""Small synthetic tables on which the theory of ensembles can be seen at work."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_moons

from hornbeam.jit import Array

__all__ = ["Sample", "circle", "moons", "noisy_curve", "xor"]


class Sample(NamedTuple):
    X: Array
    y: Array
    truth: Array
    """`y` before the noise."""

    @property
    def flipped(self) -> Array:
        return np.asarray(self.y != self.truth)


def flip_labels(labels: Array, n_classes: int, chance: float, rng: np.random.Generator) -> Array:
    """Class numbers, each changed with the given chance to any one of the others."""
    if not 0 <= chance <= 1:
        raise ValueError(f"label_noise is the chance of a flip, from 0 to 1. Got {chance!r}.")
    is_flipped = rng.random(len(labels)) < chance
    return np.asarray((labels + is_flipped * rng.integers(1, n_classes, len(labels))) % n_classes)


def _with_flips(X: Array, truth: Array, label_noise: float, rng: np.random.Generator) -> Sample:
    truth = truth.astype(np.int64)
    return Sample(X, flip_labels(truth, 2, label_noise, rng), truth)


def circle(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Points spread over a square. Class 1 is a disc at its centre, of radius 0.6."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return _with_flips(X, np.sum(X**2, axis=1) < 0.6**2, label_noise, rng)


def moons(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Two interlocking half circles."""
    rng = np.random.default_rng(random_state)
    X, truth = make_moons(n_rows, noise=0.12, random_state=int(rng.integers(2**31)))
    return _with_flips(X, truth, label_noise, rng)


def xor(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Points spread over a square. Class 1 is the two quarters where the signs differ."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return _with_flips(X, X[:, 0] * X[:, 1] < 0, label_noise, rng)


def noisy_curve(n_rows: int = 40, *, noise: float = 0.3, random_state: int | None = 0) -> Sample:
    """One period of a sine, with normal noise of standard deviation `noise`."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(0, 1, (n_rows, 1))
    truth = np.sin(2 * np.pi * X[:, 0])
    return Sample(X, truth + rng.normal(0, noise, n_rows), truth)
