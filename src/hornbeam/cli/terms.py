"""hornbeam terms"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options, summary


@click.command()
@options.model_file
@options.output("FILE", "CSV, .tsv or .parquet; or else stdout.", required=False)
def terms(model: Path, output: Path | None) -> None:
    """Write an additive model as one table, for a spreadsheet."""
    options.check_table_output(output, model)
    with options.importing():
        from hornbeam.cli.term_table import how_to_predict, term_batches
        from hornbeam.data.files.writing import write_table
        from hornbeam.estimators.loading import open_model

        estimator = open_model(model)  # Which imports its class, and scikit-learn.
    if not hasattr(estimator, "terms_"):
        raise ValueError(
            f"{model} is no additive model, so it has no terms. Fit one with --model additive, or "
            "see what moves this one's predictions with hornbeam explain."
        )
    write_table(term_batches(estimator), output)
    summary.tell(how_to_predict(estimator))
