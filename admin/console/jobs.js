// The list of jobs and transforms.

import { call, clock, poll } from "./api.js";
import { badge, card, filter, h, link, table, update } from "./dom.js";
import { count, duration } from "./format.js";

/**
 * @typedef {object} Job
 * @property {string} name
 * @property {"running" | "paused" | "finished" | "failed"} state
 * @property {string | null} error
 * @property {boolean} restoring
 * @property {number} records_in
 * @property {number} records_out
 * @property {number} late_records
 * @property {number} dead_letters
 * @property {number} backlog
 * @property {number | null} processing_lag_ms
 * @property {number | null} watermark_ms
 * @property {{topic: string, partition: number} | null} held_back_by
 * @property {{due_ms: number} | null} next_window
 * @property {{topic: string, partition: number, offset: number, backlog: number, watermark_ms: number | null,
 *   state: string}[]} partitions
 * @property {{id: string, state_entries: number, state_bytes: number, spilled_bytes: number}[]} operators
 * @property {object | null} transform
 * @property {string | null} owner
 * @property {number | null} node
 * @property {number} parallelism
 * @property {string | null} scaling
 */

/** @param {Job} job */
export function jobBadge(job) {
  if (job.state === "running" && (job.error || job.restoring)) return badge(job.error ? "retrying" : "loading", "warn");
  return badge(job.state, /** @type {const} */ ({ running: "good", paused: "warn", finished: "dim", failed: "bad" })[job.state]);
}

/** @param {{watermark_ms: number | null}} timed */
export function watermarkLag({ watermark_ms }) {
  return watermark_ms === null ? null : Date.now() + clock.aheadMs - watermark_ms;
}

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  return table(
    [
      ["Job", (job) => h("span", {}, link("jobs", job.name), " ", job.transform && badge("transform", "dim")), "wide"],
      ["State", jobBadge],
      ["Records in", (job) => count(job.records_in), "number"],
      ["Records out", (job) => count(job.records_out), "number"],
      ["Backlog", (job) => count(job.backlog), "number"],
      ["Watermark lag", (job) => duration(watermarkLag(job)), "number"],
      ["Dead letters", (job) => h("span", { class: job.dead_letters > 0 && "bad" }, count(job.dead_letters)), "number"],
    ],
    jobs,
    "No job is found. `logmill job deploy` starts one.",
  );
}

/** @param {AbortSignal} signal */
export function jobsPage(signal) {
  /** @type {Job[]} */
  let jobs = [];
  const [list, wanted] = [card(null), filter(draw)];

  function draw() {
    update(list, jobTable(jobs.filter((job) => wanted.takes(job.name))));
  }

  poll(signal, async () => {
    jobs = await call("v1/jobs", signal);
    draw();
  });
  return [h("div", { class: "bar" }, h("h1", { class: "rest" }, "Jobs"), wanted.box), list];
}
