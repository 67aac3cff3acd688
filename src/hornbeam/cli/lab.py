"""hornbeam lab"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from hornbeam.cli import options


def lab(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", exists=True, dir_okay=False, help="A table of your own."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What to predict; by default the last.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of numbers to draw. Give one or two."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read a column as categories. Repeatable."),
    ] = None,
    missing: options.Missing = None,
    decimal: options.DecimalMark = None,
    dates: options.DateOrder = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
) -> None:
    """Watch ensembles being built, one tree at a time, in your browser."""
    if file is None and any((target, column, drop, text, missing, decimal, dates)):
        raise ValueError("Those options describe a table. Name its file: hornbeam lab FILE.")
    if len(column or ()) > 2:
        raise ValueError("The lab draws one or two columns. Give --column at most twice.")
    import gc
    import threading
    import webbrowser
    from importlib.util import find_spec

    if absent := [package for package in ("flask", "waitress") if find_spec(package) is None]:
        raise ValueError(
            f"The lab needs {' and '.join(absent)}, from the extra hornbeam[lab]: "
            f"pip install {' '.join(absent)}"
        )
    from hornbeam.data.files.request import Request
    from hornbeam.lab.server import listen
    from hornbeam.lab.workbench import Workbench

    workbench = Workbench()
    if file is not None:
        request = Request(
            target=target,
            drop=drop or (),
            text=text or (),
            missing=missing or (),
            decimal=decimal,
            dates=dates,
        )
        workbench.open_file(file, file.name, request, column or ())
    server, address = listen(workbench, port)
    workbench.warm_up()
    gc.freeze()  # Or a collection that visits every imported object would stall an update.
    print("The lab is running, on this machine only. Press Ctrl-C to stop.", file=sys.stderr)
    print(address, flush=True)
    if browser:  # In a thread, because some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()
