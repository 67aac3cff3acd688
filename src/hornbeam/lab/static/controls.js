// The presets, and the settings of the data and the learner.

import { byId, element, onPress, setAvailable, setText, showField } from "./dom.js";

const RATES = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2];
const CURVE_NOISE = 0.3;
const isBooster = (family) => family === "adaboost" || family === "boosting";

function onSlide(id, act) {
  byId(id).addEventListener("input", (event) => act(event.target.valueAsNumber));
}

function showSlider(id, value, text, max = byId(id).max) {
  Object.assign(byId(id), { max, value, ariaValueText: text });
  setText(`${id}-text`, String(text));
}

export function connectPresets(lab) {
  const buttons = lab.presets.map(({ title, settings }) => {
    const button = element("button", title);
    button.addEventListener("click", () => lab.change(settings, { addedValue: null }));
    return button;
  });
  byId("presets").replaceChildren(...buttons);
  lab.on("view", () => {
    for (const button of buttons) button.ariaPressed = button.textContent === lab.fitted?.preset;
  });
}

export function connectData(lab) {
  byId("source").addEventListener("change", ({ target: { value: source } }) => {
    const before = lab.settings.data;
    // Noise carries over only between sources where it means the same.
    const isAlike = [source, before.source].every((one) => one !== "curve" && one !== "file");
    const noise = isAlike ? before.noise : source === "curve" ? CURVE_NOISE : 0;
    lab.replaceData({ source, noise, columns: source === "file" ? lab.state.file.columns : null });
  });
  onSlide("noise", (noise) => lab.changeData({ noise }));
  onSlide("n-points", (n_points) => lab.changeData({ n_points }));
  onPress("resample", () => lab.changeData({ seed: lab.settings.data.seed + 1 }));

  function show() {
    const { source, noise, n_points } = lab.settings.data;
    const isRegression = lab.view?.classes.length === 0;
    byId("source").value = source;
    setText("noise-name", isRegression ? "Noise (σ)" : "Label noise");
    showSlider("noise", noise, isRegression ? noise.toFixed(2) : `${Math.round(100 * noise)}%`);
    showSlider("n-points", n_points, n_points, lab.limits.points);
  }
  lab.on("state", show);
  lab.on("view", show);
}

export function connectLearner(lab) {
  const { limits } = lab;
  byId("family").addEventListener("change", ({ target: { value: family } }) => {
    const before = lab.settings.learner;
    // Bags want deep trees and boosters shallow ones, so depth carries over only within a kind.
    const depth = isBooster(family) === isBooster(before.family) ? before.depth : isBooster(family) ? 2 : null;
    const n_estimators = Math.min(before.n_estimators, limits.estimators[family]);
    const rate = family === "boosting" ? 0.1 : 1;
    lab.change({ learner: { ...before, family, depth, n_estimators, rate }, step: null });
  });
  onSlide("depth", (depth) => lab.changeLearner({ depth: depth > limits.depth ? null : depth }));
  onSlide("n-estimators", (n_estimators) => lab.changeLearner({ n_estimators }));
  onSlide("n-features", (n_features) => lab.changeLearner({ n_features }));
  onSlide("rate", (place) => lab.changeLearner({ rate: RATES[place] }));
  onPress("pin", () => lab.change({ pinned: lab.settings.learner }));
  onPress("unpin", () => lab.change({ pinned: null }));
  onPress("swap", () => lab.change({ learner: lab.settings.pinned, pinned: lab.settings.learner, step: null }));

  function show() {
    const { family, depth, n_estimators, n_features, rate } = lab.settings.learner;
    const deepest = isBooster(family) ? limits.boosted_depth : limits.depth + 1;
    byId("family").value = family;
    showSlider("depth", depth ?? deepest, depth ?? "full", deepest);
    showSlider("n-estimators", n_estimators, n_estimators, limits.estimators[family]);
    showSlider("n-features", n_features, n_features);
    showSlider("rate", RATES.indexOf(rate), rate, RATES.length - 1);
    showField("n-estimators", family !== "tree");
    showField("n-features", family === "forest" && !lab.view?.is_curve);
    showField("rate", isBooster(family));
    for (const id of ["swap", "unpin"]) setAvailable(id, Boolean(lab.settings.pinned));
  }
  lab.on("state", show);
  lab.on("view", show);
}
