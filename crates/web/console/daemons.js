// This process and the daemons that it coordinates.

import { charts } from "./charts.js";
import { badge, bar, card, fill, get, h, table } from "./dom.js";
import { bytes, count, duration, percent } from "./format.js";

const FEEDS = ["status", "peers", "jmx", "conf", "iomem", "metrics", "console/grafana.json"];

export function daemons() {
  const [top, list] = [h("div"), h("div")];
  const read = (cell) => (member) => (member.readings ? cell(member.readings) : "–");
  const meter = (part, whole, kind, format) => h("span.meter.long", bar(part / whole, kind), `${format(part)} / ${format(whole)}`);
  const name = ({ name, host, port, readings }) => {
    if (port == null) return h("b", host);
    return readings?.web_port ? h("a", { href: `//${host}:${readings.web_port}/` }, name) : name;
  };
  const columns = [
    ["State", (it) => badge(it.state), "narrow"],
    ["Daemon", name, "wide"],
    ["Role", (it) => (it.slot == null ? it.role : `slot ${it.slot}`), "narrow.muted"],
    ["Executors", read((it) => meter(it.busy_executors, it.executors, "blue", count)), "number"],
    ["Memory", read((it) => meter(it.resident_bytes, it.memory_limit_bytes, "grey", bytes)), "number"],
    ["Cache", read((it) => bytes(it.cache.used_bytes)), "number"],
    ["Hit rate", read(({ cache }) => percent(cache.hits, cache.hits + cache.misses)), "number"],
    ["Tasks", read((it) => count(it.tasks.succeeded)), "number"],
    ["Failed", read((it) => count(it.tasks.failed)), "number"],
    ["Up", read((it) => duration(it.uptime_ms * 1000)), "number"],
    ["Version", read((it) => it.version), "number.muted"],
  ];
  const feeds = h("p.feeds", "For monitoring: ", FEEDS.map((path) => h("a.chip", { href: path }, `/${path}`)));
  return {
    element: h("div.stack", top, card("Daemons", list), feeds),
    load: () => Promise.all([get("samples"), get("daemons")]),
    show([samples, members]) {
      fill(top, charts(samples));
      fill(list, table(columns, members));
    },
  };
}
