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

export const valueAt = (axis, share) => axis.low + share * (axis.high - axis.low);

/** An axis as a frame takes it: a name, and pairs of a share of the way along and its text. */
export function scaleOf(axis, textOf = numberText) {
  const shareOf = (value) => (value - axis.low) / (axis.high - axis.low);
  const ticks = roundTicks(axis.low, axis.high).map((tick) => [shareOf(tick), textOf(tick)]);
  return { name: axis.name, ticks };
}
