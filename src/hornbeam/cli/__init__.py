"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import io
import signal
import sys
import warnings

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
    help="Fit tree ensembles to tables, and predict with them. --version shows the version.",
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


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # As an option, it would slow every command's --help.
        print(f"hornbeam {hornbeam.__version__}")
        raise SystemExit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be beyond the terminal's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    # As after Ctrl-C, drafts and temporary copies of the user's data are then removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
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
    finally:
        signal.signal(signal.SIGTERM, handler)
