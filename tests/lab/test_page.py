"""The lab in a real browser, against a server on loopback."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from hornbeam.lab.presets import PRESETS
from hornbeam.lab.settings import FAMILIES
from tests.lab_visit import visiting


@pytest.fixture
def visit(browser):
    with visiting(browser) as visit:
        yield visit


def percent(text):
    return float(text.removesuffix("%"))


def test_the_forest_beats_the_tree_and_out_of_bag_error_tracks_the_test(visit):
    tree, n_trees, forest, settled, distance = visit.figures()
    _, test, _, pinned = visit.errors()
    assert (test, pinned, visit.text("step-text")) == (forest, tree, f"tree {n_trees} of 100")
    assert percent(forest) < percent(tree) - 4
    _, test, out_of_bag, _ = visit.curves()
    assert 100 * np.abs(test - out_of_bag)[int(settled) - 1 :].max() <= int(distance) <= 4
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
    assert len(visit.view["tree"]["leaves"]["across"]) == 2
    visit.press("Next step")
    grown = np.array(visit.view["tree"]["points"]["sizes"]) > 1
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
    assert f"({few}), with {much} of the weight" in visit.text("tree-caption")
    sizes, flipped = np.array(visit.view["tree"]["points"]["sizes"]), visit.view["flipped"]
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
    visit.slide("n-estimators", 30)
    assert visit.text("code").endswith("Classifier(max_depth=4, max_features=2, n_estimators=30)")
    visit.press("Pin to compare")
    pinned = visit.errors()[1]
    visit.choose("family", "Gradient boosting")
    visit.slide("rate", 6)
    assert "learning_rate=0.5" in visit.text("code")
    assert visit.errors()[-1] == pinned
    visit.press("Unpin")
    assert len(visit.errors()) == 2


def test_a_curve_ends_at_its_last_step(visit):
    def reach(colour):
        """The fraction of the chart's width at which the colour is last seen."""
        with Image.open(io.BytesIO(visit.page.locator("#curves").screenshot())) as image:
            is_there = (np.array(image.convert("RGB")) == colour).all(axis=2).any(axis=0)
        return np.flatnonzero(is_there)[-1] / len(is_there)

    orange, ink = (213, 94, 0), (29, 36, 48)
    visit.press("Pin to compare")
    visit.slide("n-estimators", 10)
    assert 0.5 < reach(orange) < 0.6 < 0.9 < reach(ink)  # On a log scale, 10 is half of 100.
    assert "Test, 10 of 100 trees: Random forest" in visit.text("errors")
    visit.press("Swap")
    assert 0.5 < reach(ink) < 0.6 < 0.9 < reach(orange)
    assert "Test, 10 trees: Random forest" in visit.text("errors")


@pytest.mark.parametrize(("low", "high"), [("0", "3556"), ("1994", "2012"), ("1000.01", "1000.09")])
def test_the_legend_gives_the_range_of_the_targets_own_values(visit, low, high):
    targets = [low, *np.linspace(float(low), float(high), 50)[1:-1], high]
    rows = "".join(f"{row},{row * 7 % 31},{amount}\n" for row, amount in enumerate(targets))
    visit.upload("t.csv", "a,b,y\n" + rows)
    assert visit.text("legend").split() == ["y:", low, high]


def test_a_click_adds_a_point_of_the_chosen_class_where_it_lands(visit):
    visit.choose("chosen-class", "Class 1")
    visit.page.locator("#surface").click(position={"x": 90, "y": 30})
    ((across, up, label),) = visit.last.post_data_json["data"]["added"]
    assert (across, up, label) == (pytest.approx(-0.82, abs=0.1), pytest.approx(0.91, abs=0.1), 1)
    assert len(visit.view["training"]["across"]) == 151
    visit.press("Undo point")
    assert visit.view["preset"] == PRESETS[0].title


def test_play_runs_from_the_first_step_to_the_last_and_the_curves_scrub(visit):
    visit.slide("n-estimators", 10)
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
    visit.choose("task", "Regression")
    assert visit.text("error") == "'<em>kind' holds text, so it cannot be a regression target."
    expect(visit.page.locator("b, i, u, em")).to_have_count(0)
    visit.choose("task", "Automatic")
    assert visit.text("error") == ""


def test_an_unclear_file_is_settled_on_the_page_and_its_columns_chosen(visit):
    rows = [f"{row},{row * 7 % 31},{row * 1.5}" for row in range(200)]
    rows[9] = "9,pending,13.5"
    visit.upload("t.csv", "\n".join(["a,b,days", *rows]))
    assert "--missing" in visit.text("error")
    visit.read_again({"missing": "pending"})
    expect(visit.page.locator("#note")).to_contain_text("Left out: 1 with a missing value.")
    assert visit.text("curves-title") == "Mean squared error"
    visit.page.locator("#added-value").fill("77")
    visit.page.locator("#surface").click()
    assert visit.last.post_data_json["data"]["added"][0][2] == 77
    visit.choose("across", "b")
    assert [axis["name"] for axis in visit.view["axes"]] == ["b", "a", "days"]
    visit.choose("up", "(the target)")
    assert [axis["name"] for axis in visit.view["axes"]] == ["b", "days"]
    visit.upload("next.csv", "\n".join(["a,b,days", *rows[10:]]))
    expect(visit.page.get_by_label("--missing")).to_have_value("")


@pytest.mark.parametrize("width", [320, 800])
def test_a_narrow_window_fits_every_preset_and_has_long_sliders(visit, width):
    visit.page.set_viewport_size({"width": width, "height": 700})
    for preset in PRESETS:
        visit.press(preset.title)
        assert visit.page.evaluate("document.documentElement.scrollWidth") <= width
    assert visit.page.locator("#step").bounding_box()["width"] > 250
    assert visit.page.locator("#noise").bounding_box()["width"] > 140
