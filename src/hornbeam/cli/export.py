"""hornbeam export"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hornbeam.cli import options
from hornbeam.formats.exporters import CHOICES, choose_format

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@click.command(epilog=options.OF_MODEL)
@options.model_file
@options.output("FILE", "The file to write.")
@click.option("--format", metavar="NAME", help=f"By default from the suffix: {CHOICES}.")
@click.option(
    "--dialect",
    type=click.Choice(["duckdb", "sqlite", "postgres"]),
    help="For SQL; by default duckdb.",
)
@click.option("--table", metavar="NAME", help="The table that SQL reads; by default data.")
@options.column("--keep", "A column for SQL to copy to its result. Repeatable.", multiple=True)
@click.option(
    "--layout",
    type=click.Choice(["auto", "case", "arrays"]),
    help="How SQL holds the trees; by default by the model's size.",
)
@click.option(
    "--verify",
    type=options.INPUT,
    help="Run the export on this table, and keep it only if it agrees.",
)
@options.reads_tables
def export(
    request: Request,
    model: Path,
    output: Path,
    format: str | None,
    dialect: str | None,
    table: str | None,
    keep: Sequence[str],
    layout: str | None,
    verify: Path | None,
) -> None:
    """Write a model in a form that runs without Hornbeam."""
    options.check_output(output, model, verify)
    from hornbeam.cli.verification import verify_export
    from hornbeam.data.files.reading import read_table
    from hornbeam.estimators.loading import open_model
    from hornbeam.files import replacing

    chosen = choose_format(output, format)
    given = {"dialect": dialect, "table": table, "keep": list(keep) or None, "layout": layout}
    given = {name: value for name, value in given.items() if value is not None}
    estimator = open_model(model)
    with replacing(output) as draft:
        estimator.export(draft, chosen, **given)
        if verify:
            rows = read_table(verify, request.for_model(estimator))
            print(verify_export(estimator, rows, draft, chosen, given))
