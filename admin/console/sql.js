// The SQL editor. Its text stays in this tab, and its query ends when the page is left.

import { Refusal, attempt, call, cause, part, send } from "./api.js";
import { badge, button, h, update } from "./dom.js";
import { Results } from "./results.js";
import { isInternal } from "./topics.js";

const DRAW_INTERVAL_MS = 200;
const HINT = "Choose a topic above to start from its records, or write CREATE TABLE statements and then one SELECT.";

/** @param {Response} response */
async function* lines(response) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop() ?? "";
    yield whole;
  }
}

/**
 * Selects the word at a place, which is counted in characters from 1.
 * @param {HTMLTextAreaElement} editor
 * @param {number} line
 * @param {number} column
 */
function point(editor, line, column) {
  const all = editor.value.split("\n");
  const start = [...all.slice(0, line - 1), [...(all[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n").length;
  editor.focus();
  editor.setSelectionRange(start, start + (editor.value.slice(start).match(/^\w+/)?.[0].length ?? 1));
}

/**
 * @param {AbortSignal} signal
 * @param {string} topic To propose a table for, or empty.
 */
export function sqlPage(signal, topic) {
  const editor = h("textarea", { rows: 13, spellcheck: "false", "aria-label": "SQL", placeholder: HINT });
  const topics = h("select", { "aria-label": "Topic" }, h("option", { value: "" }, "Start from a topic…"));
  const [start, stop] = [button("Run", run, "primary"), button("Stop", () => query.abort())];
  const output = h("section", { class: "card", id: "results" });
  let query = new AbortController();

  /** @param {string} name */
  async function propose(name) {
    const { sql } = await call(`v1/topics/${part(name)}/table`, signal);
    editor.value = `${sql}\n\nSELECT * FROM \`${name}\` LIMIT 100;`;
    sessionStorage.setItem("sql", editor.value);
  }

  /**
   * @param {Results} results
   * @param {boolean} isRunning
   */
  function draw(results, isRunning) {
    const error = results.ending?.error;
    const state = error ? badge("failed", "bad") : isRunning ? badge("running", "good") : badge(results.ending ? "finished" : "stopped", "dim");
    const notes = [error && h("p", { class: "bad" }, error), ...results.notices.map((notice) => h("p", { class: "warn" }, notice))];
    const hasQuery = results.columns.length > 0;
    const summary = hasQuery ? results.summary() : results.ending && !error && "The declarations are valid. Add a SELECT to see rows.";
    update(output, h("div", { class: "bar" }, h("h2", {}, "Result"), state, h("span", { class: "dim" }, summary)), h("div", { class: "notes" }, ...notes), hasQuery && results.table());
  }

  async function run() {
    query.abort();
    const [own, results] = [(query = new AbortController()), new Results()];
    const drawing = setInterval(() => draw(results, true), DRAW_INTERVAL_MS);
    stop.disabled = false;
    try {
      for await (const some of lines(await send("v1/queries", AbortSignal.any([signal, own.signal]), { sql: editor.value }))) {
        some.forEach((line) => results.take(line));
        if (results.ending) break;
      }
      results.ending ??= { error: "The node ended the query before its end." };
    } catch (error) {
      const place = error instanceof Refusal && error.line ? [error.line, error.column ?? 1] : null;
      if (place) point(editor, place[0], place[1]);
      if (!own.signal.aborted) results.ending = { error: (place ? `Line ${place[0]}, column ${place[1]}: ` : "") + cause(error) };
    }
    own.abort();
    clearInterval(drawing);
    if (own !== query) return;
    stop.disabled = true;
    draw(results, false);
  }

  stop.disabled = true;
  editor.value = sessionStorage.getItem("sql") ?? "";
  editor.oninput = () => sessionStorage.setItem("sql", editor.value);
  editor.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());
  const proposeChosen = () => propose(topics.value);
  topics.onchange = () => topics.value && attempt(signal, proposeChosen);
  attempt(signal, async () => {
    /** @type {import("./topics.js").Topic[]} */
    const all = await call("internal/topics", signal);
    topics.append(...all.filter(({ name }) => !isInternal(name)).map(({ name }) => h("option", {}, name)));
    if (!topic) return;
    // A reload must not overwrite what has been typed since.
    history.replaceState(null, "", "#/sql");
    await propose(topic);
  });
  const bar = h("div", { class: "bar" }, topics, h("span", { class: "rest" }), h("span", { class: "dim" }, "Ctrl+Enter"), start, stop);
  return [h("h1", {}, "SQL"), h("section", { class: "card" }, bar, editor), output];
}
