// Numbers as people read them.

const NONE = "–";

function digits(number) {
  return number >= 100 || Number.isInteger(number) ? number.toFixed(0) : number.toFixed(number >= 10 ? 1 : 2);
}

export function count(number) {
  return number == null ? NONE : number.toLocaleString("en-US");
}

export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function bytes(number) {
  if (number == null) return NONE;
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), 4);
  return `${digits(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(microseconds) {
  if (microseconds == null) return NONE;
  const seconds = microseconds / 1e6;
  if (seconds < 1) return `${digits(microseconds / 1e3)} ms`;
  if (seconds < 60) return `${digits(seconds)} s`;
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours < 1) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** It shows 100% only for all. */
export function percent(part, whole = 1) {
  return whole && part != null ? `${Math.min(Math.round((part / whole) * 100), part < whole ? 99 : Infinity)}%` : NONE;
}

export function hitRate(scan) {
  return percent(scan.cache_hits, scan.cache_hits + scan.cache_misses);
}

/** With its date, unless that is today. */
export function moment(milliseconds) {
  const date = new Date(milliseconds);
  const time = date.toLocaleTimeString("en-GB");
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return date.toDateString() === new Date().toDateString() ? time : `${day} ${time}`;
}

export function sum(items, number) {
  return items.reduce((total, item) => total + number(item), 0);
}
