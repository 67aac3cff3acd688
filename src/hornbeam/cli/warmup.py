"""hornbeam warmup"""

from __future__ import annotations


def warmup() -> None:
    """Compile every kernel now, so that no later run waits for it."""
    import hornbeam
    from hornbeam.jit.cache import folder
    from hornbeam.jit.compiler import KERNELS

    if folder() is None:
        raise ValueError("There is no private, writable cache folder. Set NUMBA_CACHE_DIR to one.")
    for name in hornbeam.__all__:  # Importing them registers their kernels.
        getattr(hornbeam, name)
    addresses = {kernel.address for kernel in KERNELS.values()}
    print(f"{len(addresses)} kernels are ready in {folder()}.")
