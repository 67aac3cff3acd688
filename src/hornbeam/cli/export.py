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
@click.option("--name", help="What the names in a C export start with; by default its file's name.")
@click.option(
    "--coverage",
    type=float,
    help="That of the intervals or sets in C and Python; by default 0.9, and 0 for none.",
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
    **format_options: Any,
) -> None:
    """Write a model in a form that runs without Hornbeam."""
    options.check_output(output, model, verify)
    from hornbeam.cli.verification import verify_export
    from hornbeam.data.files.reading import read_table
    from hornbeam.estimators.exports import prepare
    from hornbeam.estimators.loading import open_model

    chosen = choose_format(output, format)
    format_options["keep"] = list(inputs.request.keep) or None
    given = {name: value for name, value in format_options.items() if value is not None}
    if given.get("coverage") == 0:
        given["coverage"] = False
    estimator, offset = open_model(model), offsets[0] if len(offsets) == 1 else offsets or None
    prepared = prepare(estimator, output, chosen, offset, ignore_threshold, **given)
    if verify:
        request = replace(inputs.request, keep=(), also=prepared.interface.offsets)
        print(verify_export(estimator, read_table(verify, request.for_model(estimator)), prepared))
    prepared.write()
