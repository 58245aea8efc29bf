// Draws a job's operators from left to right.

import { h, svg } from "./dom.js";
import { bytes, count } from "./format.js";

/** @typedef {{operator: string, inputs: string[], columns: string[], details: string[]}} Step */

const BOX = { width: 188, height: 72 };
const GAP = { x: 32, y: 16 };
const LINE_CHARS = 25;

const clip = (/** @type {string} */ text) => (text.length > LINE_CHARS ? `${text.slice(0, LINE_CHARS - 1)}…` : text);

/**
 * Calculations that only feed each other are shown as the last of them.
 * @param {Step[]} steps
 */
function fold(steps) {
  /** @type {Step[]} */
  const plan = [];
  const isCalc = (/** @type {Step} */ step) => step.operator.startsWith("calc:");
  const hasOneReader = (/** @type {Step} */ step) => steps.filter((it) => it.inputs.includes(step.operator)).length === 1;
  for (const step of steps) {
    const before = plan.find((it) => it.operator === step.inputs[0]);
    if (before && isCalc(step) && isCalc(before) && hasOneReader(before)) {
      Object.assign(before, { ...step, inputs: before.inputs, details: [...before.details, ...step.details] });
    } else plan.push({ ...step });
  }
  return plan;
}

/**
 * An operator stands one column after the furthest of its inputs, which the plan lists before it.
 * @param {Step[]} plan
 */
function layOut(plan) {
  /** @type {Map<string, {column: number, row: number}>} */
  const cells = new Map();
  /** @type {number[]} */
  const heights = [];
  for (const { operator, inputs } of plan) {
    const before = inputs.flatMap((input) => cells.get(input) ?? []);
    const column = Math.max(-1, ...before.map((cell) => cell.column)) + 1;
    const row = Math.max(heights[column] ?? 0, before[0]?.row ?? 0);
    cells.set(operator, { column, row });
    heights[column] = row + 1;
  }
  const corner = (/** @type {string} */ operator) => {
    const { column, row } = cells.get(operator) ?? { column: 0, row: 0 };
    return { x: GAP.y + column * (BOX.width + GAP.x), y: GAP.y + row * (BOX.height + GAP.y) };
  };
  return { corner, width: heights.length * (BOX.width + GAP.x) - GAP.x + 2 * GAP.y, height: Math.max(...heights) * (BOX.height + GAP.y) + GAP.y };
}

/**
 * @param {Step} step
 * @param {import("./jobs.js").Job} job
 * @param {{x: number, y: number}} corner
 */
function box({ operator, details, columns }, job, { x, y }) {
  const [, kind = operator, subject = ""] = operator.match(/^(.*?):(.*?)(?:#\d+)?$/) ?? [];
  const state = job.operators.find((it) => it.id === operator);
  const backlog = job.partitions.filter((it) => it.topic === subject).reduce((sum, it) => sum + it.backlog, 0);
  const figure = state ? `${count(state.state_entries)} entries, ${bytes(state.state_bytes + state.spilled_bytes)}` : kind === "source" ? `backlog ${count(backlog)}` : `${columns.length} columns`;
  const lines = [kind, ["source", "sink"].includes(kind) ? subject : (details[0] ?? ""), figure];
  return svg(
    "g",
    { class: kind === "source" && job.held_back_by?.topic === subject && "holding" },
    svg("title", {}, [operator, ...details].join("\n")),
    svg("rect", { x, y, rx: 8, ...BOX }),
    ...lines.map((line, at) => svg("text", { x: x + 12, y: y + 22 + 19 * at, class: at === 0 && "kind" }, clip(line))),
  );
}

/**
 * @param {Step[]} steps
 * @param {import("./jobs.js").Job} job
 */
export function graph(steps, job) {
  const plan = fold(steps);
  if (plan.length === 0) return h("p", { class: "empty" }, "The job cannot be planned.");
  const { corner, width, height } = layOut(plan);
  const edges = plan.flatMap(({ operator, inputs }) =>
    inputs.map((input) => {
      const [from, to] = [corner(input), corner(operator)];
      const [x, y, endY] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
      const bend = to.x - GAP.x;
      return svg("path", { d: `M${x} ${y}H${bend}C${to.x - GAP.x / 2} ${y} ${to.x - GAP.x / 2} ${endY} ${to.x - 2} ${endY}m-6 -4l6 4l-6 4` });
    }),
  );
  const boxes = plan.map((step) => box(step, job, corner(step.operator)));
  return h("div", { class: "scroll" }, svg("svg", { class: "graph", width, height, role: "img", "aria-label": "The job's operators" }, ...edges, ...boxes));
}
