"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import io
import signal
import sys
import warnings
from collections.abc import Callable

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
from hornbeam.extras import MissingExtraError

_COMMANDS: tuple[Callable[..., None], ...] = (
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
)
_ABOUT = "Fit tree ensembles to tables, and predict with them. --version shows the version."


def _run(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(f"hornbeam {hornbeam.__version__}")
        raise SystemExit(0)
    # A command that is named runs on its own: going through the group doubles the time of --help.
    named = [command for command in _COMMANDS if arguments[:1] == [command.__name__]]
    app = typer.Typer(
        help=None if named else _ABOUT,
        no_args_is_help=not named,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in named or _COMMANDS:
        app.command()(command)
    app(arguments[len(named) :], prog_name=" ".join(["hornbeam", *arguments[: len(named)]]))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be beyond the terminal's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    # As after Ctrl-C, drafts and temporary copies of the user's data are then removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            _run(sys.argv[1:])
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}."
        tell(f"Error: {message}")
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
