import { INK, PALETTES, classOf, css } from "./colours.js";

export const RADIUS = 3.6;
const SMALLEST = 1.2;
const LARGEST = 18;
// For each class: corners, the turn to the first, and the stretch that gives it a circle's area.
const SHAPES = [null, [3, -90, 1.5], [4, 45, 1.25], [4, 0, 1.25], [3, 90, 1.5], [5, -90, 1.15]];

function traceShape(context, shape, x, y, radius) {
  context.beginPath();
  if (!shape) return context.arc(x, y, radius, 0, 2 * Math.PI);
  const [corners, turn, stretch] = shape;
  for (let corner = 0; corner < corners; corner++) {
    const angle = 2 * Math.PI * (turn / 360 + corner / corners);
    context.lineTo(x + stretch * radius * Math.cos(angle), y + stretch * radius * Math.sin(angle));
  }
  context.closePath();
}

export function drawMark(context, x, y, radius, shade, palette, isHollow = false) {
  const colour = css(PALETTES[palette].points[shade]);
  traceShape(context, palette === "classes" ? SHAPES[classOf(shade)] : null, x, y, radius);
  context.fillStyle = isHollow ? "white" : colour;
  context.fill();
  if (radius < 2) return;
  context.strokeStyle = isHollow ? colour : "#1d2430b0";
  context.lineWidth = isHollow ? 1.2 : 0.7;
  context.stroke();
}

export function drawRing(context, x, y, radius) {
  traceShape(context, null, x, y, radius);
  Object.assign(context, { strokeStyle: INK, lineWidth: 1.2 });
  context.stroke();
}

/** A point's area follows its size. One of size 0 is hollow, and those in `ringed` get a ring. */
export function drawPoints(frame, { across, up, shades, sizes }, palette, ringed = [], usual = RADIUS) {
  const radii = across.map((_, at) => Math.min(Math.max(usual * Math.sqrt(sizes?.[at] || 1), SMALLEST), LARGEST));
  const largestFirst = [...across.keys()].sort((one, other) => radii[other] - radii[one]);
  for (const at of largestFirst) {
    drawMark(frame.context, frame.x(across[at]), frame.y(up[at]), radii[at], shades[at], palette, sizes?.[at] === 0);
  }
  for (const at of ringed) {
    drawRing(frame.context, frame.x(across[at]), frame.y(up[at]), 1.4 * radii[at] + 2.5);
  }
}
