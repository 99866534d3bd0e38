// A table that filters, sorts and pages. Its state is in the address, so a link shows what its sender saw.

import * as format from '../core/format.js';
import { go, query, setQuery } from '../core/router.js';
import { afterRedraw, h } from '../core/view.js';
import { button, iconButton, searchBox } from './controls.js';
import { icon } from './icons.js';
import { empty } from './layout.js';

/** @import {Content} from '../core/view.js' */
/** @typedef {string | number | bigint | null | undefined} Sortable */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {(row: Row) => Sortable} [sort]
 * @property {'number' | 'main' | 'actions' | 'wrap'} [kind] The main column takes the spare width, and is cut if there is none.
 * @property {boolean} [optional] Left out of a narrow table.
 */

/**
 * @template Row
 * @typedef {object} Table
 * @property {string} noun What a row is, in the singular.
 * @property {Row[]} rows
 * @property {(Column<Row> | false)[]} columns
 * @property {(row: Row) => string | number} key
 * @property {Content} empty Shown in place of a table without rows.
 * @property {string} [order] The column to sort by at first, as in the address: "name", or "-lag" for descending.
 * @property {(row: Row) => string} [text] The text that the filter searches. Without it there is no filter.
 * @property {(row: Row) => string} [address] Where a click on the row leads.
 * @property {Content} [tools] Further controls beside the filter.
 * @property {string} [scope] A prefix for its query parameters, if the page has another table.
 * @property {number} [pageSize]
 */

const collator = new Intl.Collator('en', { numeric: true });

/** @param {Sortable} a @param {Sortable} b */
function compare(a, b) {
  if (typeof a === 'string' && typeof b === 'string') return collator.compare(a, b);
  return (a ?? -1) < (b ?? -1) ? -1 : (a ?? -1) > (b ?? -1) ? 1 : 0;
}

/** Returns a predicate for texts that contain every word of filter, in any case. @param {string} filter */
export function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {string} */ text) => words.every((word) => text.toLowerCase().includes(word));
}

/** @param {{title: string}} column */
const idOf = (column) => column.title.toLowerCase().replace(/\W+/g, '-');

/** Whether a click was meant for the row, and not for a control in it or to select its text. @param {MouseEvent} event */
export function isRowClick(event) {
  return !(/** @type {Element} */ (event.target).closest('a, button, input')) && String(getSelection()) === '';
}

/** @template Row @param {Table<Row>} table */
export function table({ noun, rows, key, text, address, tools, scope = '', pageSize = 50, ...rest }) {
  const columns = rest.columns.filter((column) => column !== false);
  const names = { filter: `${scope}q`, order: `${scope}sort`, page: `${scope}page` };
  const filter = text ? query(names.filter) : '';
  const order = query(names.order) || (rest.order ?? '');
  const descending = order.startsWith('-');
  const sorted = columns.find((column) => idOf(column) === order.replace(/^-/, ''));

  const matches = matcher(filter);
  const found = rows.filter((row) => !text || matches(text(row)));
  const by = sorted?.sort;
  if (by) found.sort((a, b) => compare(by(a), by(b)) * (descending ? -1 : 1));
  const pages = Math.max(1, Math.ceil(found.length / pageSize));
  const page = Math.min(pages, Math.max(1, parseInt(query(names.page), 10) || 1));
  const first = (page - 1) * pageSize;
  const shown = found.slice(first, first + pageSize);

  /** @param {Column<Row>} column */
  function heading(column) {
    // A column of numbers sorts in descending order first.
    const next = (column === sorted ? !descending : column.kind === 'number') ? `-${idOf(column)}` : idOf(column);
    const direction = column === sorted && (descending ? 'descending' : 'ascending');
    return h('th', { scope: 'col', class: [column.kind, column.optional && 'optional'], 'aria-sort': direction || null },
      column.sort
        ? h('button', { type: 'button', onclick: () => setQuery({ [names.order]: next === rest.order ? '' : next, [names.page]: '' }) },
          column.title, direction && icon(descending ? 'down' : 'up'))
        : h('span', { class: column.kind === 'actions' && 'unseen' }, column.title));
  }

  /** @param {number} to @param {string} shortcut @param {'left' | 'right'} picture @param {string} label */
  const pageButton = (to, shortcut, picture, label) => iconButton(picture, label, () => {
    if (to < 1 || to > pages) return;
    setQuery({ [names.page]: to > 1 && to });
    afterRedraw(() => document.getElementById(`table-${scope}${idOf({ title: noun })}`)?.scrollIntoView({ block: 'nearest' }));
  }, { 'aria-disabled': to < 1 || to > pages, 'aria-keyshortcuts': scope ? null : shortcut });

  const body = rows.length === 0 ? rest.empty
    : found.length === 0 ? empty('search', `No ${noun} matches`, `None of the ${format.plural(rows.length, noun)} contains “${filter}”.`,
      button('Clear the filter', () => setQuery({ [names.filter]: '' })))
    : h('.table-scroll', { tabindex: -1 }, h('table', { 'aria-label': `${noun.charAt(0).toUpperCase()}${noun.slice(1)}s` },
      h('thead', { id: `table-${scope}${idOf({ title: noun })}` }, h('tr', null, columns.map(heading))),
      h('tbody', null, shown.map((row) =>
        h('tr', { key: key(row), 'data-row': true, tabindex: -1, class: address && 'leads', onclick: address && ((event) => isRowClick(event) && go(address(row))) },
          columns.map((column) => h('td', { class: [column.kind, column.optional && 'optional'] }, column.cell(row))))))));

  return h('.table', null,
    ((text && rows.length > 0) || tools) && h('.toolbar', null,
      text && searchBox(`Filter ${noun}s`, filter, (value) => setQuery({ [names.filter]: value, [names.page]: '' })),
      tools,
      h('span.tally', { role: 'status' }, filter && `${format.count(found.length)} of `, format.plural(rows.length, noun))),
    body,
    pages > 1 && h('.pager', null,
      h('span', null, `${format.count(first + 1)}–${format.count(first + shown.length)} of ${format.count(found.length)}`),
      pageButton(page - 1, '[', 'left', 'Previous page'), pageButton(page + 1, ']', 'right', 'Next page')));
}
