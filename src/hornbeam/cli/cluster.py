"""The Dask cluster of `hornbeam fit --scheduler`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hornbeam

FAMILIES = ("boosting", "forest", "extra-trees")


def check_family(family: str) -> None:
    if family not in FAMILIES:
        raise ValueError(f"--scheduler takes --model {', '.join(FAMILIES)}, but not {family}.")


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client; None for no address."""
    if address is None:
        yield None
        return
    lost = hornbeam.distributed.ClusterError
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}.") from error
    with client:
        try:
            yield client
        except lost as error:
            raise ValueError(str(error)) from error
