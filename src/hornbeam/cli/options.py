"""The arguments that several commands take, and the checks of their files."""

from __future__ import annotations

import functools
import gc
import glob
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from hornbeam.cli.summary import tell

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request

STDIN = Path("-")
OF_FILE = "FILE is CSV, TSV, Excel or Parquet; - is stdin."
OF_FILES = "FILE is CSV, TSV, Excel or Parquet, or a folder of them; - is stdin."
OF_MODEL = "MODEL is a file of Hornbeam, XGBoost, LightGBM or CatBoost."

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class Inputs(NamedTuple):
    """A command's table files, how to read them, and the columns that have a special use."""

    request: Request
    files: Sequence[Path] = ()
    task: str | None = None
    weight: str | None = None
    groups: str | None = None
    time: str | None = None
    offset: str | None = None
    event: str | None = None
    event_labels: Sequence[str] = ()
    treatment: str | None = None


def _require_tables(context: Any, parameter: Any, files: Sequence[Path]) -> Sequence[Path]:
    for file in files:
        if file == STDIN and len(files) > 1:
            raise click.BadParameter("- stands for stdin, and cannot go with other files.")
        if file != STDIN and not file.exists() and not any(glob.iglob(str(file), recursive=True)):  # noqa: PTH207
            raise click.BadParameter(f"File {str(file)!r} does not exist.")
    return files


def column(name: str, purpose: str, **settings: Any) -> Decorator:
    return click.option(name, metavar="COLUMN", help=purpose, **settings)


def output(metavar: str, purpose: str, required: bool = True) -> Decorator:
    return click.option(
        "--output", "-o", type=OUTPUT, required=required, metavar=metavar, help=purpose
    )


def task(*more: str) -> Decorator:
    choices = click.Choice(["classification", "regression", *more])
    return click.option("--task", type=choices, help="By default, inferred from the target.")


def given() -> list[str]:
    """The long names of the options that the running command was given."""
    context = click.get_current_context()
    return [
        option.opts[0]
        for option in context.command.params
        if context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
    ]


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda done, add: add(done), decorators[::-1], command)


model_file = click.argument("model", type=INPUT)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
threshold = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="The second class's probability from which it is predicted, or the score above which a "
    "row is an anomaly, in place of the model's.",
)
costs = click.option(
    "--costs", metavar="FP,FN", help="What a false positive and a false negative cost."
)
drop_and_text = _together(
    column("--drop", "Leave a column out. Repeatable.", multiple=True),
    column("--text", "Read a column as text, not as numbers or dates. Repeatable.", multiple=True),
)
_files = click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(allow_dash=True, path_type=Path),
    callback=_require_tables,
)
_weight = column("--weight", "How much each row counts.")
_offset = column("--offset", "Added to the raw prediction; by default the column in training.")
event_label = click.option(
    "--event-label",
    "event_labels",
    multiple=True,
    metavar="LABEL",
    help="A value of the --event column that marks an event, if not 1, true or yes. Repeatable.",
)


def for_fitting(target: Decorator) -> Decorator:
    return _together(
        _files,
        target,
        drop_and_text,
        _weight,
        column("--groups", "Rows with the same value in it are held out together."),
        column("--time", "Held-out rows come after the training rows in it."),
        click.option(
            "--time-budget",
            type=float,
            metavar="SECONDS",
            help="About how long a fit of the auto model may take.",
        ),
        as_json,
    )


for_scoring = _together(
    model_file,
    _files,
    column("--target", "The true values; by default the column in training."),
    column("--event", "For survival, whether the event happened; by default as in training."),
    event_label,
    column("--treatment", "For treatment effects, each row's arm; by default as in training."),
    _weight,
    column(
        "--groups",
        "A ranker's queries, or a causal forest's groups; by default the column in training.",
    ),
    _offset,
    as_json,
)
for_predicting = _together(
    model_file,
    _files,
    output("FILE", "CSV, .tsv or .parquet; or else stdout.", required=False),
    column("--keep", "Copy a column to the result. Repeatable.", multiple=True),
    _offset,
)
_for_reading = _together(
    click.option("--missing", multiple=True, help="A marker of missing values. Repeatable."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, if it is unclear.",
    ),
    click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first"]),
        help="The order in dates such as 01/02/2024, if it is unclear.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--encoding", metavar="NAME", help="Of a text file, such as shift-jis."),
    click.option("--no-header", is_flag=True, help="Name the columns column_1 and so on."),
)
_OF_REQUEST = ("target", "drop", "text", "keep", "missing", "decimal", "dates", "sheet", "encoding")


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading files, and pass all that concern the table as `inputs`."""

    @functools.wraps(command)
    def with_inputs(no_header: bool, **arguments: Any) -> None:
        with importing():
            from hornbeam.data.files.request import Request

        def take(names: Iterable[str]) -> dict[str, Any]:
            return {name: arguments.pop(name) for name in names if name in arguments}

        request = Request(notify=tell, header=not no_header, **take(_OF_REQUEST))
        inputs = Inputs(request, **take(Inputs._fields))
        command(inputs, **arguments)

    return _for_reading(with_inputs)


@contextmanager
def importing() -> Iterator[None]:
    """Import faster: modules last until exit, so the garbage collector can skip them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def source(file: Path) -> Any:
    """The path, or stdin for a dash."""
    if file != STDIN:
        return file
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("- stands for stdin, but nothing is piped in. Give a file's name.")
    return sys.stdin.buffer


def are_several(files: Sequence[Path]) -> bool:
    """Whether the paths are several files, a folder or a pattern."""
    first = files[0]
    return len(files) > 1 or (first != STDIN and (first.is_dir() or not first.exists()))


def _each_file(inputs: Iterable[Path | None]) -> Iterator[Path]:
    for path in filter(None, inputs):
        if are_several([path]):
            from hornbeam.data.files.folders import list_files

            yield from (Path(file.name) for file in list_files([path], lambda note: None))
        else:
            yield path


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written or is an input, before any work is wasted."""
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
    if output is None and sys.stdout is None:
        raise ValueError("stdout is closed, so the result has nowhere to go. Pass -o FILE.")
    with suppress(OSError):  # stdout may be no file at all.
        for path in _each_file(() if output else inputs):
            if _is_same_file(os.fstat(sys.stdout.fileno()), path):
                raise ValueError(f"stdout is redirected to the input {path}. Choose another name.")
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".gz", ".hb"):
        raise ValueError(f"Cannot write a table as {output.suffix}. Use .csv, .tsv or .parquet.")
