// The URL fragment selects what is shown: its path picks the page, and its query holds the filters, so any view can be linked to.

import { redraw } from './view.js';

/** @typedef {Record<string, string | number | bigint | boolean | number[] | null | undefined>} Query */

let { segments, parameters } = read();

function read() {
  const [path = '', ...rest] = location.hash.replace(/^#\/?/, '').split('?');
  return { segments: path === '' ? [] : path.split('/').map(decode), parameters: new URLSearchParams(rest.join('?')) };
}

/** A segment with an invalid escape is kept as it is. The page then reports that the name does not exist. @param {string} segment */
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

/** The address of a page. It always starts with #, so no name can link to another site. @param {string[]} path @param {Query | URLSearchParams} [query] */
export function href(path, query = {}) {
  const search = String(query instanceof URLSearchParams ? query : toParameters(query));
  return `#/${path.map(encodeURIComponent).join('/')}${search && '?'}${search}`;
}

/** The segments of the current path. */
export function path() {
  return segments;
}

/** A value of the current query, or "". @param {string} name */
export function query(name) {
  return parameters.get(name) ?? '';
}

/** Changes the query without reopening the page or adding a history entry. @param {Query} changes */
export function setQuery(changes) {
  history.replaceState(history.state, '', href(segments, toParameters(changes, parameters)));
  redraw();
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}

/** Calls back whenever the user goes to another address, with the scroll position to restore. @param {(scrolled: number) => void} callback */
export function onNavigation(callback) {
  /** @type {Map<number, number>} */
  const scrolled = new Map();
  /** Returns the id of the current history entry, and assigns one if it has none. @returns {number} */
  const entryId = () => {
    if (history.state === null) history.replaceState(Math.random(), '');
    return history.state;
  };
  let currentEntry = entryId();
  // The browser would scroll before the page is drawn.
  history.scrollRestoration = 'manual';
  addEventListener('hashchange', () => {
    scrolled.set(currentEntry, scrollY);
    currentEntry = entryId();
    ({ segments, parameters } = read());
    callback(scrolled.get(currentEntry) ?? 0);
  });
}
