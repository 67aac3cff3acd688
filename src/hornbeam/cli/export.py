"""hornbeam export"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hornbeam.cli import options
from hornbeam.formats.exporters import CHOICES, choose_format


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
    "--offset",
    "offsets",
    metavar="COLUMN",
    multiple=True,
    help="The name of the offset; by default the column in training. Repeat it for each output.",
)
@click.option(
    "--ignore-threshold",
    is_flag=True,
    help="Leave the decision threshold out, as XGBoost and LightGBM require.",
)
@click.option(
    "--verify",
    type=options.INPUT,
    help="Run the export on this table, and keep it only if it agrees.",
)
@options.reads_tables
def export(
    inputs: options.Inputs,
    model: Path,
    output: Path,
    format: str | None,
    offsets: tuple[str, ...],
    ignore_threshold: bool,
    verify: Path | None,
    **sql_options: Any,
) -> None:
    """Write a model in a form that runs without Hornbeam."""
    options.check_output(output, model, verify)
    from hornbeam.cli.verification import verify_export
    from hornbeam.data.files.reading import read_table
    from hornbeam.estimators.exports import split_options
    from hornbeam.estimators.loading import open_model
    from hornbeam.files import replacing

    chosen = choose_format(output, format)
    sql_options["keep"] = list(inputs.request.keep) or None
    given = {name: value for name, value in sql_options.items() if value is not None}
    given["offset"] = offsets[0] if len(offsets) == 1 else offsets or None
    given["ignore_threshold"] = ignore_threshold
    estimator = open_model(model)
    with replacing(output) as draft:
        estimator.export(draft, chosen, **given)
        if verify:
            also = split_options(estimator, **given)[0].offsets
            request = replace(inputs.request, keep=(), also=also)
            rows = read_table(verify, request.for_model(estimator))
            print(verify_export(estimator, rows, draft, chosen, given))
