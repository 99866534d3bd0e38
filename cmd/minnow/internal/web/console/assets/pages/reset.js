// The dialog that moves a group's offsets. It shows what would change, and then applies exactly that.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { h } from '../core/view.js';
import { watchTopics } from '../sources.js';
import { field, input, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { distanceOf, DryRun } from '../ui/dry-run.js';
import { notice } from '../ui/layout.js';
import { partitionChoices } from './topic-forms.js';

/** @import {Choice} from '../ui/controls.js' */

/** @param {{to: string, topic: string, partition: string, offset: string, time: string, shift: string}} form @param {string[]} groupTopics @returns {Api.Reset | undefined} */
function requestOf(form, groupTopics) {
  if (!form.topic && groupTopics.length === 0) return undefined;
  const scope = { topics: form.topic ? [form.topic] : groupTopics, partitions: form.topic && form.partition ? [Number(form.partition)] : [], dryRun: true };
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
function summarize(changes) {
  const again = format.sum(changes.map((change) => -distanceOf(change)));
  const skipped = format.sum(changes.map(distanceOf));
  const uncommitted = changes.filter(({ from }) => from === null).length;
  // Offsets are an upper bound, since some may be transaction markers or gaps.
  const effects = [
    again > 0 && `read up to ${format.plural(again, 'record')} again`,
    skipped > 0 && `skip up to ${format.plural(skipped, 'record')}`,
    uncommitted > 0 && `get its first offset in ${format.plural(uncommitted, 'partition')}`,
  ].filter(Boolean);
  return effects.length > 0 ? `The group will ${effects.join(' and ')}.` : 'No committed offset moves.';
}

/** @param {() => Api.GroupDetail} latest The group as it is now. */
export function resetOffsets(latest) {
  const { name, topics } = latest();
  const form = { to: 'earliest', topic: topics.length === 1 ? topics[0] ?? '' : '', partition: '', offset: '', time: '', shift: '' };
  const preview = new DryRun(() => form, () => {
    const request = requestOf(form, topics);
    return request && call('POST /groups/{group}/reset', { group: name }, { body: request, signal });
  });

  function body() {
    const known = allTopics.data ?? [];
    const others = known.filter((topic) => !topic.internal && !topics.includes(topic.name)).map((topic) => topic.name);
    const partitions = partitionChoices(known.find((topic) => topic.name === form.topic) ?? { partitionCount: 0 }, 'All partitions');
    if (!partitions.some(([partition]) => partition === form.partition)) form.partition = '';
    /** @type {Choice[]} */
    const topicChoices = [['', topics.length > 0 ? 'All its topics' : 'Choose a topic'], ...topics, ...others];
    const { memberCount } = latest();
    return [
      Boolean(memberCount) && notice('warn', `Offsets can be reset only while a group is empty, and this one has ${format.plural(memberCount ?? 0, 'member')}. Stop its consumers first.`),
      h('.fields', null,
        field('Move to', select(form, 'to', [['earliest', 'The start'], ['latest', 'The end'], ['time', 'A time'], ['offset', 'An offset'], ['shift', 'Back or ahead by']])),
        field('Topic', select(form, 'topic', topicChoices)),
        field('Partition', select(form, 'partition', partitions, { disabled: form.topic === '' }))),
      form.to === 'offset' && field('Offset', input(form, 'offset', { inputmode: 'numeric' }), 'An offset outside a partition stands for its nearer end.'),
      form.to === 'time' && field('Time', input(form, 'time'), format.timeHint(form.time)),
      form.to === 'shift' && field('Records', input(form, 'shift'), 'In each partition: -10 reads ten records again, and 1 skips one.'),
      preview.view(summarize, ['Now', 'After']),
    ];
  }

  const signal = openForm({
    title: `Reset the offsets of ${name}`,
    action: 'Reset',
    wide: true,
    body,
    ready: () => preview.changes !== undefined && !latest().memberCount,
    onChanged: () => preview.repeat(),
    async submit() {
      const { offsets: changes } = await call('POST /groups/{group}/reset', { group: name }, { body: { offsets: preview.changes } });
      return `Reset ${format.plural(changes.length, 'offset')} of ${name}.`;
    },
  });
  const allTopics = watchTopics(signal);
}
