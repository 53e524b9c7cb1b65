// The dataflow graph of the values that have layouts, arranged in rows of a few columns.
//
// A node is a value, or an op that takes such values and yields none. Rows keep close to the
// program's order, so that the graph scrolls with the code and never grows wide.

const LOOK_BACK = 2;

/** Nodes in program order, each with its `inputs`. A loop's results come after its body. */
function connect(model) {
  const nodes = [];
  const ofValue = new Map();
  const open = [];
  const lastInside = new Map();
  const known = (values) => values.map((value) => ofValue.get(value)).filter(Boolean);
  // Lists of one length are taken to pair off, as a loop's operands and arguments do.
  const add = (op, values, inputs, paired) =>
    values.forEach((value, i) => {
      const own = paired && inputs.length === values.length ? [inputs[i]] : inputs;
      const node = { op, value, inputs: [...new Set(own)] };
      nodes.push(node);
      if (value) ofValue.set(value, node);
    });
  const close = (op) => {
    const last = lastInside.get(op.index);
    const yielded = last && !last.results.length ? known(model.withLayouts(last.operands)) : [];
    const inputs = yielded.length ? yielded : known(model.withLayouts(op.operands));
    add(op, model.withLayouts(op.results), inputs, yielded.length > 0);
  };
  const parents = new Set(model.ops.map((op) => op.parent));
  for (const op of model.ops) {
    while (open.length && open.at(-1).index !== op.parent) close(open.pop());
    lastInside.set(op.parent, op);
    const inputs = known(model.withLayouts(op.operands));
    const [results, blockArguments] = [op.results, op.arguments].map(model.withLayouts);
    add(op, blockArguments, inputs, true);
    if (parents.has(op.index)) open.push(op);
    else add(op, results, inputs, false);
    const handsOver =
      op.name.endsWith(".yield") && !model.charges.has(op.index) && !model.core.steps.has(op.index);
    if (inputs.length && !results.length && !blockArguments.length && !handsOver)
      add(op, [null], inputs, false);
  }
  while (open.length) close(open.pop());
  return nodes;
}

/** Gives each node a `row` and a `column`. Returns the rows, which have gaps. */
function arrange(nodes, columns) {
  const rows = [];
  const used = new Set(nodes.flatMap((node) => node.inputs));
  const everyColumn = [...Array(columns).keys()];
  const middle = columns >> 1;
  let floor = 0;
  const put = (node, row, near) => {
    while (everyColumn.every((column) => rows[row]?.[column])) row++;
    rows[row] ??= [];
    const free = everyColumn.filter((column) => !rows[row][column]);
    const [column] = free.sort((a, b) => Math.abs(a - near) - Math.abs(b - near));
    rows[row][column] = Object.assign(node, { row, column });
    return row;
  };
  for (const node of nodes) {
    // Constants and arguments wait, and go just above their first user.
    if (!node.inputs.length && used.has(node)) continue;
    const [closest] = node.inputs.filter((input) => input.row >= 0).sort((a, b) => b.row - a.row);
    let row = Math.max(closest ? closest.row + 1 : 0, floor);
    const above = Math.max(row - 1, 0);
    const waiting = node.inputs.filter((input) => input.row === undefined);
    for (const input of waiting) row = Math.max(row, put(input, above, middle) + 1);
    // A chain stays in its column, and where chains meet they go back to the middle.
    const near = node.inputs.length === 1 && closest ? closest.column : middle;
    floor = Math.max(floor, put(node, row, near) - LOOK_BACK);
  }
  return rows;
}

/** Each edge has the `layout` that its op takes the value in, if that differs, and its `cost`. */
function edgesInto(model, node, charged) {
  const conversions = (model.charges.get(node.op.index) ?? []).filter(
    (charge) => charge.conversion,
  );
  return node.inputs.map((from) => {
    const { id } = from.value;
    const own = conversions.filter((charge) => charge.values[0] === id && !charged.has(charge));
    own.forEach((charge) => charged.add(charge));
    const taken =
      own[0]?.layouts[1] ?? model.uses.get(node.op.index)?.find((use) => use.value === id)?.layout;
    return {
      from,
      to: node,
      layout: taken,
      cost: own.reduce((total, charge) => total + charge.cost, 0),
    };
  });
}

export function dataflow(model, columns) {
  const nodes = connect(model);
  const rows = arrange(nodes, columns);
  const charged = new Set();
  const edges = nodes.flatMap((node) => edgesInto(model, node, charged));
  // What no edge shows is shown on the op's first node.
  for (const node of nodes) {
    const rest = (model.charges.get(node.op.index) ?? []).filter((charge) => !charged.has(charge));
    rest.forEach((charge) => charged.add(charge));
    node.cost = rest.reduce((total, charge) => total + charge.cost, 0);
    node.converts = rest.some((charge) => charge.conversion);
  }
  return { nodes, rows, edges };
}
