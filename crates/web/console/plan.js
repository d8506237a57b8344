// A plan as a graph. Rows flow upwards: an operator's streaming input is straight below it, and the
// sides that joins build from are to the right.

import { bar, card, empty, fill, h, svg } from "./dom.js";
import { bytes, count, duration, hitRate, percent, plural, sum } from "./format.js";

const [NODE_WIDTH, NODE_HEIGHT, COLUMN, ROW] = [204, 58, 222, 82];
const LEAST_FITTED_ZOOM = 0.6;
const COLOURS = { Scan: "green", Join: "amber", Aggregate: "blue", Window: "blue", Sort: "blue", Exchange: "violet" };

/** It keeps its zoom, its scrolling and its chosen operator while a running statement is redrawn. */
export function planView() {
  const [canvas, inspector] = [h("div.canvas"), h("div.inspector", { hidden: true })];
  const viewport = h("div.viewport", canvas);
  let [zoom, chosen, nodes] = [null, null, []];
  const zoomButton = (label, title, factor) => {
    const onclick = () => (canvas.style.zoom = zoom = Math.min(Math.max(zoom * factor, 0.2), 1.5));
    return h("button", { onclick, "aria-label": title }, label);
  };
  const tools = h("span.tools", zoomButton("−", "Zoom out", 0.8), zoomButton("+", "Zoom in", 1.25));

  function show(record) {
    const { operators } = record;
    tools.hidden = !operators.length;
    if (!operators.length) return fill(canvas, empty(whyNoPlan(record)));
    const places = layOut(operators);
    const total = sum(operators, (it) => it.time_us);
    const choose = (index) => {
      chosen = index;
      nodes.forEach((node, other) => node.setAttribute("aria-pressed", other === chosen));
      inspector.hidden = !operators[chosen];
      if (operators[chosen]) fill(inspector, details(operators[chosen], record, total));
    };
    nodes = operators.map((it, index) => node(it, places[index], total, record, () => choose(index === chosen ? null : index)));
    const width = places.reduce((most, it) => Math.max(most, it.x), 0) + NODE_WIDTH;
    const height = places.reduce((most, it) => Math.max(most, it.y), 0) + NODE_HEIGHT;
    const edges = operators.map((it, index) => it.inputs.map((input) => edge(places[index], places[input], operators[input])));
    zoom ??= Math.min(Math.max((viewport.clientWidth - 40) / width, LEAST_FITTED_ZOOM), 1);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px`, zoom });
    fill(canvas, svg("svg", { width, height }, edges), nodes);
    choose(chosen);
  }

  const mark = (stage) => nodes.forEach((it) => it.classList.toggle("faded", stage != null && it.dataset.stage != stage));
  return { element: card(["Plan", tools], viewport, inspector), show, mark };
}

function whyNoPlan(record) {
  if (record.is_reused) return "The rows came from the results cache, so no plan ran.";
  if (record.tables_named) return "Only an admin sees a plan that has views, row filters or masks.";
  return "No plan has run for this statement.";
}

/** Gives each operator's corner. One that several read is placed under the first. */
function layOut(operators) {
  const [offsets, children, isPlaced] = [[], operators.map(() => []), new Set()];
  // Returns the leftmost and rightmost column on each row of the subtree.
  const arrange = (indexes, placed) => {
    const outline = [];
    for (const index of indexes) {
      if (isPlaced.has(index)) continue;
      isPlaced.add(index);
      const own = [[0, 0], ...arrange(operators[index].inputs, children[index])];
      const gaps = own.slice(0, outline.length).map(([left], row) => outline[row][1] + 1 - left);
      const offset = (offsets[index] = Math.max(0, ...gaps));
      own.forEach(([left, right], row) => (outline[row] = [outline[row]?.[0] ?? left + offset, right + offset]));
      placed.push(index);
    }
    return outline;
  };
  const [inputs, roots, places] = [new Set(operators.flatMap((it) => it.inputs)), [], []];
  arrange([...operators.keys()].filter((index) => !inputs.has(index)), roots);
  const place = (index, column, row) => {
    places[index] = { x: (column + offsets[index]) * COLUMN, y: row * ROW };
    children[index].forEach((child) => place(child, column + offsets[index], row + 1));
  };
  roots.forEach((root) => place(root, 0, 0));
  return places;
}

function node(operator, { x, y }, total, record, onclick) {
  const { kind, detail, scan, spilled_bytes: spilled } = operator;
  const style = { left: `${x}px`, top: `${y}px`, width: `${NODE_WIDTH}px`, height: `${NODE_HEIGHT}px` };
  const name = kind === "Scan" ? detail.split(" [")[0].replace(`${record.database}.`, "") : detail;
  return h(
    `button.node.${COLOURS[kind] ?? "grey"}.${operator.has_run ? "" : "idle"}`,
    { style, onclick, title: detail, "data-stage": operator.stage },
    h("span.what", h("b", kind), " ", name),
    h(
      "span.measures",
      h("span", operator.has_run ? plural(operator.rows, "row") : "not run"),
      spilled > 0 ? h("span.spill", `${bytes(spilled)} spilled`) : scan?.cache_hits + scan?.cache_misses > 0 && h("span.hits", `${hitRate(scan)} hits`),
    ),
    h("span.meter", bar(operator.time_us / total), duration(operator.time_us)),
  );
}

/** It is thicker for more rows, and runs between two rows of operators. That to a shared plan may cross others. */
function edge(reader, input, { rows }) {
  const [from, bottom] = [input.x + NODE_WIDTH / 2, reader.y + NODE_HEIGHT];
  const [to, level] = [reader.x + NODE_WIDTH * (input.x === reader.x ? 0.5 : 0.85), (bottom + input.y) / 2];
  const isBelow = input.y === reader.y + ROW && input.x >= reader.x;
  const bend = from === to ? "" : `V${level + 6}q0,-6 -6,-6H${to + 6}q-6,0 -6,-6`;
  const d = `M${from},${input.y}${isBelow ? `${bend}V${bottom}` : `C${from},${input.y - 30} ${to},${bottom + 30} ${to},${bottom}`}`;
  return svg(`path.edge.${isBelow ? "" : "far"}`, { d, "stroke-width": 1 + Math.log10(rows + 1) * 0.6 });
}

function details(operator, record, total) {
  const { scan } = operator;
  const facts = [
    ["Rows", `${count(operator.rows)}, estimated ${count(operator.estimated_rows)}`],
    ["Time", `${duration(operator.time_us)}, ${percent(operator.time_us, total)} of all operators`],
    ["Stage", record.stages[operator.stage].name],
    scan && ["Cache", `${count(scan.cache_hits)} hits, ${count(scan.cache_misses)} misses`],
    scan && ["Files", `${bytes(scan.bytes_read)} read, ${plural(scan.parts_skipped, "row group")} skipped`],
    ["Spilled", bytes(operator.spilled_bytes)],
    operator.notes && ["Notes", operator.notes.join(", ")],
  ];
  return [
    h("pre.sql", h("b", operator.kind), " ", operator.detail),
    h("dl", facts.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)])),
  ];
}
