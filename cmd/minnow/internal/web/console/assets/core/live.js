// Data that keeps itself fresh. Nothing is asked while the tab is hidden or updates are paused, a request never overlaps
// the one before it, and a slow answer is asked for less often, so an open console is a light load on the broker.

import { ApiError, connection } from './api.js';
import { redraw } from './view.js';

const defaultIntervalMs = 2000;
const maxIntervalMs = 30_000;
const restPerBusyTime = 4;
const maxRemembered = 30;

/** @type {Set<Live<unknown>>} */
const active = new Set();
/** The last answers by name, so that a page which was open before shows at once. @type {Map<string, unknown>} */
const remembered = new Map();
let paused = false;

const isWanted = () => !paused && !document.hidden && !connection.loggedOut;

/** @template T */
export class Live {
  /** The last answer, which a later error leaves in place. @type {T | undefined} */
  data;
  /** Why the last request failed. @type {Error | undefined} */
  error;
  #name;
  #load;
  #signal;
  #intervalMs;
  #maxRestMs;
  #timer = 0;
  #latest = 0;

  /**
   * @param {string} name The same for every Live that loads the same thing.
   * @param {AbortSignal} signal Ends the updates.
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {number} [intervalMs]
   * @param {number} [maxRestMs] The longest pause after a slow answer. Health is slowest during an outage, when it must be freshest.
   */
  constructor(name, signal, load, intervalMs = defaultIntervalMs, maxRestMs = maxIntervalMs) {
    this.#name = name;
    this.#load = load;
    this.#signal = signal;
    this.#intervalMs = intervalMs;
    this.#maxRestMs = maxRestMs;
    this.data = /** @type {T | undefined} */ (remembered.get(name));
    active.add(this);
    signal.addEventListener('abort', () => {
      active.delete(this);
      clearTimeout(this.#timer);
    });
    void this.refresh();
  }

  /** The data, unless it has since been deleted or forbidden. Through any other failure it is better than nothing. */
  get shown() {
    return this.error instanceof ApiError && (this.error.status === 403 || this.error.status === 404) ? undefined : this.data;
  }

  /** Loads now. An answer that is still on its way is dropped, as it may be from before a change. */
  async refresh() {
    clearTimeout(this.#timer);
    const turn = ++this.#latest;
    const started = performance.now();
    const outcome = await this.#load(this.#signal).then((data) => ({ data }), (/** @type {Error} */ error) => error);
    if (turn !== this.#latest || this.#signal.aborted) return;

    remembered.delete(this.#name);
    if (outcome instanceof Error) {
      this.error = outcome;
    } else {
      this.error = undefined;
      this.data = outcome.data;
      remembered.set(this.#name, outcome.data);
      if (remembered.size > maxRemembered) remembered.delete(remembered.keys().next().value ?? '');
    }
    redraw();
    // The broker logs each denial, and rights seldom change.
    const denied = outcome instanceof ApiError && outcome.status === 403;
    const rest = denied ? maxIntervalMs : Math.min(this.#maxRestMs, (performance.now() - started) * restPerBusyTime);
    this.#timer = window.setTimeout(() => isWanted() && this.refresh(), Math.max(this.#intervalMs, rest));
  }
}

/** Loads everything on the screen again, as after a change. */
export async function refreshAll() {
  remembered.clear();
  await Promise.all([...active].map((live) => live.refresh()));
}

export function isPaused() {
  return paused;
}

export function togglePaused() {
  paused = !paused;
  if (!paused) void refreshAll();
}

document.addEventListener('visibilitychange', () => isWanted() && refreshAll());
