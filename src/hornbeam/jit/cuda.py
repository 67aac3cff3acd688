"""The only importer of numba-cuda, which it loads at the first use of the device.

A *device kernel* is compiled for the types in its annotations. It may call device functions, and
any `@inline` function, which is rebuilt from its source with `cuda_scalars` in place of `simd`.
Arithmetic that affects the model belongs in inline functions, so that the CPU and the GPU share it.
"""

from __future__ import annotations

import typing
import warnings
from collections.abc import Callable
from functools import cache, cached_property
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from hornbeam.deferred import deferred
from hornbeam.extras import MissingExtraError
from hornbeam.jit import cuda_scalars, simd
from hornbeam.jit.kernels import Function, Inline
from hornbeam.jit.primitives import types
from hornbeam.jit.rebuilding import rebuild
from hornbeam.jit.spans import Array

numba = deferred("numba")
DeviceArray: TypeAlias = Any
cuda: Any = object()
"""Stands for `numba.cuda` inside device kernels and functions."""
DEVICE_KERNELS: dict[str, DeviceKernel] = {}
THREADS = 256
_MAX_BLOCKS = 2048
"""The same on every card, so that floats are added in the same order."""
_SIMULATED_BLOCKS, _SIMULATED_THREADS = 2, 3
"""The simulator starts a system thread for each. Kernels take a grid of any size."""
_OUT_OF_MEMORY = 2


class Shape(NamedTuple):
    """Annotates a device array."""

    dtype: Any
    n_axes: int = 1
    is_strided: bool = False


def _library() -> Any:
    try:
        import numba_cuda  # noqa: F401  # Without it, Numba would offer its older built-in target.
        from numba import cuda as library
    except ImportError as error:
        raise MissingExtraError(
            "device='cuda' needs the 'cuda' extra. In Hornbeam's folder, run "
            "pip install '.[cuda]', or set device='cpu'."
        ) from error
    return library


@cache
def _is_simulated() -> bool:
    return bool(_library().config.ENABLE_CUDASIM)


@cache
def _operations() -> cuda_scalars.Operations:
    if _is_simulated():
        return cuda_scalars.simulated()
    # numba-cuda 0.30 names this alias as it loads, and NumPy 2.5 has dropped it.
    is_patched = "row_stack" not in vars(np)
    vars(np).setdefault("row_stack", np.vstack)
    try:
        from numba.cuda.np import arrayobj  # noqa: F401, I001
        from numba.cuda.extending import intrinsic
    finally:
        if is_patched:
            del vars(np)["row_stack"]
    return cuda_scalars.compiled(intrinsic)


def require_device() -> None:
    if not _library().is_available():
        raise RuntimeError(
            "device='cuda' found no NVIDIA GPU with a working driver. Check that nvidia-smi lists "
            "one and that CUDA_VISIBLE_DEVICES does not hide it, or set device='cpu'."
        )
    _operations()


class _DeviceFunction(NamedTuple):
    function: Any


def device_function(function: Function) -> Function:
    """A helper of device kernels. It takes any types."""
    return typing.cast(Function, _DeviceFunction(function))


def _translate(value: Any) -> Any:
    if value is cuda:
        return _library()
    if isinstance(value, _DeviceFunction | Inline):
        return _helper(value)
    operations = _operations()
    return next((operations[n] for n in operations if getattr(simd, n, cuda) is value), value)


@cache
def _helper(helper: Any) -> Any:
    is_rule = isinstance(helper, Inline)
    operators = {name: call for name, call in _operations().items() if not hasattr(simd, name)}
    function = rebuild(helper.function, _translate, operators if is_rule else {})
    if _is_simulated():
        return function if is_rule else _library().jit(function, device=True)
    return _library().jit(function, device=True, forceinline=True)


def block_size(wanted: int = THREADS) -> int:
    return _SIMULATED_THREADS if _is_simulated() else wanted


def block_count(n_tasks: int) -> int:
    return max(min(n_tasks, _SIMULATED_BLOCKS if _is_simulated() else _MAX_BLOCKS), 1)


class DeviceKernel:
    def __init__(self, function: Callable[..., None], first: Any = None, name: str = "") -> None:
        """Kernels of one source differ by `name`, or by the annotation of their `first` array."""
        self._function, self._first = function, first
        name = name if first is None else first.__metadata__[0].dtype.__name__
        self.name = f"{function.__module__}.{function.__name__}.{name}".rstrip(".")
        DEVICE_KERNELS[self.name] = self

    @cached_property
    def _parameters(self) -> list[Any]:
        """A `Shape`, int or float for each."""
        *hints, _ = typing.get_type_hints(self._function, include_extras=True).values()
        hints[0] = self._first or hints[0]
        return [h.__metadata__[0] if typing.get_origin(h) is Annotated else h for h in hints]

    @property
    def _signature(self) -> Any:
        def numba_type(kind: Any) -> Any:
            if not isinstance(kind, Shape):
                return types.float64 if kind is float else types.int64
            item = numba.from_dtype(np.dtype(kind.dtype))
            return types.Array(item, kind.n_axes, "A" if kind.is_strided else "C")

        return types.void(*map(numba_type, self._parameters))

    @cached_property
    def _compiled(self) -> Any:
        return _library().jit(self._signature)(rebuild(self._function, _translate, {}))

    def ptx(self, capability: tuple[int, int]) -> str:
        function = rebuild(self._function, _translate, {})
        return str(_library().compile_ptx(function, self._signature, cc=capability)[0])

    def by_blocks(self, n_tasks: int, *args: Any, threads: int = THREADS) -> None:
        """Launch it with one block for each task. Its blocks must loop over the tasks."""
        pairs = zip(self._parameters, args, strict=True)
        checked = [self._checked(kind, value) for kind, value in pairs]
        compiled = self._compiled
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*under-utilization")
            launch = compiled[block_count(n_tasks), block_size(threads)]
        launch(*checked)

    def by_threads(self, n_items: int, *args: Any) -> None:
        """Launch it with one thread for each item. Its threads must loop over the items."""
        self.by_blocks(-(-n_items // block_size()), *args)

    def _checked(self, kind: Any, value: Any) -> Any:
        """Neither the simulator nor a kernel of one signature looks at its arguments' types."""
        if not isinstance(kind, Shape):
            return kind(value)
        is_laid_out = kind.is_strided or value.is_c_contiguous()
        if value.dtype != kind.dtype or value.ndim != kind.n_axes or not is_laid_out:
            raise TypeError(f"{self.name} expected {kind}. This is a bug in Hornbeam.")
        return value


def device_kernel(function: Callable[..., None]) -> DeviceKernel:
    return DeviceKernel(function)


def device_empty(shape: int | tuple[int, ...], dtype: Any, order: str = "C") -> DeviceArray:
    """Allocate on the device. An empty last axis gets one item."""
    *outer, last = (int(size) for size in np.atleast_1d(shape))
    sizes, dtype = (*outer, max(last, 1)), np.dtype(dtype)
    if dtype.names and _is_simulated():
        dtype = np.dtype((np.record, dtype))  # So that fields are attributes, as when compiled.
    try:
        return _library().device_array(sizes, dtype, order=order)
    except Exception as error:
        if getattr(error, "code", None) != _OUT_OF_MEMORY:
            raise
        free, total = _library().current_context().get_memory_info()
        raise MemoryError(
            f"The GPU has too little memory: {np.prod(sizes) * dtype.itemsize / 1e9:.2f} GB more "
            f"is needed, and {free / 1e9:.2f} of its {total / 1e9:.2f} GB is free. Use fewer rows, "
            "columns or bins, or set device='cpu'."
        ) from error


def to_device(values: Array) -> DeviceArray:
    order = "F" if values.flags.f_contiguous and not values.flags.c_contiguous else "C"
    target = device_empty(values.shape, values.dtype, order)
    if values.size:
        target.copy_to_device(np.asarray(values, order=typing.cast(Any, order)))
    return target


def write(target: DeviceArray, values: Array) -> None:
    """Copy to the start of `target`."""
    if len(values):
        target[: len(values)].copy_to_device(np.ascontiguousarray(values))


def read(source: DeviceArray, count: int | None = None) -> Array:
    """Copy the first items to the host, once all launches have finished."""
    return np.asarray((source if count is None else source[:count]).copy_to_host())


def is_on_device(value: Any) -> bool:
    return hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__")


def borrow(value: Any) -> DeviceArray:
    """A view of another library's device array, without a copy."""
    return value if hasattr(value, "__cuda_ndarray__") else _library().as_cuda_array(value)
