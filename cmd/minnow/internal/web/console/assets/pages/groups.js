// The list of groups.

import * as format from '../core/format.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { watchBootstrapFlag, watchGroups } from '../sources.js';
import { sparkline } from '../ui/chart.js';
import { badge, command, empty, few, groupLink, muted, pageHeader, topicLink } from '../ui/layout.js';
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

/** @param {LagHistory} history @param {Api.Group} group */
export function lagTrend(history, { name, lag }) {
  return h('.trend', null, sparkline(history.of(name)), h('span', { class: !lag && 'muted' }, format.count(lag)));
}

/** @param {Api.Group[]} rows @param {LagHistory} history @param {Content} none */
export function groupsTable(rows, history, none) {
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
      { title: 'Members', kind: 'number', optional: true, sort: ({ memberCount }) => memberCount, cell: ({ memberCount }) => format.count(memberCount) },
      { title: 'Lag', kind: 'number', sort: ({ lag }) => lag, cell: (group) => lagTrend(history, group) },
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
      loaded(groups, (all) => groupsTable(all, lag, all.length === 0 && empty('groups', 'No groups yet', 'One appears when a consumer with a group id joins or commits.',
        command(`minnow consume greetings --group readers --follow${flag()}`)))),
    ],
  };
}
