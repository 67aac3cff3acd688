"""Every kernel goes through NVIDIA's real compiler, which needs no GPU."""

import re
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from types import SimpleNamespace
from unittest import mock

import pytest

import hornbeam
from hornbeam.jit.cuda import DEVICE_KERNELS, _operations
from hornbeam.learners.objectives import Exponential, Gamma, Logistic, Poisson, Squared, Tweedie
from hornbeam.learners.objectives.logistic import Softmax
from hornbeam.trees.cuda.gradients import deriver
from tests.new_loss import Expectile

for module in walk_packages(hornbeam.__path__, "hornbeam."):
    if ".cuda" in module.name or ".device" in module.name:
        import_module(module.name)  # This registers its kernels.
for loss in Squared, Poisson, Gamma, Tweedie, Logistic, Exponential, Softmax, Expectile:
    deriver(loss.rule.name, loss.rule.at_row)

CAPABILITIES = (8, 0), (9, 0)


@cache
def ptx_of(name, capability):
    _operations()
    # numba-cuda asks the card for its capability whenever it compiles a device function.
    card = SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        return DEVICE_KERNELS[name].ptx(capability)


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize("name", list(DEVICE_KERNELS))
def test_kernel_compiles_within_the_limit_on_shared_memory(name, capability):
    ptx = ptx_of(name, capability)
    assert f".target sm_{capability[0]}{capability[1]}" in ptx
    assert ".entry" in ptx
    assert sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", ptx))) <= 48 * 1024


def test_packed_histograms_use_native_shared_atomics():
    ptx = ptx_of("hornbeam.trees.cuda.histograms.fill.packed", CAPABILITIES[1])
    assert set(re.findall(r"(?:atom|red)\.shared\.\S+", ptx)) == {"atom.shared.add.u32"}


@pytest.mark.parametrize(
    "name",
    ["gradients.derive_rows.logistic", "gradients.derive_rows.softmax", "search.scan_features"],
)
def test_rules_keep_float32_and_round_each_step(name):
    ptx = ptx_of(f"hornbeam.trees.cuda.{name}", CAPABILITIES[1])
    assert "mul.rn.f32" in ptx
    assert not re.search(r"(fma\.rn|mul|div\.approx|div\.full)\.f32|\.ftz", ptx)


@pytest.mark.parametrize(
    "name",
    ["encoding.encode.int64", "histograms.fill.wide", "partition.partition_rows"],
)
def test_integers_never_pass_through_floats(name):
    """Numba makes a float of an unsigned integer plus a signed one; the simulator does not."""
    assert not re.search(r"\.f(32|64)", ptx_of(f"hornbeam.trees.cuda.{name}", CAPABILITIES[1]))
