"""The manual's examples run, its links resolve, and its reference is complete."""

import contextlib
import dataclasses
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
    cited = {name for own in sources for name in re.findall(r"docs/[\w-]+\.md", own.read_text())}
    assert cited
    assert not [name for name in cited if not (ROOT / name).exists()]


REFERENCE = (DOCS / "api.md").read_text("utf-8")


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def public(module):
    names = dir(hb) if module is hb else module.__all__
    return {name: getattr(module, name) for name in names if not name.startswith("_")}


MODULES = [hb, *filter(inspect.ismodule, public(hb).values())]
ESTIMATORS = [own for own in public(hb).values() if inspect.isclass(own)]


def bare_signature(function):
    signature = inspect.signature(function)
    bare = [
        own.replace(annotation=own.empty, default=own.empty)
        for own in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_reference_has_every_name_signature_and_field(module):
    for name, own in public(module).items():
        if inspect.isfunction(own):
            assert f"`{name}{bare_signature(own)}`" in REFERENCE
        elif dataclasses.is_dataclass(own) and hasattr(own, "to_frame"):
            fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(own))
            assert f"`{name}`: {fields}" in REFERENCE
        else:
            assert name in words_in_code(REFERENCE)


@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_the_reference_has_every_parameter_method_and_attribute(kind):
    X, y, _ = hb.datasets.moons(40)
    is_ranker = kind is hb.GradientBoostingRanker
    estimator = kind().fit(X, y, **({"groups": np.arange(40) // 10} if is_ranker else {}))
    names = set(estimator.get_params())
    for name in set(dir(estimator)) - set(dir(BaseEstimator)):
        if not re.fullmatch(r"_.*|set_\w+_request", name):
            names.add(name)
            if inspect.ismethod(method := getattr(estimator, name, None)):
                parameters = inspect.signature(method).parameters.values()
                names |= {own.name for own in parameters if own.kind != own.VAR_KEYWORD}
    assert not names - words_in_code(REFERENCE.partition("\n## Functions")[0])


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_the_manual_has_every_command_and_option(name):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert f"| `{name}" in (DOCS / "command-line.md").read_text("utf-8")
    for parameter in cli._command(name).params:
        spellings = [own for own in parameter.opts + parameter.secondary_opts if own[0] == "-"]
        assert not spellings or any(re.search(rf"{own}\b", manual) for own in spellings), spellings
