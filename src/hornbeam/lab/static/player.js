// Step, play and scrub.

import { byId, onPress, setAvailable, setText } from "./dom.js";

/** Slow while each step changes much, then faster. */
const pauseAfter = (step) => Math.max(30, 700 / step ** 0.7);

export function connectPlayer(lab) {
  let isPlaying = false;
  let timer;
  const current = () => Math.min(lab.settings.step ?? Infinity, lab.view.n_steps);
  // The last step is sent as null, so that it stays the last when the number of trees changes.
  const show = (step) => lab.change({ step: step < lab.view.n_steps ? step : null });

  function setPlaying(value) {
    isPlaying = value;
    clearTimeout(timer);
    setText("play", isPlaying ? "Pause" : "Play");
  }

  function goTo(step) {
    setPlaying(false);
    if (lab.fitted && step !== current()) show(step);
  }

  onPress("play", () => {
    setPlaying(!isPlaying);
    if (isPlaying) show(current() < lab.view.n_steps ? current() + 1 : 1);
  });
  onPress("back", () => goTo(current() - 1));
  onPress("forward", () => goTo(current() + 1));
  byId("step").addEventListener("input", (event) => goTo(event.target.valueAsNumber));

  function showPosition() {
    const isShown = Boolean(lab.fitted);
    setAvailable("play", isShown);
    setAvailable("back", isShown && current() > 1);
    setAvailable("forward", isShown && current() < lab.view.n_steps);
    if (!isShown) return setText("step-text", "");
    const text = `${lab.view.unit} ${current()} of ${lab.view.n_steps}`;
    Object.assign(byId("step"), { max: lab.view.n_steps, value: current(), ariaValueText: text });
    setText("step-text", text);
  }

  lab.on("state", showPosition);
  lab.on("view", () => {
    showPosition();
    if (!lab.fitted) return setPlaying(false);
    if (!isPlaying || lab.isBusy) return;
    if (current() === lab.view.n_steps) return setPlaying(false);
    clearTimeout(timer);
    timer = setTimeout(() => show(current() + 1), pauseAfter(current()));
  });
  return goTo;
}
