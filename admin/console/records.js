// Browses a topic's committed records, or follows them as they come.

import { attempt, call, cause, part, poll } from "./api.js";
import { button, h, table, update } from "./dom.js";
import { bytes, time } from "./format.js";

/**
 * @typedef {{text: string, bytes: number, is_cut: boolean} | null} Data
 * @typedef {{partition: number, offset: number, timestamp_ms: number, key: Data, value: Data,
 *   headers: [Data, Data][]}} Row
 * @typedef {{offset: number} | {time_ms: number} | {tail: number}} Start
 */

const PAGE_RECORDS = 50;
const TAIL_RECORDS = 200;
/** The node's limit for one page. */
const PARTITIONS_MAX = 100;

/** @param {Data} data */
function spell(data) {
  return data === null ? h("span", { class: "dim" }, "null") : data.text + (data.is_cut ? `… (${bytes(data.bytes)})` : "");
}

/** @param {Row} row */
function value(row) {
  const header = (/** @type {[Data, Data]} */ [name, data]) => h("pre", {}, h("span", { class: "dim" }, spell(name), ": "), spell(data));
  const whole = row.value && h("pre", {}, spell(row.value));
  const start = row.value === null ? spell(null) : row.value.text.slice(0, 400) || h("span", { class: "dim" }, "empty");
  const isShort = row.headers.length === 0 && !/.{120}|\n/.test(row.value?.text ?? "");
  return isShort ? start : h("details", { "data-at": `${row.partition}/${row.offset}` }, h("summary", {}, start), whole, ...row.headers.map(header));
}

/** Why a job has rejected it. */
const fault = (/** @type {Row} */ row) => row.headers.findLast(([name]) => name?.text === "logmill.error")?.[1]?.text;

/** @param {Row[]} rows */
function listing(rows) {
  /** @type {Parameters<typeof table<Row>>[0]} */
  const columns = [
    ["Partition", (row) => row.partition, "number"],
    ["Offset", (row) => row.offset, "number"],
    ["Time (UTC)", (row) => time(row.timestamp_ms)],
    ["Key", (row) => h("span", { class: "clipped", title: row.key?.text }, spell(row.key)), "data"],
    ["Value", (row) => h("div", {}, value(row), fault(row) && h("div", { class: "bad" }, fault(row))), "wide data"],
  ];
  return table(columns, rows, "No records are here.");
}

const byTime = (/** @type {Row} */ a, /** @type {Row} */ b) => a.timestamp_ms - b.timestamp_ms || a.partition - b.partition || a.offset - b.offset;

/**
 * @param {AbortSignal} signal
 * @param {string} topic
 * @param {string} caption
 */
export function recordBrowser(signal, topic, caption) {
  const [body, path] = [h("div"), `internal/topics/${part(topic)}`];
  const partition = h("select", { "aria-label": "Partition" }, h("option", { value: "" }, "All partitions"));
  const place = h("input", { placeholder: "Offset or UTC time", "aria-label": "Offset or UTC time", size: 19 });
  const [newer, tail] = [button("Next", () => begin(goOn)), button("Live tail", () => begin(tail.ariaPressed === "true" ? null : follow))];
  /** @type {Record<string, number>} */
  let next = {};
  /** @type {Row[]} */
  let shown = [];
  let reading = new AbortController();

  /**
   * @param {AbortSignal} own
   * @param {(partition: import("./topics.js").Partition, count: number) => Start} start
   * @returns {Promise<Row[]>}
   */
  async function read(own, start, total = PAGE_RECORDS) {
    /** @type {import("./topics.js").Details} */
    const { partitions } = await call(path, own);
    partition.append(...partitions.slice(partition.length - 1).map((it) => h("option", { value: it.partition }, `Partition ${it.partition}`)));
    const wanted = partitions.filter((it) => ["", String(it.partition)].includes(partition.value));
    const filled = wanted.filter((it) => it.end !== it.start);
    const chosen = filled.slice(0, PARTITIONS_MAX);
    if (!partition.value) partition.options[0].text = filled.length > chosen.length ? `First ${PARTITIONS_MAX} partitions` : "All partitions";
    const count = Math.ceil(total / Math.max(chosen.length, 1));
    const page = await call(`${path}/records`, own, { from: Object.fromEntries(chosen.map((it) => [it.partition, start(it, count)])), count });
    next = { ...next, ...page.next };
    newer.disabled = !chosen.some((it) => next[it.partition] < (it.end ?? 0));
    return page.records.sort(byTime);
  }

  const draw = (/** @type {Row[]} */ rows) => update(body, listing((shown = rows)));
  const latest = async (/** @type {AbortSignal} */ own) => draw((await read(own, () => ({ tail: 0 }))).reverse().slice(0, PAGE_RECORDS));
  const from = (/** @type {Start} */ start) => async (/** @type {AbortSignal} */ own) => draw(await read(own, () => start));
  const goOn = async (/** @type {AbortSignal} */ own) => draw(await read(own, (it) => ({ offset: next[it.partition] ?? 0 })));

  /** @param {AbortSignal} own */
  async function follow(own) {
    await latest(own);
    const more = async () => (await read(own, (it) => ({ tail: next[it.partition] ?? 0 }), TAIL_RECORDS / 2)).reverse();
    poll(own, async () => draw([...(await more()), ...shown].slice(0, TAIL_RECORDS)));
  }

  /** Ends what was under way. */
  function begin(/** @type {((own: AbortSignal) => Promise<void>) | null} */ task) {
    reading.abort();
    reading = new AbortController();
    const own = AbortSignal.any([signal, reading.signal]);
    tail.ariaPressed = String(task === follow);
    const complain = (/** @type {unknown} */ error) => own.aborted || update(body, h("p", { class: "empty" }, cause(error)));
    if (task) attempt(own, () => task(own).catch(complain));
  }

  partition.onchange = () => begin(tail.ariaPressed === "true" ? follow : latest);
  place.onchange = () => {
    const text = place.value.trim().replace(/^([\d,]+)$/, (digits) => digits.replaceAll(",", ""));
    const time_ms = Date.parse(/:\d\d(\.\d+)?$/.test(text) && !/[+-]\d\d:\d\d$/.test(text) ? `${text.replace(" ", "T")}Z` : text);
    const start = /^\d{1,15}$/.test(text) ? { offset: Number(text) } : /^\d{4}-/.test(text) && !Number.isNaN(time_ms) && { time_ms };
    place.setCustomValidity(start || !text ? "" : "Write an offset, or a time such as 2026-01-31 12:00.");
    if (place.reportValidity()) begin(start ? from(start) : latest);
  };
  begin(latest);
  const [oldest, newest] = [button("Oldest", () => begin(from({ offset: 0 }))), button("Latest", () => begin(latest))];
  const bar = h("div", { class: "bar" }, h("h2", { class: "rest" }, caption), partition, place, oldest, newer, newest, tail);
  return h("section", { class: "card records" }, bar, body);
}
