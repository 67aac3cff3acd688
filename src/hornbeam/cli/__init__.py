"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import io
import sys
import warnings
from typing import Annotated

import typer

import hornbeam
from hornbeam.cli import (
    compare,
    evaluate,
    explain,
    export,
    fit,
    inspect,
    lab,
    predict,
    report,
    warmup,
)
from hornbeam.cli.summary import tell

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (
    inspect.inspect,
    fit.fit,
    evaluate.evaluate,
    compare.compare,
    predict.predict,
    explain.explain,
    report.report,
    lab.lab,
    export.export,
    warmup.warmup,
):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"hornbeam {hornbeam.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit tree ensembles to tables, and predict with them."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be beyond the terminal's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            app(prog_name="hornbeam")
    except (ValueError, OSError, MemoryError) as error:
        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}."
        tell(f"Error: {message}")
        raise SystemExit(1) from None
