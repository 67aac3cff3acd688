"""Write batches of columns as CSV, TSV or Parquet."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, has_value
from hornbeam.data.files.arrow_arrays import arrow_type_of, as_arrow, pa, pq, to_arrow
from hornbeam.data.files.csv_writer import format_cells, format_rows
from hornbeam.data.files.spool import Spool
from hornbeam.files import naming, replacing

Columns = dict[str, Column]


def write_table(batches: Iterable[Columns], path: Path | None) -> None:
    """The name's suffix gives the format, which is otherwise CSV. Without a path, to stdout."""
    if path is not None and path.suffix.lower() == ".parquet":
        _write_parquet(batches, path)
        return
    separator = "\t" if path is not None and path.suffix.lower() == ".tsv" else ","
    with _output(path) as output:
        for number, columns in enumerate(batches):
            with naming(path or "Standard output"):
                if number == 0:
                    names = [Labels(np.zeros(1, np.int32), [name]) for name in columns]
                    output.write(format_rows(names, separator))
                output.write(format_rows(columns.values(), separator))
                output.flush()


@contextmanager
def _output(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None:
        yield sys.stdout.buffer
    else:
        with replacing(path) as draft, draft.open("wb") as output:
            yield output


def _write_parquet(batches: Iterable[Columns], path: Path) -> None:
    """Batches wait in a spool, since a column's type may differ from one input file to the next."""
    spool, spans, types = Spool(), [], dict[str, set[Any]]()
    for columns in batches:
        converted = list(map(_in_microseconds, columns.values()))
        spans.append(spool.keep(converted))
        for name, column in zip(columns, converted, strict=True):
            is_filled = bool(has_value(column).any())
            types.setdefault(name, set()).add((arrow_type_of(column), is_filled))
    schema = pa.schema({name: _common_type(found) for name, found in types.items()})
    texts = [field.name for field in schema if field.type == pa.string()]
    with (
        _output(path) as output,
        naming(path),
        pq.ParquetWriter(output, schema, use_dictionary=texts) as writer,
    ):
        for span in spans:
            pairs = zip(spool.fetch(span), schema.types, strict=True)
            cast = [_as_type(column, arrow_type) for column, arrow_type in pairs]
            writer.write_batch(pa.RecordBatch.from_arrays(cast, schema=schema))


def _in_microseconds(column: Column) -> Column:
    """Times get one unit, and UTC if they have a zone, so that those of all files agree."""
    if not isinstance(column, Times) or column.values.dtype == "M8[D]":
        return column
    return Times(column.values.astype(f"{column.values.dtype.kind}8[us]"), column.zone and "UTC")


def _as_type(column: Column, arrow_type: Any) -> Any:
    if not (is_present := has_value(column)).any():
        return pa.nulls(len(is_present), arrow_type)
    if arrow_type == pa.string() and not isinstance(column, Labels):
        rows = to_arrow(np.arange(len(is_present)), is_present)
        return format_cells(column, ",").take(rows).cast(arrow_type)
    return as_arrow(column).cast(arrow_type, safe=False)


def _common_type(found: set[tuple[Any, bool]]) -> Any:
    """From each batch's type, and whether it has values. It is text if no other type holds all."""
    types = {kind for kind, is_filled in found if is_filled} or {kind for kind, _ in found}
    if pa.timestamp("us") in types:
        types.discard(pa.date32())
    if pa.uint64() in types and any(map(pa.types.is_signed_integer, types)):
        return pa.string()  # Arrow would take int64, and wrap the large values.
    schemas = [pa.schema({"column": arrow_type}) for arrow_type in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowTypeError:
        return pa.string()
