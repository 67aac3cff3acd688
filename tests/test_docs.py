"""The manual's examples run, its links resolve, and its reference is complete."""

import contextlib
import doctest
import inspect
import re
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn.base import BaseEstimator

import hornbeam as hb
from hornbeam import cli
from hornbeam.docstrings import entries, sections
from tests.c_programs import gcc
from tools import api_reference

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
FIRST_PAGE = DOCS / "getting-started.md"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def run_command(arguments):
    with mock.patch.object(sys, "argv", arguments), pytest.raises(SystemExit) as stopped:
        cli.main()
    assert stopped.value.code == 0, shlex.join(arguments)


def run_examples(page, names):
    for before, block in pairwise(tokens(page)):
        is_run = not before.content.startswith("<!-- not run: ")
        if block.info == "python":
            # Padded, so that a traceback shows the page's own lines.
            code = compile("\n" * (block.map[0] + 1) + block.content, page, "exec")
            if is_run:
                exec(code, names)
        elif block.info == "sh" and is_run:
            for line in block.content.replace("\\\n", "").splitlines():
                if line.startswith("hornbeam "):
                    run_command(shlex.split(line, comments=True))
    plt.close("all")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The folder and the names that the first page leaves."""
    folder, names = tmp_path_factory.mktemp("started"), {"__name__": "__main__"}
    with contextlib.chdir(folder):
        run_examples(FIRST_PAGE, names)
    return folder, names


def test_the_first_model_is_good(started):
    _, names = started
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.8
    assert np.array_equal(names["same"].predict(names["new"]), names["model"].predict(names["new"]))


@each_page([page for page in PAGES if page != FIRST_PAGE])
def test_examples_run(page, started, tmp_path):
    if page.name == "programs.md":
        gcc()  # Without it, the page is skipped.
    folder, names = started
    with contextlib.chdir(shutil.copytree(folder, tmp_path / "page")):
        run_examples(page, names | {"model": hb.load("orders.hb")})


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, own in enumerate(parsed) if own.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each local link's file, and its anchor or ""."""
    for token in (child for parent in tokens(page) for child in parent.children or ()):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and "://" not in address:
            file, _, anchor = address.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


@each_page(PAGES)
def test_links_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name}#{anchor}"


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {file for file, _ in links(index)} >= set(DOCS.glob("*.md")) - {index}


def test_pages_that_the_code_cites_exist():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    cited = {
        name for own in sources for name in re.findall(r"docs/[\w-]+\.md", own.read_text("utf-8"))
    }
    assert cited
    assert not [name for name in cited if not (ROOT / name).exists()]


def test_the_reference_is_made_from_the_present_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.reference()


MODULES = [hb, *filter(inspect.ismodule, api_reference.public(hb).values())]
PUBLIC = {
    f"{module.__name__}.{name}": item
    for module in MODULES
    for name, item in api_reference.public(module).items()
    if not inspect.ismodule(item)
}


def described(item, heading):
    names = entries(sections(item.__doc__).get(heading, ""))
    return {name.strip("*") for listed in names for name in listed.split(", ")}


def named_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return {item.name for item in parameters if item.kind != item.VAR_KEYWORD} - {"self"}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_docstring_with_its_parameters_or_fields(name):
    item = PUBLIC[name]
    assert sections(item.__doc__)[""]
    if inspect.isfunction(item) or hasattr(item, "fit"):
        assert named_parameters(item) <= described(item, "Parameters")
        assert "Examples" in sections(item.__doc__)
    elif hasattr(item, "to_frame"):
        assert named_parameters(item) <= described(item, "Attributes")


@pytest.mark.parametrize("kind", api_reference.ESTIMATORS, ids=lambda kind: kind.__name__)
def test_an_estimator_describes_every_method_and_attribute(kind):
    X, y, _ = hb.datasets.moons(40)
    is_even = np.arange(40) % 2 == 0
    needed = {
        hb.GradientBoostingRanker: {"groups": np.arange(40) // 10},
        hb.GradientBoostingSurvival: {"event": is_even},
        hb.RandomSurvivalForest: {"event": is_even},
        hb.CausalForest: {"treatment": is_even},
    }
    estimator = kind().fit(X, y, **needed.get(kind, {}))
    for name in set(dir(estimator)) - set(dir(BaseEstimator)) - estimator.get_params().keys():
        is_withdrawn = getattr(kind, name, True) is None  # A parameter that only its parent takes.
        if is_withdrawn or re.fullmatch(r"_.*|set_\w+_request", name):
            continue
        if inspect.ismethod(method := getattr(estimator, name, None)):
            assert sections(method.__doc__)[""], name
            assert named_parameters(method) <= described(method, "Parameters"), name
        else:
            assert name in described(kind, "Attributes")


def test_the_examples_in_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for text, name in {item.__doc__: name for name, item in PUBLIC.items()}.items():
        runner.run(parser.get_doctest(text, {}, name, None, 0))
        plt.close("all")
    assert (runner.tries > 100, runner.failures) == (True, 0)


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_the_manual_has_every_command_and_option(name):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert f"| `{name}" in (DOCS / "command-line.md").read_text("utf-8")
    for parameter in cli._command(name).params:
        spellings = [own for own in parameter.opts + parameter.secondary_opts if own[0] == "-"]
        assert not spellings or any(re.search(rf"{own}\b", manual) for own in spellings), spellings
