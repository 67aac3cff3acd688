"""hornbeam export"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hornbeam.cli import options
from hornbeam.formats.exporters import CHOICES, choose_format

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@options.reads_tables
def export(
    request: Request,
    model: options.ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")
    ],
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"By default from the suffix: {CHOICES}.")
    ] = None,
    dialect: Annotated[
        Literal["duckdb", "sqlite", "postgres"] | None,
        typer.Option(help="For SQL; by default duckdb."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table that SQL reads; by default data.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column for SQL to copy to its result. Repeatable."),
    ] = None,
    verify: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Run the export on this table, and keep it only if it agrees.",
        ),
    ] = None,
) -> None:
    """Write a model in a form that runs without Hornbeam."""
    options.check_output(output, model, verify)
    from hornbeam.cli.verification import verify_export
    from hornbeam.data.files.reading import read_table
    from hornbeam.estimators.loading import open_model
    from hornbeam.files import replacing

    chosen = choose_format(output, format)
    given = {"dialect": dialect, "table": table, "keep": keep}
    given = {name: value for name, value in given.items() if value is not None}
    estimator = open_model(model)
    with replacing(output) as draft:
        estimator.export(draft, chosen, **given)
        if verify:
            rows = read_table(verify, request.for_model(estimator))
            print(verify_export(estimator, rows, draft, chosen, given))
