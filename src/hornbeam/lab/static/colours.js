// Classes take Okabe and Ito's colours, and a shape each, so that none is told by hue alone.
// Regression values run from dark to light. A shade is one byte: see shades.py.

export const INK = "#1d2430";
export const SOFT = "#566070";
export const GRID = "#e4e7ec";
export const STRENGTHS = 32;

const WHITE = [255, 255, 255];
const CLASSES = [
  [0, 114, 178], [230, 159, 0], [0, 158, 115], [204, 121, 167], [86, 180, 233], [213, 94, 0],
  [120, 126, 138], [120, 126, 138],
];
const VALUES = [[40, 40, 120], [40, 120, 165], [110, 190, 160], [250, 230, 90]];

const mix = (from, to, fraction) => from.map((value, at) => Math.round(value + fraction * (to[at] - value)));
const everyShade = (colourOf) => Array.from({ length: 256 }, (_, shade) => colourOf(shade));

export const classOf = (shade) => Math.floor(shade / STRENGTHS);
export const css = (colour) => `rgb(${colour})`;

function valueColour(shade) {
  const place = (shade / 256) * (VALUES.length - 1);
  return mix(VALUES[Math.floor(place)], VALUES[Math.floor(place) + 1], place % 1);
}

/** Areas are paler than points, so that points stand out on them. */
export const PALETTES = {
  classes: {
    points: everyShade((shade) => CLASSES[classOf(shade)]),
    areas: everyShade((shade) => mix(WHITE, CLASSES[classOf(shade)], 0.1 + (0.32 * (shade % STRENGTHS)) / STRENGTHS)),
  },
  values: {
    points: everyShade(valueColour),
    areas: everyShade((shade) => mix(WHITE, valueColour(shade), 0.75)),
  },
};

export const LINES = {
  training: { colour: "#0072b2", dashes: [], width: 1.5 },
  test: { colour: "#d55e00", dashes: [], width: 3 },
  "out-of-bag": { colour: "#009e73", dashes: [2, 3], width: 2.5 },
  pinned: { colour: INK, dashes: [7, 4], width: 1.5 },
  prediction: { colour: "#d55e00", dashes: [], width: 2.5 },
  guide: { colour: SOFT, dashes: [], width: 1 },
  grid: { colour: GRID, dashes: [], width: 1 },
};
