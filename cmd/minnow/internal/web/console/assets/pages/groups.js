// The list of groups.

import { figure } from '../core/figures.js';
import * as format from '../core/format.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { watchBootstrapFlag, watchGroups } from '../sources.js';
import { sparkline } from '../ui/chart.js';
import { badge, command, empty, few, groupLink, muted, notice, pageHeader, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';

/** @import {LagHistory} from '../core/history.js' */
/** @import {Content} from '../core/view.js' */
/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */

/** @param {Api.Group} group */
export function stateBadge({ state }) {
  return badge(format.words(state || 'Unknown'), state === 'Stable' ? 'good' : ['Empty', 'Dead', ''].includes(state) ? 'plain' : 'warn');
}

/** A group without topics has no lag, which is not the same as an unknown one. @param {Api.Group} group */
export const hasLag = ({ topics, memberCount, lagAtLeast }) => topics.length > 0 || lagAtLeast || memberCount === null;

/** @param {Api.Group} group */
export function lagText(group) {
  if (group.lagAtLeast && group.lag !== null) return `at least ${format.count(group.lag)}`;
  return hasLag(group) ? figure(group.lag, group.lagAtMost) : format.none;
}

/** The lag and its recent history, which is kept only for a group's total. @param {LagHistory} history @param {Api.Group} group @param {string} [topic] */
export function lagTrend(history, group, topic) {
  return h('.trend', null, sparkline(topic === undefined ? history.of(group.name) : []), h('span', { class: !group.lag && 'muted' }, lagText(group)));
}

/** The groups that read a topic, each with its lag in that topic alone. @param {Api.Group[]} groups @param {string} name */
export function groupsOfTopic(groups, name) {
  return groups.flatMap((group) => group.topicLags.filter(({ topic }) => topic === name).map(({ lag, lagAtMost }) => ({ ...group, lag, lagAtMost, lagAtLeast: false })));
}

/** @param {Api.GroupList} list */
export function missingGroupsNotice({ incomplete }) {
  return incomplete && notice('warn', 'Some groups may be missing here, because a partition of __consumer_offsets has no leader.');
}

/** @param {Api.Group[]} rows @param {LagHistory} history @param {Content} none @param {string} [topic] The topic that the rows' lag is limited to. */
export function groupsTable(rows, history, none, topic) {
  return table({
    noun: 'group', rows, order: 'name', empty: none,
    key: ({ name }) => name,
    text: ({ name, state, type, topics }) => `${name} ${state} ${type} ${topics.join(' ')}`,
    address: ({ name }) => href(['groups', name]),
    columns: [
      { title: 'Name', kind: 'main', sort: ({ name }) => name, cell: ({ name }) => groupLink(name) },
      { title: 'State', sort: ({ state }) => state, cell: stateBadge },
      { title: 'Protocol', optional: true, sort: ({ type }) => type, cell: ({ type }) => muted(type) },
      { title: 'Topics', optional: true, cell: ({ topics }) => few(topics, topicLink, 1) },
      { title: 'Members', kind: 'number', optional: true, sort: ({ memberCount }) => memberCount, cell: ({ memberCount }) => figure(memberCount) },
      { title: topic === undefined ? 'Lag' : 'Lag in this topic', kind: 'number', sort: ({ lag }) => lag, cell: (group) => lagTrend(history, group, topic) },
    ],
  });
}

/** @param {Context} context @returns {Page} */
export function groupsPage({ signal, lag }) {
  const groups = watchGroups(signal, lag);
  const flag = watchBootstrapFlag(signal);
  return {
    title: 'Groups',
    view: () => [
      pageHeader('Groups', { summary: 'Consumer and share groups, and how many records each has yet to read.' }),
      loaded(groups, (list) => [
        missingGroupsNotice(list),
        groupsTable(list.groups, lag, list.groups.length === 0 && !list.incomplete && empty('groups', 'No groups yet', 'One appears when a consumer with a group id joins or commits.',
          command(`minnow consume greetings --group readers --follow${flag()}`))),
      ]),
    ],
  };
}
