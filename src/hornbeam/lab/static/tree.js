// The newest tree alone, with the points as they were weighted for it.

import { LINES, PALETTES, css } from "./colours.js";
import { byId } from "./dom.js";
import { Frame } from "./frame.js";
import { scaleOf } from "./numbers.js";
import { drawPoints } from "./points.js";

export function drawTree({ tree, axes, is_curve, flipped }) {
  const frame = new Frame(byId("tree"), scaleOf(axes[0]), scaleOf(tree.up));
  frame.clip();
  if (!is_curve) drawBoxes(frame, tree);
  if (tree.has_residual_heights) drawStems(frame, tree.points);
  drawPoints(frame, tree.points, tree.palette, flipped);
  if (is_curve) drawSteps(frame, tree.leaves);
}

function drawBoxes({ context, x, y }, { leaves, palette }) {
  Object.assign(context, { strokeStyle: LINES.guide.colour, lineWidth: 0.7 });
  leaves.shades.forEach((shade, at) => {
    const [[left, right], [bottom, top]] = [leaves.across[at], leaves.up[at]];
    const box = [x(left), y(top), x(right) - x(left), y(bottom) - y(top)];
    context.fillStyle = css(PALETTES[palette].areas[shade]);
    context.fillRect(...box);
    context.strokeRect(...box);
  });
}

/** The axis of residuals has zero in its middle. */
function drawStems(frame, { across, up }) {
  frame.line([[0, 0.5], [1, 0.5]]);
  across.forEach((place, at) => frame.line([[place, 0.5], [place, up[at]]], { ...LINES.guide, width: 0.5 }));
}

function drawSteps(frame, { across, heights }) {
  const leftFirst = [...across.keys()].sort((one, other) => across[one][0] - across[other][0]);
  frame.line(leftFirst.flatMap((at) => across[at].map((end) => [end, heights[at]])), LINES.prediction);
}
