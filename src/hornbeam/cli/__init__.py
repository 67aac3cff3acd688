"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import os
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
    "terms",
    "report",
    "lab",
    "export",
    "warmup",
)
_ONLY_PRINTING = ("inspect", "evaluate", "compare")


class _Commands(click.Group):
    """Each command is a function in the module of its name, which is imported on demand."""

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


def _arguments() -> list[str]:
    """On Windows, Click would expand patterns and variables, even in the name of a column.

    The commands read patterns themselves, so only the home folder is left to find.
    """
    homes = ("~/", "~\\") if sys.platform == "win32" else ()
    return [os.path.expanduser(own) if own.startswith(homes) else own for own in sys.argv[1:]]  # noqa: PTH111


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """In the summary's words, where the library's would name a Python method."""
    text = str(message).replace("average_effect('overlap')", "The average where the arms overlap")
    tell(f"Warning: {text}")


def main() -> None:
    # PyArrow's allocator would reserve 1 GiB at a time, which counts against `ulimit -d` and `-v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    atexit.register(gc.freeze)  # It spares Python the time of collecting every object at exit.
    if sys.stderr is None:  # It is closed, and `print` would send messages to stdout instead.
        sys.stderr = io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Exit as after Ctrl-C, so that unfinished outputs and temporary files are removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            raise SystemExit(_hornbeam.main(_arguments(), "hornbeam", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        raise SystemExit(error.exit_code) from None
    except click.Abort:
        raise SystemExit(128 + signal.SIGINT) from None
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        message = str(error) or "There is not enough memory."
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}."
        tell(f"Error: {message}")
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
