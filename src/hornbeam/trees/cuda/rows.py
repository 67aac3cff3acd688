"""Keep a set of rows on the device for a whole fit. Only sums over them come back to the host."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hornbeam.jit import Array
from hornbeam.jit.cuda import DeviceArray, block_count, block_size, device_empty, read, to_device
from hornbeam.trees.cuda.encoding import DeviceCodes
from hornbeam.trees.cuda.gradients import deriver, measure_rows
from hornbeam.trees.histogram.gradients import Derivatives, Rule


class DeviceRows:
    """A copy of `host`'s raw predictions, targets and weights, with the rows' derivatives."""

    def __init__(
        self, codes: DeviceCodes, host: Derivatives, rule: Rule, mean_loss: Callable[[float], float]
    ) -> None:
        def upload(padded: Array) -> DeviceArray:
            by_output = padded.reshape(-1, host.stride)[:, : host.n_rows]
            return to_device(np.ascontiguousarray(by_output, np.float64))

        self.codes, self.host, self._rule, self._mean_loss = codes, host, rule, mean_loss
        self.raw = upload(host.raw)
        self._targets = upload(host.targets if len(host.targets) else host.labels)
        self.weights = to_device(host.weights[: host.n_rows] if len(host.weights) else np.ones(1))
        self.pairs = [device_empty((host.n_outputs, host.n_rows), np.float32) for _ in range(2)]
        self._n_blocks = block_count(-(-codes.n_rows // block_size()))
        self._losses = device_empty(self._n_blocks, np.float64)
        self._moments = device_empty((self._n_blocks, 3), np.float64)

    def derive(self) -> float:
        """Write every row's gradient and Hessian, and return the mean loss."""
        shape = self.host.shape[0]
        deriver(self._rule.name, self._rule.at_row).by_blocks(
            self._n_blocks,
            *(shape["unit"], shape["log_unit"], self.host.parameters[0]),
            *(self.raw, self._targets, self.weights, *self.pairs, self._losses),
        )
        return self._mean_loss(float(read(self._losses).sum()))

    def measure(self, output: int) -> None:
        """Give the host one output's totals, from which it chooses the fixed-point scale."""
        measure_rows.by_blocks(self._n_blocks, output, *self.pairs, self.weights, self._moments)
        self.host.totals[output] = *read(self._moments).sum(axis=0), 0.0
