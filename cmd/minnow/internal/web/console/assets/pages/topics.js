// The list of topics.

import { figure } from '../core/figures.js';
import * as format from '../core/format.js';
import { href, query, setQuery } from '../core/router.js';
import { watchTopics } from '../sources.js';
import { button, checkbox } from '../ui/controls.js';
import { badge, empty, pageHeader, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';
import { createTopic } from './topic-forms.js';
import { flowTrend } from './traffic.js';

/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */

/** The badges for a topic's health and kind. @param {Api.Topic} topic */
export function topicBadges({ internal, cleanupPolicy, offline, unresponsive, underReplicated }) {
  return [
    offline > 0 && badge(`${format.count(offline)} offline`, 'bad'),
    unresponsive > 0 && badge(`${format.count(unresponsive)} not answering`, 'bad'),
    underReplicated > 0 && badge(`${format.count(underReplicated)} under-replicated`, 'warn'),
    internal && badge('Internal'),
    cleanupPolicy.includes('compact') && badge('Compacted'),
  ];
}

/** @param {Api.Topic} topic */
const isUnhealthy = ({ offline, unresponsive, underReplicated }) => offline > 0 || unresponsive > 0 || underReplicated > 0;

/** @param {Context} context @returns {Page} */
export function topicsPage({ signal, traffic, counters }) {
  const topics = watchTopics(signal);
  /** @param {string} label @param {string} name */
  const toggle = (label, name) => checkbox(label, query(name) !== '', (checked) => setQuery({ [name]: checked, page: '' }));
  return {
    title: 'Topics',
    view: () => [
      pageHeader('Topics', { actions: button('New topic', createTopic, { icon: 'plus', kind: 'primary', shortcut: 'n' }) }),
      loaded(topics, (all) => table({
        noun: 'topic',
        rows: all.filter((topic) => (!topic.internal || query('internal')) && (isUnhealthy(topic) || !query('unhealthy'))),
        key: ({ name }) => name,
        text: ({ name }) => name,
        address: ({ name }) => href(['topics', name]),
        order: 'name',
        tools: all.length > 0 && [
          all.some(({ internal }) => internal) && toggle('Internal too', 'internal'),
          (query('unhealthy') || all.some(isUnhealthy)) && toggle('Only unhealthy', 'unhealthy'),
        ],
        columns: [
          { title: 'Name', kind: 'main', sort: ({ name }) => name, cell: (topic) => [topicLink(topic.name), topicBadges(topic)] },
          counters.data !== undefined && !counters.error && { title: 'In per second', kind: 'number', optional: true, sort: ({ name }) => traffic.latest(name)[0] ?? 0, cell: ({ name }) => flowTrend(traffic, name) },
          { title: 'Partitions', kind: 'number', optional: true, sort: ({ partitionCount }) => partitionCount, cell: ({ partitionCount }) => format.count(partitionCount) },
          { title: 'Replicas', kind: 'number', optional: true, sort: ({ replicationFactor }) => replicationFactor, cell: ({ replicationFactor }) => replicationFactor },
          { title: 'Records', kind: 'number', sort: ({ records }) => records, cell: ({ records, recordsAtMost }) => figure(records, recordsAtMost) },
          { title: 'Size', kind: 'number', sort: ({ bytes }) => bytes, cell: ({ bytes }) => format.bytes(bytes) },
        ],
        empty: query('unhealthy') ? !topics.error && empty('check', query('internal') ? 'Every topic is healthy' : 'Your topics are healthy', 'Each partition has a leader that answers, and all its replicas are in sync.')
          : empty('topics', 'No topics yet', 'Create one here, or let a producer create it with its first record.', button('Create a topic', createTopic, { icon: 'plus' })),
      })),
    ],
  };
}
