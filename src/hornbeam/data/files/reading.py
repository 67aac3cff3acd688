"""Read delimited text, a workbook or a Parquet file as a table, whole or in batches."""

from __future__ import annotations

import gzip
import io
import os
import re
import shutil
import warnings
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO, Any, NamedTuple

import numpy as np

from hornbeam.data.columns import Column
from hornbeam.data.files.cell_types import Doubt
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.delimited import Delimited
from hornbeam.data.files.parquet import DamagedFileError, Parquet
from hornbeam.data.files.request import (
    Choice,
    Request,
    choose_columns,
    find_column,
    fold,
    spell_names,
)
from hornbeam.data.files.spool import HELD_BYTES, Span, Spool
from hornbeam.data.files.target import with_target
from hornbeam.data.files.text import decode
from hornbeam.data.metadata import unordered
from hornbeam.data.subset import table_of
from hornbeam.data.table import Table

File = str | os.PathLike[str] | IO[bytes]
Source = Delimited | Parquet
"""Each has a `header` and a `converter`, and the methods `pieces`, `read` and `place`."""
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_PACKINGS = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_MOST_DOUBTS = 10


class Batch(NamedTuple):
    table: Table
    kept: dict[str, Column]


def read_table(file: File, request: Request, doubts: list[Doubt] | None = None) -> Table:
    """An ambiguous column is an error, unless `doubts` is given to note it in. Then it is text."""
    with opened(file, request, is_whole=True) as reader:
        batch, found = reader.read(None)
        if doubts is None:
            refuse_doubts(found)
        else:
            doubts += found
        return batch.table


def read_batches(
    file: File, request: Request, constants: Mapping[str, str] | None = None
) -> Generator[Batch]:
    """For a request with a model. There is at least one batch, even of no rows."""
    with opened(file, request, constants=constants) as reader:
        # Rows that could be read in two ways wait on disk for a later row to settle it.
        spool, waiting = Spool(), list[Span]()
        for piece in reader.pieces():
            batch, doubts = reader.read(piece)
            if not all(doubt.is_open for doubt in doubts):
                refuse_doubts(doubts)
            while waiting and not doubts:
                earliest, doubts = reader.read(spool.fetch(waiting[0]))
                if not doubts:
                    del waiting[0]
                    yield earliest
            if doubts:
                waiting.append(spool.keep(piece))
            else:
                yield batch
        for span in waiting:
            batch, doubts = reader.read(spool.fetch(span))
            refuse_doubts(doubts)
            yield batch


def read_with_options(
    read: Callable[..., Table], source: Any, model: Any, stacklevel: int = 2, **options: Any
) -> Table:
    """For callers in Python, who get notes as warnings. `options` are fields of a `Request`."""
    if model is not None and not hasattr(model, "model_"):
        raise ValueError("model must be a fitted Hornbeam estimator.")
    options |= {name: as_texts(options.get(name, ())) for name in ("drop", "text", "missing")}
    notes: list[str] = []
    request = Request(**options, notify=notes.append, is_from_python=True)
    request = request if model is None else request.for_model(model)
    table = with_target(read(source, request), request)
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=stacklevel + 1)
    return table


def as_texts(given: Any) -> list[str]:
    return [str(given)] if isinstance(given, str | int | float) else list(map(str, given))


def refuse_doubts(doubts: list[Doubt]) -> None:
    messages = [doubt.message for doubt in doubts[:_MOST_DOUBTS]]
    if len(doubts) > _MOST_DOUBTS:
        messages.append(f"{len(doubts) - _MOST_DOUBTS:,} more columns are in doubt.")
    if messages:
        raise ValueError("\n".join(messages))


class Reader:
    """Reads the requested columns of one file, of any format, and converts their types."""

    def __init__(
        self, source: Source, request: Request, constants: Mapping[str, str] | None = None
    ) -> None:
        """`constants` are more columns, each with one cell for all rows."""
        in_file = set(map(fold, source.header))
        more = {name: cell for name, cell in (constants or {}).items() if fold(name) not in in_file}
        self.source, names = source, spell_names([*source.header, *more], request)
        self._constants = dict(enumerate(more.values(), len(source.header)))
        self.choices = choose_columns(names, request)
        self.categorical = [names[find_column(names, name)] for name in request.text]
        self._kept = {name: find_column(names, name) for name in request.keep}
        if not self.choices.keys() - self._constants:
            raise ValueError("The file has no named columns to read.")

    def stored(self, places: Iterable[int]) -> list[int]:
        """Those of the columns that the file itself holds; or else one, to count the rows by."""
        return [at for at in places if at not in self._constants] or [next(iter(self.choices))]

    def pieces(self) -> Iterator[Any]:
        return self.source.pieces({*self.stored(self.choices), *self.stored(self._kept.values())})

    def read(self, piece: Any, places: Sequence[int] | None = None) -> tuple[Batch, list[Doubt]]:
        """By default, every chosen column is read. A piece of None is the whole file."""
        source = self.source
        choices = self.choices if places is None else {at: self.choices[at] for at in places}
        found = self.untyped(piece, choices, set(self._kept.values()))
        typed, doubts = source.converter.convert(found, choices, partial(source.place, piece))
        kept = {name: _as_written(found[at]) for name, at in self._kept.items()}
        table = table_of(list(typed.values()), [choice.name for choice in choices.values()])
        table.annotate(dict(source.converter.units), unordered(self.categorical))
        return Batch(table, kept), doubts

    def untyped(
        self, piece: Any, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        stored = {at: choices.get(at, self.choices[at]) for at in self.stored(choices)}
        found = self.source.read(piece, stored, {*kept} - self._constants.keys())
        n_rows = len(next(iter(found.values()))[0])
        for at, cell in self._constants.items():
            found[at] = Cells(np.zeros(n_rows, np.int32), [cell])
        return found


def _as_written(column: Column | Cells) -> Column:
    if isinstance(column, Cells):
        return column.as_labels(list(map(str.strip, column.texts)))
    return column


@contextmanager
def opened(
    file: File,
    request: Request,
    name: str = "",
    constants: Mapping[str, str] | None = None,
    is_whole: bool = False,
) -> Iterator[Reader]:
    """Errors get the file's name. If `is_whole`, a pipe is copied, so that it can be read twice."""
    with ExitStack() as stack:
        stream: Any
        if isinstance(file, str | os.PathLike):
            path: Path | None = Path(file)
            name, stream = name or str(file), stack.enter_context(Path(file).open("rb"))
        else:
            path, name = None, str(getattr(file, "name", "The table")).strip("<>")
            stream = io.BufferedReader(file)
            stack.callback(stream.detach)  # The caller's file stays open.
        path = path if path and path.is_file() else None
        with naming_errors(name):
            if is_whole and path is None:
                copy: Any = stack.enter_context(SpooledTemporaryFile(HELD_BYTES))
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                stream = io.BufferedReader(copy)
            yield Reader(_source(stream, path, request, stack), request, constants)


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except (gzip.BadGzipFile, zlib.error, EOFError, DamagedFileError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from error
    except MemoryError as error:
        if type(error) is MemoryError and error.args:  # It names another cause.
            raise
        raise MemoryError(f"{name} does not fit in memory.") from error


def is_parquet(start: bytes) -> bool:
    """In Parquet the magic word is followed by a Thrift structure; in a header, by text."""
    return start.startswith(_PARQUET) and start[4:5] < b" " and start[4:5] not in b"\t\r\n"


def _from_the_start(stream: IO[bytes], request: Request) -> Callable[[], Iterator[str]]:
    """Only a second reading seeks, so a pipe can be read once."""
    readings = count()

    def read_blocks() -> Iterator[str]:
        if next(readings):
            stream.seek(0)
        return decode(stream, request)

    return read_blocks


def _source(stream: Any, path: Path | None, request: Request, stack: ExitStack) -> Source:
    """The content tells the format, whatever the name."""
    if stream.peek(2).startswith(_GZIP):
        stream, path = stack.enter_context(gzip.GzipFile(mode="rb", fileobj=stream)), None
    start = stream.peek(8)
    if start.startswith(_OTHER_PACKINGS):
        raise ValueError("The file is compressed, and only gzip is read. Unpack it.")
    if re.match(rb'\s*(\[\s*)?\{\s*"', start):
        raise ValueError("The file is JSON, which is not read. Save it as CSV or Parquet.")
    if start.startswith(_WORKBOOKS):
        from hornbeam.data.files.workbook import sheet_text  # Few runs need its library.

        return Delimited(partial(iter, sheet_text(stream, request)), request, is_sheet=True)
    if not is_parquet(start):
        size = path.stat().st_size if path else 0
        return Delimited(_from_the_start(stream, request), request, size)
    if path is None:  # Parquet is read from its end.
        folder = stack.enter_context(TemporaryDirectory(prefix="hornbeam-"))
        with (path := Path(folder) / "table.parquet").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    return Parquet(path, request)
