"""The mean and variance of arrays that come one at a time, by Welford's method."""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array


class Moments:
    def __init__(self) -> None:
        self.count = self.mean = self._squares = np.zeros(())

    def add(self, values: Array, is_counted: Array | bool = True) -> None:
        self.count = self.count + is_counted
        step = (values - self.mean) * is_counted
        self.mean = self.mean + step / np.maximum(self.count, 1)
        self._squares = self._squares + step * (values - self.mean)

    @property
    def variance(self) -> Array:
        """Of a sample; 0 where there are under two values."""
        return np.asarray(self._squares / np.maximum(self.count - 1, 1))
