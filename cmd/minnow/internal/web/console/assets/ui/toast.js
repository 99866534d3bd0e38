// Short messages that say what an action did.

import { h, redraw } from '../core/view.js';
import { icon } from './icons.js';

const shownMs = 5000;
const maxShown = 3;

/** @type {{key: number, text: string, tone: 'good' | 'bad'}[]} */
let toasts = [];
let lastKey = 0;

/** @param {string} text @param {'good' | 'bad'} [tone] */
export function toast(text, tone = 'good') {
  const key = ++lastKey;
  toasts = [...toasts, { key, text, tone }].slice(-maxShown);
  redraw();
  setTimeout(() => {
    toasts = toasts.filter((shown) => shown.key !== key);
    redraw();
  }, tone === 'good' ? shownMs : 2 * shownMs);
}

export function toastsView() {
  return h('.toasts', { role: 'status' }, toasts.map(({ key, text, tone }) =>
    h('.toast', { key, class: tone }, icon(tone === 'good' ? 'check' : 'warning'), h('span', null, text))));
}

/** @param {string} text @param {string} what */
export async function copy(text, what) {
  // A page that came over plain HTTP from another machine has no navigator.clipboard.
  const copied = await (navigator.clipboard?.writeText(text) ?? Promise.reject()).then(() => true, () => copyByCommand(text));
  if (copied) toast(`Copied the ${what}.`);
  else toast(`The browser did not allow copying the ${what}.`, 'bad');
}

/** @param {string} text */
function copyByCommand(text) {
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const copied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  return copied;
}
