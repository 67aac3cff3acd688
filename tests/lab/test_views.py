"""What the lab draws is what the estimators compute."""

import base64
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.lab.backend import Backend
from hornbeam.lab.settings import FAMILIES, Data, Learner, Settings
from tests.lab_tables import middle_row, opened, table

N_ESTIMATORS, STEP = 12, 3


@pytest.fixture(scope="module")
def backend():
    return Backend()


@pytest.fixture(params=["two classes", "curve", "three classes", "regression"])
def data(request, backend, tmp_path):
    if request.param == "two classes":
        return Data("moons", noise=0.1)
    if request.param == "curve":
        return Data("curve", 40, 0.3)
    target = "kind" if request.param == "three classes" else "amount"
    return opened(backend, tmp_path, table(), "a", "b", target=target)


def shown(backend, data, family, step=STEP):
    """A view, its points, and the estimator made by its line of Python, cut short at `step`."""
    learner = Learner(family, 3, N_ESTIMATORS, rate=0.5)
    view = backend.view(Settings(data, learner, step=step))
    problem = backend._run(data, learner).problem
    shorter = {"max_depth": step} if family == "tree" else {"n_estimators": step}
    estimator = eval(view["code"], {"hb": hb}).set_params(**shorter)
    return view, problem, estimator.fit(*problem.training[:2])


def values(axis, fractions):
    return axis["low"] + np.asarray(fractions) * (axis["high"] - axis["low"])


def error_of(predicted, y, view):
    return np.mean(predicted != y) if view["classes"] else np.mean((predicted - y) ** 2)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_shows_the_estimator_fitted_with_that_many_trees(backend, data, family):
    view, problem, estimator = shown(backend, data, family)
    surface, axes = view["surface"], view["axes"]
    if view["is_curve"]:
        centres = (np.arange(len(surface["heights"])) + 0.5) / len(surface["heights"])
        expected = estimator.predict(values(axes[0], centres)[:, None])
        np.testing.assert_allclose(values(axes[1], surface["heights"]), expected, atol=1e-3)
    else:
        rows, columns = (np.indices([surface["side"]] * 2).reshape(2, -1) + 0.5) / surface["side"]
        expected = estimator.predict(np.c_[values(axes[0], columns), values(axes[1], 1 - rows)])
        shades = np.frombuffer(base64.b64decode(surface["shades"]), np.uint8)
        if view["classes"]:
            np.testing.assert_array_equal(shades // 32, expected)
        else:
            np.testing.assert_allclose(values(axes[2], shades / 255), expected, atol=0.02)
    for curve, (X, y, _) in zip(view["curves"], (problem.training, problem.test), strict=False):
        assert curve["errors"][STEP - 1] == pytest.approx(error_of(estimator.predict(X), y, view))


@pytest.mark.parametrize("family", ["bagging", "forest"])
def test_a_bag_shows_its_sample_and_its_out_of_bag_error(backend, data, family):
    view, problem, bag = shown(backend, data, family)
    X, y, _ = problem.training
    draws = np.bincount(bag.estimators_samples_[-1], minlength=len(y))
    assert view["tree"]["points"]["sizes"] == draws.tolist()
    assert f"left out {np.sum(draws == 0)} " in view["tree"]["caption"]
    expected = hb.diagnostics.learning_curve(bag, X, y).out_of_bag
    np.testing.assert_allclose(view["curves"][2]["errors"][:STEP], expected)


@pytest.mark.parametrize("family", ["tree", "forest", "adaboost"])
def test_the_boxes_fill_the_frame_and_hold_the_trees_predictions(backend, data, family):
    view, _, estimator = shown(backend, data, family)
    member, leaves = estimator if family == "tree" else estimator[-1], view["tree"]["leaves"]
    spans = np.array([leaves[side] for side in ("across", "up") if side in leaves])
    assert np.diff(spans).prod(axis=0).sum() == pytest.approx(1, abs=1e-3)
    expected = member.predict(np.array(list(map(values, view["axes"], spans.mean(axis=2)))).T)
    if view["classes"]:
        np.testing.assert_array_equal(np.array(leaves["shades"]) // 32, expected)
    else:
        fractions = leaves["heights"] if view["is_curve"] else np.array(leaves["shades"]) / 255
        np.testing.assert_allclose(values(view["axes"][-1], fractions), expected, atol=0.02)


def test_adaboost_shows_the_weights_that_its_newest_tree_was_fitted_to(backend):
    view, problem, boosted = shown(backend, Data("moons", noise=0.1), "adaboost")
    X, y, _ = problem.training
    weights = np.array(view["tree"]["points"]["sizes"]) / len(y)
    error = weights[boosted[-1].predict(X) != y].sum()
    assert error == pytest.approx(boosted.estimator_errors_[-1], abs=1e-3)


@pytest.mark.parametrize("step", [1, STEP])
def test_a_boosters_tree_is_the_mean_of_the_residuals_drawn_in_each_leaf(backend, step):
    view, problem, booster = shown(backend, Data("curve", 40, 0.3), "boosting", step)
    (X, y, _), member = problem.training, view["tree"]
    before = [y.mean(), *booster.staged_predict(X)][-2]
    residuals, places = values(member["up"], member["points"]["up"]), member["points"]["across"]
    np.testing.assert_allclose(residuals, y - before, atol=1e-3)
    heights = values(member["up"], member["leaves"]["heights"])
    for (low, high), height in zip(member["leaves"]["across"], heights, strict=True):
        inside = (low < np.array(places)) & (np.array(places) < high)
        assert residuals[inside].mean() == pytest.approx(height, abs=1e-3)


def test_a_round_for_several_classes_shows_the_chosen_ones_tree(backend, tmp_path):
    data = opened(backend, tmp_path, table(), "a", "b")
    classes = backend.view(Settings(data, Learner("tree")))["classes"]
    low = classes.index("low")
    view = backend.view(Settings(data, Learner("boosting", 1, 5), step=1, chosen_class=low))
    leaves = view["tree"]["leaves"]
    assert "for “low”" in view["tree"]["caption"]
    assert values(view["axes"][0], leaves["across"][0][1]) == pytest.approx(300, abs=15)
    assert leaves["shades"][0] // 32 == low


def test_an_added_point_is_trained_on_and_widens_the_frame(backend):
    data = Data("circle", added=((3.0, 0.0, 1.0),))
    view = backend.view(Settings(data, Learner("tree")))
    assert (view["training"]["across"][-1], view["training"]["shades"][-1] // 32) == (1, 1)
    assert middle_row(view)[-1] == 1
    assert view["flipped"] == []


@settings(max_examples=40)
@given(
    data=st.builds(
        Data,
        st.sampled_from(["circle", "moons", "xor", "curve"]),
        st.integers(10, 60),
        st.floats(0, 0.5),
        st.integers(0, 99),
    ),
    learner=st.builds(
        Learner,
        st.sampled_from(list(FAMILIES)),
        st.integers(1, 5),
        st.integers(1, 50),
        st.integers(1, 2),
        st.floats(0.01, 2),
    ),
    step=st.integers(1, 60),
)
def test_any_settings_give_finite_json_or_a_plain_message(backend, data, learner, step):
    view = backend.view(Settings(data, learner, step=step))
    json.dumps(view, allow_nan=False)
    assert "curves" in view or view["error"].startswith(("Every training", "The first learner's"))


def test_adaboost_shows_the_vote_that_the_model_gives_a_perfect_tree(backend):
    samples = (Data("circle", seed=seed) for seed in range(50))
    runs = (backend._run(data, Learner("adaboost", 5)) for data in samples)
    seed, run = next(
        (seed, run)
        for seed, run in enumerate(runs)
        if run.n_steps > 1 and "no error" in " ".join(run.notes)
    )
    view = backend.view(Settings(Data("circle", seed=seed), run.learner))
    assert (
        f"α is {run.estimator.estimator_weights_[run.n_steps - 1]:.3f}." in view["tree"]["caption"]
    )
    X, y, _ = run.problem.training
    assert view["curves"][0]["errors"][-1] == np.mean(run.estimator.predict(X) != y)


@pytest.mark.parametrize(
    ("n_trees", "n_pinned", "step", "names", "marked"),
    [
        (10, 100, None, ["Test, 10 trees", "Test, 10 of 100 trees: Bagging, full depth"], 10),
        (100, 10, 50, ["Test, 50 of 100 trees", "Test, 10 trees: Bagging, full depth"], 10),
        (100, 10, 3, ["Test, 3 of 100 trees", "Test, 3 of 10 trees: Bagging, full depth"], 3),
    ],
)
def test_a_curve_is_named_by_the_step_of_its_error(backend, n_trees, n_pinned, step, names, marked):
    learners = Learner("forest", n_estimators=n_trees), Learner("bagging", n_estimators=n_pinned)
    _, test, _, pinned = backend.view(Settings(Data("moons"), *learners, step))["curves"]
    assert [test["name"], pinned["name"]] == names
    assert (len(test["errors"]), len(pinned["errors"]), pinned["step"]) == (
        n_trees,
        n_pinned,
        marked,
    )


def test_a_pinned_learner_that_cannot_be_fitted_leaves_the_other_on_screen(backend, tmp_path):
    frame = pd.DataFrame({"a": 1.0, "b": 2.0, "kind": ["x", "y"] * 50})
    data = replace(opened(backend, tmp_path, frame, "a", "b"), n_points=10)
    tied = next(
        one
        for one in (replace(data, seed=seed) for seed in range(50))
        if "error" in backend.view(Settings(one, Learner("adaboost", 1)))
    )
    view = backend.view(Settings(tied, Learner("tree"), Learner("adaboost", 1)))
    assert view["remark"].startswith("The pinned learner cannot be fitted.")
    assert [curve["kind"] for curve in view["curves"]] == ["training", "test"]


@pytest.mark.parametrize("family", FAMILIES)
def test_constant_columns_can_be_drawn(backend, tmp_path, family):
    data = opened(backend, tmp_path, table().assign(b=0, amount=7.5), "b", target="amount")
    view = backend.view(Settings(data, Learner(family, 2, 10)))
    json.dumps(view, allow_nan=False)
    assert values(view["axes"][1], view["surface"]["heights"]) == pytest.approx(7.5)
