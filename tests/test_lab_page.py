"""The lab in a real browser, against a server on loopback."""

import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect
from waitress.wasyncore import close_all

from hornbeam.lab.presets import PRESETS
from hornbeam.lab.server import listen
from hornbeam.lab.settings import FAMILIES
from hornbeam.lab.workbench import Workbench


class Visit:
    """A page as its user sees it. `view` is the last that it was sent."""

    def __init__(self, page, address):
        self.page, self.faults, self.requests = page, [], []
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda line: "status of 400" in line.text or self.faults.append(line))
        page.on("request", lambda request: self.requests.append(request))
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("#lab[aria-busy=false]")

    @property
    def last(self):
        self.settle()
        return [request for request in self.requests if request.url.endswith("/view")][-1]

    @property
    def view(self):
        return self.last.response().json()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def choose(self, name, label):
        self.page.locator(f"#{name}").select_option(label=label)
        self.settle()

    def slide(self, name, value):
        self.page.locator(f"#{name}").fill(str(value))
        self.settle()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def tab_to(self, name):
        for _ in range(60):
            if self.page.evaluate("document.activeElement.id") == name:
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {name}.")

    def text(self, name):
        return self.page.locator(f"#{name}").inner_text()

    def errors(self, step=None):
        """The table under the curves, as it is printed."""
        if step is not None:
            self.slide("step", step)
        return self.page.locator("#errors td").all_inner_texts()

    def curves(self):
        return [np.array(curve["errors"], float) for curve in self.view["curves"]]

    def figures(self):
        return re.findall(r"\d+(?:\.\d+)?%?", self.text("notice"))

    def upload(self, name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        with self.page.expect_response(re.compile("/file")):
            self.page.locator("#upload").set_input_files(file)
        expect(self.page.locator("#upload-status")).not_to_have_text("Reading…")
        self.settle()


@pytest.fixture(scope="module")
def served():
    workbench = Workbench()
    workbench.warm_up()  # Kernels compile here, and not while a page waits.
    server, address = listen(workbench, 0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    yield workbench, address
    server.task_dispatcher.shutdown()
    server.trigger.pull_trigger(lambda: close_all(server._map))
    thread.join()


@pytest.fixture
def visit(browser, served):
    workbench, address = served
    workbench._files.clear()
    page = browser.new_page(viewport={"width": 1366, "height": 850})
    visit = Visit(page, address)
    yield visit
    page.close()
    assert visit.faults == []
    assert all(request.url.startswith(address) for request in visit.requests)


def percent(text):
    return float(text.removesuffix("%"))


def test_the_forest_beats_the_tree_and_out_of_bag_error_tracks_the_test(visit):
    tree, n_trees, forest, settled, gap = visit.figures()
    _, test, _, rival = visit.errors()
    assert (test, rival, visit.text("step-text")) == (forest, tree, f"tree {n_trees} of 100")
    assert percent(forest) < percent(tree) - 4
    _, test, out_of_bag, _ = visit.curves()
    assert 100 * np.abs(test - out_of_bag)[int(settled) - 1 :].max() <= int(gap) <= 4
    visit.press("Swap")
    assert visit.errors()[:2] == ["0.0%", tree]
    assert visit.figures()[0] == tree


def test_a_few_stumps_classify_every_point_of_the_circle(visit):
    visit.press("Stumps draw a circle")
    first, needed = visit.figures()
    assert visit.text("surface-title") == f"AdaBoost after {needed} rounds"
    assert int(needed) <= 20
    assert visit.errors()[0] == "0.0%"
    assert visit.errors(int(needed) - 1)[0] != "0.0%"
    assert visit.errors(1)[0] == first
    assert len(visit.view["member"]["leaves"]["across"]) == 2
    visit.press("Next step")
    grown = np.array(visit.view["member"]["points"]["sizes"]) > 1
    assert f"{grown.mean():.1%}" == first


def test_stumps_stay_near_chance_on_xor_and_depth_two_solves_it(visit):
    visit.press("Stumps cannot learn XOR")
    n_rounds, lowest, depth, solved = visit.figures()
    training, test, _ = visit.curves()
    assert (len(test), f"{test.min():.1%}") == (int(n_rounds), lowest)
    assert training[-1] < 0.4 < test.min()
    visit.press("Swap")
    assert (visit.text("depth-text"), visit.errors()[1]) == (depth, solved)
    assert percent(solved) < 5


def test_flipped_points_take_adaboosts_weight_and_the_forest_suffers_less(visit):
    visit.press("AdaBoost chases noise")
    few, step, much, boosted, forest = visit.figures()
    assert visit.text("step-text") == f"round {step} of 100"
    assert f"({few}), with {much} of the weight" in visit.text("member-caption")
    sizes, flipped = np.array(visit.view["member"]["points"]["sizes"]), visit.view["flipped"]
    assert f"{sizes[flipped].sum() / sizes.sum():.0%}" == much
    assert visit.errors(100) == ["0.0%", boosted, forest]
    assert percent(few) < 12 < 40 < percent(much)
    assert percent(forest) < percent(boosted) - 1


def test_the_lower_rate_is_best_later_and_lower(visit):
    visit.press("Slow learning wins")
    _, lowest, early, final, _, late, lower = map(float, visit.figures())
    _, fast, slow = visit.curves()
    assert (fast.argmin() + 1, slow.argmin() + 1) == (early, late)
    assert visit.text("step-text") == f"round {early:.0f} of 300"
    assert float(visit.errors()[1]) == lowest
    assert float(visit.errors(int(late))[2]) == lower
    assert float(visit.errors(300)[1]) == final
    assert 4 * early < late
    assert lower < lowest < 0.95 * final


def test_a_presets_sentence_goes_when_its_settings_do(visit):
    visit.press("New sample")
    assert visit.figures() == []
    expect(visit.page.locator("[aria-pressed=true]")).to_have_count(0)


def test_the_surface_is_painted_the_right_way_up(visit):
    visit.choose("source", "XOR")
    visit.slide("noise", 0)
    tints = visit.page.evaluate("""() => [[0.3, 0.2], [0.8, 0.2], [0.3, 0.7], [0.8, 0.7]].map(
      ([x, y]) => {
        const canvas = document.getElementById("surface");
        const [left, top] = [x * canvas.width - 20, y * canvas.height - 20];
        const { data } = canvas.getContext("2d").getImageData(left, top, 40, 40);
        const warmth = data.reduce((sum, value, at) => sum + value * [1, 0, -1, 0][at % 4], 0);
        return warmth > 0 ? "orange" : "blue";
      })""")
    assert tints == ["orange", "blue", "blue", "orange"]
    visit.faults[:] = [line for line in visit.faults if "willReadFrequently" not in str(line)]


def test_every_method_draws_classes_and_a_curve(visit):
    for source in ("Moons", "Noisy curve"):
        visit.choose("source", source)
        for name in FAMILIES.values():
            visit.choose("family", name)
            assert visit.text("surface-title").startswith(f"{name} after")
            assert visit.text("error") == ""


def test_the_learners_controls_reach_the_estimator(visit):
    visit.slide("n-features", 2)
    visit.slide("depth", 4)
    visit.slide("n-members", 30)
    assert visit.text("code").endswith("Classifier(max_depth=4, max_features=2, n_estimators=30)")
    visit.press("Pin to compare")
    pinned = visit.errors()[1]
    visit.choose("family", "Gradient boosting")
    visit.slide("rate", 6)
    assert "learning_rate=0.5" in visit.text("code")
    assert visit.errors()[-1] == pinned
    visit.press("Unpin")
    assert len(visit.errors()) == 2


def test_a_click_adds_a_point_of_the_chosen_class_where_it_lands(visit):
    visit.choose("chosen-class", "Class 1")
    visit.page.locator("#surface").click(position={"x": 90, "y": 30})
    ((across, up, label),) = visit.last.post_data_json["data"]["added"]
    assert (across, up, label) == (pytest.approx(-0.82, abs=0.1), pytest.approx(0.91, abs=0.1), 1)
    assert len(visit.view["training"]["across"]) == 151
    visit.press("Undo point")
    assert visit.view["preset"] == PRESETS[0].title


def test_play_runs_from_the_first_step_to_the_last_and_the_curves_scrub(visit):
    visit.slide("n-members", 10)
    visit.slide("step", 8)
    visit.press("Play")
    expect(visit.page.locator("#step-text")).to_have_text("tree 10 of 10")
    visit.press("Play")
    visit.press("Pause")
    assert visit.view["step"] < 5
    visit.page.locator("#curves").click(position={"x": 300, "y": 100})
    assert visit.text("step-text") == "tree 5 of 10"


def test_it_works_by_keyboard_alone(visit):
    visit.keys("Tab", "Tab", "Enter")
    assert visit.view["preset"] == "Stumps draw a circle"
    visit.tab_to("step")
    visit.keys("Home", "ArrowRight", "ArrowRight", "Shift+Tab", "Shift+Tab", "Enter", "Enter")
    visit.keys("Enter", "Tab", "Space")
    assert visit.text("step-text") == "round 2 of 50"
    visit.tab_to("surface")
    visit.keys("Shift+ArrowRight", "ArrowUp", "2", "Enter")
    points = visit.view["training"]
    assert [points[part][-1] for part in ("across", "up", "shades")] == [0.6, 0.52, 63]
    visit.tab_to("noise")
    visit.keys("ArrowRight")
    assert visit.text("noise-text") == "1%"
    visit.tab_to("family")
    visit.keys("ArrowDown")
    assert visit.text("surface-title").startswith("Gradient boosting")
    visit.tab_to("clear")
    visit.keys("Enter")
    assert len(visit.view["training"]["across"]) == 150
    with visit.page.expect_file_chooser():
        visit.tab_to("open")
        visit.keys("Enter")


def test_a_users_names_and_labels_stay_text(visit):
    rows = "".join(f"{row},{row * 7 % 31},<i>{'ab'[row > 20]}</i>\n" for row in range(60))
    visit.upload("<u>t.csv", "<b>size</b>,a &amp; b,<em>kind\n" + rows)
    assert visit.text("legend").split() == ["<i>a</i>", "<i>b</i>"]
    assert visit.text("file-source") == "<u>t.csv"
    assert visit.text("across").splitlines() == ["<b>size</b>", "a &amp; b"]
    visit.choose("task", "An amount")
    assert visit.text("error") == "'<em>kind' holds text, so it cannot be an amount."
    expect(visit.page.locator("b, i, u, em")).to_have_count(0)
    visit.choose("task", "Automatic")
    assert visit.text("error") == ""


def test_an_unclear_file_is_settled_on_the_page_and_its_columns_chosen(visit):
    rows = [f"{row},{row * 7 % 31},{row * 1.5}" for row in range(200)]
    rows[9] = "9,pending,13.5"
    visit.upload("t.csv", "\n".join(["a,b,days", *rows]))
    assert "--missing" in visit.text("upload-error")
    visit.page.get_by_label("--missing").fill("pending")
    visit.press("Read again")
    expect(visit.page.locator("#note")).to_contain_text("Left out: 1 with a gap.")
    assert visit.text("curves-title") == "Mean squared error"
    visit.page.locator("#amount").fill("77")
    visit.page.locator("#surface").click()
    assert visit.last.post_data_json["data"]["added"][0][2] == 77
    visit.choose("across", "b")
    assert [axis["name"] for axis in visit.view["axes"]] == ["b", "a", "days"]
    visit.choose("up", "(the target)")
    assert [axis["name"] for axis in visit.view["axes"]] == ["b", "days"]
    visit.upload("next.csv", "\n".join(["a,b,days", *rows[10:]]))
    expect(visit.page.get_by_label("--missing")).to_have_value("")


@pytest.mark.parametrize("width", [340, 800])
def test_no_preset_overflows_a_narrow_window(visit, width):
    visit.page.set_viewport_size({"width": width, "height": 700})
    for preset in PRESETS:
        visit.press(preset.title)
        assert visit.page.evaluate("document.documentElement.scrollWidth") <= width
