// Adding training points, by pointer or keyboard.

import { INK } from "./colours.js";
import { byId, onPress, setAvailable, setOptions, setText, setValue, showField } from "./dom.js";
import { digitsOn, textOn, valueAt } from "./numbers.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const CURSOR = { colour: INK, dashes: [4, 3], width: 1 };

/** `redraw` draws the surface and returns its frame. Returns a function that draws the cursor. */
export function connectAdding(lab, redraw) {
  const canvas = byId("surface");
  let cursor = [0.5, 0.5];
  const valuesAt = (fractions) => fractions.map((fraction, at) => valueAt(lab.view.axes[at], fraction));

  function add(fractions) {
    const { view, settings } = lab;
    if (!lab.showsChosenData || fractions.some((fraction) => fraction < 0 || fraction > 1)) return;
    if (settings.data.added.length === lab.limits.added) return;
    const point = valuesAt(fractions);
    if (!view.is_curve) point.push(view.classes.length ? settings.chosen_class : byId("added-value").valueAsNumber);
    if (point.some(Number.isNaN)) return setText("n-added", "Type a value first.");
    lab.changeData({ added: [...settings.data.added, point] });
  }

  canvas.addEventListener("click", (event) => lab.view && add(redraw().fractionsAt(event)));
  for (const name of ["focus", "blur"]) canvas.addEventListener(name, () => lab.view && redraw());
  canvas.addEventListener("keydown", (event) => {
    if (!lab.view || event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key in MOVES) {
      const stride = event.shiftKey ? 0.1 : 0.02;
      cursor = cursor.map((fraction, at) => Math.min(Math.max(fraction + stride * MOVES[event.key][at], 0), 1));
      setText("cursor", `At ${valuesAt(cursor).map((value, at) => textOn(lab.view.axes[at], value)).join(", ")}.`);
      redraw();
    } else if (event.key === "Enter" || event.key === " ") {
      add(cursor);
    } else if (/^[1-9]$/.test(event.key) && event.key <= lab.view.classes.length) {
      lab.change({ chosen_class: event.key - 1 });
    } else {
      return;
    }
    event.preventDefault();
  });
  byId("chosen-class").addEventListener("change", ({ target }) => lab.change({ chosen_class: Number(target.value) }));
  byId("added-value").addEventListener("input", ({ target }) => lab.update({ addedValue: target.value }));
  onPress("undo", () => lab.changeData({ added: lab.settings.data.added.slice(0, -1) }));
  onPress("clear", () => lab.changeData({ added: [] }));

  lab.on("state", () => {
    const count = lab.settings.data.added.length;
    setText("n-added", count ? `${count} added${count === lab.limits.added ? ", the most" : ""}` : "");
    for (const id of ["undo", "clear"]) setAvailable(id, count > 0);
  });
  lab.on("view", () => {
    const { view, state } = lab;
    setText("cursor", "");
    showField("chosen-class", view?.classes.length > 0);
    showField("added-value", view?.palette === "values");
    if (!view) return;
    setOptions("chosen-class", [...view.classes.entries()], lab.settings.chosen_class);
    const target = view.axes.at(-1);
    const middle = valueAt(target, 0.5);
    setValue(byId("added-value"), state.addedValue ?? String(Number(middle.toPrecision(digitsOn(target, middle)))));
  });

  return (frame) => {
    if (!canvas.matches(":focus-visible")) return;
    frame.line([[cursor[0], 0], [cursor[0], 1]], CURSOR);
    frame.line([[0, cursor[1]], [1, cursor[1]]], CURSOR);
  };
}
