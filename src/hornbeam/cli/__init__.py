"""The `hornbeam` command. Commands import the library when they run, so that --help is quick."""

from __future__ import annotations

import sys

import typer

from hornbeam.cli.explain import explain
from hornbeam.cli.export import export
from hornbeam.cli.fit import fit
from hornbeam.cli.predict import predict
from hornbeam.cli.warmup import warmup

app = typer.Typer(
    help="Fit tree ensembles to tables, and predict with them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (fit, predict, explain, export, warmup):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="hornbeam")
    except (ValueError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}."
        print(f"Error: {message}", file=sys.stderr)
        raise SystemExit(1) from None
