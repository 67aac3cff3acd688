// The ensemble's prediction everywhere, under the points.

import { LINES, PALETTES, STRENGTHS, classOf, css } from "./colours.js";
import { byId, element } from "./dom.js";
import { Frame, freshContext, strokeLine } from "./frame.js";
import { scaleOf, textOn } from "./numbers.js";
import { RADIUS, drawMark, drawPoints, drawRing } from "./points.js";

const TEST_RADIUS = 1.5;
const cells = document.createElement("canvas");

export function drawSurface(view, showsTest) {
  const frame = new Frame(byId("surface"), scaleOf(view.axes[0]), scaleOf(view.axes[1]));
  frame.clip();
  if (view.surface && !view.is_curve) paintCells(frame, view);
  if (showsTest) drawPoints(frame, view.test, view.palette, [], TEST_RADIUS);
  drawPoints(frame, view.training, view.palette, view.flipped);
  if (view.surface && view.is_curve) {
    const { heights } = view.surface;
    frame.line(heights.map((height, at) => [(at + 0.5) / heights.length, height]), LINES.prediction);
  }
  byId("legend").replaceChildren(...legendOf(view).map((parts) => element("li", ...parts)));
  return frame;
}

function paintCells(frame, { surface, palette }) {
  const { side } = surface;
  const bytes = atob(surface.shades);
  const shades = new Uint8Array(bytes.length);
  const image = new ImageData(side, side);
  for (let at = 0; at < shades.length; at++) {
    const [red, green, blue] = PALETTES[palette].areas[(shades[at] = bytes.charCodeAt(at))];
    image.data[4 * at] = red;
    image.data[4 * at + 1] = green;
    image.data[4 * at + 2] = blue;
    image.data[4 * at + 3] = 255;
  }
  cells.width = cells.height = side;
  cells.getContext("2d").putImageData(image, 0, 0);
  frame.context.imageSmoothingEnabled = false;
  frame.context.drawImage(cells, frame.left, frame.top, frame.width, frame.height);
  if (palette === "classes") outlineClasses(frame, shades, side);
}

function outlineClasses({ context, x, y }, shades, side) {
  const edge = (column, row, nextColumn, nextRow) => {
    context.moveTo(x(column / side), y(1 - row / side));
    context.lineTo(x(nextColumn / side), y(1 - nextRow / side));
  };
  context.beginPath();
  for (let row = 0, at = 0; row < side; row++) {
    for (let column = 0; column < side; column++, at++) {
      const here = classOf(shades[at]);
      if (column && here !== classOf(shades[at - 1])) edge(column, row, column, row + 1);
      if (row && here !== classOf(shades[at - side])) edge(column, row, column + 1, row);
    }
  }
  Object.assign(context, { strokeStyle: LINES.guide.colour, lineWidth: 1 });
  context.stroke();
}

export function swatch(draw, isWide = false) {
  const canvas = element("canvas");
  canvas.className = isWide ? "swatch wide" : "swatch";
  draw(freshContext(canvas, isWide ? 30 : 14, 14));
  return canvas;
}

export const lineSwatch = (style) => swatch((context) => strokeLine(context, [[0, 7], [30, 7]], style), true);

function paintValues(context, [low, high]) {
  for (let x = 0; x < 30; x++) {
    context.fillStyle = css(PALETTES.values.points[Math.round(low + ((high - low) * x) / 29)]);
    context.fillRect(x, 1, 1, 12);
  }
}

function legendOf(view) {
  const target = view.axes.at(-1);
  if (view.is_curve) return view.surface ? [[lineSwatch(LINES.prediction), "Prediction"]] : [];
  if (view.palette === "values") {
    const [low, high] = view.extremes.values.map((value) => textOn(target, value));
    const scale = swatch((context) => paintValues(context, view.extremes.shades), true);
    return [[`${target.name}:`], [low, scale, high]];
  }
  const entries = view.classes.map((name, number) => [
    swatch((context) => drawMark(context, 7, 7, RADIUS + 0.6, number * STRENGTHS, "classes")),
    name,
  ]);
  if (view.flipped.length) entries.push([swatch((context) => drawRing(context, 7, 7, 6)), "Flipped label"]);
  return entries;
}
