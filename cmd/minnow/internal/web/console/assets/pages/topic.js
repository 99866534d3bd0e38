// One topic: its header, and tabs for its records, partitions, configs, groups and traffic.

import { call } from '../core/api.js';
import { figure, recordCount } from '../core/figures.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { silentBrokers, watchGroups } from '../sources.js';
import { button, iconButton } from '../ui/controls.js';
import { badge, empty, meter, pageHeader, tabs } from '../ui/layout.js';
import { failure, loaded } from '../ui/states.js';
import { table } from '../ui/table.js';
import { configsTab } from './configs.js';
import { findingNotices } from './doctor.js';
import { groupsOfTopic, groupsTable, missingGroupsNotice } from './groups.js';
import { produce } from './produce.js';
import { recordsTab } from './records.js';
import { addPartitions, deleteRecords, deleteTopic } from './topic-forms.js';
import { topicBadges } from './topics.js';
import { flowCharts } from './traffic.js';

/** @import {Content} from '../core/view.js' */
/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */
/** @typedef {(topic: Api.TopicDetail) => Content} Tab */

const tabNames = ['records', 'partitions', 'configs', 'groups', 'traffic'];

/** @type {Tab} */
function partitionsTab(topic) {
  const most = topic.partitions.reduce((largest, { records }) => Math.max(largest, Number(records)), 0);
  const address = (/** @type {Api.Partition} */ { partition }) => href(['topics', topic.name], { partition });
  return table({
    noun: 'partition', rows: topic.partitions, key: ({ partition }) => partition, order: 'partition', address, empty: null,
    tools: !topic.internal && [button('Add partitions', () => addPartitions(topic), { icon: 'plus' }), button('Delete records', () => deleteRecords(topic), { icon: 'trash' })],
    columns: [
      { title: 'Partition', sort: ({ partition }) => partition, cell: (row) => h('a.name', { href: address(row), 'aria-label': `Records of partition ${row.partition}` }, row.partition) },
      { title: 'Leader', sort: ({ leader }) => leader, cell: ({ leader }) => (leader < 0 ? badge('Offline', 'bad') : leader) },
      { title: 'Epoch', optional: true, sort: ({ leaderEpoch }) => leaderEpoch, cell: ({ leaderEpoch }) => format.count(leaderEpoch) },
      { title: 'Replicas', optional: true, cell: ({ replicas }) => replicas.join(', ') },
      { title: 'In sync', sort: ({ isr, replicas }) => isr.length - replicas.length, cell: ({ replicas, isr }) =>
        h('span.few', null, isr.join(', '), replicas.filter((id) => !isr.includes(id)).map((id) => badge(`${id} is out of sync`, 'warn'))) },
      { title: 'Start offset', kind: 'number', optional: true, sort: ({ startOffset }) => startOffset, cell: ({ startOffset }) => format.offset(startOffset) },
      { title: 'End offset', kind: 'number', sort: ({ endOffset }) => endOffset, cell: ({ endOffset, stableOffset }) => [
        stableOffset !== null && endOffset !== null && stableOffset < endOffset && [badge(`transaction open from ${stableOffset}`, 'warn'), ' '],
        format.offset(endOffset)] },
      { title: 'Records', kind: 'number', optional: true, sort: ({ records }) => records, cell: ({ records, recordsAtMost }) =>
        h('.trend', null, meter(Number(records) / most), h('span', null, figure(records, recordsAtMost))) },
      { title: 'Size', kind: 'number', optional: true, sort: ({ bytes }) => bytes, cell: ({ bytes }) => format.bytes(bytes) },
    ],
  });
}

/** @param {Context} context @param {string} name @param {string} tab @returns {Tab} */
function openTab(context, name, tab) {
  const { signal, traffic, counters, lag } = context;
  switch (tab) {
    case 'partitions':
      return partitionsTab;
    case 'configs':
      return configsTab;
    case 'groups': {
      const groups = watchGroups(signal, lag);
      const none = () => empty('groups', 'No group reads this topic', 'A group appears here once a member subscribes to the topic, or commits an offset in it.');
      return () => loaded(groups, (list) => [missingGroupsNotice(list), groupsTable(groupsOfTopic(list.groups, name), lag, none(), name)]);
    }
    case 'traffic':
      return () => (counters.error && !counters.data ? failure(counters.error, () => counters.refresh())
        : [silentBrokers(counters.data?.failures ?? []), h('.columns', null, flowCharts(traffic, name))]);
    default:
      return recordsTab(signal, name);
  }
}

/** @param {Context} context @param {string} name @returns {Page} */
export function topicPage(context, name, wanted = '') {
  const { signal, doctor, traffic } = context;
  const detail = new Live(`topic ${name}`, signal, () => call('GET /topics/{topic}', { topic: name }, { signal }));
  const current = tabNames.includes(wanted) ? wanted : 'records';
  const tab = openTab(context, name, current);

  /** @param {Api.TopicDetail} topic */
  function summary({ partitionCount, replicationFactor, records, recordsAtMost, bytes }) {
    const [written, read] = traffic.latest(name);
    return [
      format.plural(partitionCount, 'partition'), format.plural(replicationFactor, 'replica'),
      records === null ? 'an unknown number of records' : recordCount(records, recordsAtMost),
      bytes !== null && format.bytes(bytes), written && `${format.compact(written)} in per second`, read && `${format.compact(read)} out per second`,
    ].filter(Boolean).join(' · ');
  }

  return {
    title: name,
    view() {
      const topic = detail.shown;
      return [
        pageHeader(name, {
          parent: ['Topics', href(['topics'])],
          badges: topic && topicBadges(topic),
          summary: topic && summary(topic),
          actions: topic && !topic.internal && [
            button('Produce', () => produce(topic), { icon: 'send', kind: 'primary', shortcut: 'n' }),
            iconButton('trash', 'Delete the topic', () => deleteTopic(topic)),
          ],
        }),
        findingNotices(doctor, (finding) => finding.topic === name),
        loaded(detail, (data) => [
          tabs('Topic', tabNames.map((item) => ({ title: format.words(item), address: href(['topics', name, item]), current: item === current }))),
          tab(data),
        ], (reason) => empty('topics', 'No such topic', reason, h('a.button', { href: href(['topics']) }, 'See all topics'))),
      ];
    },
  };
}
