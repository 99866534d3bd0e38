// The dialogs that create, grow, empty and delete a topic.

import { call } from '../core/api.js';
import { recordCount } from '../core/figures.js';
import * as format from '../core/format.js';
import { go, href } from '../core/router.js';
import { h } from '../core/view.js';
import { dropdown, field, input, pairEditor, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { distanceOf, DryRun } from '../ui/dry-run.js';
import { notice } from '../ui/layout.js';
import { configHint, toConfigValue } from './configs.js';

/** @import {Pair} from '../ui/controls.js' */

const maxPartitionsInList = 2000;

/** @param {Pick<Api.Topic, 'partitionCount'>} topic @param {string} any The label of the first choice, which names no partition. @returns {[string, string][]} */
export function partitionChoices({ partitionCount }, any) {
  const partitions = Array.from({ length: Math.min(Number(partitionCount), maxPartitionsInList) }, (_, partition) => String(partition));
  return ['', ...partitions].map((partition) => [partition, partition ? `Partition ${partition}` : any]);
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
        field('Retention', input(form, 'retention', { placeholder: 'default, or 7 days, forever' }), form.retention !== '' && configHint('retention.ms', form.retention))),
      pairEditor('Config', others, { name: '', value: '' }),
      others.map(({ name, value }) => configHint(name.trim(), value)).map((hint) => hint && h('p.hint', null, hint)),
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
export function addPartitions({ name, id, partitionCount }) {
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
      await call('PATCH /topics/{topic}', { topic: name }, { body: { partitionCount: Number(form.total), topicId: id } });
      return `Topic ${name} now has ${format.plural(Number(form.total), 'partition')}.`;
    },
  });
}

/** @param {Api.TopicDetail} topic */
export function deleteRecords(topic) {
  const form = { partition: '', which: 'all', offset: '', time: '', typed: '' };
  /** @param {Api.Truncation} body */
  const truncate = (body) => call('POST /topics/{topic}/truncate', { topic: topic.name }, { body: { ...body, topicId: topic.id } });
  // The preview has offsets, which are all records unless the topic has transactions or gaps.
  const hasOnlyRecords = topic.partitions.every((p) => !p.recordsAtMost && Number(p.records) === Number(p.endOffset) - Number(p.startOffset));
  /** @param {Api.OffsetChange[]} changes */
  const deletedCount = (changes) => recordCount(format.sum(changes.map(distanceOf)), !hasOnlyRecords);
  const preview = new DryRun(() => ({ ...form, typed: '' }), () => {
    const before = form.which === 'offset' ? form.offset && String(format.parseOffset(form.offset))
      : form.which === 'time' ? form.time && `@${format.parseTime(form.time)}` : 'latest';
    return before ? truncate({ before, partitions: form.partition ? [Number(form.partition)] : [], dryRun: true }) : undefined;
  });
  openForm({
    title: `Delete records of ${topic.name}`,
    action: 'Delete records',
    danger: true,
    ready: () => form.typed.trim() === topic.name && preview.changes !== undefined,
    body: () => [
      h('p', null, 'The topic, its configs and its offsets stay. This cannot be undone.'),
      h('.fields', null,
        field('Records', dropdown(form.which, [['all', 'All'], ['offset', 'Before an offset'], ['time', 'Before a time']],
          (which) => Object.assign(form, { which, partition: form.partition || (which === 'offset' ? '0' : '') }))),
        // Each partition counts its own offsets, so one of them means nothing in another.
        field('In', select(form, 'partition', partitionChoices(topic, 'All partitions').slice(form.which === 'offset' ? 1 : 0)))),
      form.which === 'offset' && field('Offset', input(form, 'offset', { required: true, inputmode: 'numeric' })),
      form.which === 'time' && field('Time', input(form, 'time', { required: true }), format.timeHint(form.time)),
      preview.view((changes) => `This deletes ${deletedCount(changes)}. New records stay.`, ['Starts at', 'Will start at']),
      field('Type the name of the topic to confirm', input(form, 'typed', { class: 'mono' })),
    ],
    async submit() {
      const { offsets } = await truncate({ before: (preview.changes ?? []).map(({ partition, to }) => `${partition}:${to}`).join(',') });
      return `Deleted ${deletedCount(offsets)}.`;
    },
  });
}

/** @param {Api.Topic} topic */
export function deleteTopic({ name, id, records, recordsAtMost }) {
  const form = { typed: '' };
  // After a refusal the dialog no longer promises a count, so that a topic with a running producer can be deleted too.
  let shownRecords = records ?? undefined;
  openForm({
    title: `Delete ${name}?`,
    action: 'Delete the topic',
    danger: true,
    ready: () => form.typed.trim() === name,
    body: () => [
      h('p', null, 'This deletes the topic with ', shownRecords === undefined ? 'all its records, however many it has by then' : recordCount(shownRecords, recordsAtMost),
        ', and the offsets that groups have in it. It cannot be undone.'),
      field('Type its name to confirm', input(form, 'typed', { class: 'mono' })),
    ],
    onChanged() {
      shownRecords = undefined;
      form.typed = '';
    },
    async submit() {
      await call('DELETE /topics/{topic}', { topic: name }, { body: { topicId: id, records: shownRecords } });
      go(href(['topics']));
      return `Deleted ${name}.`;
    },
  });
}
