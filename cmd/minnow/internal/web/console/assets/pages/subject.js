// One subject of the schema registry. Its state is in these query parameters:
//
//   version  the version that is shown; without it, the latest
//   id       show the version that has this schema id, which is all that a record tells about a deleted version
//   from     show the changes from this version, and not the schema

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { stringify } from '../core/json.js';
import { Live, LiveChoice } from '../core/live.js';
import { getCompatibility, getVersion, listReferrers, listVersions, subjectOfReference, versionsWithId } from '../core/registry.js';
import { href, query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { button, dropdown, iconButton, segmented } from '../ui/controls.js';
import { badge, card, empty, facts, muted, notice, pageHeader, sentence, subjectLink, topicLink } from '../ui/layout.js';
import { diffView, schemaLines, textView } from '../ui/schema-text.js';
import { loaded, loading } from '../ui/states.js';
import { copy } from '../ui/toast.js';
import { changeCompatibility, confirmDeleteSubject, confirmDeleteVersion, levelMeanings } from './schema-forms.js';
import { registerSchema } from './schema-register.js';

/** @import {Version, Versions} from '../core/registry.js' */
/** @import {Content} from '../core/view.js' */
/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */

const intervalMs = 5000;
// To find the topics that use a subject, the broker reads the newest records of each.
const topicsIntervalMs = 30_000;

/** The lines that a diff compares: the schema, and then all else that can make two versions differ. @param {Version} version */
function comparedLines({ schema, schemaType, references = [], metadata, ruleSet }) {
  /** @param {string} name @param {unknown} value */
  const section = (name, value) => (value ? [`${name}:`, ...schemaLines(stringify(value))] : []);
  return [
    ...schemaLines(schema), `Format: ${format.schemaType(schemaType)}`,
    ...references.map(({ name, subject, version }) => `Reference: ${name} is version ${version} of ${subject}`),
    ...section('Metadata', metadata), ...section('Rules', ruleSet),
  ];
}

/** Like loaded, but with a one-line error that fits a small card. @template T @param {Live<T>} live @param {(data: T) => Content} show */
function briefly({ shown, error }, show) {
  if (shown === undefined) return error ? h('p.muted', null, 'Unknown. ', sentence(error.message)) : loading();
  return [show(shown), error && notice('warn', 'This may be out of date.')];
}

/** @param {Content[]} items */
const list = (items) => h('ul.plain-list', null, items.map((item) => h('li', null, item)));

/** @param {string} subject @param {number} version */
const versionLink = (subject, version) => [subjectLink(subject, { version }), muted(` version ${version}`)];

/** @param {Version} shown */
function versionCard({ subject, version, id, guid, ts, schemaType, references = [], metadata, ruleSet }) {
  return card(`Version ${version}`, null, h('.card-body', null, facts([
    ['Format', format.schemaType(schemaType)], ['Id', id], ['GUID', h('span.mono', null, guid)],
    ts !== undefined && ['Registered', format.timestamp(ts)],
    references.length > 0 && ['References', list(references.map((reference) =>
      [h('.mono', null, reference.name), versionLink(subjectOfReference(subject, reference), reference.version)]))],
    Boolean(metadata) && ['Metadata', h('span.mono', null, stringify(metadata))],
    Boolean(ruleSet) && ['Rules', [h('.mono', null, stringify(ruleSet)), muted('Minnow stores rules, and does not run them.')]],
  ])));
}

/** @param {Context} context @param {string} name @returns {Page} */
export function subjectPage({ signal }, name) {
  const versions = new Live(`versions of ${name}`, signal, () => listVersions(name, signal));
  const compatibility = new Live(`compatibility of ${name}`, signal, () => getCompatibility(name, signal), intervalMs);
  /** @type {LiveChoice<Version>} */
  const selected = new LiveChoice(signal, intervalMs);
  /** @type {LiveChoice<Version>} */
  const compared = new LiveChoice(signal, intervalMs);
  /** @type {LiveChoice<Awaited<ReturnType<typeof listReferrers>>>} */
  const referrers = new LiveChoice(signal, intervalMs);
  /** @type {LiveChoice<string[]>} */
  const topics = new LiveChoice(signal, topicsIntervalMs);
  /** Laying out a schema is slow, so it is done only when the schemas change. @type {{signature: string, view: () => Content} | undefined} */
  let laidOut;

  /** @param {LiveChoice<Version>} choice @param {number} number */
  const watchVersion = (choice, number) => choice.choose(`version ${number} of ${name}`, (lifetime) => getVersion(name, number, lifetime));

  /** @param {Versions} all */
  function watchSelected({ live, deleted }) {
    const id = Number(query('id'));
    if (!id) return watchVersion(selected, Number(query('version')) || (live.at(-1) ?? deleted.at(-1) ?? 0));
    return selected.choose(`id ${id} of ${name}`, async (lifetime) => {
      const found = (await versionsWithId(name, id, true, lifetime)).findLast(({ subject }) => subject === name);
      if (!found) throw new Error(`No version of this subject has the id ${id}.`);
      return getVersion(name, found.version, lifetime);
    });
  }

  /** @param {Version} shown @param {Version} [from] */
  function schemaText(shown, from) {
    const signature = `${from?.guid} ${from?.id} ${shown.guid} ${shown.id}`;
    if (laidOut?.signature !== signature) laidOut = { signature, view: from ? diffView(comparedLines(from), comparedLines(shown)) : textView(schemaLines(shown.schema)) };
    return laidOut.view();
  }

  /** @param {Versions} all @param {Live<Version>} live */
  function schemaCard(all, live) {
    const { shown } = live;
    const numbers = [...all.live, ...all.deleted].sort((a, b) => b - a);
    const current = shown?.version ?? (Number(query('version')) || (all.live.at(-1) ?? numbers[0] ?? 0));
    const deleted = new Set(all.deleted);
    /** @param {string} prefix @returns {[string, string][]} */
    const choices = (prefix) => numbers.map((number) => [String(number), `${prefix} ${number}${deleted.has(number) ? ' (deleted)' : number === all.live.at(-1) ? ' (latest)' : ''}`]);
    const from = Number(query('from'));
    const previous = numbers.find((number) => number < current) ?? numbers.at(-2);
    const noVersion = (/** @type {string} */ reason) => empty('schemas', 'No such version', reason);
    return h('section.card', { 'aria-label': 'Versions' },
      h('.toolbar', null,
        numbers.length > 1 && segmented('Show', from ? 'Changes' : 'Schema', ['Schema', 'Changes'], (choice) => setQuery({ from: choice === 'Changes' && (from || previous) })),
        from > 0 && dropdown(String(from), choices('From version'), (number) => setQuery({ from: number }), { 'aria-label': 'Compare with' }),
        dropdown(String(current), choices(from ? 'To version' : 'Version'), (version) => setQuery({ version, id: '' }), { 'aria-label': 'Version' }),
        shown && !from && h('.actions.trailing', null,
          iconButton('copy', 'Copy the schema', () => copy(`${schemaLines(shown.schema).join('\n')}\n`, 'schema')),
          iconButton('trash', `Delete version ${shown.version}${shown.deleted ? ' permanently' : ''}`, () => confirmDeleteVersion(name, shown, all)))),
      loaded(live, (to) => (from ? loaded(watchVersion(compared, from), (other) => schemaText(to, other), noVersion) : schemaText(to)), noVersion));
  }

  function compatibilityCard() {
    const current = compatibility.shown;
    return card('Compatibility', current && button('Change', () => changeCompatibility(name, current), { icon: 'edit', kind: 'quiet' }),
      h('.card-body', null, briefly(compatibility, ({ level, isOwn }) =>
        h('div', null, h('p', null, h('b', null, level), !isOwn && muted(' (the default)')), h('p.muted', null, levelMeanings[level])))));
  }

  function topicsCard() {
    const live = topics.choose(`topics of ${name}`, async (lifetime) => (await call('GET /subjects/{subject}', { subject: name }, { signal: lifetime })).topics);
    return card('Topics', null, h('.card-body', null, briefly(live, (names) => [
      names.length > 0 ? list(names.map(topicLink)) : h('p', null, 'None found.'),
      h('p.hint', null, 'The topic that the subject is named after, or else those whose newest record uses it. Others may use it too.'),
    ])));
  }

  /** @param {Version} shown */
  function referrersCard(shown) {
    const live = referrers.choose(`referrers of ${shown.version} of ${name}`, (lifetime) => listReferrers(shown, lifetime));
    return (live.error || live.data?.others || live.data?.versions[0]) && card('Referenced by', null, h('.card-body', null, briefly(live, ({ versions: found, others }) =>
      list([...found.map(({ subject, version }) => versionLink(subject, version)), ...(others > 0 ? [muted(`${format.plural(others, 'schema')} not shown`)] : [])]))));
  }

  return {
    title: name,
    view() {
      const all = versions.shown;
      const live = all && watchSelected(all);
      const shown = live?.shown;
      return [
        pageHeader(name, {
          parent: ['Schemas', href(['schemas'])],
          badges: all?.live.length === 0 && badge('Deleted', 'warn'),
          summary: all && [format.plural(all.live.length, 'version'), all.deleted.length > 0 && ` · ${format.count(all.deleted.length)} deleted`],
          actions: all && [
            button('New version', () => registerSchema({ name, versions: all, start: shown }), { icon: 'plus', kind: 'primary', shortcut: 'n' }),
            iconButton('trash', `Delete the subject${all.live.length === 0 ? ' permanently' : ''}`, () => confirmDeleteSubject(name, all, shown)),
          ],
        }),
        shown && shown.subject !== name && notice('info', 'This name stands for the subject ', subjectLink(shown.subject), '. Its versions are shown and changed here.'),
        shown?.deleted && notice('warn', `Version ${shown.version} is deleted. Records that were written with it can still be decoded.`),
        loaded(versions, (data) => live && h('.subject', null, schemaCard(data, live),
          h('div', null, shown && versionCard(shown), compatibilityCard(), data.live.length > 0 && topicsCard(), shown && !shown.deleted && referrersCard(shown))),
        (reason) => empty('schemas', 'No such subject', reason, h('a.button', { href: href(['schemas']) }, 'See all subjects'))),
      ];
    },
  };
}
