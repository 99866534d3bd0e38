// The cluster at a glance.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { bootstrapFlag, bootstrapOf, watchGroups, watchReport, watchTopics } from '../sources.js';
import { button } from '../ui/controls.js';
import { badge, card, command, groupLink, muted, notice, pageHeader, since, stats, topicLink } from '../ui/layout.js';
import { loaded, statusOf } from '../ui/states.js';
import { table } from '../ui/table.js';
import { copy } from '../ui/toast.js';
import { findingNotices } from './doctor.js';
import { lagTrend, stateBadge } from './groups.js';
import { eventKey, kindBadge, summaryOf } from './timeline.js';
import { createTopic } from './topic-forms.js';
import { flowCharts, flowTrend, requestChart } from './traffic.js';

/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */

const shortList = 5;

/** @param {string} text */
const quiet = (text) => h('p.quiet-note', null, text);

/** @param {Api.Cluster} cluster @param {Api.Topic[] | undefined} topics @param {Api.Group[] | undefined} groups @param {Api.ReportCounters[]} counters */
function figures({ brokers, partitionCount, offline, underReplicated, moving }, topics, groups, counters) {
  const down = brokers.filter(({ fenced }) => fenced).length;
  const own = topics?.filter(({ internal }) => !internal);
  const trouble = offline > 0 ? `${format.count(offline)} offline` : underReplicated > 0 ? `${format.count(underReplicated)} under-replicated` : '';
  return stats([
    { label: 'Brokers', value: brokers.length, note: down > 0 ? `${down} down` : 'all up', tone: down > 0 ? 'bad' : 'good' },
    { label: 'Topics', value: format.count(own?.length), note: own && `${format.compact(format.sum(own.map(({ records }) => records)))} records`, address: href(['topics']) },
    {
      label: 'Partitions', value: format.count(partitionCount), address: href(['topics'], { unhealthy: trouble !== '', internal: trouble !== '' }),
      note: trouble || (moving ? `${format.count(moving)} moving` : partitionCount > 0 ? 'all in sync' : 'none yet'), tone: offline > 0 ? 'bad' : trouble ? 'warn' : partitionCount > 0 && 'good',
    },
    { label: 'Groups', value: format.count(groups?.length), note: groups && `${format.compact(format.sum(groups.map(({ lag }) => lag)))} records behind`, address: href(['groups']) },
    { label: 'Stored', value: brokers.every(({ bytes }) => bytes === null) ? format.none : format.bytes(format.sum(brokers.map(({ bytes }) => bytes))), note: 'in all replicas', address: href(['edge']) },
    counters.length > 0 && { label: 'Connections', value: format.count(format.sum(counters.map(({ connections }) => connections))), note: 'open now', address: href(['clients']) },
  ]);
}

/** @param {Api.Cluster} cluster @param {Context} context */
function brokersCard({ brokers, quorum }, { counters }) {
  const countersOf = (/** @type {Api.Broker} */ { id }) => counters.data?.answers.find(({ broker }) => broker === id)?.report;
  const voters = quorum?.nodes.filter(({ voter }) => voter).map(({ id }) => id) ?? [];
  return card('Brokers', quorum && muted(`Node ${quorum.leader} is the controller, in epoch ${quorum.epoch}${voters.length > 1 ? `; voters ${voters.join(', ')}` : ''}`), table({
    noun: 'broker', scope: 'brokers-', rows: brokers, key: ({ id }) => id, order: 'id', empty: quiet('No broker has registered.'),
    columns: [
      { title: 'Id', sort: ({ id }) => id, cell: ({ id }) => h('b', null, id) },
      { title: 'Address', kind: 'main', cell: ({ address }) => h('span.mono', null, address || format.none) },
      { title: 'State', cell: ({ fenced }) => (fenced ? badge('Down', 'bad') : badge('Up', 'good')) },
      brokers.some(({ rack }) => rack) && { title: 'Rack', optional: true, sort: ({ rack }) => rack, cell: ({ rack }) => rack || format.none },
      { title: 'Leaders', kind: 'number', optional: true, sort: ({ leaders }) => leaders, cell: ({ leaders }) => format.count(leaders) },
      { title: 'Replicas', kind: 'number', optional: true, sort: ({ replicas }) => replicas, cell: ({ replicas }) => format.count(replicas) },
      { title: 'Stored', kind: 'number', optional: true, sort: ({ bytes }) => bytes, cell: ({ bytes }) => format.bytes(bytes) },
      { title: 'Process memory', kind: 'number', optional: true, cell: (broker) => format.bytes(countersOf(broker)?.memoryBytes || null) },
      { title: 'Up for', kind: 'number', optional: true, cell: (broker) => {
        const report = countersOf(broker);
        return report ? format.duration(format.epoch(report.time) - format.epoch(report.startedAt)) : format.none;
      } },
    ],
  }));
}

/** @param {string} bootstrap */
function firstSteps(bootstrap) {
  return card('Send your first record', button('New topic', createTopic, { icon: 'plus', kind: 'primary', shortcut: 'n' }), h('.card-body', null,
    h('p.muted', null, 'Point any Kafka client at ', h('code', null, bootstrap), ', or try it from a terminal:'),
    command(`echo hello | minnow produce greetings --create${bootstrapFlag(bootstrap)}`)));
}

/** @param {Context} context @returns {Page} */
export function overviewPage(context) {
  const { signal, session, traffic, counters, doctor, lag } = context;
  const cluster = new Live('cluster', signal, () => call('GET /cluster', {}, { signal }), 3000);
  const topics = watchTopics(signal);
  const groups = watchGroups(signal, lag);
  const timeline = watchReport('timeline', signal);

  const busiest = () => card('Busiest topics', h('a', { href: href(['topics']) }, 'All topics'), loaded(topics, (all) => {
    const activity = (/** @type {Api.Topic} */ { name }) => traffic.recently(name);
    const rows = all.filter(({ internal }) => !internal).map((topic) => ({ ...topic, activity: activity(topic) }))
      .sort((a, b) => b.activity - a.activity || Number(b.records) - Number(a.records)).slice(0, shortList);
    return table({
      noun: 'topic', scope: 'topics-', rows, key: ({ name }) => name, address: ({ name }) => href(['topics', name]), empty: quiet('No topics yet.'),
      columns: [
        { title: 'Topic', kind: 'main', cell: ({ name }) => topicLink(name) },
        { title: 'Records', kind: 'number', cell: ({ records }) => format.count(records) },
        { title: 'In per second', kind: 'number', cell: ({ name }) => flowTrend(traffic, name) },
      ],
    });
  }));

  const laggards = () => card('Groups by lag', h('a', { href: href(['groups']) }, 'All groups'), loaded(groups, (all) => table({
    noun: 'group', scope: 'groups-', rows: all.toSorted((a, b) => Number(b.lag) - Number(a.lag)).slice(0, shortList),
    key: ({ name }) => name, address: ({ name }) => href(['groups', name]), empty: quiet('No consumer has joined a group yet.'),
    columns: [
      { title: 'Group', kind: 'main', cell: ({ name }) => groupLink(name) },
      { title: 'State', cell: stateBadge },
      { title: 'Lag', kind: 'number', cell: (group) => lagTrend(lag, group) },
    ],
  })));

  const changes = () => card('Latest changes', h('a', { href: href(['timeline']) }, 'Timeline'), loaded(timeline, ({ answers }) => table({
    noun: 'change', scope: 'changes-', rows: answers[0]?.report.events.slice(0, 4) ?? [], key: eventKey, empty: quiet('Nothing has changed since the broker started.'),
    columns: [
      { title: 'Kind', cell: ({ kind }) => kindBadge(kind) },
      { title: 'Change', kind: 'main', cell: (event) => h('span', { title: event.summary }, summaryOf(event)) },
      { title: 'Age', kind: 'number', cell: ({ time }) => muted(since(time)) },
    ],
  })));

  return {
    title: 'Overview',
    view() {
      const bootstrap = bootstrapOf(cluster.data);
      const forbidden = statusOf(counters.error) === 403;
      return [
        pageHeader('Overview', {
          summary: [`Minnow ${session.version ?? ''}`, cluster.data && ` · cluster ${cluster.data.id}`],
          actions: bootstrap && button(h('span.mono', null, bootstrap), () => copy(bootstrap, 'bootstrap address'), { icon: 'copy', title: 'Copy the bootstrap address' }),
        }),
        findingNotices(doctor, () => true),
        loaded(cluster, (data) => [
          figures(data, topics.data, groups.data, counters.data?.answers.map(({ report }) => report) ?? []),
          !session.loginRequired && topics.data?.every(({ internal }) => internal) && firstSteps(bootstrap),
          forbidden ? notice('info', 'The charts, the timeline and the doctor need the right to describe the cluster.') : h('.columns', null, flowCharts(traffic)),
          h('.columns', null, busiest(), laggards()),
          brokersCard(data, context),
          !forbidden && h('.columns', null, requestChart(traffic), changes()),
        ]),
      ];
    },
  };
}
