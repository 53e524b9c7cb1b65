// The colours of layouts and of pictures. Dark text is legible on all of them, in either theme,
// and none is the red that marks a conflict.

const COLOURS = [
  [133, 183, 250],
  [250, 199, 112],
  [126, 214, 176],
  [200, 168, 245],
  [226, 226, 128],
  [128, 216, 232],
  [240, 176, 214],
  [196, 186, 168],
];

export const INK = "#14181f";
export const SLATE = "#3b4a63";
export const RED = "#d1242f";

/** Red, green and blue. `paleness` runs from 0 to 1. */
export const shade = (index, paleness = 0) =>
  COLOURS[index % COLOURS.length].map((part) => part + (255 - part) * paleness);

export const colour = (index) => `rgb(${shade(index).join(" ")})`;
