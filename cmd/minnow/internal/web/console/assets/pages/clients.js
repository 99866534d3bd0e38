// Who is connected. A client opens several connections, so those with the same id, host and user share a row.

import * as format from '../core/format.js';
import { query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { silentBrokers, watchReport } from '../sources.js';
import { checkbox, segmented } from '../ui/controls.js';
import { badge, empty, few, groupLink, muted, pageHeader, since, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';

/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */
/** @typedef {Api.ReportConnection & {broker: number}} Connection */

/** @param {string} address */
const hostOf = (address) => address.replace(/:\d+$/, '');

/** @param {Connection[]} connections @param {boolean} merged */
function toRows(connections, merged) {
  /** @type {Map<string, Connection[]>} */
  const sets = new Map();
  for (const connection of connections) {
    const key = JSON.stringify(merged ? [connection.clientId, hostOf(connection.address), connection.principal] : [connection.broker, String(connection.id)]);
    sets.set(key, [...(sets.get(key) ?? []), connection]);
  }
  return [...sets].map(([key, set]) => {
    const latest = set.reduce((a, b) => ((format.epoch(b.lastRequestAt) || 0) > (format.epoch(a.lastRequestAt) || 0) ? b : a));
    const all = (/** @type {(connection: Connection) => string[]} */ pick) => [...new Set(set.flatMap(pick))].sort();
    return {
      ...latest, key,
      connections: set.length,
      address: merged ? hostOf(latest.address) : latest.address,
      library: all(({ software, softwareVersion }) => (software ? [`${software} ${softwareVersion ?? ''}`] : [])).join(', '),
      produces: all(({ produces }) => produces),
      consumes: all(({ consumes }) => consumes),
      groups: all(({ group }) => (group ? [group] : [])),
      bytesIn: format.sum(set.map(({ bytesIn }) => bytesIn)),
      bytesOut: format.sum(set.map(({ bytesOut }) => bytesOut)),
    };
  });
}

/** @param {Context} context @returns {Page} */
export function clientsPage({ signal }) {
  const reports = watchReport('clients', signal);
  return {
    title: 'Clients',
    view: () => [
      pageHeader('Clients', { summary: 'Who is connected, and what each one writes and reads.' }),
      loaded(reports, ({ answers, failures }) => {
        const merged = query('by') !== 'connection';
        const connections = answers.flatMap(({ broker, report }) => report.connections.map((connection) => ({ ...connection, broker })));
        const omitted = format.sum(answers.map(({ report }) => report.omitted));
        return [silentBrokers(failures), table({
          noun: merged ? 'client' : 'connection',
          rows: toRows(connections.filter(({ internal }) => !internal || query('internal')), merged),
          key: (row) => row.key,
          order: 'client',
          text: (row) => [row.clientId, row.library, row.address, row.principal, row.listener, ...row.produces, ...row.consumes, ...row.groups].join(' '),
          tools: connections.length > 0 && [
            segmented('One row for each', merged ? '' : 'connection', [['', 'Clients'], ['connection', 'Connections']], (by) => setQuery({ by, page: '' })),
            connections.some(({ internal }) => internal) && checkbox('Brokers too', query('internal') !== '', (internal) => setQuery({ internal })),
            omitted > 0 && muted(`${format.plural(omitted, 'older connection')} not listed`),
          ],
          columns: [
            { title: 'Client', sort: (row) => row.clientId, cell: (row) => h('.two-lines', null,
              h('span.clip.name', { title: row.clientId }, row.clientId || muted('no client id')),
              row.library && h('span.clip.hint', null, row.library)) },
            { title: 'From', optional: true, sort: (row) => row.address, cell: (row) => h('.two-lines', null,
              h('span', null, row.address), h('span.clip.hint', { title: row.principal }, row.principal || 'not logged in')) },
            { title: 'Activity', kind: 'wrap', cell: (row) => h('.two-lines', null,
              row.produces.length > 0 && h('span', null, muted('writes '), few(row.produces, topicLink, 2)),
              row.consumes.length > 0 && h('span', null, muted('reads '), few(row.consumes, topicLink, 2)),
              row.groups.length > 0 && h('span', null, muted('in group '), few(row.groups, groupLink, 2)),
              row.produces.length + row.consumes.length + row.groups.length === 0 && (row.internal ? h('span', null, badge('Broker')) : muted(format.none))) },
            merged ? { title: 'Connections', kind: 'number', optional: true, sort: (row) => row.connections, cell: (row) => row.connections }
              : { title: 'To', optional: true, sort: (row) => row.broker, cell: (row) => h('.two-lines', null, `Broker ${row.broker}`, h('span.hint', null, row.listener)) },
            { title: 'Written', kind: 'number', optional: true, sort: (row) => row.bytesIn, cell: (row) => format.bytes(row.bytesIn) },
            { title: 'Read', kind: 'number', optional: true, sort: (row) => row.bytesOut, cell: (row) => format.bytes(row.bytesOut) },
            { title: 'Last request', optional: true, sort: (row) => format.epoch(row.lastRequestAt) || 0, cell: (row) => h('.two-lines', null,
              row.lastApi ?? muted('none yet'), h('span.hint', null, since(row.lastRequestAt ?? row.connectedAt))) },
          ],
          empty: empty('clients', failures.length > 0 ? 'No client is connected to the brokers that answer' : 'No client is connected', 'Producers and consumers appear here as soon as they connect, with their library, address and topics.'),
        })];
      }),
    ],
  };
}
