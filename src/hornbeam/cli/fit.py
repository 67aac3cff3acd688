"""hornbeam fit"""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hornbeam.cli import options, summary
from hornbeam.cli.choices import Decision, check_metrics, choice_facts, choice_lines
from hornbeam.cli.families import (
    CLASS_NAMES,
    budget_parameters,
    choose_family,
    make_estimator,
    parse_settings,
)
from hornbeam.cli.report import parse_costs, require_extra


@click.command(epilog=options.OF_FILES)
@options.for_fitting(
    options.column("--target", "The column to predict. Only --task anomaly can do without.")
)
@options.output("MODEL", "Where to save the model.")
@options.task("ranking", "survival", "treatment", "anomaly")
@options.column("--event", "For survival: whether the event happened at the time in --target.")
@options.event_label
@options.column("--treatment", "To estimate its effect on --target: each row's arm.")
@click.option(
    "--control", metavar="LABEL", help="The control arm, unless that is 0, false, no or control."
)
@click.option(
    "--model",
    type=click.Choice(list(CLASS_NAMES)),
    help="The kind of model: by default auto, unless the task or an option needs another.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="An estimator's parameter. Repeatable.",
)
@options.column(
    "--free-text",
    "Read only these columns by their words; by default they are found. Repeatable.",
    multiple=True,
)
@options.column("--offset", "Added to the raw prediction, such as the log of an exposure.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="What stops the rounds, such as auc or mae. If it is repeated, the first decides.",
)
@click.option(
    "--threshold",
    metavar="VALUE",
    help="The second class's probability from which it is predicted; or f1, balanced_accuracy or "
    "accuracy, to tune it. Or the score above which a row is an anomaly.",
)
@click.option(
    "--costs",
    metavar="FP,FN",
    help="What a false positive and a false negative cost. Tunes a threshold that is not given.",
)
@click.option(
    "--positive-class", metavar="LABEL", help="The class that F1 and --costs take as positive."
)
@click.option("--report", type=options.OUTPUT, metavar="PAGE", help="Also write an HTML report.")
@click.option("--checkpoint", type=options.OUTPUT, help="Save progress here, to resume if stopped.")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster.")
@click.option("--no-score", is_flag=True, help="Skip the held-out score.")
@options.reads_tables
def fit(
    inputs: options.Inputs,
    output: Path,
    control: str | None,
    model: str | None,
    time_budget: float | None,
    settings: Sequence[str],
    free_text: Sequence[str],
    metrics: Sequence[str],
    threshold: str | None,
    costs: str | None,
    positive_class: str | None,
    report: Path | None,
    checkpoint: Path | None,
    scheduler: str | None,
    no_score: bool,
    as_json: bool,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    request, target, offset = inputs.request, inputs.request.target, inputs.offset
    for path in output, report, checkpoint:
        options.check_output(path, *inputs.files)
    if checkpoint and checkpoint.resolve() in (output.resolve(), report and report.resolve()):
        raise ValueError(f"The checkpoint {checkpoint} is deleted at the end. Choose another name.")
    with options.importing():
        from hornbeam.cli.tasks import task_to_fit

    task = task_to_fit(inputs)
    parameters = parse_settings(settings)
    decision = Decision.of(threshold, parse_costs(costs))._replace(positive_class=positive_class)
    task.check_fit(inputs, decision, parameters)
    model = choose_family(model, task.name, options.given(), parameters)
    parameters |= budget_parameters([model], time_budget)
    if control is not None:
        parameters["control"] = control
    if metrics:
        parameters["eval_metric"] = metrics[0] if len(metrics) == 1 else list(metrics)
    request = replace(request, text=[*request.text, *free_text])
    if report is not None:
        if no_score:
            raise ValueError("--report needs the held-out score, so leave out --no-score.")
        if report.resolve() == output.resolve():
            raise ValueError(f"The report would replace the model {output}. Choose another name.")
        require_extra()
    with options.importing():
        from hornbeam.cli.labelled import warn_of_columns
        from hornbeam.formats.checkpoint import open_checkpoint

    inputs = inputs._replace(request=request, task=inputs.task or task.implied_by(parameters))
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(_connect(scheduler))
        data = task.read(inputs)
        check_metrics(metrics, data.task)
        decision = task.settle(decision, data, inputs)
        if free_text:
            parameters["text_features"] = _feature_names(data.X.names or [], free_text)
        estimator = make_estimator(model, data.task, parameters, client is not None)
        if positive_class is not None and "positive_class" in estimator.get_params():
            estimator.set_params(positive_class=decision.positive_class)
        if checkpoint and "checkpoint" not in inspect.signature(estimator.fit).parameters:
            raise ValueError(f"--model {model} takes no --checkpoint.")
        findings = warn_of_columns(data, task.leaks(data), request)
        opened = stack.enter_context(open_checkpoint(checkpoint))
        data = replace(data, fit_options={"checkpoint": opened, "client": client})
        result = task.fit(estimator, data, decision, not no_score)
        units = {name: unit for name, unit in data.X.units.items() if name in (target, offset)}
        estimator.origin_ = {key: name for key, name in task.recorded_names(inputs).items() if name}
        estimator.origin_ |= {"missing": list(request.missing), "units": units}
        estimator.save(output)
    if report is not None:
        result.make_page(task.page_title(inputs)).save(report)

    n_rows, n_columns, n_trees = len(data.y), data.X.n_columns, estimator.model_.n_trees
    facts = {
        "model": model,
        "task": data.task,
        "target": target,
        "classes": getattr(estimator, "classes_", None),
        "rows": n_rows,
        "columns": n_columns,
        "free_text": getattr(estimator, "text_features_", []),
        "trees": n_trees,
        "output": output,
        "report": report,
        "findings": findings,
    } | choice_facts(estimator)
    lines = [
        f"Fitted {model} for {task.subject(data, inputs)} on "
        f"{summary.count(n_rows, 'row')} and {summary.count(n_columns, 'column')}."
    ]
    if facts["free_text"]:
        lines.append(f"Read as free text: {', '.join(map(repr, facts['free_text']))}.")
    named = parameters["text_features"] if free_text else []
    if unread := [name for name in named if name not in facts["free_text"]]:
        lines.append(f"No word was of use in: {', '.join(map(repr, unread))}.")
    lines += choice_lines(facts) + result.summary.lines
    also = f", and the report to {report}" if report else ""
    if hasattr(estimator, "terms_"):  # Each of its trees is one term.
        lines.append(f"Saved {summary.count(n_trees, 'term')} to {output}{also}.")
        lines.append(f"To list them: hornbeam terms {shlex.quote(str(output))}")
    else:
        lines.append(f"Saved {summary.count(n_trees, 'tree')} to {output}{also}.")
    summary.show(facts | result.summary.facts, lines, as_json)


def _feature_names(names: list[str], given: Sequence[str]) -> list[str]:
    from hornbeam.data.files.request import find_column

    return [names[find_column(names, name)] for name in given]


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    from hornbeam.distributed import ClusterError  # First, since it says how to install Dask.

    from distributed import Client  # isort: skip

    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}.") from error
    try:
        with client:
            yield client
    except ClusterError as error:
        raise ValueError(str(error)) from error
