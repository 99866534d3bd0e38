// The cluster at a glance.

import { call } from '../core/api.js';
import { figure, total } from '../core/figures.js';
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
import { hasLag, lagTrend, stateBadge } from './groups.js';
import { eventKey, kindBadge, summaryOf } from './timeline.js';
import { createTopic } from './topic-forms.js';
import { flowCharts, flowTrend, requestChart } from './traffic.js';

/** @import {Figure} from '../core/figures.js' */
/** @import {Context} from '../sources.js' */
/** @import {Page, Tone} from '../ui/layout.js' */

const shortList = 5;
const clusterIntervalMs = 3000;

/** The data of a source, unless its last request failed. @template T @param {Live<T>} live */
const current = (live) => (live.error ? undefined : live.data);

/** @param {string} text */
const quiet = (text) => h('p.quiet-note', null, text);

/** @typedef {{note: string, tone: Tone | false}} Verdict */

/** @param {Api.Cluster} cluster @param {boolean} isCurrent @returns {Verdict} */
function brokersVerdict({ brokers }, isCurrent) {
  const down = brokers.filter(({ fenced }) => fenced).length;
  const unresponsive = brokers.filter((broker) => broker.unresponsive).length;
  const problems = [down > 0 && `${down} down`, unresponsive > 0 && `${unresponsive} not answering`].filter(Boolean);
  if (problems.length > 0) return { note: problems.join(', '), tone: 'bad' };
  return isCurrent ? { note: 'all up', tone: 'good' } : { note: 'state unknown', tone: 'warn' };
}

/** @param {Api.Cluster} cluster @param {boolean} isCurrent @returns {Verdict} */
function partitionsVerdict({ brokers, partitionCount, offline, underReplicated, moving }, isCurrent) {
  if (offline > 0) return { note: `${format.count(offline)} offline`, tone: 'bad' };
  if (underReplicated > 0) return { note: `${format.count(underReplicated)} under-replicated`, tone: 'warn' };
  if (partitionCount === 0) return { note: 'none yet', tone: false };
  // A broker that hangs stays in the ISRs until it is fenced.
  if (!isCurrent || brokers.some(({ unresponsive, replicas }) => unresponsive && replicas > 0)) return { note: 'state unknown', tone: 'warn' };
  return { note: moving ? `${format.count(moving)} moving` : 'all in sync', tone: 'good' };
}

/** @param {Api.GroupList} list */
function totalLag({ groups, incomplete }) {
  /** @type {Figure[]} */
  const lags = groups.filter(hasLag).map(({ lag, lagAtMost }) => [lag, lagAtMost]);
  return total(incomplete || groups.some(({ lagAtLeast }) => lagAtLeast) ? [...lags, [null]] : lags, format.compact);
}

/**
 * @param {Api.Cluster} cluster
 * @param {boolean} isCurrent Whether the last request for the cluster succeeded, and a controller stands behind its answer.
 * @param {{topics?: Api.Topic[], groups?: Api.GroupList, counters?: Context['counters']['data']}} others
 */
function headlineFigures(cluster, isCurrent, { topics, groups, counters }) {
  const { brokers, partitionCount, offline, underReplicated } = cluster;
  const own = topics?.filter(({ internal }) => !internal);
  const hasTrouble = offline > 0 || underReplicated > 0;
  const records = own && total(own.map((topic) => [topic.records, topic.recordsAtMost]), format.compact);
  const lag = groups && totalLag(groups);
  /** @type {Figure[] | undefined} */
  const connections = counters && [...counters.answers.map(({ report }) => /** @type {Figure} */ ([report.connections])), ...counters.failures.map(() => /** @type {Figure} */ ([null]))];
  return stats([
    { label: 'Brokers', value: brokers.length, ...brokersVerdict(cluster, isCurrent) },
    { label: 'Topics', value: format.count(own?.length), note: records === 'unknown' ? 'records unknown' : records && `${records} records`, address: href(['topics']) },
    { label: 'Partitions', value: format.count(partitionCount), address: href(['topics'], { unhealthy: hasTrouble, internal: hasTrouble }), ...partitionsVerdict(cluster, isCurrent) },
    {
      label: 'Groups', value: groups?.incomplete ? `at least ${format.count(groups.groups.length)}` : format.count(groups?.groups.length),
      note: lag === 'unknown' ? 'lag unknown' : lag && `${lag} records behind`, address: href(['groups']),
    },
    { label: 'Stored', value: total(brokers.map(({ bytes }) => [bytes]), format.bytes), note: 'in all replicas', address: href(['edge']) },
    connections !== undefined && { label: 'Connections', value: total(connections, format.count), note: 'open now', address: href(['clients']) },
  ]);
}

/** @param {Api.Cluster} cluster */
function quorumNotices({ brokers, quorum, quorumLost }) {
  if (quorumLost) {
    return notice('bad', h('b', null, 'The quorum is lost. '), 'No controller answers, so no leader can be elected, and the state of brokers and partitions may be out of date.');
  }
  return quorum?.nodes.filter(({ id, voter, unresponsive }) => voter && unresponsive && !brokers.some((broker) => broker.id === id))
    .map(({ id }) => notice('warn', `Controller ${id} does not answer. The quorum works as long as a majority of its voters does.`));
}

/** @param {Api.Broker} broker */
function brokerBadge({ fenced, unresponsive }) {
  if (fenced) return badge('Down', 'bad');
  return unresponsive ? badge('Not answering', 'bad') : badge('Up', 'good');
}

/** @param {Api.Cluster} cluster @param {Context} context */
function brokersCard({ brokers, quorum }, { counters }) {
  const countersOf = (/** @type {Api.Broker} */ { id }) => current(counters)?.answers.find(({ broker }) => broker === id)?.report;
  const voters = quorum?.nodes.filter(({ voter }) => voter).map(({ id }) => id) ?? [];
  return card('Brokers', quorum && muted(`Node ${quorum.leader} is the controller, in epoch ${quorum.epoch}${voters.length > 1 ? `; voters ${voters.join(', ')}` : ''}`), table({
    noun: 'broker', scope: 'brokers-', rows: brokers, key: ({ id }) => id, order: 'id', empty: quiet('No broker has registered.'),
    columns: [
      { title: 'Id', sort: ({ id }) => id, cell: ({ id }) => h('b', null, id) },
      { title: 'Address', kind: 'main', cell: ({ address }) => h('span.mono', null, address || format.none) },
      { title: 'State', cell: brokerBadge },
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

/** A group whose lag is unknown comes first, since it may be the furthest behind. @param {Api.Group} group */
const lagRank = (group) => Number(group.lag ?? (hasLag(group) ? Number.MAX_VALUE : 0));

/** @param {string} bootstrap */
function firstSteps(bootstrap) {
  return card('Send your first record', button('New topic', createTopic, { icon: 'plus', kind: 'primary', shortcut: 'n' }), h('.card-body', null,
    h('p.muted', null, 'Point any Kafka client at ', h('code', null, bootstrap), ', or try it from a terminal:'),
    command(`echo hello | minnow produce greetings --create${bootstrapFlag(bootstrap)}`)));
}

/** @param {Context} context @returns {Page} */
export function overviewPage(context) {
  const { signal, session, traffic, counters, doctor, lag } = context;
  const cluster = new Live('cluster', signal, () => call('GET /cluster', {}, { signal }), clusterIntervalMs, clusterIntervalMs);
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
        { title: 'Records', kind: 'number', cell: ({ records, recordsAtMost }) => figure(records, recordsAtMost) },
        current(counters) !== undefined && { title: 'In per second', kind: 'number', cell: ({ name }) => flowTrend(traffic, name) },
      ],
    });
  }));

  const groupsByLag = () => card('Groups by lag', h('a', { href: href(['groups']) }, 'All groups'), loaded(groups, ({ groups: all }) => table({
    noun: 'group', scope: 'groups-', rows: all.toSorted((a, b) => lagRank(b) - lagRank(a)).slice(0, shortList),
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
        findingNotices(doctor, ({ kind }) => kind !== 'quorum_lost' && kind !== 'controller_down'),
        loaded(cluster, (data) => [
          quorumNotices(data),
          headlineFigures(data, !cluster.error && !data.quorumLost, { topics: current(topics), groups: current(groups), counters: current(counters) }),
          !session.loginRequired && topics.data?.every(({ internal }) => internal) && firstSteps(bootstrap),
          Boolean(counters.data?.failures.length) && notice('warn', 'The charts and rates leave out the brokers that do not answer.'),
          forbidden ? notice('info', 'The charts, the timeline and the doctor need the right to describe the cluster.') : h('.columns', null, flowCharts(traffic)),
          h('.columns', null, busiest(), groupsByLag()),
          brokersCard(data, context),
          !forbidden && h('.columns', null, requestChart(traffic), changes()),
        ]),
      ];
    },
  };
}
