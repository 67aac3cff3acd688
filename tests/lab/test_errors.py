"""What the lab's page shows when there is no model to draw."""

import pytest
from playwright.sync_api import expect

from hornbeam.lab.problems import synthetic_problem
from hornbeam.lab.settings import Data
from tests.lab_tables import table
from tests.lab_visit import visiting

IS_UNCOVERED = """(element) => {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return [top + 2, bottom - 2].every(
    (y) => element.contains(document.elementFromPoint((left + right) / 2, y)));
}"""


@pytest.fixture
def visit(browser):
    with visiting(browser) as visit:
        yield visit


@pytest.mark.parametrize("width", [320, 900])
def test_a_files_error_is_in_view_and_nothing_of_the_last_file_stays(visit, width):
    page = visit.page
    page.set_viewport_size({"width": width, "height": 640})
    for text, cause in (("a,b\n1,2\n3,4\n", "has 2 rows"), ("1,2\n3,4\n" * 20, "--no-header")):
        visit.upload("good.csv", table().to_csv(index=False))
        page.locator("#open").scroll_into_view_if_needed()
        visit.upload("bad.csv", text)
        assert cause in visit.text("error")
        assert page.locator("#error").evaluate(IS_UNCOVERED)
        words = page.locator("main").inner_text()
        assert not any(old in words for old in ("good.csv", "400", "hb.", "100 trees", "down"))
    assert page.locator("#reread").evaluate(IS_UNCOVERED)


def test_a_point_can_be_added_when_all_are_of_one_class(visit):
    samples = (synthetic_problem(Data("circle", 10, seed=seed)) for seed in range(23, 500))
    seed = next(seed for seed, one in enumerate(samples, 23) if not one.training.y.any())
    visit.press("Stumps draw a circle")
    visit.slide("n-points", 10)
    visit.page.evaluate(
        "(count) => { while (count--) document.getElementById('resample').click(); }", seed - 22
    )
    visit.settle()
    assert visit.text("error").startswith("Every training point is of “Class 0”.")
    assert (visit.text("tree-title"), visit.errors(), visit.text("code")) == ("", [], "")
    visit.choose("chosen-class", "Class 1")
    visit.page.locator("#surface").click()
    expect(visit.page.locator("#surface-title")).to_contain_text("AdaBoost after")
    assert visit.text("error") == ""


@pytest.mark.parametrize(
    ("path", "words"),
    [("opening", "not answering"), ("view", "not answering"), ("static/lab.js", "and reload")],
)
def test_a_failed_first_request_says_what_to_do(visit, path, words):
    visit.page.route(visit.address + path, lambda route: route.abort(), times=1)
    visit.page.reload()
    expect(visit.page.locator(".messages")).to_contain_text(words, use_inner_text=True)
    visit.page.reload()
    expect(visit.page.locator("#surface-title")).to_have_text("Random forest after 100 trees")
    visit.faults[:] = [line for line in visit.faults if "ERR_FAILED" not in str(line)]
