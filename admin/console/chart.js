// Live charts. The node keeps no history, so they show what the page has seen since it was opened.

import { h, svg } from "./dom.js";
import { duration } from "./format.js";

/** A chart grows from the first span to the second. */
const SPAN_MS = [20_000, 300_000];
/** A rate is the mean over about this long, since counts move in steps. */
const RATE_MS = 5000;

export class Series {
  /** @type {{ms: number, value: number}[]} */
  points = [];

  /** @param {number | null | undefined} value */
  push(value) {
    const ms = performance.now();
    this.points = this.points.filter((point) => ms - point.ms <= SPAN_MS[1]);
    if (value !== null && value !== undefined) this.points.push({ ms, value });
    this.latest = value;
  }
}

/** Takes the readings of a count, and gives how fast it grows. */
export class Rate {
  /** @type {{ms: number, total: number}[]} */
  readings = [];

  /** @param {number | null} total */
  push(total) {
    const ms = performance.now();
    // A count that falls has been reset.
    this.readings = this.readings.filter((it, at, all) => total !== null && it.total <= total && (ms - it.ms <= RATE_MS + 500 || at === all.length - 1));
    const first = this.readings[0];
    if (total !== null) this.readings.push({ ms, total });
    this.latest = first && total !== null ? (1000 * (total - first.total)) / (ms - first.ms) : null;
    return this.latest;
  }
}

/**
 * @param {string} caption
 * @param {(value: number | null | undefined) => string} spell
 * @param {Series} series
 * @param {[string, Series]} [second] With its name.
 */
export function chart(caption, spell, series, second) {
  const [now, all] = [performance.now(), [...series.points, ...(second?.[1].points ?? [])]];
  const span = Math.max(SPAN_MS[0], ...all.map((point) => now - point.ms));
  const top = Math.max(0, ...all.map((point) => point.value));
  const x = (/** @type {number} */ ms) => (100 - (100 * (now - ms)) / span).toFixed(2);
  const y = (/** @type {number} */ value) => (98 - (86 * Math.max(value, 0)) / (top || 1)).toFixed(2);
  const line = (/** @type {Series} */ { points }) => points.map((it, at) => `${at ? "L" : "M"}${x(it.ms)} ${y(it.value)}`).join("");
  const first = series.points[0];
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, caption),
    h("b", {}, spell(series.latest), second && h("small", {}, h("span", { class: "warn" }, "● "), `${spell(second[1].latest)} ${second[0]}`)),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      first && svg("path", { class: "area", d: `${line(series)}V100H${x(first.ms)}Z` }),
      second && svg("path", { class: "second", d: line(second[1]) }),
      svg("path", { d: line(series) }),
    ),
    h("footer", {}, h("span", {}, `last ${duration(span).replace(/\.\d s/, " s")}`), h("span", {}, `peak ${spell(all.length ? top : null)}`)),
  );
}
