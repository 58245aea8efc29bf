// Calls the node that served the page.

/** What the node refused, and where in the SQL if it says. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{error: string, line?: number, column?: number}} body
   */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.line = body.line;
    this.column = body.column;
  }
}

/** For a name in a path. */
export const part = encodeURIComponent;

/**
 * A POST if there is a body, which `null` leaves empty.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {unknown} [body]
 */
export async function send(path, signal, body) {
  const json = { headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // Without the name and password that the page's own address may hold, which `fetch` refuses.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal, method: body === undefined ? "GET" : "POST", ...(body ? json : {}) });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({ error: `the node answered ${response.status}` })));
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {unknown} [body]
 */
export async function call(path, signal, body) {
  return (await send(path, signal, body)).json();
}

/** @param {unknown} error */
export function cause(error) {
  if (!(error instanceof Refusal)) return `The node does not answer (${error}).`;
  return error.message[0].toUpperCase() + error.message.slice(1);
}

/**
 * Shows what goes wrong at the top of the page, until the same task works again.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} task
 */
export async function attempt(signal, task) {
  const banner = /** @type {HTMLElement} */ (document.getElementById("problem"));
  try {
    await task();
    if (failing === task) banner.textContent = "";
  } catch (error) {
    if (!signal.aborted) [failing, banner.textContent] = [task, cause(error)];
  }
}

/** @type {unknown} */
let failing;

/**
 * Repeats a task every second, until the page is left. It rests while the page is hidden.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} task
 */
export async function poll(signal, task) {
  do {
    await attempt(signal, task);
    do await new Promise((resolve) => setTimeout(resolve, 1000));
    while (document.hidden && !signal.aborted);
  } while (!signal.aborted);
}

/** How far the node's clock is ahead of the browser's. */
export const clock = { aheadMs: 0 };
