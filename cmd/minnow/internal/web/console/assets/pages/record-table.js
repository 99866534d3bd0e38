// The table of records. One row can be expanded to show the whole record.

import * as format from '../core/format.js';
import { stringify } from '../core/json.js';
import { href, query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { button } from '../ui/controls.js';
import { icon } from '../ui/icons.js';
import { facts, muted } from '../ui/layout.js';
import { inline, preview } from '../ui/payload.js';
import { isRowClick } from '../ui/table.js';
import { copy } from '../ui/toast.js';
import { produce } from './produce.js';

/** @import {Row} from './record-feed.js' */

const maxHeadersShown = 500;

/** The viewers of a header's name and value, where a line in the list cannot show them exactly. @param {Row['headers'][number]} header @param {string} fileName @param {string} search */
function headerViewers({ key, value }, fileName, search) {
  const name = key?.text?.slice(0, 60) ?? '(binary name)';
  return [key && !key.isShort && key.view('Header name', fileName, search), value && !value.isShort && value.view(`Header ${name}`, fileName, search)];
}

/** @param {Api.TopicDetail} topic @param {Row} row @param {string} search */
function detail(topic, { id, record, key, value, headers }, search) {
  const { partition, offset, timestamp } = record;
  const fileName = `${topic.name}-${partition}-${offset}`;
  const link = new URL(href(['topics', topic.name], { partition, start: 'offset', at: offset, open: id, id: topic.id, uncommitted: query('uncommitted') }), location.href).href;
  return h('.record', null,
    h('div', null,
      value?.view('Value', fileName, search) ?? h('p.muted', null, 'The value is null. In a compacted topic, that deletes the key.'),
      key?.view('Key', fileName, search),
      headers.slice(0, maxHeadersShown).map((header) => headerViewers(header, fileName, search))),
    h('div', null,
      facts([
        ['Partition', partition], ['Offset', format.offset(offset)],
        ['Time', [format.timestamp(timestamp), ' ', muted(timestamp <= Date.now() + 5000 ? format.ago(timestamp) : format.wrongUnitHint(timestamp))]], ['Unix ms', timestamp],
        key === null && ['Key', preview(null)],
      ]),
      headers.length > 0 && h('div', null, h('h2', null, 'Headers'),
        h('dl.facts.headers', null, headers.slice(0, maxHeadersShown).map((header) => [h('dt', null, inline(header.key, search)), h('dd', null, inline(header.value, search))])),
        headers.length > maxHeadersShown && muted(`Copy the record as JSON to get all ${format.count(headers.length)}.`)),
      h('.actions', null,
        button('Copy link', () => copy(link, 'link'), { icon: 'link' }),
        button('Copy as JSON', () => copy(stringify(record), 'record'), { icon: 'copy' }),
        !topic.internal && button('Produce again', () => produce(topic, record), { icon: 'send' }))));
}

/** @param {Api.TopicDetail} topic @param {Row[]} rows */
export function recordTable(topic, rows) {
  const search = query('q').trim() || query('q');
  const partitioned = topic.partitionCount > 1;
  const keyed = rows.some(({ key }) => key !== null);
  const today = format.day(Date.now());
  const headings = [h('th', null, 'Offset'), partitioned && h('th.number.optional', null, 'Partition'), h('th.optional', null, 'Time'), keyed && h('th', null, 'Key'), h('th', null, 'Value')];

  return h('.table-scroll', { tabindex: -1 }, h('table', { 'aria-label': 'Records' },
    h('thead', null, h('tr', null, headings)),
    h('tbody', null, rows.flatMap((row) => {
      const { id, record } = row;
      const open = id === query('open') && [topic.id, ''].includes(query('id'));
      const toggle = () => setQuery({ open: open ? '' : id, id: '' });
      return [
        h('tr.leads', { key: id, 'data-row': true, class: [open && 'open', row.fresh && 'fresh'], onclick: (event) => isRowClick(event) && toggle() },
          h('td', null, h('button.opener', { type: 'button', 'aria-expanded': open, 'aria-label': `Offset ${record.offset} of partition ${record.partition}`, onclick: toggle },
            icon('right'), format.offset(record.offset))),
          partitioned && h('td.number.optional', null, record.partition),
          h('td.optional.muted', null, format.timestamp(record.timestamp).replace(`${today} `, '')),
          keyed && h('td', null, h('span.clip', null, preview(row.key, search))),
          h('td.main', null, preview(row.value, search))),
        open && h('tr', { key: `${id} detail` }, h('td.detail', { colspan: headings.filter(Boolean).length }, detail(topic, row, search))),
      ];
    }))));
}
