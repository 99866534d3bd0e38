// The record browser. Its state is in these query parameters:
//
//   start        oldest, offset or time; without it, the newest come first
//   at           the offset or the time; a local time is stored with its zone
//   partition    only that partition
//   q            only records that contain this text
//   uncommitted  also the records of open and aborted transactions
//   cursor       the position of the current page, after paging
//   back         read the page before cursor, and not the one after it
//   open         the record that is expanded, as PARTITION:OFFSET
//   id           the id that the topic had when the link was copied
//   live         follow new records

import { connection } from '../core/api.js';
import * as format from '../core/format.js';
import { query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { watchBootstrapFlag } from '../sources.js';
import { button, checkbox, dropdown, iconButton, searchBox } from '../ui/controls.js';
import { command, empty, notice, sentence } from '../ui/layout.js';
import { failure, loading, statusOf } from '../ui/states.js';
import { produce, produced } from './produce.js';
import { RecordFeed } from './record-feed.js';
import { recordTable } from './record-table.js';
import { partitionChoices } from './topic-forms.js';

/** @import {Query} from '../core/router.js' */
/** @import {Row} from './record-feed.js' */

const typingPauseMs = 300;

/** The position and direction that the address asks for. It throws a message for the user if they are invalid. @returns {[from: string, backward: boolean]} */
function startPosition() {
  const start = query('start');
  const at = query('at').trim();
  if (query('cursor')) return [query('cursor'), (start === '') !== (query('back') !== '')];
  if (start === '') return ['latest', true];
  if (start === 'offset' && at) return [String(format.parseOffset(at)), false];
  return [start === 'time' && at ? `@${format.parseTime(at)}` : 'earliest', false];
}

/** @param {Api.TopicDetail} topic */
const selectedPartitions = ({ partitions }) => partitions.filter(({ partition }) => [String(partition), ''].includes(query('partition')));

/** The numbers of the selected partitions that are online, or of those that are offline. @param {Api.TopicDetail | undefined} topic @param {boolean} online */
const partitionNumbers = (topic, online) => (topic ? selectedPartitions(topic) : []).filter(({ leader }) => leader >= 0 === online).map(({ partition }) => partition);

/** The sum of the end offsets of the selected partitions, which grows with each new record. @param {Api.TopicDetail} topic */
function sumOfEndOffsets(topic) {
  return format.sum(selectedPartitions(topic).map(({ endOffset, stableOffset }) => (query('uncommitted') ? endOffset : stableOffset)));
}

/** The offsets that a position such as "0:42,1:17" names, by partition. @param {string} position */
const offsetsAt = (position) => new Map([...position.matchAll(/(\d+):(\d+)/g)].map(([, partition, offset = '']) => [Number(partition), BigInt(offset)]));

/** Whether each offset after a position holds a record. Markers, aborted records, compaction and retention make that untrue. @param {string} position @param {Api.TopicDetail} topic */
function hasOnlyRecordsAfter(position, topic) {
  const named = offsetsAt(position);
  return selectedPartitions(topic).every(({ partition, records, recordsAtMost, startOffset, endOffset }) => startOffset === null || endOffset === null
    || (!recordsAtMost && records !== null && BigInt(records) === BigInt(endOffset) - BigInt(startOffset) && startOffset <= (named.get(partition) ?? startOffset)));
}

/** The sum of the offsets of a position, in which a partition that is not named is at its start. @param {string} position @param {Api.TopicDetail} topic */
function sumOfOffsetsAt(position, topic) {
  const named = offsetsAt(position);
  return format.sum(selectedPartitions(topic).map(({ partition, startOffset }) => named.get(partition) ?? startOffset));
}

/** Adds the zone to a local date and time, so that a link means the same moment everywhere. Other text is returned as it is. @param {string} typed */
function withZone(typed) {
  try {
    return /^\s*\d{4}-/.test(typed) ? format.zonedTime(format.parseTime(typed)) : typed;
  } catch {
    return typed;
  }
}

/** The number of offsets in the selected partitions that open transactions hide. @param {Api.TopicDetail} topic */
function hiddenByTransactions(topic) {
  if (query('uncommitted')) return 0n;
  return format.sum(selectedPartitions(topic).map(({ stableOffset, endOffset }) => BigInt(endOffset ?? 0) - BigInt(stableOffset ?? endOffset ?? 0)));
}

/** Says why the record that the address points to is not in the list, or returns "". @param {Api.TopicDetail} topic @param {Row[]} rows */
function whyMissing(topic, rows) {
  if (query('id') && query('id') !== topic.id) return 'This link is to an earlier topic of the same name, which was deleted with its records.';
  const at = query('start') === 'offset' && !query('cursor') && !query('q') && (topic.partitionCount === 1 || query('partition')) ? `${query('partition') || 0}:${query('at').trim()}` : '';
  const [id, number, digits] = /^(\d+):(\d+)$/.exec(query('open') || at) ?? [];
  const partition = topic.partitions[Number(number)];
  if (!partition || !digits || rows.some((row) => row.id === id)) return '';
  const offset = BigInt(digits);
  const { startOffset, stableOffset, endOffset } = partition;
  const subject = `Offset ${offset} of partition ${number}`;
  if (startOffset === null || endOffset === null) return '';
  if (offset < startOffset) return `${subject} has been deleted. The partition now starts at offset ${startOffset}.`;
  if (offset >= endOffset) return query('open') || offset > endOffset ? `${subject} does not exist. The next record will get offset ${endOffset}.` : '';
  if (!query('uncommitted') && offset >= (stableOffset ?? endOffset)) return `${subject} is hidden by an open transaction.`;
  return id === at ? `${subject} has no record to show. It was compacted away, or it is a transaction marker${query('uncommitted') ? '' : ' or an aborted record'}.` : '';
}

/** @param {AbortSignal} signal @param {string} name @returns {import('./topic.js').Tab} */
export function recordsTab(signal, name) {
  let feed = new RecordFeed({ topic: name });
  /** The rows on the screen. They stay while a new page loads, and while a tail is paused. @type {Row[]} */
  let rows = [];
  const flag = watchBootstrapFlag(signal);
  let inputError = '';
  /** How the time in the address was understood. */
  let startTime = '';
  let timer = 0;
  /** @type {number[]} */
  let offline = [];
  /** The sum of the end offsets when the page was read. */
  let endAtLoad = 0n;
  /** @type {Api.TopicDetail | undefined} */
  let latest;
  /** The text in the offset or time field. The address has it with a zone. */
  let typedAt = query('at');
  /**
   * The pages that the user has paged away from, and in which direction. Paging the other way returns to exactly the last of
   * them. Reading in the other direction would give another page if timestamps are out of order, or the page was cut short.
   * @type {{direction: string, page: Query}[]}
   */
  let visited = [];

  function load() {
    clearTimeout(timer);
    feed.stop();
    startTime = '';
    // A read waits for each partition that it covers, so those without a leader are left out.
    offline = partitionNumbers(latest, false);
    const partitions = query('partition') ? [Number(query('partition'))] : offline.length > 0 ? partitionNumbers(latest, true) : [];
    feed = new RecordFeed({ topic: name, partitions, search: query('q'), uncommitted: query('uncommitted') !== '' });
    inputError = '';
    endAtLoad = latest ? sumOfEndOffsets(latest) : 0n;
    try {
      // A hidden tab does not tail, because a browser allows only six connections to a host.
      if (!query('live')) void feed.read(...startPosition());
      else if (!document.hidden) void feed.tail();
      if (query('start') === 'time' && query('at').trim()) startTime = format.zonedTime(format.parseTime(query('at')));
    } catch (error) {
      inputError = /** @type {Error} */ (error).message;
      feed.stop();
    }
  }

  /** @param {Query} changes */
  function seek(changes, delayMs = 0) {
    if (!('cursor' in changes)) visited = [];
    if (changes.at === '') typedAt = '';
    setQuery({ cursor: '', back: '', open: '', id: '', ...changes });
    clearTimeout(timer);
    if (delayMs === 0) load();
    else timer = window.setTimeout(() => seek({}), delayMs);
  }

  load();
  produced.addEventListener('record', () => query('live') || seek({}), { signal });
  document.addEventListener('visibilitychange', () => query('live') && load(), { signal });
  signal.addEventListener('abort', () => {
    clearTimeout(timer);
    feed.stop();
  });

  /** @param {Api.TopicDetail} topic */
  function toolbar(topic) {
    const start = query('start');
    const live = query('live') !== '';
    const arrived = !live && !start && !query('cursor') && feed.hasLoaded && newRecordsLabel(topic);
    return h('.toolbar.seek', null,
      dropdown(start, [['', 'Newest first'], ['oldest', 'Oldest first'], ['offset', 'From an offset'], ['time', 'From a time']],
        (choice) => seek({ start: choice, at: '', live: '' }), { 'aria-label': 'Start' }),
      (start === 'offset' || start === 'time') && h('input', {
        key: start, 'aria-label': format.words(start), placeholder: start === 'time' ? '15m, or 2026-03-01 14:30' : '0', autocomplete: 'off',
        value: typedAt, onkeydown: (event) => event.key === 'Enter' && seek({}),
        oninput(event) {
          typedAt = event.target.value;
          seek({ at: start === 'time' ? withZone(typedAt) : typedAt }, 2 * typingPauseMs);
        },
      }),
      topic.partitionCount > 1 && dropdown(query('partition'), partitionChoices(topic, 'All partitions'), (partition) => seek({ partition }), { 'aria-label': 'Partition' }),
      searchBox('Search keys, values and headers', query('q'), (q) => seek({ q }, typingPauseMs)),
      checkbox('Uncommitted too', query('uncommitted') !== '', (uncommitted) => seek({ uncommitted })),
      button('Live tail', () => seek({ live: !live, start: '', at: '' }), { icon: live ? 'pause' : 'play', shortcut: 'l', 'aria-pressed': live }),
      arrived ? button(arrived, () => seek({}), { icon: 'refresh', shortcut: 'r', class: 'news' })
        : iconButton('refresh', 'Load again', () => seek({}), { 'aria-keyshortcuts': 'r' }));
  }

  /** Says how many records have arrived since the page was read, or returns "" if none has. @param {Api.TopicDetail} topic */
  function newRecordsLabel(topic) {
    const offsets = countNewOffsets(topic);
    if (offsets <= 0) return '';
    if (hasOnlyRecordsAfter(feed.start, topic)) return `${format.compact(offsets)} new`;
    const { records, isLowerBound } = feed.countNew(sumOfEndOffsets(topic));
    return records === 0 ? '' : `${isLowerBound ? 'at least ' : ''}${format.count(records)} new`;
  }

  /** How far the end offsets have moved since the page was read. @param {Api.TopicDetail} topic */
  function countNewOffsets(topic) {
    // The topic's description may be older than the page. Records that are already on the page are not new.
    const read = query('start') || query('cursor') ? 0n : sumOfOffsetsAt(feed.start, topic);
    return sumOfEndOffsets(topic) - (read > endAtLoad ? read : endAtLoad);
  }

  /** The status line of a search or a tail. @param {boolean} isPaused */
  function status(isPaused) {
    const line = query('live')
      ? feed.state !== 'done' && [h('span.dot', { class: isPaused || feed.error ? 'warn' : 'good pulse' }),
        isPaused ? 'The tail is paused while a record is expanded.'
        : feed.error ? 'The tail was disconnected. Reconnecting…'
        : feed.skipped > 0 ? `Following new records. ${format.count(feed.skipped)} came too fast to be shown.` : 'Following new records.']
      : query('q') && feed.hasLoaded && [
        `${feed.state === 'reading' ? 'Searching: found' : 'Found'} ${format.count(rows.length)} in ${format.plural(feed.scanned, 'record')}${feed.more && feed.state === 'done' ? ', with more to search' : ''}.`,
        feed.state === 'reading' && button('Stop', () => feed.stop(), { kind: 'quiet' })];
    return line && h('.feed-status', null, line);
  }

  /** @param {Api.TopicDetail} topic */
  function emptyState(topic) {
    if (feed.state === 'reading' && !query('live')) return loading();
    if (query('q')) return empty('search', 'No record matches', `None of the searched records has “${query('q')}” in its key, value or headers.`);
    if (hiddenByTransactions(topic) > 0) {
      return empty('transactions', 'Records wait for a transaction', 'A transaction is open, and consumers cannot read past its start until it ends.',
        button('Show uncommitted records', () => seek({ uncommitted: true })));
    }
    if (topic.records) return empty('record', 'No records here', 'The topic has records, but none that is committed in this range.', button('Show the newest', () => seek({ start: '', at: '', partition: '' })));
    return empty('record', 'No records yet', 'They appear here as soon as they arrive.',
      !topic.internal && [button('Produce a record', () => produce(topic), { icon: 'send' }), command(`echo hello | minnow produce ${format.shellWord(topic.name)}${flag()}`)]);
  }

  function pager() {
    const back = query('back') !== '';
    const newestFirst = query('start') === '';
    // The previous page is read in the opposite direction, so its start and end are swapped.
    const [before, after] = back ? [feed.end, feed.start] : [feed.start, feed.end];
    const hasBefore = visited.at(-1)?.direction === ']' || (back ? feed.more : newestFirst ? query('cursor') !== '' : before !== 'earliest');
    const hasAfter = back || feed.more;
    /** @param {string} label @param {boolean} possible @param {string} shortcut @param {Query} changes */
    const pageButton = (label, possible, shortcut, changes) => button(label, () => {
      if (!possible || feed.state !== 'done') return;
      if (visited.length > 0 && visited.at(-1)?.direction !== shortcut) {
        seek(visited.pop()?.page ?? {});
      } else {
        visited.push({ direction: shortcut, page: { cursor: query('cursor'), back: query('back') } });
        seek(changes);
      }
      scrollTo(0, 0);
    }, { kind: 'quiet', shortcut, 'aria-disabled': !possible });
    return (rows.length > 0 || hasAfter || (hasBefore && feed.hasLoaded)) && h('.pager', null, h('span', null, format.plural(rows.length, 'record')),
      pageButton(newestFirst ? 'Newer' : 'Older', hasBefore, '[', { cursor: before, back: true }),
      pageButton(newestFirst ? 'Older' : 'Newer', hasAfter, ']', { cursor: after }));
  }

  return (topic) => {
    const wasRecreated = latest !== undefined && latest.id !== topic.id;
    latest = topic;
    if (wasRecreated) {
      rows = [];
      visited = [];
      setQuery({ cursor: '', back: '', open: query('live') ? '' : query('open') });
    }
    const hasLoggedInAgain = statusOf(feed.error) === 401 && !connection.loggedOut;
    if (wasRecreated || hasLoggedInAgain || String(partitionNumbers(topic, false)) !== String(offline)) load();
    if (offline.length > 0 && offline.length === selectedPartitions(topic).length) {
      return h('.table.records', null, toolbar(topic), empty('warning', 'These records are offline', 'No broker that has them is up. They appear here when one is back.'));
    }
    const live = query('live') !== '';
    const isPaused = live && rows.some(({ id }) => id === query('open'));
    if (feed.hasLoaded && !isPaused) rows = query('back') ? feed.rows.toReversed() : feed.rows;
    // Reload an empty page as soon as records arrive, since there are no rows to disturb.
    if (!live && feed.state === 'done' && feed.hasLoaded && rows.length === 0 && !query('q') && countNewOffsets(topic) > 0) load();
    const failed = !feed.hasLoaded && feed.error;
    const missing = !live && feed.hasLoaded && whyMissing(topic, rows);
    const hidden = query('q') || rows.length > 0 ? hiddenByTransactions(topic) : 0n;
    return h('.table.records', { 'aria-busy': feed.state === 'reading' },
      toolbar(topic),
      inputError ? empty('warning', 'Cannot start there', inputError) : failed ? failure(failed, load) : [
        feed.error && feed.state === 'done' && h('.toolbar', null, notice('bad', sentence(feed.error.message))),
        offline.length > 0 && h('.feed-status', null, `Offline and not shown: partition ${format.ranges(offline)}.`),
        missing && h('.toolbar', null, notice('warn', missing)),
        startTime && h('.feed-status', null, `From ${startTime}.`),
        hidden > 0 && h('.feed-status', null, `An open transaction hides the last ${format.plural(hidden, 'offset')}${query('q') && ' from this search'}.`,
          button('Show uncommitted too', () => seek({ uncommitted: true, open: query('open') }), { kind: 'quiet' })),
        status(isPaused),
        rows.length > 0 ? recordTable(topic, rows) : emptyState(topic),
        !live && pager(),
      ]);
  };
}
