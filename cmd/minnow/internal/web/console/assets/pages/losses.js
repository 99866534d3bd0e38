// Lost records, which are listed until an operator acknowledges them.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { h } from '../core/view.js';
import { button } from '../ui/controls.js';
import { confirm } from '../ui/dialog.js';
import { badge, card, muted, since } from '../ui/layout.js';
import { table } from '../ui/table.js';

/** @param {Api.DatadirLoss} loss */
function offsetsOf({ first, last }) {
  const [from, to] = [first, last].map((offset) => (offset < 0 ? 'unknown' : format.offset(offset)));
  return from === to ? from : `${from} to ${to}`;
}

/** @param {Api.DatadirLoss[]} losses */
function acknowledge(losses) {
  const ranges = format.plural(losses.length, 'lost range');
  confirm({
    title: `Acknowledge ${ranges}?`,
    text: 'Health, the doctor and the metrics stop reporting the loss. No record comes back.',
    action: 'Acknowledge',
    async submit() {
      await call('POST /losses/acknowledge', {}, { body: { ids: losses.map(({ id }) => id) } });
      return `Acknowledged ${ranges}.`;
    },
  });
}

/** @param {Api.DatadirLoss[]} losses */
export function lossesCard(losses) {
  return losses.length > 0 && card('Lost records', button('Acknowledge all', () => acknowledge(losses), { icon: 'check' }), table({
    noun: 'range', scope: 'losses-', rows: losses, key: ({ id }) => id, empty: muted('No records are lost.'),
    columns: [
      { title: 'Partition', kind: 'wrap', cell: ({ topic, partition }) => (topic ? h('span.name', null, `${topic}-${partition}`) : format.none) },
      { title: 'Offsets', cell: offsetsOf },
      { title: 'Cause', cell: ({ cause }) => badge(format.words(cause), 'bad') },
      { title: 'Detail', kind: 'wrap', optional: true, cell: ({ detail }) => detail || format.none },
      { title: 'Broker', kind: 'number', optional: true, cell: ({ broker }) => broker },
      { title: 'Age', kind: 'number', optional: true, cell: ({ time }) => muted(since(time)) },
      { title: 'Acknowledge', kind: 'actions', cell: (loss) => button('Acknowledge', () => acknowledge([loss]), { icon: 'check', kind: 'quiet', 'aria-label': `Acknowledge ${loss.id}` }) },
    ],
  }));
}
