// Error against the number of steps, on a log scale so that the first few can be told apart.

import { LINES } from "./colours.js";
import { byId, element, setText } from "./dom.js";
import { Frame } from "./frame.js";
import { numberText, scaleOf } from "./numbers.js";
import { lineSwatch } from "./surface.js";

const STEP_TICKS = [1, 2, 5, 10, 20, 50, 100, 200, 400];

/** Returns a function from a pointer's event to the step under it. */
export function drawCurves({ curves, step, n_steps, unit, classes }) {
  const isRate = classes.length > 0;
  const last = Math.max(2, ...curves.map(({ errors }) => errors.length));
  // The pinned learner's first steps may leave the chart, rather than flatten the current one's curves.
  const shown = curves.flatMap(({ kind, errors }) => (kind === "pinned" ? errors.slice(-1) : errors));
  const high = 1.08 * Math.max(...shown) || 1;
  const placeOf = (count) => Math.log(count) / Math.log(last);
  const ticks = STEP_TICKS.filter((tick) => tick <= last).map((tick) => [placeOf(tick), String(tick)]);
  const up = scaleOf({ name: "", low: 0, high }, (tick) => (isRate ? `${numberText(100 * tick)}%` : numberText(tick)));
  const frame = new Frame(byId("curves"), { name: `${unit}s (log scale)`, ticks }, up);

  frame.clip(5);
  for (const [fraction] of up.ticks.slice(1)) frame.line([[0, fraction], [1, fraction]], LINES.grid);
  frame.line([[placeOf(step), 0], [placeOf(step), 1]]);
  for (const { kind, errors, step: marked } of curves) {
    const style = LINES[kind];
    const places = errors.map((error, at) => (error === null ? null : [placeOf(at + 1), error / high]));
    if (marked === null) frame.line([[0, errors[0] / high], [1, errors[0] / high]], style);
    else frame.line(places.filter(Boolean), style);
    if (places[marked - 1]) drawDot(frame, ...places[marked - 1], style.colour);
  }
  setText("curves-title", isRate ? "Error rate" : "Mean squared error");
  byId("errors").replaceChildren(...curves.map((curve) => errorRow(curve, isRate)));
  return (event) => Math.min(Math.max(Math.round(last ** frame.fractionsAt(event)[0]), 1), n_steps);
}

function drawDot({ context, x, y }, across, up, colour) {
  context.beginPath();
  context.arc(x(across), y(up), 3.5, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

function errorRow(curve, isRate) {
  const error = curve.errors[(curve.step ?? 1) - 1];
  const text = error === null ? "none yet" : isRate ? `${(100 * error).toFixed(1)}%` : numberText(error, 3);
  const name = element("th", lineSwatch(LINES[curve.kind]), curve.name);
  name.scope = "row";
  return element("tr", name, element("td", text));
}
