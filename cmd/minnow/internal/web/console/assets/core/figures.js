// Counts that may be upper bounds or unknown. Neither is ever shown as if it were exact.

import * as format from './format.js';

/** @import {Int64} from './json.js' */
/** A count, which is null if it is unknown, and whether it is only an upper bound. @typedef {[value: Int64 | null, atMost?: boolean]} Figure */

/** "120", "at most 120" or "unknown". @param {Int64 | null} value @param {boolean} [atMost] @param {(value: Int64) => string} [show] */
export function figure(value, atMost = false, show = format.count) {
  if (value === null) return 'unknown';
  return atMost ? `at most ${show(value)}` : show(value);
}

/** "2 records" or "at most 2 records". @param {Int64} value @param {boolean} atMost */
export const recordCount = (value, atMost) => figure(value, atMost, (count) => format.plural(count, 'record'));

/** The sum of some figures. If one is unknown, the exact ones still give a lower bound. @param {Figure[]} figures @param {(value: Int64) => string} show */
export function total(figures, show) {
  if (figures.every(([value]) => value !== null)) return figure(format.sum(figures.map(([value]) => value)), figures.some(([, atMost]) => atMost), show);
  const certain = format.sum(figures.filter(([, atMost]) => !atMost).map(([value]) => value));
  return certain > 0 ? `at least ${show(certain)}` : 'unknown';
}
