// The address after # says what is shown: a path picks the page, and a query holds its filters, so any view can be linked to.

import { redraw } from './view.js';

/** @typedef {Record<string, string | number | bigint | boolean | number[] | null | undefined>} Query */

let { segments, parameters } = read();

function read() {
  const [path = '', ...rest] = location.hash.replace(/^#\/?/, '').split('?');
  return { segments: path === '' ? [] : path.split('/').map(decode), parameters: new URLSearchParams(rest.join('?')) };
}

/** A mistyped escape names nothing, which the page will say. @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** Applies changes to a query; an empty value removes its name. @param {Query} changes */
export function toParameters(changes, result = new URLSearchParams()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === false || String(value) === '') result.delete(name);
    else result.set(name, String(value));
  }
  return result;
}

/** The address of a page. It always starts with #, so no name can lead off the console. @param {string[]} path @param {Query | URLSearchParams} [query] */
export function href(path, query = {}) {
  const search = String(query instanceof URLSearchParams ? query : toParameters(query));
  return `#/${path.map(encodeURIComponent).join('/')}${search && '?'}${search}`;
}

/** The segments of the present path. */
export function path() {
  return segments;
}

/** A value of the present query, or "". @param {string} name */
export function query(name) {
  return parameters.get(name) ?? '';
}

/** Changes the query in place: the page stays, and Back leaves it. @param {Query} changes */
export function setQuery(changes) {
  history.replaceState(history.state, '', href(segments, toParameters(changes, parameters)));
  redraw();
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}

/** Calls back whenever the user goes to another address, with how far down they were if they have come back to it. @param {(scrolled: number) => void} callback */
export function onNavigation(callback) {
  /** @type {Map<number, number>} */
  const scrolled = new Map();
  /** Gives the present entry of the history a name, unless it has one. @returns {number} */
  const entry = () => {
    if (history.state === null) history.replaceState(Math.random(), '');
    return history.state;
  };
  let present = entry();
  // The browser would scroll before the page is drawn.
  history.scrollRestoration = 'manual';
  addEventListener('hashchange', () => {
    scrolled.set(present, scrollY);
    present = entry();
    ({ segments, parameters } = read());
    callback(scrolled.get(present) ?? 0);
  });
}
