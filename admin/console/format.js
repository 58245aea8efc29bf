// Numbers and times for people. What is not known is a dash.

/** @typedef {number | null | undefined} Known */

const whole = new Intl.NumberFormat("en-US");
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

/** @param {(value: number) => string} spell */
function orDash(spell) {
  return (/** @type {Known} */ value) => (value === null || value === undefined ? "–" : spell(value));
}

export const count = orDash((value) => whole.format(value));

export const rate = orDash((value) => `${short.format(value)}/s`);

export const bytes = orDash((value) => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

export const duration = orDash((ms) => {
  /** @type {[string, number][]} */
  const units = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
  const unit = units.find(([, size]) => Math.abs(ms) >= size);
  return unit ? `${(ms / unit[1]).toFixed(1)} ${unit[0]}` : `${Math.round(ms)} ms`;
});

/** In UTC. A record's timestamp may be beyond any date. */
export const time = orDash((ms) => new Date(ms).toJSON()?.replace("T", " ").replace("Z", "") ?? String(ms));
