// Polls the API for the data on a page. To keep the load on the broker low, polling stops while the tab is hidden or
// updates are paused, requests never overlap, and a slow request is repeated less often.

import { ApiError, connection } from './api.js';
import { redraw } from './view.js';

const defaultIntervalMs = 2000;
const maxIntervalMs = 30_000;
// The pause after a request is at least this many times as long as the request took.
const pauseFactor = 4;
const maxCached = 30;

/** @type {Set<Live<unknown>>} */
const active = new Set();
/** The last responses by name, so that a page which was open before shows at once. @type {Map<string, unknown>} */
const cache = new Map();
let paused = false;

const shouldPoll = () => !paused && !document.hidden && !connection.loggedOut;

/** @template T */
export class Live {
  /** The last successful response. A later error does not clear it. @type {T | undefined} */
  data;
  /** Why the last request failed. @type {Error | undefined} */
  error;
  #name;
  #load;
  #signal;
  #intervalMs;
  #maxRestMs;
  #timer = 0;
  #lastRequest = 0;

  /**
   * @param {string} name The cache key.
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
    this.data = /** @type {T | undefined} */ (cache.get(name));
    active.add(this);
    signal.addEventListener('abort', () => {
      active.delete(this);
      clearTimeout(this.#timer);
    });
    void this.refresh();
  }

  /** The data to show: none after a 403 or 404, and the stale data after any other error. */
  get shown() {
    return this.error instanceof ApiError && (this.error.status === 403 || this.error.status === 404) ? undefined : this.data;
  }

  /** Loads now. The response to an earlier request is ignored, since it may predate a change. */
  async refresh() {
    clearTimeout(this.#timer);
    const request = ++this.#lastRequest;
    const started = performance.now();
    const outcome = await this.#load(this.#signal).then((data) => ({ data }), (/** @type {Error} */ error) => error);
    if (request !== this.#lastRequest || this.#signal.aborted) return;

    cache.delete(this.#name);
    if (outcome instanceof Error) {
      this.error = outcome;
    } else {
      this.error = undefined;
      this.data = outcome.data;
      cache.set(this.#name, outcome.data);
      if (cache.size > maxCached) cache.delete(cache.keys().next().value ?? '');
    }
    redraw();
    // Poll rarely after a 403: the broker logs each denial, and ACLs seldom change.
    const denied = outcome instanceof ApiError && outcome.status === 403;
    const pauseMs = denied ? maxIntervalMs : Math.min(this.#maxRestMs, (performance.now() - started) * pauseFactor);
    this.#timer = window.setTimeout(() => shouldPoll() && this.refresh(), Math.max(this.#intervalMs, pauseMs));
  }
}

/** Polls one of several things at a time, such as the version that the user has chosen. @template T */
export class LiveChoice {
  /** @type {{name: string, live: Live<T>, lifetime: AbortController} | undefined} */
  #current;
  #signal;
  #intervalMs;

  /** @param {AbortSignal} signal @param {number} intervalMs */
  constructor(signal, intervalMs) {
    this.#signal = signal;
    this.#intervalMs = intervalMs;
  }

  /** Returns the Live with this name, and stops the previous one if it had another. @param {string} name @param {(signal: AbortSignal) => Promise<T>} load */
  choose(name, load) {
    if (this.#current?.name !== name) {
      this.#current?.lifetime.abort();
      const lifetime = new AbortController();
      this.#current = { name, lifetime, live: new Live(name, AbortSignal.any([this.#signal, lifetime.signal]), load, this.#intervalMs) };
    }
    return this.#current.live;
  }
}

/** Loads everything on the screen again, as after a change. */
export async function refreshAll() {
  cache.clear();
  await Promise.all([...active].map((live) => live.refresh()));
}

export function isPaused() {
  return paused;
}

export function togglePaused() {
  paused = !paused;
  if (!paused) void refreshAll();
}

document.addEventListener('visibilitychange', () => shouldPoll() && refreshAll());
