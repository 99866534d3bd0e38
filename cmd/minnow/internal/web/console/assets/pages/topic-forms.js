// The dialogs that create, grow, empty and delete a topic.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { go, href } from '../core/router.js';
import { h } from '../core/view.js';
import { dropdown, field, input, pairEditor, select } from '../ui/controls.js';
import { confirm, openForm } from '../ui/dialog.js';
import { notice } from '../ui/layout.js';
import { toConfigValue } from './configs.js';

/** @import {Choice, Pair} from '../ui/controls.js' */

const maxPartitionsInList = 2000;

/** @param {Api.TopicDetail} topic @param {string} any What to call the choice of none. @returns {Choice[]} */
export function partitionChoices(topic, any) {
  return [['', any], ...topic.partitions.slice(0, maxPartitionsInList).map(({ partition }) => /** @type {Choice} */ ([String(partition), `Partition ${partition}`]))];
}

export function createTopic() {
  const form = { name: '', partitions: '', replicas: '', cleanup: '', retention: '' };
  /** @type {Pair[]} */
  const others = [];
  openForm({
    title: 'New topic',
    action: 'Create',
    body: () => [
      field('Name', input(form, 'name', { required: true, maxlength: 249, class: 'mono' }), 'Letters, digits, dots, dashes and underscores.'),
      h('.fields', null,
        field('Partitions', input(form, 'partitions', { type: 'number', min: 1, max: 2 ** 31 - 1, placeholder: 'default' })),
        field('Replicas', input(form, 'replicas', { type: 'number', min: 1, max: 2 ** 15 - 1, placeholder: 'default' }))),
      h('.fields', null,
        field('Cleanup', select(form, 'cleanup', [['', 'Default'], ['delete', 'Delete old records'], ['compact', 'Keep the last of each key'], ['compact,delete', 'Both']])),
        field('Retention', input(form, 'retention', { placeholder: 'default, or 12h, 7d, -1' }))),
      pairEditor('Config', others, { name: '', value: '' }),
    ],
    async submit() {
      const pairs = [{ name: 'cleanup.policy', value: form.cleanup }, { name: 'retention.ms', value: form.retention }].filter(({ value }) => value.trim() !== '')
        .concat(others.filter(({ name, value }) => name !== '' || value !== ''));
      const configs = Object.fromEntries(pairs.map(({ name, value }) => [name.trim(), toConfigValue(name.trim(), value)]));
      if (Object.keys(configs).length < pairs.length) throw new Error('A config is given twice.');
      const created = await call('POST /topics', {}, {
        body: { name: form.name.trim(), partitionCount: Number(form.partitions) || undefined, replicationFactor: Number(form.replicas) || undefined, configs },
      });
      go(href(['topics', created.name]));
      return `Created ${created.name} with ${format.plural(created.partitionCount, 'partition')}${created.warning ? `, but ${created.warning}` : ''}.`;
    },
  });
}

/** @param {Api.TopicDetail} topic */
export function addPartitions({ name, partitionCount }) {
  const least = Number(partitionCount) + 1;
  const form = { total: String(least) };
  openForm({
    title: `Add partitions to ${name}`,
    action: 'Add',
    body: () => [
      field('New total', input(form, 'total', { type: 'number', required: true, min: least, max: 2 ** 31 - 1 }), `It has ${format.plural(partitionCount, 'partition')} now.`),
      notice('warn', 'Partitions cannot be taken away again, and from now on a key may go to another partition than before.'),
    ],
    async submit() {
      await call('PATCH /topics/{topic}', { topic: name }, { body: { partitionCount: Number(form.total) } });
      return `Topic ${name} now has ${format.plural(Number(form.total), 'partition')}.`;
    },
  });
}

/** @param {Api.TopicDetail} topic */
export function deleteRecords(topic) {
  const form = { partition: '', which: 'all', offset: '', time: '', typed: '' };
  openForm({
    title: `Delete records of ${topic.name}`,
    action: 'Delete records',
    danger: true,
    ready: () => form.typed.trim() === topic.name,
    body: () => [
      h('p', null, 'The topic, its configs and its offsets stay. This cannot be undone.'),
      h('.fields', null,
        field('Records', dropdown(form.which, [['all', 'All'], ['offset', 'Before an offset'], ['time', 'Before a time']],
          (which) => Object.assign(form, { which, partition: form.partition || (which === 'offset' ? '0' : '') }))),
        // Each partition counts its own offsets, so one of them means nothing in another.
        field('In', select(form, 'partition', partitionChoices(topic, 'All partitions').slice(form.which === 'offset' ? 1 : 0)))),
      form.which === 'offset' && field('Offset', input(form, 'offset', { required: true, inputmode: 'numeric' })),
      form.which === 'time' && field('Time', input(form, 'time', { required: true }), format.timeHint),
      field('Type the name of the topic to confirm', input(form, 'typed', { class: 'mono' })),
    ],
    async submit() {
      const before = form.which === 'offset' ? String(format.parseOffset(form.offset)) : form.which === 'time' ? `@${format.parseTime(form.time)}` : 'latest';
      const { offsets: changes } = await call('POST /topics/{topic}/truncate', { topic: topic.name }, { body: { before, partitions: form.partition ? [Number(form.partition)] : [] } });
      return `Deleted ${format.plural(format.sum(changes.map(({ from, to }) => BigInt(to) - BigInt(from ?? to))), 'record')}.`;
    },
  });
}

/** @param {Api.Topic} topic */
export function deleteTopic({ name, records }) {
  confirm({
    title: `Delete ${name}?`,
    text: `This deletes the topic with ${records === null ? 'all its records' : format.plural(records, 'record')}, and the offsets that groups have in it. It cannot be undone.`,
    name,
    action: 'Delete the topic',
    async submit() {
      await call('DELETE /topics/{topic}', { topic: name });
      go(href(['topics']));
      return `Deleted ${name}.`;
    },
  });
}
