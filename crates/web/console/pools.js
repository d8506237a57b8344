// The pools of the active resource plan, and their load.

import { bar, card, fill, get, h, table } from "./dom.js";
import { percent } from "./format.js";

export function pools() {
  const list = h("div");
  const load = (part, whole, kind) => h("span.meter.long", bar(part / whole, kind), `${part} / ${whole}`);
  const share = (pool) => (pool.fraction ? h("span.meter.long", bar(pool.fraction, "amber"), percent(pool.fraction)) : "what is left");
  const columns = [
    ["Pool", (it) => (it.path ? h("b", it.path) : h("span.muted", "Queries that no resource plan places")), "wide"],
    ["Triggers", (it) => it.triggers.map((name) => h("span.chip", name)), "narrow"],
    ["Share of executors", share, "number"],
    ["Running", (it) => load(it.running, it.parallelism, "green"), "number"],
    ["Queued", (it) => load(it.queued, it.queue_limit, "red"), "number"],
  ];
  return {
    element: card("Pools", list),
    load: () => get("pools"),
    show: (pools) => fill(list, table(columns, pools, "Only an admin sees the pools.")),
  };
}
