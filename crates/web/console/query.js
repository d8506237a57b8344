// One statement: its text, its numbers, its stages over time and its plan.

import { badge, card, empty, fill, get, h, tiles } from "./dom.js";
import { bytes, count, duration, hitRate, moment, percent, plural } from "./format.js";
import { highlight } from "./highlight.js";
import { planView } from "./plan.js";
import { killButton } from "./queries.js";
import { edit } from "./sql.js";

const ENDED = ["FINISHED", "FAILED", "CANCELLED"];

export function query(page) {
  const id = decodeURIComponent(page.id);
  const [head, side, plan] = [h("div.stack"), h("div.stack"), planView()];
  const body = h("div.split", { hidden: true }, side, plan.element);
  let ended = null;
  const missing = (error) => (error.status === 404 ? false : Promise.reject(error));
  return {
    element: h("div.stack", head, body),
    load: async () => ended ?? get("query", { id }).catch(missing),
    show(record) {
      body.hidden = !record;
      if (!record) return fill(head, card(null, empty(`The history has no statement ${id}.`)));
      if (ENDED.includes(record.state)) ended = record;
      const actions = [
        !ended && killButton(record, page),
        h("button", { onclick: () => edit(record.text, record.database) }, "Edit"),
        h("a.button", { href: `api/query?${new URLSearchParams({ id })}`, download: `${record.id}.json` }, "JSON"),
      ];
      fill(
        head,
        h("div.title", h("h1", record.id), badge(record.state), h("span.tools", actions)),
        record.error && h("pre.error", record.error),
        numbers(record),
      );
      fill(side, card("Statement", h("pre.sql", highlight(record.text)), facts(record)), timeline(record, plan));
      plan.show(record);
    },
  };
}

function numbers(record) {
  const { scan, modified_rows: modified } = record;
  const compiled = `${duration(record.compile_us)} to compile`;
  const chunks = `${count(scan.cache_hits)} of ${plural(scan.cache_hits + scan.cache_misses, "chunk")}`;
  const soFar = ENDED.includes(record.state) ? compiled : `about ${percent(record.part_done)} done`;
  return tiles(
    ["Time", duration(record.elapsed_us), soFar],
    ["CPU", duration(record.cpu_us), `${duration(record.queued_us)} in the queue`],
    modified == null ? ["Rows", count(record.rows), "returned"] : ["Rows", count(modified), `changed, ${bytes(record.written_bytes)}`],
    record.is_reused ? ["Cache hits", "result", "from the results cache"] : ["Cache hits", hitRate(scan), chunks],
    ["Read from files", bytes(scan.bytes_read), `${plural(scan.parts_skipped, "row group")} skipped`],
    ["Spilled", bytes(record.spilled_bytes), "to disk"],
  );
}

function facts(record) {
  const chips = (names) => names.length && names.map((name) => h("span.chip", name));
  const all = [
    ["User", [record.user, record.address && ` from ${record.address}`, ` at ${moment(record.started_ms)}`]],
    ["Database", record.database],
    ["Pool", record.pool],
    ["Tag", record.tag],
    ["Reads", chips(record.tables_read)],
    ["Writes", chips(record.tables_written)],
  ];
  return h("dl", all.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

function timeline(record, plan) {
  const total = Math.max(record.elapsed_us, 1);
  const row = (name, kind, start, end, stage) => {
    const style = { left: `${(start / total) * 100}%`, width: `${((end - start) / total) * 100}%` };
    const hover = { onpointerenter: () => plan.mark(stage), onpointerleave: () => plan.mark(null) };
    return h(
      "div.lane",
      { title: `${name}: from ${duration(start)} to ${duration(end)}`, ...hover },
      h("span.name", name),
      h("span.track", h(`i.${kind}`, { style })),
      h("span.number", duration(end - start)),
    );
  };
  const stageRow = (stage, index) => {
    if (stage.start_us == null) return null;
    const name = stage.is_on_daemons ? `${stage.name}, ${stage.finished_tasks}/${plural(stage.tasks, "task")}` : stage.name;
    const kind = stage.is_on_daemons ? "violet" : stage.name.startsWith("Scan") ? "green" : "blue";
    return row(name.replace(`Scan ${record.database}.`, "Scan "), kind, stage.start_us, stage.end_us ?? total, index);
  };
  const admitted = record.compile_us + record.queued_us;
  const first = record.stages[0]?.start_us;
  return card(
    "Stages",
    h(
      "div.timeline",
      row("Compile", "grey", 0, record.compile_us, null),
      record.queued_us > 0 && row("Queue", "red", record.compile_us, admitted, null),
      first > admitted && row("Optimize", "grey", admitted, first, null),
      record.stages.map(stageRow),
      h("div.lane.axis", h("span"), h("span", h("span", "0"), h("span", duration(total))), h("span")),
    ),
  );
}
