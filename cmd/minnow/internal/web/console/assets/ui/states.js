// The loading and error states of a page.

import { ApiError } from '../core/api.js';
import { h } from '../core/view.js';
import { button } from './controls.js';
import { empty, notice, sentence } from './layout.js';

/** @import {Live} from '../core/live.js' */
/** @import {Content} from '../core/view.js' */

export function loading() {
  return h('.loading', { role: 'progressbar', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
}

/** @param {Error | undefined} error */
export function statusOf(error) {
  return error instanceof ApiError ? error.status : undefined;
}

/** @param {Error} error @param {() => unknown} retry */
export function failure(error, retry) {
  if (statusOf(error) === 403) return empty('lock', 'You may not see this', [sentence(error.message), ' The console has the same rights as your Kafka clients.']);
  return empty('warning', 'This could not be loaded', sentence(error.message), button('Try again', retry, { icon: 'refresh' }));
}

/**
 * Shows polled data, or its loading or error state. Stale data stays visible, with a warning, except after a 403 or 404.
 * @template T
 * @param {Live<T>} live
 * @param {(data: T) => Content} show
 * @param {(reason: string) => Content} [missing] What to show for status 404.
 */
export function loaded(live, show, missing) {
  const { shown: data, error } = live;
  const status = statusOf(error);
  if (error && status === 404 && missing) return missing(sentence(error.message));
  if (error && data === undefined) return failure(error, () => live.refresh());
  if (data === undefined) return loading();
  // Status 0 needs no warning here, because the shell already reports an unreachable broker.
  return [error && status !== 0 && notice('warn', 'This may be out of date. ', sentence(error.message)), show(data)];
}
