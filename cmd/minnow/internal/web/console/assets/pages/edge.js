// How full the disk is, and how far the uplink has got.

import { total as totalOf } from '../core/figures.js';
import * as format from '../core/format.js';
import { h } from '../core/view.js';
import { silentBrokers, watchReport } from '../sources.js';
import { badge, card, code, empty, facts, meter, muted, notice, pageHeader, sentence, since, stats, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';

/** @import {Context} from '../sources.js' */
/** @import {Page, Tone} from '../ui/layout.js' */

const nearlyFull = 0.85;

/** @type {Record<string, Tone>} */
const tones = { forwarding: 'good', idle: 'good', current: 'good', behind: 'info', connecting: 'warn', retrying: 'warn', stopped: 'bad' };

/** @param {string} label @param {number | bigint} used @param {number | bigint} total @param {boolean} full */
function gauge(label, used, total, full) {
  const fraction = Number(used) / Number(total);
  return h('.gauge', null, h('span', null, label), muted(`${format.bytes(used)} of ${format.bytes(total)}`),
    meter(fraction, full && fraction > nearlyFull ? 'bad' : fraction > nearlyFull ? 'warn' : 'info'));
}

/** @param {{broker: number, report: Api.NodeDiskReport}} answer */
function diskCard({ broker, report: { full, budgetBytes, usedBytes, volumeTotalBytes, volumeFreeBytes, refusedBatches, dropped } }) {
  const amount = (/** @type {typeof dropped.forwarded} */ { offsets, bytes }) => `${format.plural(offsets, 'record')}, ${format.bytes(bytes)}`;
  return card(`Disk of broker ${broker}`, full ? badge('Full', 'bad') : badge('Taking writes', 'good'), h('.card-body', null,
    full && notice('bad', 'Producers are refused until there is room. Delete a topic or its records, or give the broker more space.'),
    budgetBytes > 0 && gauge('Budget', usedBytes, budgetBytes, full),
    volumeTotalBytes > 0 && gauge('Volume', Number(volumeTotalBytes) - Number(volumeFreeBytes), volumeTotalBytes, full),
    budgetBytes > 0 || refusedBatches > 0 ? facts([
      ['Batches refused', format.count(refusedBatches)],
      ['Dropped after forwarding', amount(dropped.forwarded)],
      ['Dropped, never forwarded', amount(dropped.unforwarded)],
    ]) : h('p.muted', null, 'The data may fill the volume. To set a limit, start Minnow with ', code('--disk-budget'), '.')));
}

/** @param {{broker: number, report: Api.NodeDiskReport}[]} answers */
function dropsCard(answers) {
  const rows = answers.flatMap(({ broker, report }) => report.dropped.latest.map((drop) => ({ ...drop, broker })));
  return rows.length > 0 && card('Dropped to stay within the budget', null, table({
    noun: 'drop', scope: 'drops-', rows, pageSize: 10, order: '-when', empty: null,
    key: ({ broker, topic, partition, startOffset }) => `${broker} ${topic} ${partition} ${startOffset}`,
    columns: [
      { title: 'Topic', kind: 'main', sort: ({ topic }) => topic, cell: ({ topic, forwarded }) => [topicLink(topic), forwarded && badge('Forwarded', 'good')] },
      { title: 'Partition', kind: 'number', optional: true, cell: ({ partition }) => partition },
      { title: 'Offsets', kind: 'number', cell: ({ startOffset, endOffset }) => `${startOffset}–${BigInt(endOffset) - 1n}` },
      { title: 'Size', kind: 'number', optional: true, sort: ({ bytes }) => bytes, cell: ({ bytes }) => format.bytes(bytes) },
      answers.length > 1 && { title: 'Broker', kind: 'number', optional: true, cell: ({ broker }) => broker },
      { title: 'When', kind: 'number', sort: ({ time }) => format.epoch(time), cell: ({ time }) => muted(since(time)) },
    ],
  }));
}

/** @param {number} broker @param {Api.UplinkReport} report */
function errorNotice(broker, { state, lastError, loop }) {
  if (loop) return notice('bad', h('b', null, `The uplink of broker ${broker} is in a loop. `), sentence(loop));
  if (!lastError) return null;
  if (!lastError.ongoing) return notice('plain', h('b', null, `The last error of broker ${broker}, ${format.ago(lastError.time)}, has passed. `), sentence(lastError.message));
  return notice('bad', h('b', null, state === 'retrying' ? `Broker ${broker} cannot forward. ` : `Broker ${broker} cannot forward every partition. `), sentence(lastError.message));
}

/** @param {{broker: number, report: Api.UplinkReport}[]} answers Those of the brokers that have an uplink. @param {boolean} [isPartial] Whether a broker is missing from them. */
function uplinkView(answers, isPartial) {
  const reports = answers.map(({ report }) => report);
  const total = (/** @type {(report: Api.UplinkReport) => number | bigint} */ pick) => format.sum(reports.map(pick));
  const worst = reports.find(({ state }) => tones[state] === 'warn') ?? reports.find(({ state }) => state === 'forwarding') ?? reports[0];
  if (!worst) return empty('edge', 'No uplink', ['An uplink forwards topics to another Kafka, and catches up after the link was down. Its settings start with ', code('minnow.uplink.')]);
  const count = (/** @type {number | bigint} */ sum) => totalOf(isPartial ? [[sum], [null]] : [[sum]], format.count);
  const backlog = total((report) => report.backlogRecords);
  const [lost, stopped] = [total((report) => report.lostRecords), total((report) => report.stoppedPartitions)];
  const refused = total((report) => report.deadLetterRecords);
  const restamped = total((report) => report.restampedRecords);
  const omitted = total((report) => report.omittedPartitions);
  const events = answers.flatMap(({ broker, report }) => report.events.map((event) => ({ ...event, broker })));
  return [
    answers.map(({ broker, report }) => errorNotice(broker, report)),
    stats([
      { label: 'Uplink', value: format.words(worst.state), note: stopped > 0 ? `${format.plural(stopped, 'partition')} stopped` : worst.delivery.replaceAll('-', ' '), tone: stopped > 0 && 'bad' },
      { label: 'Backlog', value: count(backlog), note: `records, ${format.bytes(total((report) => report.backlogBytes))}` },
      { label: 'Oldest waiting', value: backlog > 0 ? format.duration(Math.max(...reports.map(({ backlogAgeMs }) => Number(backlogAgeMs)))) : format.none,
        note: worst.lastForwardedAt && `last sent ${format.ago(worst.lastForwardedAt)}` },
      { label: 'Forwarded', value: count(total((report) => report.forwardedRecords)), note: `${format.bytes(total((report) => report.sentBytes))} sent` },
      { label: 'Lost', value: count(lost), note: 'deleted while waiting', tone: lost > 0 && 'bad' },
      restamped > 0 && { label: 'Restamped', value: count(restamped), note: 'sent with the current time', tone: 'warn' },
      refused > 0 && { label: 'Dead letters', value: count(refused), note: 'refused upstream', tone: 'warn' },
    ]),
    card('Forwarded partitions', muted(`to ${worst.upstream.join(', ')}${omitted > 0 ? `; ${format.count(omitted)} more are not listed` : ''}`), table({
      noun: 'partition', rows: reports.flatMap(({ partitions }) => partitions), pageSize: 25,
      key: ({ topic, partition }) => `${topic} ${partition}`,
      text: ({ topic, upstreamTopic, state }) => `${topic} ${upstreamTopic} ${state}`,
      columns: [
        { title: 'Topic', kind: 'wrap', sort: ({ topic }) => topic, cell: ({ topic, partition, error }) => [topicLink(topic), muted(` ${partition}`), error && h('p.hint', null, sentence(error))] },
        { title: 'Upstream', optional: true, cell: ({ upstreamTopic, upstreamPartition }) => h('span.clip', null, upstreamTopic, upstreamPartition >= 0 && muted(` ${upstreamPartition}`)) },
        { title: 'State', sort: ({ state }) => state, cell: ({ state }) => badge(format.words(state), tones[state]) },
        { title: 'Priority', kind: 'number', optional: true, sort: ({ priority }) => priority, cell: ({ priority }) => priority },
        { title: 'Next offset', kind: 'number', optional: true, cell: ({ nextOffset }) => format.offset(nextOffset) },
        { title: 'Backlog', kind: 'number', sort: ({ backlogRecords }) => backlogRecords, cell: ({ backlogRecords }) => format.count(backlogRecords) },
        { title: 'Age', kind: 'number', optional: true, sort: ({ backlogAgeMs }) => backlogAgeMs, cell: ({ backlogAgeMs }) => (backlogAgeMs > 0 ? format.duration(backlogAgeMs) : format.none) },
      ],
      empty: h('p.quiet-note', null, 'No topic matches the patterns of the uplink.'),
    })),
    events.length > 0 && card('What the uplink noticed', null, table({
      noun: 'event', scope: 'events-', rows: events, pageSize: 10, order: '-when', empty: null,
      key: ({ broker, time, topic, partition }) => `${broker} ${time} ${topic} ${partition}`,
      columns: [
        { title: 'Kind', optional: true, cell: ({ kind }) => badge(format.words(kind), 'warn') },
        { title: 'Topic', cell: ({ topic, partition }) => [topic && topicLink(topic), partition >= 0 && muted(` ${partition}`)] },
        { title: 'What happened', kind: 'wrap', cell: ({ message }) => sentence(message) },
        { title: 'When', kind: 'number', sort: ({ time }) => format.epoch(time), cell: ({ time }) => muted(since(time)) },
      ],
    })),
  ];
}

/** @param {Context} context @returns {Page} */
export function edgePage({ signal, doctor }) {
  const disks = watchReport('disk', signal);
  const uplinks = watchReport('uplink', signal);
  return {
    title: 'Disk and uplink',
    view: () => [
      pageHeader('Disk and uplink', { summary: 'How much room is left, and what still has to be forwarded.' }),
      loaded(disks, ({ answers, failures }) => [
        silentBrokers(failures),
        h('.columns.small', null, answers.map(diskCard)),
        loaded(uplinks, (reports) => uplinkView(reports.answers.filter(({ report }) => report.state !== 'off'), reports.failures.length > 0 || doctor.shown?.incomplete),
          () => uplinkView([])),
        dropsCard(answers),
      ]),
    ],
  };
}
