"""hornbeam lab"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hornbeam.cli import options
from hornbeam.cli.summary import tell
from hornbeam.extras import require_extra

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@options.reads_tables
def lab(
    request: Request,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="A table of your own; - for stdin.",
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What to predict; by default the last.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of numbers to draw. Give one or two."),
    ] = None,
    drop: options.Drop = None,
    text: options.Text = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="NUMBER", help="0 takes any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
) -> None:
    """Watch ensembles being built, in your browser."""
    if file is None and any((target, column, drop, text)):
        raise ValueError("Those columns need a table. Name its file: hornbeam lab FILE.")
    if len(column or ()) > 2:
        raise ValueError("The lab draws one or two columns. Give --column at most twice.")
    import gc
    import threading
    import webbrowser

    require_extra("lab", "The lab", "flask", "waitress")
    from hornbeam.lab.server import listen
    from hornbeam.lab.workbench import Workbench

    workbench = Workbench()
    if file is not None:
        request = replace(request, target=target, drop=drop or (), text=text or ())
        name = "stdin" if file == options.STDIN else file.name
        workbench.open_file(options.source(file), name, request, column or ())
    server, address = listen(workbench, port)
    workbench.warm_up()
    gc.freeze()  # Or a collection that visits every imported object would stall an update.
    tell("The lab is running, on this machine only. Press Ctrl-C to stop.")
    print(address, flush=True)
    if browser:  # In a thread, because some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()
