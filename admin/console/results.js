// The rows of a query as they stand: an insert adds one, and a retraction takes one back.

import { h, table } from "./dom.js";
import { count } from "./format.js";

/** @typedef {{name: string, type: string}} Column */

/** Of rows that are only ever added, the latest are kept. */
const APPENDED_MAX = 500;
/** A result that changes must be kept whole, so beyond this its query is stopped. */
const UPDATING_MAX = 50_000;
const NUMERIC = /^(TINYINT|SMALLINT|INT|BIGINT|FLOAT|DOUBLE|DECIMAL)/;

/** Keeps every digit of a number, where the browser can. */
function parseExactly(/** @type {string} */ line) {
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const revive = (_, value, context) => (typeof value === "number" && rawJSON && context ? rawJSON(context.source) : value);
  return JSON.parse(line, revive);
}

export class Results {
  /** @type {Column[]} */
  columns = [];
  /** @type {Map<number, string>} The rows as JSON, by their place. */
  rows = new Map();
  /** @type {Map<string, number[]>} The places of each row, if rows can be retracted. */
  places = new Map();
  /** @type {number[]} An update's new row takes the place of its old one. */
  vacant = [];
  /** @type {string[]} */
  notices = [];
  isUpdating = false;
  added = 0;
  rejected = 0;
  read = 0;
  /** @type {{error?: string} | undefined} */
  ending;

  /** @param {string} line */
  take(line) {
    const [, change, row] = line.match(/^\{"(insert|retract)":(.*)\}$/s) ?? [];
    if (change === "insert") return this.insert(row);
    if (change === "retract") return this.retract(row);
    const { start, rejected, progress, end, error } = JSON.parse(line);
    if (start) [this.columns, this.isUpdating, this.notices] = [start.columns, start.updating, start.notices];
    if (progress) this.read = progress.records_in;
    if (end || error) this.ending = { error };
    if (rejected && this.rejected++ === 0) {
      const what = rejected.topic ? `Offset ${rejected.offset} of ${rejected.topic}/${rejected.partition}` : "A row";
      this.notices.push(`${what} is left out: ${rejected.cause}`);
    }
  }

  /** @param {string} row */
  insert(row) {
    const place = this.vacant.pop() ?? this.added++;
    this.rows.set(place, row);
    if (!this.isUpdating) return void this.rows.delete(place - APPENDED_MAX);
    const others = this.places.get(row);
    if (others) others.push(place);
    else this.places.set(row, [place]);
    if (this.rows.size > UPDATING_MAX) this.ending = { error: `the console holds ${count(UPDATING_MAX)} rows that may change; use \`logmill sql\`` };
  }

  /** @param {string} row */
  retract(row) {
    const place = this.places.get(row)?.pop();
    if (place === undefined) return;
    if (this.places.get(row)?.length === 0) this.places.delete(row);
    this.rows.delete(place);
    this.vacant.push(place);
  }

  summary() {
    const rows = this.isUpdating ? this.rows.size : this.added;
    const cut = rows > APPENDED_MAX && `the ${this.isUpdating ? "first" : "latest"} ${APPENDED_MAX} are shown`;
    const parts = [`${count(rows)} ${rows === 1 ? "row" : "rows"}`, cut, `${count(this.read)} records read`, this.rejected > 0 && `${count(this.rejected)} left out`];
    return parts.filter(Boolean).join(" · ");
  }

  table() {
    /** @type {Record<string, unknown>[]} */
    const rows = [...this.rows].sort(([a], [b]) => a - b).slice(0, APPENDED_MAX).map(([, row]) => parseExactly(row));
    const cell = (/** @type {unknown} */ value) =>
      value === null ? h("span", { class: "dim" }, "NULL") : (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 2000);
    return table(
      this.columns.map(({ name, type }) => [h("span", {}, name, h("small", {}, type.slice(0, 40))), (/** @type {Record<string, unknown>} */ row) => cell(row[name]), NUMERIC.test(type) ? "number" : undefined]),
      rows,
      this.ending ? "The query gave no rows." : "No rows yet.",
    );
  }
}
