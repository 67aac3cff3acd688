"""hornbeam fit"""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hornbeam.cli import cluster, options, summary
from hornbeam.cli.families import budget_parameters, make_estimator, parse_settings
from hornbeam.cli.report import make_page, require_extra

if TYPE_CHECKING:
    from hornbeam.cli.examples import Examples
    from hornbeam.cli.scoring import Verdict
    from hornbeam.data.files.request import Request


@options.reads_tables
def fit(
    request: Request,
    files: options.TableFiles,
    target: options.Target,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", dir_okay=False, help="Where to save.")
    ],
    task: options.Task = None,
    model: Annotated[
        options.Family | None,
        typer.Option(help="The kind of model: by default auto, or boosting on a cluster."),
    ] = None,
    time_budget: options.TimeBudget = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An estimator's parameter. Repeatable."),
    ] = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    groups: options.Groups = None,
    time: options.Time = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE", dir_okay=False, help="Also write an HTML report.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Where a stopped fit can go on from."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    no_score: Annotated[bool, typer.Option("--no-score", help="Skip the held-out score.")] = False,
    as_json: options.Json = False,
    text: options.Text = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    options.check_output(output, *files)
    options.check_output(report, *files)
    options.check_output(checkpoint, *files)
    if checkpoint and checkpoint.resolve() in (own.resolve() for own in (output, report) if own):
        raise ValueError(f"The checkpoint {checkpoint} is deleted at the end. Choose another name.")
    model = model or ("auto" if scheduler is None else "boosting")
    if scheduler is not None:
        cluster.check_family(model)
    parameters = parse_settings(settings or ()) | budget_parameters([model], time_budget)
    if report is not None:
        if no_score:
            raise ValueError("--report needs the held-out rows that --no-score does without.")
        if report.resolve() == output.resolve():
            raise ValueError(f"The report would replace the model {output}. Choose another name.")
        require_extra()
    from hornbeam.cli.examples import read_examples, warn_of_columns
    from hornbeam.cli.scoring import fit_and_score, fit_to_all
    from hornbeam.formats.journal import open_journal

    request = replace(request, target=target, drop=drop or (), text=text or ())
    with cluster.connected(scheduler) as client, ExitStack() as stack:
        examples = read_examples(files, request, task, weight, groups, time)
        estimator = make_estimator(model, examples.is_classes, parameters, client is not None)
        if checkpoint and "checkpoint" not in inspect.signature(estimator.fit).parameters:
            raise ValueError(f"--model {model} takes no --checkpoint.")
        findings = warn_of_columns(examples, request)
        journal = stack.enter_context(open_journal(checkpoint))
        examples = replace(examples, journal=journal, client=client)
        verdict = None if no_score else fit_and_score(estimator, examples)
        if no_score:
            fit_to_all(estimator, examples)
        estimator.origin_ = {"target": target, "missing": list(request.missing)}
        estimator.save(output)
    if report is not None:
        _write_report(estimator, examples, verdict, report)

    n_rows, n_columns, n_trees = len(examples.y), examples.X.n_columns, estimator.model_.n_trees
    facts = {
        "model": model,
        "task": examples.task,
        "target": target,
        "classes": getattr(estimator, "classes_", None),
        "rows": n_rows,
        "columns": n_columns,
        "trees": n_trees,
        "output": output,
        "report": report,
        "findings": findings,
    }
    classes = f" ({summary.count(estimator.n_classes_, 'class')})" if examples.is_classes else ""
    lines = [
        f"Fitted {model} for {examples.task}{classes} of {target!r} on "
        f"{summary.count(n_rows, 'row')} and {summary.count(n_columns, 'column')}."
    ]
    if verdict is not None:
        facts |= {"held_out": verdict.method} | summary.score_facts(verdict.scores)
        lines += [
            "",
            f"On {summary.count(verdict.scores.n_rows, 'held-out row')} ({verdict.method}):",
        ]
        lines += [*summary.score_lines(verdict.scores), ""]
    elif not no_score:
        lines.append("There are too few rows, groups or times to hold some out for a score.")
    also = f", and the report to {report}" if report else ""
    lines.append(f"Saved {summary.count(n_trees, 'tree')} to {output}{also}.")
    summary.show(facts, lines, as_json)


def _write_report(estimator: Any, examples: Examples, verdict: Verdict | None, path: Path) -> None:
    title = f"Predicting {estimator.origin_['target']}"
    if verdict is None or verdict.stand_in is None:
        page = make_page(estimator, examples, examples, title)
    else:
        fitted, (training, held) = verdict.stand_in
        page = make_page(fitted, examples.part(held), examples.part(training), title)
        summary.tell(
            f"The report is of the same model fitted to {len(training):,} of the rows, "
            f"and judged on {len(held):,} others."
        )
    page.save(path)
