// What the cache holds, by table and column, on one daemon or on all.

import { bar, card, empty, fill, get, h, searchBox, table, tiles } from "./dom.js";
import { bytes, count, percent, plural, sum } from "./format.js";

export function cache() {
  const [top, list, opened] = [h("div"), h("div"), new Set()];
  let answer = null;
  const search = searchBox("Table or column", () => draw());
  const daemon = h("select", { onchange: () => draw(), "aria-label": "Daemon" });

  function draw() {
    const members = answer.daemons.filter((it) => it.readings && (!daemon.value || it.name === daemon.value));
    const total = (name) => sum(members, (it) => it.readings.cache[name]);
    const disks = members.flatMap((it) => it.readings.disk_cache ?? []);
    const { results } = answer;
    fill(
      top,
      tiles(
        ["In memory", bytes(total("used_bytes")), `of ${bytes(total("capacity_bytes"))}`],
        ["Hit rate", percent(total("hits"), total("hits") + total("misses")), `${count(total("hits"))} hits, ${count(total("misses"))} misses`],
        ["Entries", count(total("entries")), `${count(total("evictions"))} evicted`],
        disks.length > 0 && ["On disk", bytes(sum(disks, (it) => it.capacity_bytes)), `${count(sum(disks, (it) => it.hits))} hits`],
        ["Results cache", bytes(results.used_bytes), `${plural(results.entries, "result")}, ${plural(results.hits, "hit")}`],
      ),
    );
    const words = search.value.toLowerCase();
    const nameOf = ({ table }) => `${table.database}.${table.name}`;
    const holdings = members.flatMap((it) => it.readings.holdings).filter((it) => `${nameOf(it)}.${it.column ?? ""}`.includes(words));
    const tables = largestFirst(holdings, nameOf);
    fill(list, tables.length ? tables.map((it) => section(it, tables[0].bytes)) : empty("The cache holds no such table yet."));
  }

  function section({ name, bytes: size, holdings }, largest) {
    const columns = largestFirst(holdings, (it) => it.column ?? `(${it.kind})`);
    const of = (group, kind) => sum(group.holdings, (it) => (it.kind === kind ? it.bytes : 0));
    const ontoggle = ({ target }) => (target.open ? opened.add(name) : opened.delete(name));
    const held = plural(columns.filter((it) => it.holdings[0].column).length, "column");
    return h(
      "details.holding",
      { open: opened.has(name), ontoggle },
      h("summary", h("b", name), h("span.muted", held), bar(size / largest, "amber"), h("span.number", bytes(size))),
      table(
        [
          ["Column", (it) => it.name, "wide.mono"],
          ["Entries", (it) => count(sum(it.holdings, (holding) => holding.entries)), "number"],
          ["Share", (it) => h("span.meter", bar(it.bytes / size, "amber"), percent(it.bytes, size)), "number"],
          ["Indexes", (it) => bytes(of(it, "index")), "number"],
          ["Total", (it) => bytes(it.bytes), "number"],
        ],
        columns,
      ),
    );
  }

  return {
    element: h("div.stack", top, card(["Tables", h("span.tools", search, daemon)], list)),
    async load() {
      const { daemons, results } = await get("cache");
      const essentials = ({ cache, disk_cache, holdings }) => ({ cache, disk_cache, holdings });
      return { results, daemons: daemons.map(({ name, readings }) => ({ name, readings: readings && essentials(readings) })) };
    },
    show(latest) {
      answer = latest;
      const names = answer.daemons.map((it) => it.name);
      if (names.join() !== [...daemon.options].slice(1).map((it) => it.value).join()) {
        fill(daemon, h("option", { value: "" }, "All daemons"), names.map((name) => h("option", name)));
      }
      daemon.hidden = names.length < 2;
      draw();
    },
  };
}

function largestFirst(holdings, nameOf) {
  const groups = new Map();
  for (const holding of holdings) {
    const name = nameOf(holding);
    const group = groups.get(name) ?? groups.set(name, { name, bytes: 0, holdings: [] }).get(name);
    group.bytes += holding.bytes;
    group.holdings.push(holding);
  }
  return [...groups.values()].sort((left, right) => right.bytes - left.bytes);
}
