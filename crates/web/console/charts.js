// The charts of hit rate, memory and load.

import { fill, h, svg } from "./dom.js";
import { bytes, moment, percent, plural, sum } from "./format.js";

const [WIDTH, HEIGHT] = [400, 100];
/** A young process still gets an axis this long. */
const LEAST_MILLISECONDS = 60_000;

export function charts(samples) {
  if (!samples.length) return null;
  const last = samples.at(-1);
  const [hits, misses] = [sum(samples, (it) => it.hits), sum(samples, (it) => it.misses)];
  const cores = (number) => number.toFixed(1);
  const peak = Math.max(...samples.map((it) => it.resident_bytes), 1);
  return h(
    "div.charts",
    chart(samples, "Cache hit rate", [percent(hits, hits + misses), `of ${plural(hits + misses, "lookup")}`], 1, percent, [
      ["hits", "green", (it) => (it.hits + it.misses ? it.hits / (it.hits + it.misses) : null)],
    ]),
    chart(samples, "Memory", [bytes(last.resident_bytes), `of ${bytes(last.limit_bytes)}`], 2 ** Math.ceil(Math.log2(peak)), bytes, [
      ["resident", "grey", (it) => it.resident_bytes],
      ["cache", "amber", (it) => it.cache_bytes],
      ["queries", "blue", (it) => it.query_bytes],
    ]),
    chart(
      samples,
      "Load",
      [cores(last.cores), `of ${plural(last.executors, "core")} · ${plural(Math.round(last.statements_a_second), "statement")} a second`],
      Math.ceil(Math.max(last.executors, ...samples.map((it) => Math.max(it.running, it.queued)))),
      cores,
      [
        ["cores", "blue", (it) => it.cores],
        ["running", "green", (it) => it.running],
        ["queued", "red", (it) => it.queued],
      ],
    ),
  );
}

/** Each of `series` is a name, a colour and a function that gives a sample's value, or null. */
function chart(samples, title, [headline, note], top, format, series) {
  const end = samples.at(-1).time_ms;
  const start = Math.min(samples[0].time_ms, end - LEAST_MILLISECONDS);
  const x = (sample) => (((sample.time_ms - start) / (end - start)) * WIDTH).toFixed(1);
  const y = (value) => (HEIGHT - Math.min(value / top, 1) * HEIGHT).toFixed(1);
  const draw = ([, colour, value]) => {
    const known = samples.filter((sample) => value(sample) != null);
    if (!known.length) return null;
    const line = `M${known.map((sample) => `${x(sample)},${y(value(sample))}`).join("L")}h0`;
    const area = `${line}V${HEIGHT}H${x(known[0])}Z`;
    return svg(`g.${colour}`, svg("path.area", { d: area }), svg("path.line", { d: line }));
  };
  const legend = h("div.legend");
  const explain = (sample) => {
    const entry = ([name, colour, value]) => h(`span.${colour}`, name, sample && ` ${format(value(sample))}`);
    fill(legend, series.map(entry), h("time", sample ? moment(sample.time_ms) : `since ${moment(start)}`));
  };
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    const time = start + ((clientX - left) / width) * (end - start);
    explain(samples.find((sample) => sample.time_ms >= time));
  };
  explain(null);
  const properties = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  const grid = svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((level) => `M0,${level}H${WIDTH}`).join("") });
  return h(
    "section.card.chart",
    h("h2", title),
    h("p.headline", h("b", headline), ` ${note}`),
    h(
      "div.plot",
      h("div.scale", [top, top / 2, 0].map((level) => h("span", format(level)))),
      svg("svg", { ...properties, onpointermove, onpointerleave: () => explain(null) }, grid, series.map(draw)),
    ),
    legend,
  );
}
