// The cluster's health, its nodes, and what flows through it.

import { call, poll } from "./api.js";
import { Rate, Series, chart } from "./chart.js";
import { badge, card, h, link, table, tiles, update } from "./dom.js";
import { bytes, count, rate } from "./format.js";
import { jobTable } from "./jobs.js";

/**
 * @typedef {object} Cluster
 * @property {boolean} healthy
 * @property {number | null} controller
 * @property {{id: number, address: string, rack: string | null, state: string, decommissioning: boolean,
 *   replicas: number, leaders: number, behind: number}[]} nodes
 * @property {number} partitions
 * @property {number} leaderless
 * @property {number} behind
 * @property {number} moving
 * @property {{topic: string, partition: number, leader: number | null, replicas: number[], in_sync: number[]}[]} troubled
 */

/** @param {Cluster} cluster */
function summary(cluster) {
  const up = cluster.nodes.filter((node) => node.state === "up").length;
  const isDown = cluster.controller === null || cluster.leaderless > 0;
  return tiles([
    ["Health", cluster.healthy ? "Healthy" : isDown ? "Unavailable" : "Degraded", cluster.healthy ? "good" : isDown ? "bad" : "warn"],
    ["Nodes up", `${up} of ${cluster.nodes.length}`, up < cluster.nodes.length && "bad"],
    ["Partitions", count(cluster.partitions)],
    ["Leaderless", count(cluster.leaderless), cluster.leaderless > 0 && "bad"],
    ["Behind", count(cluster.behind), cluster.behind > 0 && "warn"],
    ["Moving", count(cluster.moving)],
  ]);
}

/** @param {Cluster} cluster */
function details(cluster) {
  const nodes = table(
    [
      ["Node", (node) => node.id],
      ["State", (node) => badge(node.state, node.state === "up" ? "good" : node.state === "down" ? "bad" : "warn")],
      ["Role", (node) => [node.id === cluster.controller && "controller", node.decommissioning && "leaving"].filter(Boolean).join(", ") || "–"],
      ["Address", (node) => node.address, "wide"],
      ["Rack", (node) => node.rack ?? "–"],
      ["Replicas", (node) => count(node.replicas), "number"],
      ["Leaders", (node) => count(node.leaders), "number"],
      ["Behind", (node) => count(node.behind), "number"],
    ],
    cluster.nodes,
  );
  const troubled = table(
    [
      ["Topic", (it) => link("topics", it.topic), "wide"],
      ["Partition", (it) => it.partition, "number"],
      ["Leader", (it) => it.leader ?? badge("none", "bad"), "number"],
      ["Replicas", (it) => it.replicas.join(", ")],
      ["In sync", (it) => it.in_sync.join(", ")],
    ],
    cluster.troubled,
  );
  return [card("Nodes", nodes), cluster.troubled.length > 0 && card("Partitions in trouble", troubled)];
}

/** @param {AbortSignal} signal */
export function overviewPage(signal) {
  const [top, charts, nodes, jobs] = ["stack", "charts", "stack", "stack"].map((kind) => h("div", { class: kind }));
  const [writing, written, stored, backlog] = [new Rate(), new Series(), new Series(), new Series()];
  poll(signal, async () => {
    /** @type {Cluster} */
    const cluster = await call("v1/cluster", signal);
    update(top, summary(cluster));
    update(nodes, ...details(cluster));
  });
  poll(signal, async () => {
    /** @type {[import("./topics.js").Topic[], import("./jobs.js").Job[]]} */
    const [topics, all] = await Promise.all([call("internal/topics", signal), call("v1/jobs", signal)]);
    const isWhole = topics.every((topic) => topic.unavailable === 0);
    written.push(writing.push(isWhole ? topics.reduce((sum, topic) => sum + topic.end, 0) : null));
    stored.push(isWhole ? topics.reduce((sum, topic) => sum + topic.bytes, 0) : null);
    backlog.push(all.reduce((sum, job) => sum + job.backlog, 0));
    update(charts, chart("Records written", rate, written), chart("Size of one copy", bytes, stored), chart("Backlog of jobs", count, backlog));
    update(jobs, card("Jobs", jobTable(all)));
  });
  return [h("h1", {}, "Cluster"), top, charts, nodes, jobs];
}
