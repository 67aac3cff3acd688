"""hornbeam explain"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hornbeam.cli import options

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.model_file
@options.table_files
@options.table_output
@options.keep
@options.known_offset
@click.option("--summary", is_flag=True, help="Give each column's mean absolute value instead.")
@click.option("--background", type=options.INPUT, help="Rows to compare with.")
@options.reads_tables
def explain(
    request: Request,
    model: Path,
    files: Sequence[Path],
    output: Path | None,
    keep: Sequence[str],
    offset: str | None,
    summary: bool,
    background: Path | None,
) -> None:
    """Write how each column moves each prediction (SHAP values)."""
    options.check_table_output(output, model, *files, background)
    if summary and keep:
        raise ValueError("--summary has a row for each column, so it cannot --keep any.")
    with options.importing():
        import numpy as np

        from hornbeam.cli import answers
        from hornbeam.cli.roles import offset_column
        from hornbeam.data.columns import Labels, Numbers
        from hornbeam.data.files.reading import read_table
        from hornbeam.data.files.writing import write_table
        from hornbeam.estimators.loading import open_for_prediction
        from hornbeam.explain.rules import column_names

    estimator = open_for_prediction(model)
    offset = offset_column(estimator, offset)
    names = list(column_names(estimator.model_.schema))
    others = background and read_table(background, request.for_model(estimator))

    def explained(table: Any) -> tuple[Any, Any, Any]:
        table, with_x = answers.take_offset(estimator, table, offset)
        columns, chosen = answers.predict_once(estimator, table, False, **with_x)
        return columns, *answers.of_prediction(estimator.explain(table, others), chosen)

    def by_row(table: Any) -> Any:
        columns, values, bases = explained(table)
        parts = zip((f"shap_{name}" for name in names), map(Numbers, values.T), strict=True)
        return columns | {"base": Numbers(bases)} | dict(parts)

    request = replace(request, keep=keep, also=[offset] if offset else [])
    if not summary:
        answers.stream(estimator, files, request, by_row, output, is_explained=True)
        return
    totals, n_rows = np.zeros(len(names)), 0
    for table, _ in answers.each_batch(estimator, files, request, is_explained=True):
        totals += np.abs(explained(table)[1]).sum(axis=0)
        n_rows += table.n_rows
    order = np.argsort(-totals, kind="stable")
    sizes = Numbers(totals[order] / max(n_rows, 1))
    write_table([{"column": Labels(order, names), "importance": sizes}], output)
