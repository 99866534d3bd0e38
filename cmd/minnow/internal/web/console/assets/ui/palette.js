// The command palette, which finds any page, topic, group, subject or action by a few letters of its name.

import { afterRedraw, h } from '../core/view.js';
import { closeDialog, openDialog } from './dialog.js';
import { icon } from './icons.js';
import { muted } from './layout.js';
import { matcher } from './table.js';

/** @typedef {{title: string, kind: string, icon: import('./icons.js').IconName, run: () => unknown}} Entry */

const maxShown = 12;

/** The best matches: exact names, then prefixes, then the rest. Within each class, shorter names come first. @param {Entry[]} entries @param {string} typed */
function rank(entries, typed) {
  const matches = matcher(typed);
  const start = typed.trim().toLowerCase();
  const score = (/** @type {Entry} */ { title }) => (title.toLowerCase() === start ? 0 : title.toLowerCase().startsWith(start) ? 1 : 2);
  return entries.filter(({ title }) => matches(title)).sort((a, b) => score(a) - score(b) || (start ? a.title.length - b.title.length : 0)).slice(0, maxShown);
}

/** Opens the palette, and returns a signal that is aborted when it closes. @param {() => Entry[]} entries May grow while it is open. */
export function openPalette(entries) {
  let typed = '';
  let selected = 0;

  /** @param {Entry | undefined} entry */
  function choose(entry) {
    if (!entry) return;
    closeDialog();
    afterRedraw(entry.run);
  }

  return openDialog('Go to', 'palette', () => {
    const found = rank(entries(), typed);
    /** @param {KeyboardEvent} event */
    function onkeydown(event) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || (!step && event.key !== 'Enter')) return;
      event.preventDefault();
      if (!step) return choose(found[selected]);
      selected = (selected + step + found.length) % found.length || 0;
      afterRedraw(() => document.getElementById(`entry-${selected}`)?.scrollIntoView({ block: 'nearest' }));
    }
    return [
      h('.palette-input', null, icon('search'), h('input', {
        role: 'combobox', 'aria-label': 'Go to', 'aria-expanded': found.length > 0, 'aria-controls': 'entries',
        'aria-activedescendant': found[selected] && `entry-${selected}`,
        placeholder: 'Topic, group, subject, page or action', autocomplete: 'off', spellcheck: 'false', value: typed, onkeydown,
        oninput: (event) => {
          typed = event.target.value;
          selected = 0;
        },
      })),
      found.length === 0 ? h('p', { role: 'status' }, `Nothing is named “${typed}”.`)
        : h('ul', { id: 'entries', role: 'listbox', 'aria-label': 'Matches', tabindex: -1 }, found.map((entry, index) =>
          h('li', { id: `entry-${index}`, role: 'option', 'aria-selected': index === selected, onclick: () => choose(entry), onpointermove: () => { selected = index; } },
            icon(entry.icon), h('span', null, entry.title), muted(entry.kind)))),
    ];
  });
}
