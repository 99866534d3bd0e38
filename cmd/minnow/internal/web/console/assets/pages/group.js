// One group: its lag over time, its offsets and its members.

import { call } from '../core/api.js';
import { figure } from '../core/figures.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { go, href } from '../core/router.js';
import { h } from '../core/view.js';
import { chart } from '../ui/chart.js';
import { button, iconButton } from '../ui/controls.js';
import { confirm } from '../ui/dialog.js';
import { card, empty, meter, muted, pageHeader, stats, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';
import { findingNotices } from './doctor.js';
import { hasLag, lagText, stateBadge } from './groups.js';
import { resetOffsets } from './reset.js';

/** @import {Context} from '../sources.js' */
/** @import {Point} from '../ui/chart.js' */
/** @import {Page} from '../ui/layout.js' */

// Consumers commit every five seconds or so, so the lag rises and falls. A trend must cover several commits.
const trendMs = 30_000;
const minTrendMs = 10_000;

/** Says in words where the lag is heading. @param {Point[]} points */
function trendOf(points) {
  const last = points.at(-1);
  const first = points.find(({ time }) => last && time >= last.time - trendMs);
  if (!last || !first) return '';
  const [lag = 0] = last.values;
  if (lag === 0) return 'caught up';
  if (last.time - first.time < minTrendMs) return 'records behind';
  const perSecond = (1000 * (lag - (first.values[0] ?? 0))) / (last.time - first.time);
  if (perSecond === 0) return 'not changing';
  return perSecond > 0 ? `growing by ${format.compact(perSecond)} a second` : `gone in about ${format.duration(Math.max(1000, (1000 * lag) / -perSecond))}`;
}

/** Says why the lag is not exact, or else where it is heading. @param {Api.GroupDetail} group @param {Point[]} points */
function lagNote(group, points) {
  if (group.lag === null) return hasLag(group) ? 'a partition is offline or hidden' : '';
  if (group.lagAtLeast) return 'without the topics that you may not see';
  if (group.offsets.some(({ offset, lagAtMost }) => offset === null && lagAtMost)) return 'some partitions have no commit';
  return trendOf(points);
}

/** @param {Api.GroupDetail} group */
function offsetsCard({ offsets, members }) {
  const most = offsets.reduce((largest, { lag }) => Math.max(largest, Number(lag)), 0);
  const clients = new Map(members.map(({ id, clientId }) => [id, clientId || id]));
  return card('Offsets', null, table({
    noun: 'offset', rows: offsets,
    key: ({ topic, partition }) => `${topic} ${partition}`,
    text: offsets.length > 12 ? ({ topic, memberId }) => `${topic} ${clients.get(memberId) ?? ''}` : undefined,
    columns: [
      { title: 'Topic', kind: 'main', sort: ({ topic }) => topic, cell: ({ topic }) => topicLink(topic) },
      { title: 'Partition', kind: 'number', sort: ({ partition }) => partition, cell: ({ partition }) => partition },
      { title: 'Member', optional: true, sort: ({ memberId }) => memberId, cell: ({ memberId }) => h('span.clip.muted', { title: memberId }, clients.get(memberId) ?? format.none) },
      { title: 'Committed', kind: 'number', sort: ({ offset }) => offset, cell: ({ topic, partition, offset }) => (offset === null ? muted('none')
        : h('a', { href: href(['topics', topic], { partition, start: 'offset', at: offset }), title: 'See the records that the group reads next' }, format.offset(offset))) },
      { title: 'End', kind: 'number', optional: true, sort: ({ endOffset }) => endOffset, cell: ({ endOffset }) => format.offset(endOffset) },
      { title: 'Lag', kind: 'number', sort: ({ lag }) => lag, cell: ({ lag, lagAtMost }) => h('.trend', null, meter(Number(lag) / most), h('span', null, figure(lag, lagAtMost))) },
    ],
    empty: h('p.quiet-note', null, 'The group has committed no offset, and is assigned no partition.'),
  }));
}

/** @param {Api.GroupDetail} group */
function membersCard({ members, memberCount, lagAtLeast }) {
  return card('Members', null, table({
    noun: 'member', scope: 'members-', rows: members, pageSize: 25, order: 'client',
    key: ({ id }) => id,
    columns: [
      { title: 'Client', sort: ({ clientId }) => clientId, cell: ({ id, clientId, instanceId }) => h('.two-lines', null,
        h('a.name.clip', { href: href(['clients'], { q: clientId }) }, clientId || 'no client id'),
        h('span.clip.hint', { title: id }, instanceId === null ? id : `static: ${instanceId}`)) },
      { title: 'Host', optional: true, sort: ({ host }) => host, cell: ({ host }) => host.replace(/^\//, '') },
      { title: 'Assignment', kind: 'wrap', cell: ({ assignment }) => assignmentOf(assignment, lagAtLeast ? 'No partition that you may see.' : 'No partition: this member reads nothing.') },
    ],
    empty: h('p.quiet-note', null, memberCount === null ? 'The broker did not describe the members of this group.' : 'No consumer is in the group now. Its offsets are kept for the next one.'),
  }));
}

/** @param {Api.TopicPartitions[]} assignment @param {string} none */
export function assignmentOf(assignment, none) {
  const shown = assignment.slice(0, 8);
  if (shown.length === 0) return muted(none);
  return [
    shown.map(({ topic, partitions }) => h('div', null, topicLink(topic), ' ', muted(format.ranges(partitions)))),
    assignment.length > shown.length && muted(`and ${format.plural(assignment.length - shown.length, 'more topic')}`),
  ];
}

/** @param {Api.GroupDetail} group */
function deleteGroup({ name, offsets }) {
  confirm({
    title: `Delete ${name}?`,
    text: 'This deletes the group and its offsets. A consumer that joins it again starts where its auto.offset.reset says.',
    action: 'Delete the group',
    async submit() {
      await call('DELETE /groups/{group}', { group: name }, { body: { offsets } });
      go(href(['groups']));
      return `Deleted ${name}.`;
    },
  });
}

/** @param {Context} context @param {string} name @returns {Page} */
export function groupPage({ signal, lag, doctor }, name) {
  const detail = new Live(`group ${name}`, signal, async () => {
    const group = await call('GET /groups/{group}', { group: name }, { signal });
    lag.add(name, group.lag);
    return group;
  });
  return {
    title: name,
    view() {
      const group = detail.shown;
      return [
        pageHeader(name || '(empty id)', {
          parent: ['Groups', href(['groups'])],
          badges: group && stateBadge(group),
          actions: group && [
            button('Reset offsets', () => resetOffsets(() => detail.data ?? group), { icon: 'rewind' }),
            iconButton('trash', 'Delete the group', () => deleteGroup(group)),
          ],
        }),
        findingNotices(doctor, (finding) => finding.group === name),
        loaded(detail, (data) => [
          stats([
            { label: 'Lag', value: lagText(data), note: lagNote(data, lag.of(name)), tone: data.lag === 0 && !data.lagAtLeast && !detail.error && 'good' },
            { label: 'Members', value: figure(data.memberCount), note: data.assignor && `assigned by ${data.assignor}` },
            { label: 'Partitions', value: format.count(data.offsets.length), note: `of ${format.plural(data.topics.length, 'topic')}` },
            { label: 'Protocol', value: format.words(data.type), note: `coordinator: ${data.coordinator}` },
          ]),
          data.lag !== null && chart({ title: 'Lag over time', lines: ['Records'], points: lag.of(name), show: format.compact }),
          offsetsCard(data),
          membersCard(data),
        ], (reason) => empty('groups', 'No such group', reason, h('a.button', { href: href(['groups']) }, 'See all groups'))),
      ];
    },
  };
}
