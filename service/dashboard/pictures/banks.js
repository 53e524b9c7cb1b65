// Shared memory with its banks across, and one instruction of an access laid over it.

import { fill, h } from "../dom.js";
import { coordinates, count, place, runs, shortName } from "../format.js";
import { shade } from "../palette.js";
import { choice, field, slot } from "../widgets.js";
import { Grid } from "./grid.js";

const WORD = 4;
const CHUNK_BITS = 128;
const FEWEST_LINES = 12;

/** For each word that an instruction touches, the lanes that do. */
function touches(instruction, width, phase) {
  const lanes = new Map();
  instruction?.addresses.forEach((address, lane) => {
    if (phase !== null && instruction.phases[lane] !== phase) return;
    for (let word = Math.floor(address / WORD); word * WORD < address + width; word++) {
      lanes.set(word, [...(lanes.get(word) ?? []), lane]);
    }
  });
  return lanes;
}

function cellsOf(picture, placement, number, phase) {
  const { bits, shape } = picture;
  const { banks, width } = placement;
  const instruction = placement.instructions[number] ?? placement.instructions.at(-1);
  const lanes = touches(instruction, width, phase);
  const touched = new Set(
    (instruction?.addresses ?? []).map((address) => Math.floor(address / WORD / banks)),
  );
  const known = Object.keys(placement.lines).map(Number);
  const spare = known
    .filter((line) => !touched.has(line))
    .slice(0, Math.max(FEWEST_LINES - touched.size, 0));
  const lines = [...touched, ...spare].sort((a, b) => a - b);
  const elementAt = (row, bank) => placement.lines[lines[row]][bank];
  const lanesAt = (row, bank) => lanes.get(lines[row] * banks + bank);
  const clashes = (row, bank) =>
    lanesAt(row, bank)?.some((lane) => instruction.conflicting.includes(lane));
  // Memory runs along the axis by which neighbouring words differ before the swizzle.
  const [first, second] = Object.values(picture.before.lines)[0];
  const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  const axis = Math.max(
    strides.findIndex((stride, i) => stride <= second - first && shape[i] > 1),
    0,
  );
  const chunk = (element) =>
    Math.floor(((Math.floor(element / strides[axis]) % shape[axis]) * bits) / CHUNK_BITS);
  return {
    rows: lines.length,
    columns: banks,
    colour: (row, bank) =>
      elementAt(row, bank) < 0 ? null : shade(chunk(elementAt(row, bank)), instruction ? 0.35 : 0),
    // With no access to draw, a number repeats what the colour says.
    label: (row, bank) =>
      !instruction && bank % 4 === 0 && elementAt(row, bank) >= 0
        ? chunk(elementAt(row, bank))
        : "",
    mark(row, bank) {
      const span = Math.max(width / WORD, 1);
      const here = bank % span === 0 && lanesAt(row, bank);
      return here && { span, text: here[0], conflict: clashes(row, bank) };
    },
    border: (row, _, above) =>
      row - above && lines[row] - lines[above] > 1 && lines.length <= FEWEST_LINES ? 2 : 1,
    rowLabel: (row) => String(lines[row] * banks * WORD),
    describe(row, bank) {
      const [element, here] = [elementAt(row, bank), lanesAt(row, bank)];
      const parts = [`byte ${(lines[row] * banks + bank) * WORD}`, `bank ${bank}`];
      parts.push(element < 0 ? "unused" : `element ${coordinates(element, shape)}`);
      if (here) parts.push(`${here.length > 1 ? "lanes" : "lane"} ${runs(here)}`);
      if (clashes(row, bank)) {
        const rivals = lines.flatMap((_, other) =>
          other === row ? [] : (lanesAt(other, bank) ?? []),
        );
        const same = rivals.filter(
          (lane) => instruction.phases[lane] === instruction.phases[here[0]],
        );
        parts.push(`conflicts with ${runs(same.sort((a, b) => a - b))}`);
      }
      return parts.join(" · ");
    },
  };
}

function verdict({ instructions }, number) {
  const instruction = instructions[number] ?? instructions.at(-1);
  if (!instruction) return null;
  const { wavefronts, ideal } = instruction;
  if (wavefronts === ideal)
    return h("span.good", `✓ ${count(wavefronts, "wavefront")}, no conflict`);
  return h("span.bad", `✕ ${count(wavefronts, "wavefront")} where ${ideal} would do`);
}

export function bankSummary(picture) {
  const cells = cellsOf(picture, picture.after, 0, null);
  return [
    verdict(picture.after, 0),
    new Grid("Banks", cells, { size: "fit", rulers: false }).element,
  ];
}

export function overlay(picture) {
  const shown = { number: 0, phase: null };
  const sides = [
    ["Before the swizzle", picture.before],
    ["After the swizzle", picture.after],
  ].map(([title, placement]) => {
    const grid = new Grid(title, cellsOf(picture, placement, 0, null), { size: "width" });
    const outcome = h("span", verdict(placement, 0));
    const element = h("section", { "aria-label": title }, h("h3", title, outcome), grid.element);
    return { placement, grid, outcome, element };
  });
  const update = (changes) => {
    const { number, phase } = Object.assign(shown, changes);
    for (const { placement, grid, outcome } of sides) {
      grid.show(cellsOf(picture, placement, number, phase));
      fill(outcome, verdict(placement, number));
    }
  };
  const { instructions, width } = picture.after;
  const phases = [...new Set(instructions[0]?.phases)].map((phase) => [phase, `${phase + 1}`]);
  const same = JSON.stringify(picture.before.lines) === JSON.stringify(picture.after.lines);
  const moved = picture.matrix
    ? "one 8×8 block of an ldmatrix or stmatrix"
    : `${count(width, "byte")} a lane`;
  const narrower =
    picture.before.width !== width &&
    ` Before the swizzle, ${count(picture.before.width, "byte")}.`;
  return [
    instructions.length > 0 &&
      h(
        "div.controls",
        field(
          "Instruction",
          choice(
            instructions.map((_, i) => [i, `${i + 1} of ${picture.after.count}`]),
            0,
            (i) => update({ number: Number(i) }),
          ),
        ),
        phases.length > 1 &&
          field(
            "Phase",
            choice([["", "all"], ...phases], "", (p) =>
              update({ phase: p === "" ? null : Number(p) }),
            ),
          ),
        h("span.muted", `The first warp; ${moved}.`, narrower),
        h(
          "span.key",
          h("span.chip.hit", "7"),
          "lane 7",
          h("span.chip.clash", "7"),
          "in a conflict",
        ),
      ),
    h(
      "div.sides",
      sides.map((side) => side.element),
    ),
    picture.note && h("p", picture.note),
    h(
      "p.muted",
      "Banks run across, and byte addresses down; lines between those that are accessed may be left out. Each 16 bytes of a row of the tile have one colour. ",
      phases.length > 1 && "Only lanes of one phase can conflict. ",
      same && "This buffer has no swizzle.",
    ),
  ];
}

/** `again(op)` fetches the picture of another access. */
export function banksPicture(picture, again) {
  const body = h("div.stack", overlay(picture));
  const draw = slot(body);
  const label = (access) => [
    access.op_index,
    `${shortName(access.op)} at ${place(access.location)}, in ${access.layout}`,
  ];
  const pick = (op) => draw("Drawing…", async () => overlay(await again(Number(op))));
  return [
    picture.access !== null
      ? h(
          "div.controls",
          field("Access", choice(picture.accesses.map(label), picture.access, pick)),
        )
      : h("p.muted", picture.no_access),
    body,
  ];
}
