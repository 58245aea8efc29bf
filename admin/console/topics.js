// The list of topics, and one topic with its records.

import { call, part, poll } from "./api.js";
import { Rate } from "./chart.js";
import { badge, card, filter, h, link, table, tiles, title, update } from "./dom.js";
import { bytes, count, rate } from "./format.js";
import { recordBrowser } from "./records.js";

/**
 * @typedef {{name: string, partitions: number, unavailable: number, is_compacted: boolean, start: number,
 *   end: number, bytes: number}} Topic
 * @typedef {{partition: number, leader: number | null, replicas: number[], in_sync: number[], start: number | null,
 *   end: number | null, bytes: number | null}} Partition
 * @typedef {{partitions: Partition[], settings: Record<string, string> | null}} Details
 */

/** Whether the broker or a job keeps its state there. */
export const isInternal = (/** @type {string} */ name) => name.startsWith("__") || name.startsWith("logmill.");

/** @param {AbortSignal} signal */
export function topicsPage(signal) {
  /** @type {Topic[]} */
  let topics = [];
  /** @type {Map<string, Rate>} */
  let rates = new Map();
  const [list, wanted, internal] = [card(null), filter(draw), h("input", { type: "checkbox" })];
  internal.onchange = draw;

  function draw() {
    const note = (/** @type {Topic} */ it) => (it.unavailable > 0 ? badge(`${it.unavailable} unavailable`, "bad") : it.is_compacted && badge("compacted", "dim"));
    const rows = table(
      [
        ["Topic", (it) => h("span", {}, link("topics", it.name), " ", note(it)), "wide"],
        ["Partitions", (it) => count(it.partitions), "number"],
        ["Offsets", (it) => count(it.end - it.start), "number"],
        ["Size", (it) => bytes(it.bytes), "number"],
        ["Writes", (it) => rate(rates.get(it.name)?.latest), "number"],
      ],
      topics.filter((it) => wanted.takes(it.name) && (internal.checked || !isInternal(it.name))),
      "No topic is found. A producer makes one, and so does `logmill topic create`.",
    );
    update(list, rows);
  }

  poll(signal, async () => {
    topics = await call("internal/topics", signal);
    rates = new Map(topics.map((it) => [it.name, rates.get(it.name) ?? new Rate()]));
    topics.forEach((it) => rates.get(it.name)?.push(it.unavailable > 0 ? null : it.end));
    draw();
  });
  return [h("div", { class: "bar" }, h("h1", { class: "rest" }, "Topics"), h("label", {}, internal, "Internal topics"), wanted.box), list];
}

/**
 * @param {AbortSignal} signal
 * @param {string} name
 */
export function topicPage(signal, name) {
  const [top, rest, writing] = [h("div"), h("div", { class: "stack" }), new Rate()];
  poll(signal, async () => {
    /** @type {Details} */
    const { partitions, settings } = await call(`internal/topics/${part(name)}`, signal);
    const sum = (/** @type {"start" | "end" | "bytes"} */ field) => partitions.reduce((total, it) => total + (it[field] ?? 0), 0);
    const figures = tiles([
      ["Partitions", count(partitions.length)],
      ["Replicas", count(partitions[0].replicas.length)],
      ["Offsets", count(sum("end") - sum("start"))],
      ["Size", bytes(sum("bytes"))],
      ["Writes", rate(writing.push(partitions.some((it) => it.end === null) ? null : sum("end")))],
    ]);
    const places = table(
      [
        ["Partition", (it) => it.partition],
        ["Leader", (it) => it.leader ?? badge("none", "bad")],
        ["Replicas", (it) => it.replicas.join(", ")],
        ["In sync", (it) => h("span", { class: it.in_sync.length < it.replicas.length && "warn" }, it.in_sync.join(", "))],
        ["Start", (it) => count(it.start), "number"],
        ["End", (it) => count(it.end), "number"],
        ["Size", (it) => bytes(it.bytes), "number"],
      ],
      partitions,
    );
    const own = table([["Setting", ([key]) => key], ["Value", ([, value]) => value, "wide"]], Object.entries(settings ?? {}), "All are the cluster's defaults.");
    update(top, figures);
    update(rest, card("Partitions", places), settings && card("Settings", own));
  });
  const heading = h("div", { class: "bar" }, h("div", { class: "rest" }, title("Topics", name)), link("sql", name, "Query with SQL"));
  return [heading, top, recordBrowser(signal, name, "Records"), rest];
}
