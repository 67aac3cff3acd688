"""hornbeam lab"""

from __future__ import annotations

import gc
from collections.abc import Sequence
from pathlib import Path

import click

from hornbeam.cli import options
from hornbeam.cli.summary import tell
from hornbeam.extras import require_extra


@click.command(epilog=options.OF_FILE)
@click.argument("file", type=options.TABLE, required=False)
@options.column("--target", "What to predict; by default the last usable one.")
@options.column("--column", "A column of numbers to draw. Give one or two.", multiple=True)
@options.drop_and_text
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="NUMBER",
    help="By default, any free one.",
)
@click.option("--browser/--no-browser", default=True, help="Open the page in your browser.")
@options.reads_tables
def lab(
    inputs: options.Inputs, file: Path | None, column: Sequence[str], port: int, browser: bool
) -> None:
    """See ensembles being built tree by tree, in your browser."""
    request = inputs.request
    if file is None and any((request.target, column, request.drop, request.text)):
        raise ValueError("Those columns need a table. Name its file: hornbeam lab FILE.")
    if len(column) > 2:
        raise ValueError("The lab draws one or two columns. Give --column at most twice.")
    require_extra("lab", "The lab", "flask", "waitress")
    from hornbeam.lab.backend import Backend
    from hornbeam.lab.launcher import Launcher
    from hornbeam.lab.server import listen

    backend = Backend()
    if file is not None:
        name = "stdin" if file == options.STDIN else file.name
        opened = backend.open_file(options.source(file), name, request, column)
        if opened["error"]:
            raise ValueError(opened["error"])
        for note in opened["notes"]:
            tell(note)
    launcher = Launcher()
    server, address = listen(backend, port, launcher.remove_file)
    backend.warm_up()
    gc.freeze()  # A garbage collection of all imported objects would stall the page.
    tell("The lab is running, on this machine only. Press Ctrl-C to stop.")
    print(address, flush=True)
    try:
        if browser:
            launcher.open(address)
        server.run()
    finally:
        launcher.remove_file()
