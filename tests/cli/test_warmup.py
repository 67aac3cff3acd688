import ast
import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from llvmlite import binding

import hornbeam
from hornbeam.cli import warmup
from hornbeam.jit import cache, settings
from hornbeam.jit.kernels import Kernel
from hornbeam.jit.primitives import Operation

EVERYTHING = """
import importlib, pkgutil, hornbeam
from hornbeam.jit.kernels import KERNELS
for module in pkgutil.walk_packages(hornbeam.__path__, "hornbeam."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(*(name for name, kernel in KERNELS.items() if kernel.address))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def kernels_in_the_source():
    package = Path(hornbeam.__file__).parent
    for path in package.rglob("*.py"):
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            for decorator in map(ast.unparse, getattr(node, "decorator_list", [])):
                if decorator.partition("(")[0] in ("kernel", "variant"):
                    yield f"{module}.{node.name}"


def test_warmup_leaves_no_kernel_to_compile():
    report = python("-m", "hornbeam", "warmup").stdout.splitlines()[-1]
    later = python("-c", EVERYTHING)
    assert "is compiling" not in later.stderr
    assert report.startswith(f"{len(later.stdout.split())} kernels are ready")
    # A variant that is made only when it is first wanted would be in neither count.
    made = {f"{found.__module__}.{found.__name__}" for found in warmup.every_kernel().values()}
    assert made >= set(kernels_in_the_source())


def compiled_into(operation):
    """The inline functions, kernels and primitives that it names, and those that these name."""
    found, waiting = {operation}, [operation]
    while waiting:
        outside = inspect.getclosurevars(waiting.pop().function)
        values = [*outside.globals.values(), *outside.nonlocals.values()]
        new = {value for value in values if isinstance(value, Operation)} - found
        found |= new
        waiting += [value for value in new if not isinstance(value, Kernel)]
    return found


def test_the_key_of_each_kernel_covers_all_that_is_compiled_into_it():
    for name, kernel in warmup.every_kernel().items():
        covered = [kernel.function.__module__]
        for module in covered:
            covered += set(cache._source(module).imports).difference(covered)
        assert {found.function.__module__ for found in compiled_into(kernel)} <= set(covered), name


def test_warmup_fails_if_it_cannot_keep_what_it_compiled(tmp_path, monkeypatch):
    name = "hornbeam.jit.team._work"
    kernels = {name: warmup.every_kernel()[name]}
    monkeypatch.setattr(warmup, "every_kernel", lambda: kernels)
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "gone")
    with pytest.raises(OSError, match="Cannot write"):
        warmup.warmup.callback()


def test_a_cache_is_for_one_version_of_numba():
    assert f'"{numba.__version__}"'.encode() in cache._numba_version()


def test_a_cache_for_a_named_processor_serves_other_machines(monkeypatch):
    def key_on(processor):
        features = binding.targets.FeatureMap({processor: True})
        monkeypatch.setattr(binding, "get_host_cpu_name", lambda: processor)
        monkeypatch.setattr(binding, "get_host_cpu_features", lambda: features)
        for name in "PROCESSOR", "FEATURES":
            monkeypatch.setattr(settings, name, runpy.run_path(settings.__file__)[name])
        return cache._environment()

    for setting in "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES":
        monkeypatch.delenv(setting, raising=False)
    assert key_on("older") != key_on("newer")
    monkeypatch.setenv("NUMBA_CPU_NAME", "haswell")
    assert key_on("older") != key_on("newer")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "+avx2")
    assert key_on("older") == key_on("newer")
