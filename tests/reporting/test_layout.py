"""The report as a browser draws and prints it, with names that are hard to lay out."""

# ruff: noqa: RUF001

import base64
import shutil
import subprocess
from functools import cache, partial
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.diagnostics.errors import Confusion
from hornbeam.plot.confusion_matrix import draw_confusion
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, chart
from hornbeam.reporting.page import Report
from tests.hard_names import NAMES, table
from tests.programs import require_program

CASES = [
    ("long", 3, hb.DecisionTreeClassifier(max_depth=4)),
    ("long", 0, hb.RandomForestRegressor(10)),
    ("japanese", 3, hb.RandomForestClassifier(10)),
    ("japanese", 2, hb.DecisionTreeClassifier(max_depth=4)),
    ("right to left", 2, hb.DecisionTreeClassifier(max_depth=4)),
    ("endless", 3, hb.DecisionTreeClassifier(max_depth=4)),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}, {case[1]}")

# A letter's ink is about an em high, however far the font's own box reaches above and below it.
MEASURE_CHART = """() => {
  const edges = one => { const box = one.getBoundingClientRect();
    return [box.left, box.top, box.right, box.bottom]; };
  const scale = document.querySelector('svg').getScreenCTM().a;
  const texts = [...document.querySelectorAll('text')].map(one => {
    const size = parseFloat(getComputedStyle(one).fontSize), turn = one.getScreenCTM();
    const start = one.x.baseVal.length ? one.y.baseVal[0].value : 0, box = one.getBBox();
    const corners = [[box.x, start - 0.8 * size], [box.x + box.width, start + 0.2 * size]]
      .map(([x, y]) => new DOMPoint(x, y).matrixTransform(turn));
    const [xs, ys] = ['x', 'y'].map(name => corners.map(corner => corner[name]));
    return {text: one.textContent, size: size * scale, slanted: Math.abs(turn.a * turn.b) > 0.1,
      box: [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]};
  });
  const labels = axis => [...document.querySelectorAll(`[id^=${axis}tick]`)]
    .map(tick => [...tick.querySelectorAll('text')].map(one => one.textContent).join(' '));
  return {texts, figure: edges(document.querySelector('svg')), rows: labels('y'),
    columns: labels('x'),
    area: ['width', 'height'].map(name => scale * document.querySelector('clipPath rect')[name]
      .baseVal.value)};
}"""

# The left edge of each piece of text, in the first element that has them all.
LEFT_EDGES = """([selector, pieces]) => {
  const holder = [...document.querySelectorAll(selector)]
    .find(one => pieces.every(piece => one.textContent.includes(piece)));
  return pieces.map(piece => {
    const nodes = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT), range = new Range();
    while (nodes.nextNode() && !nodes.currentNode.data.includes(piece));
    const start = nodes.currentNode.data.indexOf(piece);
    range.setStart(nodes.currentNode, start);
    range.setEnd(nodes.currentNode, start + piece.length);
    return range.getBoundingClientRect().left;
  });
}"""


@cache
def report_on(case):
    kind, n_classes, model = case
    X, y = table(kind, n_classes, 900)
    train = X[:450], y[:450]
    return hb.report(model.fit(*train), X[450:], y[450:], train=train)


def charts(report):
    return [block for part in report.sections for block in part.blocks if isinstance(block, Chart)]


def page_of(*blocks, answer="An answer."):
    return Report("A title", "A lead.", None, [Section("one", "Why?", "note", answer, blocks)])


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


def show_chart(page, figure):
    """Inline, since the text of an <img> cannot be measured."""
    page.goto("about:blank")
    page.set_content(base64.b64decode(figure.source.partition(",")[2]).decode())


def check_chart(page, figure):
    show_chart(page, figure)
    seen = page.evaluate(MEASURE_CHART)
    left, top, right, bottom = seen["figure"]
    for text in seen["texts"]:
        box = text["box"]
        assert min(box[0] - left, box[1] - top, right - box[2], bottom - box[3]) > -0.5, text
        assert text["size"] >= 10.5, text
    for one, other in combinations([text for text in seen["texts"] if not text["slanted"]], 2):
        shared = np.minimum(one["box"][2:], other["box"][2:])
        assert min(shared - np.maximum(one["box"][:2], other["box"][:2])) < 0.5, (one, other)
    for labels in (seen["rows"], seen["columns"]):
        written = list(filter(None, labels))
        assert len(set(written)) == len(written), figure.title
    assert seen["area"][0] > 0.38 * figure.width, figure.title
    assert seen["area"][1] > 140, figure.title
    return seen


@each_case
def test_no_chart_has_text_that_overlaps_runs_off_repeats_or_crowds_out_the_data(page, case):
    assert len(charts(report_on(case))) >= 10
    for figure in charts(report_on(case)):
        check_chart(page, figure)


@pytest.mark.parametrize("case", CASES[1:3], ids=["long", "japanese"])
def test_names_of_a_usual_length_are_whole_beside_their_bars(page, case):
    bars = next(one for one in charts(report_on(case)) if one.title == "Which columns matter")
    labels = check_chart(page, bars)["rows"]
    assert set(map(squeezed, labels)) == set(map(squeezed, NAMES[case[0]][0]))


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        ([f"{'Customer of the segment ' * 3}{at}" for at in range(12)], 12),
        (["Dropout", "Enrolled", "Graduate"], 12_345_678),
        ([f"Class {at}" for at in range(9)], 123_456),
        ([str(at) for at in range(40)], 3),
    ],
    ids=["long", "few", "slanted", "many"],
)
def test_a_confusion_matrix_fits_its_labels_and_counts(page, labels, count):
    actual, predicted = np.divmod(np.arange(len(labels) ** 2), len(labels))
    result = Confusion(labels, actual, predicted, np.full(len(actual), float(count)))
    seen = check_chart(page, chart("Matrix", "", partial(draw_confusion, result)))
    n_shown = min(len(labels), 26)
    assert len(seen["rows"]) == len(seen["columns"]) == n_shown
    assert n_shown > 12 or len(seen["texts"]) > n_shown**2


@each_case
@pytest.mark.parametrize("width", [800, 360])
def test_the_page_fits_its_window_and_no_name_is_squeezed_to_a_few_letters(page, case, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(report_on(case).html)
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    cells = page.eval_on_selector_all(
        "td, th", "all => all.map(one => [one.textContent.length, one.offsetWidth])"
    )
    assert min(pixels for length, pixels in cells if length > 25) > 75


def test_right_to_left_names_keep_their_places_in_a_sentence(page):
    pieces = ["גיל", "العمر", "40", "ש”ח", "55%"]
    sentence = "“{}”, “{}” ≥ {}; “{}” ({})".format(*pieces)
    listing = Listing(
        sentence, sentence, ["Why"], [[sentence], [Cell("a", sentence)]], (), sentence
    )
    report = page_of(listing, answer=sentence)
    page.set_viewport_size({"width": 1200, "height": 800})
    page.set_content(report.html)
    for place in (".summary p", ".answer", "h3", "header p", "td", "small", ".aside"):
        edges = page.evaluate(LEFT_EDGES, [place, pieces])
        assert edges == sorted(edges), place
    assert page.inner_text("h3") == sentence
    assert "“\u2068גיל\u2069”" in str(report)


def test_right_to_left_names_keep_their_places_in_a_chart(page):
    X, y = table("right to left", 0)
    X = X.iloc[:, [1, 4]].set_axis(["גיל 2", "עיר"], axis=1).assign(**{"גיל 2": 40})
    X["עיר"] = "חיפה!"
    model = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    show_chart(page, chart("Reasons", "", lambda ax: hb.plot.shap_waterfall(model, X, ax=ax)))
    # Within a name, the end is on the left.
    for pieces in (["2", "גיל", "=", "40"], ["עיר", "=", "!", "חיפה"]):
        edges = page.evaluate(LEFT_EDGES, ["text", pieces])
        assert edges == sorted(edges)


def squeezed(text):
    return "".join(text.split())


def print_page(page, report, paper, folder):
    """The PDF's pages, as poppler reads them."""
    require_program(shutil.which("pdftohtml"), "poppler-utils")
    page.set_content(report.html)
    page.pdf(path=folder / "report.pdf", format=paper)
    # Sizes are whole numbers, so they are read at three times their size.
    command = ["pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", "-noroundcoord", "report.pdf"]
    return ElementTree.fromstring(subprocess.check_output(command, cwd=folder))


def check_print(page, report, paper, folder):
    pdf = print_page(page, report, paper, folder)
    sizes = [float(font.get("size")) / 3 for font in pdf.iter("fontspec")]
    assert min(sizes) >= 7
    assert max(sizes) == pytest.approx(19.5, abs=0.4)  # The title: nothing has shrunk the pages.
    for sheet in pdf.iter("page"):
        for text in sheet.iter("text"):
            assert float(text.get("left")) + float(text.get("width")) < float(sheet.get("width"))
    command = ["pdftotext", "-raw", "report.pdf", "-"]
    printed = squeezed(subprocess.check_output(command, cwd=folder).decode())
    # Poppler gives shaped scripts in the order of their glyphs, so their cells are left out.
    cells = page.eval_on_selector_all(
        "td bdi, th bdi, small", "all => all.map(one => one.textContent)"
    )
    plain = [cell for cell in cells if not any("\u0300" <= letter < "\u2000" for letter in cell)]
    assert len(plain) > len(cells) / 2
    assert [cell for cell in plain if squeezed(cell) not in printed] == []
    return pdf


@pytest.mark.parametrize(("case", "paper"), [*zip(CASES, ["A4", "Letter"] * 3, strict=True)])
def test_print_has_every_cell_at_a_readable_size(page, case, paper, tmp_path):
    check_print(page, report_on(case), paper, tmp_path)


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_wide_and_folded_tables_print_whole_without_shrinking_the_pages(page, paper, tmp_path):
    header = [f"{'unbroken' * 9}{at}" for at in range(8)]
    rows = [[f"{10**15 + 8 * row + at:,}" for at in range(8)] for row in range(70)]
    dates = [[f"2024-01-0{at + 1} 12:34:56" for at in range(8)]]
    wide = Listing("Wide", None, header, rows, range(8), is_wide=True, is_folded=True)
    snug = Listing("Snug", None, ["M" * 8] * 8, [["8" * 11] * 8, *dates], is_wide=True)
    pdf = check_print(page, page_of(wide, snug), paper, tmp_path)
    assert len(pdf.findall("page")) > 2
