// Consumer groups, and how far behind they are.

import { call, part, poll } from "./api.js";
import { Rate, Series, chart } from "./chart.js";
import { badge, card, filter, h, link, table, title, update } from "./dom.js";
import { count, rate } from "./format.js";

/**
 * @typedef {{name: string, state: string, protocol: string, topics: string[], lag: number | null}} Summary
 * @typedef {{state: string, protocol: string, coordinator: number,
 *   offsets: {topic: string, partition: number, offset: number, lag: number | null}[],
 *   members: {id: string, client_id: string, host: string}[]}} Group
 */

const JOB_PREFIX = "logmill.job.";

/**
 * A job shows its offsets in a group that has no members.
 * @param {string} name
 * @param {string} state
 */
function stateBadge(name, state) {
  if (name.startsWith(JOB_PREFIX) && state === "Empty") return badge("job", "dim");
  return badge(state.replace(/\B[A-Z]/g, " $&").toLowerCase(), state === "Stable" ? "good" : state === "Empty" ? "dim" : "warn");
}

/** @param {AbortSignal} signal */
export function groupsPage(signal) {
  /** @type {Summary[]} */
  let groups = [];
  const [list, wanted] = [card(null), filter(draw)];

  function draw() {
    const rows = table(
      [
        ["Group", (it) => h("span", { class: "clipped" }, link("groups", it.name))],
        ["State", (it) => stateBadge(it.name, it.state)],
        ["Protocol", (it) => it.protocol],
        ["Topics", (it) => h("span", {}, ...it.topics.flatMap((topic, at) => [at > 0 && ", ", link("topics", topic)])), "wide"],
        ["Lag", (it) => count(it.lag), "number"],
      ],
      groups.filter((it) => wanted.takes(it.name)),
      "No group is found.",
    );
    update(list, rows);
  }

  poll(signal, async () => {
    groups = await call("internal/groups", signal);
    draw();
  });
  return [h("div", { class: "bar" }, h("h1", { class: "rest" }, "Groups"), wanted.box), list];
}

/**
 * @param {AbortSignal} signal
 * @param {string} name
 */
export function groupPage(signal, name) {
  const [facts, body] = [h("div", { class: "bar" }), h("div", { class: "stack" })];
  const [lag, commits, committing] = [new Series(), new Series(), new Rate()];
  poll(signal, async () => {
    /** @type {Group} */
    const group = await call(`internal/groups/${part(name)}`, signal);
    lag.push(group.offsets.some((it) => it.lag === null) ? null : group.offsets.reduce((sum, it) => sum + (it.lag ?? 0), 0));
    commits.push(committing.push(group.offsets.reduce((sum, it) => sum + it.offset, 0)));
    const offsets = table(
      [
        ["Topic", (it) => link("topics", it.topic), "wide"],
        ["Partition", (it) => it.partition, "number"],
        ["Committed", (it) => count(it.offset), "number"],
        ["Lag", (it) => count(it.lag), "number"],
      ],
      group.offsets.sort((a, b) => (b.lag ?? 0) - (a.lag ?? 0)),
      "It has committed nothing.",
    );
    const members = table([["Member", (it) => it.id, "wide"], ["Client", (it) => h("span", { class: "clipped" }, it.client_id)], ["Host", (it) => it.host]], group.members, "It has no members.");
    const job = name.startsWith(JOB_PREFIX) && link("jobs", name.slice(JOB_PREFIX.length), "Its job");
    update(facts, stateBadge(name, group.state), h("span", { class: "dim" }, `${group.protocol} protocol · coordinated by node ${group.coordinator}`), job);
    update(body, h("div", { class: "charts" }, chart("Lag", count, lag), chart("Records committed", rate, commits)), card("Offsets", offsets), card("Members", members));
  });
  return [h("div", { class: "bar" }, title("Groups", name), facts), body];
}
