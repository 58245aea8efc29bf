// Chooses the page by the address's fragment, and keeps the header.

import { attempt, call, clock } from "./api.js";
import { h, update } from "./dom.js";
import { groupPage, groupsPage } from "./groups.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { sqlPage } from "./sql.js";
import { topicPage, topicsPage } from "./topics.js";

/** @typedef {(signal: AbortSignal, name: string) => Node[]} Page */

/** @type {Map<string, [Page, Page]>} For each section, its list and the page of one item. */
const PAGES = new Map([
  ["topics", [topicsPage, topicPage]],
  ["groups", [groupsPage, groupPage]],
  ["jobs", [jobsPage, jobPage]],
  ["sql", [sqlPage, sqlPage]],
]);

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const [, section = "", encoded = ""] = location.hash.split("/");
  // Unlike `decodeURIComponent`, it takes an address that has been cut short.
  const name = new URLSearchParams(`name=${encoded}`).get("name") ?? "";
  const page = PAGES.get(section)?.[name ? 1 : 0] ?? overviewPage;
  for (const each of document.querySelectorAll("nav a")) {
    each.ariaCurrent = each.getAttribute("href") === `#/${PAGES.has(section) ? section : ""}` ? "page" : null;
  }
  document.title = [name, "Logmill"].filter(Boolean).join(" · ");
  find("#problem").textContent = "";
  find("main").replaceChildren(...page(visit.signal, name));
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  const other = theme === "dark" ? "light" : "dark";
  find("#theme").textContent = other === "dark" ? "Dark" : "Light";
  find("#theme").onclick = () => {
    localStorage.setItem("theme", other);
    setTheme(other);
  };
}

async function greet() {
  /** @type {{version: string, node: number, user: string | null, warnings: string[], now_ms: number}} */
  const session = await call("internal/session", new AbortController().signal);
  clock.aheadMs = session.now_ms - Date.now();
  update(find("#session"), [session.user, `node ${session.node}`, `v${session.version}`].filter(Boolean).join(" · "));
  update(find("#warnings"), ...session.warnings.map((warning) => h("p", {}, warning)));
}

setTheme(localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
addEventListener("hashchange", show);
show();
attempt(visit.signal, greet);
