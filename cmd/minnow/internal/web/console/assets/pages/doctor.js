// The doctor's findings, and the checks that passed.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { icon } from '../ui/icons.js';
import { badge, card, code, empty, muted, notice, pageHeader, sentence, since } from '../ui/layout.js';
import { loaded, statusOf } from '../ui/states.js';
import { lossesCard } from './losses.js';

/** @import {Context} from '../sources.js' */
/** @import {IconName} from '../ui/icons.js' */
/** @import {Page} from '../ui/layout.js' */

/** What the doctor looks for, by the kind of finding. */
const checks = Object.entries({
  unreachable_address: 'Clients reach the advertised address',
  started_at_end: 'No group started after the records',
  idle_members: 'Each member of a group has a partition',
  stalled_rebalance: 'No rebalance waits for a member',
  capped_replication: 'No topic has fewer replicas than were asked for',
  ineffective_acl: 'No Deny ACL is misspelt',
  open_transaction: 'No open transaction holds a consumer',
  access_denied: 'No request is denied by an ACL',
  login_failed: 'No login fails',
  topic_typo: 'No topic was created by a likely typo',
  refused_records: 'No producer has its records refused',
  offline_partitions: 'Each partition has a leader',
  lost_records: 'No loss of records waits to be acknowledged',
  stalled_disk: 'Each disk answers',
  silent_broker: 'Each broker answers',
  broker_down: 'No broker is down',
  controller_down: 'Each controller answers',
  quorum_lost: 'The quorum has a leader',
  under_min_isr: 'No topic is below its minimum of in-sync replicas',
  under_replicated: 'Each replica is in sync',
  unsupported_request: 'No client sends a request that Minnow lacks',
  deleted_unread: 'No records were deleted before they were read',
  unknown_schema: 'No recent record names an unknown schema',
  uplink_loop: 'No uplink is part of a loop',
  uplink_down: 'No uplink fails to reach its upstream',
  uplink_stopped: 'No partition has stopped being forwarded',
});

/** @param {Api.ReportFinding} finding */
const toneOf = (finding) => (finding.severity === 'error' ? 'bad' : 'warn');

/** Formats the backquoted parts of the broker's text as code. @param {string} text */
const prose = (text) => sentence(text).split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? code(part) : part));

/** @param {Api.ReportFinding} finding */
function findingCard(finding) {
  const { topic, group, transactionalId, clientId, principal } = finding;
  /** @param {IconName} picture @param {string} label @param {string} address */
  const link = (picture, label, address) => h('a.button', { href: address }, icon(picture), h('span.clip', null, label));
  const links = [
    topic && link('topics', topic, href(['topics', topic])),
    group && link('groups', group, href(['groups', group])),
    transactionalId && link('transactions', transactionalId, href(['transactions'], { q: transactionalId })),
    clientId && link('clients', clientId, href(['clients'], { q: clientId })),
    principal && link('access', principal, href(['access'], { q: principal })),
  ];
  return h('article.card.finding', { key: finding.title, class: toneOf(finding), 'data-row': true, tabindex: -1 },
    h('.card-header', null, h('h2', null, finding.title), h('.actions', null, muted(since(finding.time)), badge(format.words(finding.severity), toneOf(finding)))),
    h('.card-body', null,
      h('p.muted', null, prose(finding.evidence)),
      h('p', null, h('b', null, 'What to do. '), prose(finding.remedy)),
      links.some(Boolean) && h('.actions', null, links)));
}

/** A notice for another page, which links to the findings that concern it. @param {Context['doctor']} doctor @param {(finding: Api.ReportFinding) => boolean} isRelevant */
export function findingNotices(doctor, isRelevant) {
  const [first, ...others] = doctor.shown?.findings.filter(isRelevant) ?? [];
  return first && notice(toneOf(first), sentence(first.title), ' ',
    h('a', { href: href(['doctor']) }, others.length > 0 ? `See this and ${format.plural(others.length, 'more finding')}` : 'See what to do'));
}

/** Says why any page may show less than the cluster has. @param {Context['doctor']} doctor */
export function partialViewNotice(doctor) {
  if (statusOf(doctor.error) === 403) return notice('info', 'This login has limited rights. Lists and totals leave out the topics, groups and transactions that it may not describe.');
  return doctor.shown?.incomplete && notice('warn', 'Part of the cluster does not answer, so this page may be incomplete or out of date. ', h('a', { href: href(['doctor']) }, 'See why'));
}

/** @param {Context} context @returns {Page} */
export function doctorPage({ doctor, signal }) {
  void doctor.refresh();
  const lost = new Live('losses', signal, () => call('GET /losses', {}, { signal }), 5000);
  return {
    title: 'Doctor',
    view: () => [
      pageHeader('Why is nothing arriving?', { summary: ['What the brokers saw that keeps records from getting through. In a terminal: ', code('minnow doctor')] }),
      lossesCard(lost.data?.losses ?? []),
      loaded(doctor, ({ findings, omitted, brokers, incomplete }) => {
        // A check has passed only if the whole cluster took part in it, and the answer is a fresh one.
        const isCertain = !incomplete && !doctor.error;
        const failed = new Set(findings.map(({ kind }) => kind));
        if (failed.has('under_min_isr') || failed.has('offline_partitions')) failed.add('under_replicated');
        const passed = checks.filter(([kind]) => !failed.has(kind));
        return [
          findings.length === 0 && isCertain && empty('check', 'Nothing looks wrong',
            ['If records still do not arrive, see whether your application is among the ', h('a', { href: href(['clients']) }, 'connected clients'), '. If not, check its bootstrap address.']),
          findings.map(findingCard),
          omitted > 0 && notice('info', `${format.plural(omitted, 'more finding')} of these kinds are left out.`),
          !isCertain && notice('warn', 'Part of the cluster did not answer, so there may be problems that are not listed here.'),
          isCertain && card(findings.length === 0 ? 'What was checked' : 'What looks right', muted(`on ${format.plural(brokers.length, 'broker')}`),
            h('.card-body', null, h('ul.checks.good', null, passed.map(([, text]) => h('li', null, icon('check'), text))))),
        ];
      }),
    ],
  };
}
