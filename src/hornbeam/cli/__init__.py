"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
import warnings
from importlib import import_module

import click

import hornbeam
from hornbeam.cli.summary import tell
from hornbeam.extras import MissingExtraError

_COMMANDS = (
    "inspect",
    "fit",
    "evaluate",
    "compare",
    "predict",
    "explain",
    "report",
    "lab",
    "export",
    "warmup",
)
_ONLY_PRINTING = ("inspect", "evaluate", "compare")


class _Commands(click.Group):
    """Each is a function in a module of its name, which is imported only if it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
    return command


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(hornbeam.__version__, message="hornbeam %(version)s")
@click.pass_context
def _hornbeam(context: click.Context) -> None:
    """Fit tree ensembles to tables, and predict with them."""
    if sys.stdout is None and context.invoked_subcommand in _ONLY_PRINTING:
        raise ValueError("stdout is closed, so the result has nowhere to go.")


def _run() -> int:
    """The exit status."""
    try:
        return int(_hornbeam.main(prog_name="hornbeam", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT


def main() -> None:
    atexit.register(gc.freeze)  # Or Python would take every imported object apart before it ends.
    if sys.stderr is None:  # It is closed, and `print` would send messages to stdout instead.
        sys.stderr = io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be beyond the terminal's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    # As after Ctrl-C, drafts and temporary copies of the user's data are then removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            raise SystemExit(_run())
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}."
        tell(f"Error: {message}")
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
