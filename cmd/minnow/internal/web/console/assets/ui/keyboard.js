// Global keyboard shortcuts. A page adds its own by setting aria-keyshortcuts on a control.

import { go, href } from '../core/router.js';
import { h } from '../core/view.js';
import { dialogHeader, dialogIsOpen, openDialog } from './dialog.js';

/** @typedef {{title: string, path: string[], letter: string}} Destination */

const sequenceMs = 1500;

export const paletteKeys = /Mac|iPhone|iPad/.test(navigator.userAgent) ? '⌘ K' : 'Ctrl K';

/** @param {Destination[]} destinations @param {() => void} openPalette */
export function listenForKeys(destinations, openPalette) {
  let goPressedAt = -Infinity;
  addEventListener('keydown', (event) => {
    if (event.defaultPrevented || event.isComposing || dialogIsOpen()) return;
    const target = /** @type {HTMLElement} */ (event.target);
    const { key } = event;
    // AltGr, which some layouts need for [ and ], counts as Ctrl and Alt.
    const modified = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState('AltGraph');
    const destination = event.timeStamp - goPressedAt < sequenceMs && destinations.find(({ letter }) => letter === key);
    goPressedAt = -Infinity;

    if (key === 'k' && (event.ctrlKey || event.metaKey)) openPalette();
    else if (modified) return;
    else if (target.matches('input[type=search]') && key === 'ArrowDown') stepRow(1);
    else if (target.matches('input:not([type=checkbox]), select, textarea')) {
      if (key === 'Escape' && !target.matches('[type=search]:not(:placeholder-shown)')) document.querySelector('main')?.focus({ preventScroll: true });
      return;
    } else if (destination) go(href(destination.path));
    else if (key === 'g') goPressedAt = event.timeStamp;
    else if (key === 'j' || (key === 'ArrowDown' && target.closest('[data-row]'))) stepRow(1);
    else if (key === 'k' || (key === 'ArrowUp' && target.closest('[data-row]'))) stepRow(-1);
    else if (!press(key)) return;
    event.preventDefault();
  });
}

/** Focuses or clicks the control that has this shortcut, and reports whether there is one. @param {string} key */
function press(key) {
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (control instanceof HTMLInputElement) {
    control.focus();
    control.select();
  } else if (control instanceof HTMLElement) control.click();
  return control !== null;
}

/** Moves the focus to the first link or button of a neighbouring row. @param {1 | -1} step */
function stepRow(step) {
  const rows = [...document.querySelectorAll('main [data-row]')];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const row = current < 0 ? rows[0] : rows[current + step];
  const target = [...(row?.querySelectorAll('a, button') ?? [])].find((control) => control.checkVisibility()) ?? row;
  if (target instanceof HTMLElement) target.focus();
}

/** @param {Destination[]} destinations */
export function showShortcuts(destinations) {
  /** @param {string} title @param {string[][]} rows Each has a description, followed by its keys. */
  const list = (title, rows) => h('div', null, h('h3', null, title),
    h('dl', null, rows.map(([meaning, ...keys]) => [h('dt', null, meaning), h('dd', null, keys.map((key) => h('kbd', null, key)))])));
  openDialog('Keyboard shortcuts', 'wide', () => [
    dialogHeader('Keyboard shortcuts'),
    h('.dialog-body', null, h('.shortcuts', null,
      list('Go to', [['Any topic, group or page', paletteKeys], ...destinations.map(({ title, letter }) => [title, 'g', letter])]),
      list('On a page', [
        ['Filter or search', '/'], ['Next row, previous row', 'j', 'k'], ['Open the row', 'Enter'], ['Previous page, next page', '[', ']'],
        ['New topic, record, schema, ACL or user', 'n'], ['Live tail', 'l'], ['Load records again', 'r'], ['Submit a form', paletteKeys.replace('K', 'Enter')],
        ['Leave a field or a dialog', 'Esc'], ['This list', '?'],
      ]))),
  ]);
}
