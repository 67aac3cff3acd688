"""A progress bar on stderr."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

_DELAY_SECONDS = 2


@contextmanager
def progress_bar(verbose: int | None, unit: str) -> Iterator[Callable[[int | None], None]]:
    """Yield a function to call after each step, with the number of steps now expected in all.

    With `verbose` None, the bar appears only for a slow job that a person is watching.
    """
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_interactive if verbose is None else verbose):
        yield lambda total: None
        return
    from tqdm import tqdm  # Importing it would slow every start.

    delay = _DELAY_SECONDS if verbose is None else 0
    with tqdm(desc="Fitting", unit=f" {unit}", delay=delay, leave=verbose is not None) as bar:

        def advance(total: int | None) -> None:
            bar.total = total
            bar.update()

        yield advance


@contextmanager
def countdown(verbose: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """The same, for a caller that knows only how many steps are still to come."""
    with progress_bar(verbose, unit) as advance:
        done = count(1)
        yield lambda to_come: advance(next(done) + to_come)
