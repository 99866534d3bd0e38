// The dialog that moves a group's offsets. It shows what would change, and then applies exactly that.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { h, redraw } from '../core/view.js';
import { field, input, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { muted, notice, sentence } from '../ui/layout.js';
import { loading } from '../ui/states.js';

/** @import {Choice} from '../ui/controls.js' */

const typingPauseMs = 250;
const maxRowsShown = 100;

/** @param {{to: string, topic: string, partition: string, offset: string, time: string, shift: string}} form @returns {Api.Reset | undefined} */
function requestOf(form) {
  const scope = { topics: form.topic ? [form.topic] : [], partitions: form.topic && form.partition ? [Number(form.partition)] : [], dryRun: true };
  switch (form.to) {
    case 'offset':
      return form.offset ? { ...scope, to: String(format.parseOffset(form.offset)) } : undefined;
    case 'time':
      return form.time ? { ...scope, to: `@${format.parseTime(form.time)}` } : undefined;
    case 'shift':
      return /[^\s0+-]/.test(form.shift) ? { ...scope, shift: format.parseInteger(form.shift, 'A shift') } : undefined;
    default:
      return { ...scope, to: form.to };
  }
}

/** @param {Api.OffsetChange[]} changes */
function preview(changes) {
  const moves = changes.map(({ from, to }) => BigInt(to) - BigInt(from ?? to));
  const [again, skipped] = [format.sum(moves.map((move) => -move)), format.sum(moves)];
  const effects = [again > 0 && `read ${format.plural(again, 'record')} again`, skipped > 0 && `skip ${format.plural(skipped, 'record')}`].filter(Boolean);
  return [
    h('p', { role: 'status' }, h('b', null, effects.length > 0 ? `The group will ${effects.join(' and ')}.` : 'No committed offset moves.')),
    h('.boxed', null, h('.table', null, h('.table-scroll', null, h('table', { 'aria-label': 'Changes' },
      h('thead', null, h('tr', null, h('th', null, 'Topic'), ['Partition', 'Now', 'After'].map((title) => h('th.number', null, title)))),
      h('tbody', null, changes.slice(0, maxRowsShown).map(({ topic, partition, from, to }) => h('tr', null,
        h('td.main', null, topic), h('td.number', null, partition), h('td.number.muted', null, format.offset(from)), h('td.number', null, format.offset(to))))))))),
    changes.length > maxRowsShown && muted(`and ${format.plural(changes.length - maxRowsShown, 'more partition')}`),
  ];
}

/** @param {() => Api.GroupDetail} latest The group as it is now. */
export function resetOffsets(latest) {
  const { name, topics, offsets } = latest();
  const form = { to: 'earliest', topic: topics.length === 1 ? topics[0] ?? '' : '', partition: '', offset: '', time: '', shift: '' };
  /** The dry run of one state of the form. @type {{form: string, pending: boolean, changes?: Api.OffsetChange[], problem?: string}} */
  let plan = { form: '', pending: true };
  let timer = 0;

  /** @param {typeof plan} mine */
  async function dryRun(mine) {
    try {
      const body = requestOf(form);
      mine.changes = body && (await call('POST /groups/{group}/reset', { group: name }, { body, signal })).offsets;
    } catch (error) {
      mine.problem = sentence(/** @type {Error} */ (error).message);
    }
    mine.pending = false;
    redraw();
  }

  function body() {
    const partitions = offsets.filter(({ topic }) => topic === form.topic).map(({ partition }) => String(partition));
    if (!partitions.includes(form.partition)) form.partition = '';
    if (plan.form !== JSON.stringify(form)) {
      clearTimeout(timer);
      const delayMs = plan.form === '' ? 0 : typingPauseMs;
      plan = { form: JSON.stringify(form), pending: true };
      timer = window.setTimeout(dryRun, delayMs, plan);
    }
    const { memberCount } = latest();
    return [
      memberCount > 0 && notice('warn', `Offsets can be reset only while a group is empty, and this one has ${format.plural(memberCount, 'member')}. Stop its consumers first.`),
      h('.fields', null,
        field('Move to', select(form, 'to', [['earliest', 'The start'], ['latest', 'The end'], ['time', 'A time'], ['offset', 'An offset'], ['shift', 'Back or ahead by']])),
        field('Topic', select(form, 'topic', [['', 'All topics'], ...topics])),
        field('Partition', select(form, 'partition', /** @type {Choice[]} */ ([['', 'All partitions'], ...partitions]), { disabled: form.topic === '' }))),
      form.to === 'offset' && field('Offset', input(form, 'offset', { inputmode: 'numeric' }), 'An offset outside a partition stands for its nearer end.'),
      form.to === 'time' && field('Time', input(form, 'time'), format.timeHint),
      form.to === 'shift' && field('Records', input(form, 'shift'), 'In each partition: -10 reads ten records again, and 1 skips one.'),
      plan.pending ? loading() : plan.problem ? notice('bad', plan.problem) : plan.changes && preview(plan.changes),
    ];
  }

  const signal = openForm({
    title: `Reset the offsets of ${name}`,
    action: 'Reset',
    wide: true,
    body,
    ready: () => plan.changes !== undefined && plan.form === JSON.stringify(form) && latest().memberCount === 0,
    async submit() {
      const { offsets: changes } = await call('POST /groups/{group}/reset', { group: name }, { body: { offsets: plan.changes } });
      return `Reset ${format.plural(changes.length, 'offset')} of ${name}.`;
    },
  });
}
