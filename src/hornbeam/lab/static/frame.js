import { LINES, SOFT } from "./colours.js";

/** A canvas's context, cleared, in CSS pixels at the screen's resolution. */
export function freshContext(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function strokeLine(context, points, { colour, dashes, width }) {
  context.save();
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.setLineDash(dashes);
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
  context.restore();
}

/** Labelled axes. Places within them are fractions, from 0 to 1, counted from the bottom left. */
export class Frame {
  constructor(canvas, across, up) {
    const context = (this.context = freshContext(canvas));
    context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const widest = Math.max(22, ...up.ticks.map(([, text]) => context.measureText(text).width));
    this.left = Math.round(widest) + (up.name ? 20 : 6);
    this.top = 6;
    this.width = canvas.clientWidth - this.left - 10;
    this.height = canvas.clientHeight - this.top - 33;
    this.#label(across, up);
    context.strokeStyle = SOFT;
    context.strokeRect(this.left - 0.5, this.top - 0.5, this.width + 1, this.height + 1);
  }

  x = (fraction) => this.left + fraction * this.width;
  y = (fraction) => this.top + (1 - fraction) * this.height;

  fractionsAt({ offsetX, offsetY }) {
    return [(offsetX - this.left) / this.width, 1 - (offsetY - this.top) / this.height];
  }

  /** What is drawn from now on stays within the axes, or `spill` pixels past their sides and bottom. */
  clip(spill = 0) {
    this.context.beginPath();
    this.context.rect(this.left - spill, this.top, this.width + 2 * spill, this.height + spill);
    this.context.clip();
  }

  line(places, style = LINES.guide) {
    strokeLine(this.context, places.map(([across, up]) => [this.x(across), this.y(up)]), style);
  }

  #label(across, up) {
    const { context } = this;
    Object.assign(context, { fillStyle: SOFT, textAlign: "right", textBaseline: "middle" });
    for (const [fraction, text] of up.ticks) context.fillText(text, this.left - 5, this.y(fraction));
    context.textAlign = "center";
    let taken = 0;
    for (const [fraction, text] of across.ticks) {
      const half = context.measureText(text).width / 2;
      if (this.x(fraction) - half < taken) continue;
      context.fillText(text, this.x(fraction), this.y(0) + 11);
      taken = this.x(fraction) + half + 6;
    }
    context.font = context.font.replace("11px", "12px");
    context.fillText(across.name, this.x(0.5), this.y(0) + 25, this.width);
    context.save();
    context.rotate(-Math.PI / 2);
    context.fillText(up.name, -this.y(0.5), 7, this.height);
    context.restore();
  }
}
