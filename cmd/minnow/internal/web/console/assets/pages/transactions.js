// Transactional ids, with the open transactions first.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { button, checkbox } from '../ui/controls.js';
import { confirm } from '../ui/dialog.js';
import { badge, empty, notice, pageHeader, since } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';
import { findingNotices } from './doctor.js';
import { assignmentOf } from './group.js';

/** @import {Context} from '../sources.js' */
/** @import {Page, Tone} from '../ui/layout.js' */

/** Kafka's states, in the order in which they are listed. @type {[state: string, label: string, tone: Tone][]} */
const states = [
  ['Ongoing', 'Open', 'warn'], ['PrepareCommit', 'Committing', 'info'], ['PrepareAbort', 'Aborting', 'info'], ['PrepareEpochFence', 'Fencing', 'info'],
  ['CompleteAbort', 'Aborted', 'plain'], ['CompleteCommit', 'Committed', 'good'], ['Empty', 'None begun', 'plain'],
];

/** @param {Api.Transaction} transaction */
const rankOf = ({ state }) => states.findIndex(([name]) => name === state);

/** @param {Api.Transaction} transaction */
function abort({ transactionalId: id, producerId, producerEpoch, startedAt }) {
  confirm({
    title: `Abort the transaction of ${id}?`,
    text: `It began at ${format.timestamp(startedAt)}. Its records are discarded for read_committed consumers, which can then go on. Its producer is fenced and must start again.`,
    action: 'Abort the transaction',
    async submit() {
      await call('POST /transactions/{transaction}/abort', { transaction: id }, { body: { producerId, producerEpoch, startedAt } });
      return `Aborted the transaction of ${id}.`;
    },
  });
}

/** @param {Context} context @returns {Page} */
export function transactionsPage({ signal, doctor }) {
  const transactions = new Live('transactions', signal, () => call('GET /transactions', {}, { signal }));
  return {
    title: 'Transactions',
    view: () => [
      pageHeader('Transactions', { summary: 'The latest transaction of each transactional id. An open one holds back read_committed consumers.' }),
      findingNotices(doctor, (finding) => Boolean(finding.transactionalId)),
      transactions.shown?.incomplete && notice('warn', 'Some transactions may be missing here, because a partition of __transaction_state has no leader.'),
      loaded(transactions, ({ transactions: all, incomplete }) => table({
        noun: 'transaction',
        rows: all.filter(({ state }) => state === 'Ongoing' || !query('open')),
        key: ({ transactionalId }) => transactionalId,
        text: ({ transactionalId, producerId, topics }) => `${transactionalId} ${producerId} ${topics.map(({ topic }) => topic).join(' ')}`,
        order: 'state',
        tools: all.length > 0 && checkbox('Only open', query('open') !== '', (open) => setQuery({ open, page: '' })),
        columns: [
          { title: 'Transactional id', kind: 'wrap', sort: ({ transactionalId }) => transactionalId, cell: ({ transactionalId }) => h('span.name', null, transactionalId) },
          { title: 'State', sort: rankOf, cell: (row) => badge(states[rankOf(row)]?.[1] ?? row.state, states[rankOf(row)]?.[2]) },
          { title: 'Partitions', kind: 'wrap', optional: true, cell: ({ topics }) => assignmentOf(topics, format.none) },
          { title: 'Began', kind: 'number', optional: true, sort: ({ startedAt }) => format.epoch(startedAt) || null, cell: ({ startedAt }) => since(startedAt) },
          { title: 'Timeout', kind: 'number', optional: true, sort: ({ timeoutMs }) => timeoutMs, cell: ({ timeoutMs }) => format.duration(timeoutMs) },
          { title: 'Producer', kind: 'number', optional: true, sort: ({ producerId }) => producerId, cell: ({ producerId }) => format.offset(producerId) },
          { title: 'Epoch', kind: 'number', optional: true, cell: ({ producerEpoch }) => producerEpoch },
          { title: 'Abort', kind: 'actions', cell: (row) => row.state === 'Ongoing' && button('Abort', () => abort(row), { icon: 'close', kind: 'quiet', 'aria-label': `Abort ${row.transactionalId}` }) },
        ],
        empty: incomplete || transactions.error ? null : all.length > 0 ? empty('check', 'No transaction is open', 'No consumer is waiting for one to end.')
          : empty('transactions', 'No transactions yet', 'A producer with a transactional.id appears here once it has started.'),
      })),
    ],
  };
}
