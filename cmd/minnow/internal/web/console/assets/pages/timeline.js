// Changes to the cluster's metadata, the newest first.

import * as format from '../core/format.js';
import { href, query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { silentBrokers, watchReport } from '../sources.js';
import { dropdown } from '../ui/controls.js';
import { badge, empty, muted, pageHeader, since } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';

/** @import {Context} from '../sources.js' */
/** @import {Page, Tone} from '../ui/layout.js' */

/** @param {string} kind */
const labelOf = (kind) => (kind === 'isr' || kind === 'acl' ? kind.toUpperCase() : format.words(kind));

/** @param {string} kind */
export function kindBadge(kind) {
  /** @type {Record<string, Tone>} */
  const tones = { topic: 'info', broker: 'info', leader: 'warn', isr: 'warn', reassignment: 'warn' };
  return badge(labelOf(kind), tones[kind]);
}

/** The event's sentence, in which its topic is a link. @param {Api.ReportEvent} event */
export function summaryOf({ summary, topic }) {
  const at = topic ? summary.search(new RegExp(`(?<![\\w.-])${topic.replace(/\W/g, '\\$&')}(?!\\w)`)) : -1;
  if (!topic || at < 0) return summary;
  return [summary.slice(0, at), h('a.name', { href: href(['topics', topic]) }, topic), summary.slice(at + topic.length)];
}

/** @param {Api.ReportEvent} event */
export const eventKey = (event) => `${event.offset} ${event.summary}`;

/** @param {Context} context @returns {Page} */
export function timelinePage({ signal }) {
  const reports = watchReport('timeline', signal);
  return {
    title: 'Timeline',
    view() {
      const timeline = reports.data?.answers[0]?.report;
      const events = timeline?.events ?? [];
      const kind = query('kind');
      const kinds = [...new Set([...events.map((event) => event.kind), kind])].filter(Boolean).sort();
      return [
        pageHeader('Timeline', { summary: `The latest changes to topics, leaders, brokers, configs and access${timeline ? `, since ${format.timestamp(timeline.since).slice(0, -4)}` : ''}.` }),
        loaded(reports, ({ failures }) => [silentBrokers(failures), table({
          noun: 'change',
          rows: events.filter((event) => !kind || event.kind === kind),
          key: eventKey,
          text: (event) => `${event.subject} ${event.summary}`,
          tools: kinds.length > 0 && dropdown(kind, [['', 'All kinds'], ...kinds.map((name) => /** @type {[string, string]} */ ([name, labelOf(name)]))],
            (choice) => setQuery({ kind: choice, page: '' }), { 'aria-label': 'Kind' }),
          columns: [
            { title: 'Time', optional: true, cell: (event) => muted(format.timestamp(event.time).slice(0, -4)) },
            { title: 'Kind', cell: (event) => kindBadge(event.kind) },
            { title: 'Change', kind: 'wrap', cell: summaryOf },
            { title: 'Age', kind: 'number', cell: (event) => muted(since(event.time)) },
            { title: 'Offset', kind: 'number', optional: true, cell: (event) => muted(format.offset(event.offset)) },
          ],
          empty: empty('timeline', 'Nothing has changed', 'A new topic, a leader that moves or an edited config appears here as it happens.'),
        })]),
      ];
    },
  };
}
