"""Arguments that several commands share."""

from __future__ import annotations

import functools
import glob
import inspect
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

STDIN = Path("-")
Family = Literal["auto", "tree", "bagging", "forest", "extra-trees", "adaboost", "boosting"]

TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="CSV, TSV, Excel or Parquet; - for stdin.",
    ),
]


def _require_tables(files: list[Path]) -> list[Path]:
    for file in files:
        if file == STDIN and len(files) > 1:
            raise typer.BadParameter("- stands for stdin, and cannot go with other files.")
        if file != STDIN and not file.exists() and not any(glob.iglob(str(file), recursive=True)):  # noqa: PTH207
            raise typer.BadParameter(f"File {str(file)!r} does not exist.")
    return files


TableFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        allow_dash=True,
        callback=_require_tables,
        help="CSV, TSV, Excel or Parquet, or a folder of them; - for stdin.",
    ),
]
ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        exists=True,
        dir_okay=False,
        help="A model file of Hornbeam, XGBoost, LightGBM or CatBoost.",
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="CSV, .tsv or .parquet; or else stdout."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def _column(purpose: str) -> Any:
    return typer.Option(metavar="COLUMN", help=purpose)


Target = Annotated[str, _column("The column to predict.")]
KnownTarget = Annotated[str | None, _column("The true values; by default the column in training.")]
Weight = Annotated[str | None, _column("How much each row counts.")]
Groups = Annotated[str | None, _column("Rows that share its value are held out together.")]
Time = Annotated[str | None, _column("Held-out rows are later than training rows by it.")]
Queries = Annotated[str | None, _column("Each row's query, for a ranker.")]
TimeBudget = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="About how long a fit of the auto model may take."),
]
Drop = Annotated[list[str] | None, _column("Leave a column out. Repeatable.")]
Text = Annotated[list[str] | None, _column("Read a column as categories. Repeatable.")]
Keep = Annotated[list[str] | None, _column("Copy a column to the result. Repeatable.")]
Task = Annotated[
    Literal["classification", "regression"] | None,
    typer.Option(help="By default, inferred from the target."),
]

Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="Text or a number that marks a gap. Repeatable."),
]
DecimalMark = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, if it is unclear.")
]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="The order in dates such as 01/02/2024, if it is unclear."),
]
_READING: dict[str, tuple[Any, Any]] = {
    "missing": (Missing, None),
    "decimal": (DecimalMark, None),
    "dates": (DateOrder, None),
    "sheet": (
        Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")],
        None,
    ),
    "no_header": (
        Annotated[bool, typer.Option("--no-header", help="Name the columns column_1 and so on.")],
        False,
    ),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files. It gets them as the Request `request`."""

    @functools.wraps(command)
    def with_request(**arguments: Any) -> None:
        from hornbeam.cli.summary import tell
        from hornbeam.data.files.request import Request

        given = {name: arguments.pop(name) for name in _READING}
        given["header"] = not given.pop("no_header")
        chosen = {name: value for name, value in given.items() if value is not None}
        command(request=Request(notify=tell, **chosen), **arguments)

    # Request is not imported until a command runs.
    own = inspect.signature(command, locals={"Request": object}, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "request"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _READING.items()
    ]
    with_request.__dict__["__signature__"] = inspect.Signature(parameters)
    with_request.__annotations__ = {own.name: own.annotation for own in parameters}
    return with_request


def source(file: Path) -> Any:
    if file != STDIN:
        return file
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("- stands for stdin, but nothing is piped in. Give a file's name.")
    return sys.stdin.buffer


def are_several(files: Sequence[Path]) -> bool:
    """Whether they are a list, a folder or a pattern."""
    first = files[0]
    return len(files) > 1 or (first != STDIN and (first.is_dir() or not first.exists()))


def _each_file(inputs: Iterable[Path | None]) -> Iterator[Path]:
    for path in filter(None, inputs):
        if are_several([path]):
            from hornbeam.data.files.folders import list_files

            yield from (Path(own.name) for own in list_files([path], lambda note: None))
        else:
            yield path


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Before any work, so that none is wasted."""
    if output is None:
        return
    if output == STDIN:
        raise ValueError("- is not a name for an output. A table goes to stdout without -o.")
    for path in _each_file(inputs if output.exists() else ()):
        if _is_same_file(output.stat(), path):
            name = "on stdin" if path == STDIN else path
            raise ValueError(f"The output would replace the input {name}. Choose another name.")
    folder = output.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"Cannot write {output}: the folder {output.parent} is read-only.")


def _is_same_file(output: os.stat_result, path: Path) -> bool:
    try:
        status = os.fstat(source(path).fileno()) if path == STDIN else path.stat()
    except OSError:
        return False
    return os.path.samestat(output, status) and stat.S_ISREG(status.st_mode)


def check_table_output(output: Path | None, *inputs: Path | None) -> None:
    check_output(output, *inputs)
    with suppress(OSError):  # stdout may be no file at all.
        for path in _each_file(() if output else inputs):
            if _is_same_file(os.fstat(sys.stdout.fileno()), path):
                raise ValueError(f"stdout is redirected to the input {path}. Choose another name.")
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".gz", ".hb"):
        raise ValueError(f"Cannot write a table as {output.suffix}. Use .csv, .tsv or .parquet.")
