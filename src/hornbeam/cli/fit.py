"""hornbeam fit"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hornbeam.cli import cluster, options, summary
from hornbeam.cli.families import CLASS_NAMES, budget_parameters, make_estimator, parse_settings
from hornbeam.cli.report import make_page, make_page_of_fit, require_extra

if TYPE_CHECKING:
    from hornbeam.cli.examples import Examples
    from hornbeam.cli.scoring import Verdict
    from hornbeam.data.files.request import Request


@click.command(epilog=options.OF_FILES)
@options.table_files
@options.target
@options.output("MODEL", "Where to save.")
@options.task("ranking")
@click.option(
    "--model",
    type=click.Choice(list(CLASS_NAMES)),
    help="The kind of model: by default auto, or boosting where an option needs it.",
)
@options.time_budget
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="An estimator's parameter. Repeatable.",
)
@options.drop
@options.weight
@options.groups
@options.time
@options.column("--offset", "Added to the raw prediction, such as the log of an exposure.")
@click.option("--report", type=options.OUTPUT, metavar="PAGE", help="Also write an HTML report.")
@click.option("--checkpoint", type=options.OUTPUT, help="Where a stopped fit can go on from.")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster.")
@click.option("--no-score", is_flag=True, help="Skip the held-out score.")
@options.as_json
@options.text
@options.reads_tables
def fit(
    request: Request,
    files: Sequence[Path],
    target: str,
    output: Path,
    task: str | None,
    model: str | None,
    time_budget: float | None,
    settings: Sequence[str],
    drop: Sequence[str],
    weight: str | None,
    groups: str | None,
    time: str | None,
    offset: str | None,
    report: Path | None,
    checkpoint: Path | None,
    scheduler: str | None,
    no_score: bool,
    as_json: bool,
    text: Sequence[str],
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    options.check_output(output, *files)
    options.check_output(report, *files)
    options.check_output(checkpoint, *files)
    if checkpoint and checkpoint.resolve() in (own.resolve() for own in (output, report) if own):
        raise ValueError(f"The checkpoint {checkpoint} is deleted at the end. Choose another name.")
    model = _choose_family(model, task == "ranking", bool(offset), scheduler is not None)
    if task == "ranking" and not groups:
        raise ValueError("--task ranking needs --groups COLUMN, with each row's query.")
    parameters = parse_settings(settings) | budget_parameters([model], time_budget)
    if report is not None:
        if no_score:
            raise ValueError("--report needs the held-out rows that --no-score does without.")
        if report.resolve() == output.resolve():
            raise ValueError(f"The report would replace the model {output}. Choose another name.")
        require_extra()
    with options.importing():
        from hornbeam.cli.examples import read_examples, warn_of_columns
        from hornbeam.cli.scoring import fit_and_score, fit_to_all
        from hornbeam.formats.checkpoint import open_checkpoint

    request = replace(request, target=target, drop=drop, text=text)
    with cluster.connected(scheduler) as client, ExitStack() as stack:
        examples = read_examples(files, request, task, weight, groups, time, offset)
        estimator = make_estimator(model, examples.task, parameters, client is not None)
        if checkpoint and "checkpoint" not in inspect.signature(estimator.fit).parameters:
            raise ValueError(f"--model {model} takes no --checkpoint.")
        findings = warn_of_columns(examples, request)
        journal = stack.enter_context(open_checkpoint(checkpoint))
        examples = replace(examples, journal=journal, client=client)
        verdict = None if no_score else fit_and_score(estimator, examples)
        if no_score:
            fit_to_all(estimator, examples)
        roles = {"target": target, "offset": offset, "queries": examples.is_ranking and groups}
        estimator.origin_ = {role: name for role, name in roles.items() if name}
        estimator.origin_["missing"] = list(request.missing)
        units = examples.X.units
        estimator.origin_["units"] = {name: units[name] for name in units.keys() & {target, offset}}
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


def _choose_family(given: str | None, is_ranking: bool, has_offset: bool, on_dask: bool) -> str:
    family = given or ("boosting" if is_ranking or has_offset or on_dask else "auto")
    if (is_ranking or has_offset) and family != "boosting":
        option = "--task ranking" if is_ranking else "--offset"
        raise ValueError(f"{option} takes --model boosting, but not {family}.")
    if on_dask and is_ranking:
        raise ValueError("A ranker is fitted on one machine, so it takes no --scheduler.")
    if on_dask:
        cluster.check_family(family)
    return family


def _write_report(estimator: Any, examples: Examples, verdict: Verdict | None, path: Path) -> None:
    title = f"Predicting {estimator.origin_['target']}"
    if verdict is None:
        page = make_page(estimator, examples, examples, title)
    else:
        page = make_page_of_fit(estimator, examples, verdict, title)
    page.save(path)
