"""hornbeam inspect"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from hornbeam.cli import options, summary


@click.command(epilog=options.OF_FILE)
@click.argument("file", type=options.TABLE)
@options.column("--target", "Also infer its task, and look for leaks.")
@options.drop_and_text
@options.as_json
@options.reads_tables
def inspect(inputs: options.Inputs, file: Path, as_json: bool) -> None:
    """Show column types, missing values, copied rows, and likely ids and leaks."""
    with options.importing():
        from hornbeam.cli.profiles import count_copies, describe_values, likely_markers, profile
        from hornbeam.data.files.cell_types import Doubt
        from hornbeam.data.files.reading import read_table
        from hornbeam.data.files.target import looks_like_classes, take_target, without_columns
        from hornbeam.diagnostics.leaks import likely_ids, likely_leaks

    doubts: list[Doubt] = []
    request, target = inputs.request, inputs.request.target
    table = read_table(options.source(file), request, doubts)
    names, in_doubt = table.names or [], {doubt.column for doubt in doubts}
    columns = [{"name": name} | profile(table.column(at)) for at, name in enumerate(names)]
    settled = without_columns(table, {at for at, name in enumerate(names) if name in in_doubt})
    findings = [finding for finding in likely_ids(settled) if finding.column != target]
    facts: dict[str, Any] = {"rows": table.n_rows, "columns": columns}
    rows = [("column", "type", "missing", "distinct", "values")]
    for column in columns:
        column["type"] = "unclear" if column["name"] in in_doubt else column["type"]
        counts = f"{column['missing']:,}", f"{column['distinct']:,}"
        rows.append((column["name"], column["type"], *counts, describe_values(column)))
    size = f"{summary.count(table.n_rows, 'row')} and {summary.count(table.n_columns, 'column')}."
    lines = [size, "", *summary.aligned(rows, left=(0, 1, 4))]
    notes = []
    X, y = settled, None
    if target is not None and target not in in_doubt:
        X, y = take_target(settled, target)
        task = "classification" if looks_like_classes(y) else "regression"
        findings += likely_leaks(X, y)
        facts |= {"target": target, "task": task, "rows_with_target": len(y)}
        notes.append(f"The task is {task} of {target!r}, on {summary.count(len(y), 'row')}.")
    facts["copies"] = n_copies = count_copies(X, y)
    if n_copies:
        notes.append(
            f"{summary.count(n_copies, 'row')} {'is a copy' if n_copies == 1 else 'are copies'} "
            "of other rows. Copies are held out together, so that they inflate no score."
        )
    facts["findings"] = [item._asdict() for item in findings] + likely_markers(settled, request)
    facts["doubts"] = [{"column": doubt.column, "sentence": doubt.message} for doubt in doubts]
    notes += [item["sentence"] for item in facts["doubts"] + facts["findings"]]
    summary.show(facts, lines + [""] * bool(notes) + notes, as_json)
