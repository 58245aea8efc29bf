// One job: what it waits for, its charts, its graph, its partitions and its dead letters.

import { attempt, call, part, poll } from "./api.js";
import { Rate, Series, chart } from "./chart.js";
import { badge, button, card, h, link, table, tiles, title, update } from "./dom.js";
import { bytes, count, duration, rate, time } from "./format.js";
import { graph } from "./graph.js";
import { jobBadge, watermarkLag } from "./jobs.js";
import { recordBrowser } from "./records.js";

/** @typedef {import("./jobs.js").Job} Job */

/**
 * @param {Job} job
 * @param {{topic: string, partition: number}} partition
 */
function isHolding({ held_back_by: holder }, { topic, partition }) {
  return holder?.topic === topic && holder.partition === partition;
}

/** In plain words, what stands between the job and its next results. */
function diagnosis(/** @type {Job} */ job) {
  if (job.error) return h("p", { class: "bad" }, `${job.state === "failed" ? "The job failed" : "The job will try again after this"}: ${job.error}`);
  if (job.state === "paused") return h("p", {}, "The job is paused at its last commit. Its windows stay open.");
  if (job.state === "finished") return h("p", {}, "The job has read its input to the end and written every result.");
  if (job.restoring) return h("p", {}, "The job is loading its state.");
  const holder = job.partitions.find((it) => isHolding(job, it));
  const why = holder?.watermark_ms === null ? "it has had no record yet" : holder?.backlog ? "it has a backlog" : "its latest record is the oldest";
  const wait = job.next_window && job.watermark_ms !== null && job.next_window.due_ms - job.watermark_ms;
  return h(
    "p",
    {},
    job.backlog > 0 ? `The last commit is ${count(job.backlog)} records behind the input. ` : "The job has read all its input. ",
    holder && h("span", {}, h("b", {}, `Partition ${holder.partition} of ${holder.topic}`), ` holds the watermark back: ${why}. `),
    typeof wait === "number" && `The next window closes after ${duration(wait)} more of event time. `,
    job.scaling && `The job ${job.scaling}.`,
  );
}

function figures(/** @type {Job} */ job) {
  const state = job.operators.reduce((sum, it) => sum + it.state_bytes + it.spilled_bytes, 0);
  return tiles([
    ["Records in", count(job.records_in)],
    ["Records out", count(job.records_out)],
    ["State", bytes(state)],
    ["Late rows", job.late_records > 0 ? link("topics", `${job.name}.late`, count(job.late_records)) : "0"],
    ["Dead letters", count(job.dead_letters), job.dead_letters > 0 && "bad"],
  ]);
}

function partitions(/** @type {Job} */ job) {
  return table(
    [
      ["Topic", (it) => link("topics", it.topic)],
      ["Partition", (it) => it.partition, "number"],
      ["State", (it) => h("span", {}, badge(it.state, it.state === "active" ? "good" : "dim"), " ", isHolding(job, it) && badge("holds the watermark back", "warn")), "wide"],
      ["Offset", (it) => count(it.offset), "number"],
      ["Backlog", (it) => count(it.backlog), "number"],
      ["Watermark (UTC)", (it) => time(it.watermark_ms)],
      ["Lag", (it) => duration(watermarkLag(it)), "number"],
    ],
    job.partitions.toSorted((a, b) => Number(isHolding(job, b)) - Number(isHolding(job, a))),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {string} name
 */
export function jobPage(signal, name) {
  const [path, facts, body, letters] = [`v1/jobs/${part(name)}`, h("div", { class: "bar rest" }), h("div", { class: "stack" }), h("div")];
  const [reading, writing] = [new Rate(), new Rate()];
  const [read, written, lag, backlog, delay] = Array.from({ length: 5 }, () => new Series());
  const act = (/** @type {string} */ action) => () => attempt(signal, () => call(`${path}/${action}`, signal, null));
  const [pause, resume] = [button("Pause", act("pause")), button("Resume", act("resume"))];
  pause.hidden = resume.hidden = true;
  /** @type {import("./graph.js").Step[] | undefined} */
  let plan;
  /** The operators that the plan was fetched for. */
  let planned = "";
  /** @type {number | undefined} */
  let deadLetters;

  poll(signal, async () => {
    /** @type {Job} */
    const job = await call(path, signal);
    // A job whose query no longer plans has no graph, and needs its page all the more.
    const operators = job.operators.map((it) => it.id).join();
    if (!plan || operators !== planned) [plan, planned] = [await call(`${path}/plan`, signal).catch(() => undefined), operators];
    read.push(reading.push(job.restoring ? null : job.records_in));
    written.push(writing.push(job.restoring ? null : job.records_out));
    lag.push(watermarkLag(job));
    backlog.push(job.backlog);
    delay.push(job.processing_lag_ms);
    const workers = job.parallelism > 0 && `${job.parallelism} ${job.parallelism > 1 ? "workers" : "worker"}`;
    update(facts, jobBadge(job), h("span", { class: "dim" }, [job.owner, job.node !== null && `node ${job.node}`, workers].filter(Boolean).join(" · ")));
    [pause.hidden, resume.hidden] = [job.state !== "running", !["paused", "failed"].includes(job.state)];
    const charts = [
      chart("Throughput", rate, read, ["out", written]),
      chart("Watermark lag", duration, lag),
      chart("Backlog", count, backlog),
      chart("Processing lag", duration, delay),
    ];
    update(body, card(null, diagnosis(job)), figures(job), h("div", { class: "charts" }, ...charts), card("Graph", graph(plan ?? [], job)), card("Partitions", partitions(job)));
    // Once, and again for the first ones, so that nothing moves under a reader.
    if (deadLetters === undefined || (deadLetters === 0 && job.dead_letters > 0)) {
      letters.replaceChildren(recordBrowser(signal, `${name}.dead-letter`, "Dead letters"));
    }
    deadLetters = job.dead_letters;
  });
  return [h("div", { class: "bar" }, title("Jobs", name), facts, pause, resume), body, letters];
}
