/** About five round numbers from `low` to `high`. */
export function roundTicks(low, high) {
  const rough = (high - low) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: 7 }, (_, at) => (first + at) * step).filter((tick) => tick <= high);
}

export function numberText(value, digits = 12) {
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = rounded !== 0 && (Math.abs(rounded) >= 1e7 || Math.abs(rounded) < 1e-4);
  return (isExtreme ? rounded.toExponential() : String(rounded)).replace(/^-/, "−");
}

/** Enough digits for a whole part, and to tell the value from others across an axis. */
export function digitsOn(axis, value) {
  const place = (number) => Math.floor(Math.log10(Math.abs(number)));
  const whole = Math.min(place(value) + 1, 7);
  return Math.min(Math.max(3, whole, place(value) - place(axis.high - axis.low) + 3), 15);
}

export const textOn = (axis, value) => numberText(value, digitsOn(axis, value));

export const valueAt = (axis, fraction) => axis.low + fraction * (axis.high - axis.low);

/** An axis as a frame takes it: a name, and pairs of a fraction of the way along and its text. */
export function scaleOf(axis, textOf = numberText) {
  const fractionOf = (value) => (value - axis.low) / (axis.high - axis.low);
  const ticks = roundTicks(axis.low, axis.high).map((tick) => [fractionOf(tick), textOf(tick)]);
  return { name: axis.name, ticks };
}
