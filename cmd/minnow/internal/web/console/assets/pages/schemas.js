// The list of the schema registry's subjects.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { Live, LiveChoice } from '../core/live.js';
import { getCompatibility, listSubjects } from '../core/registry.js';
import { href, query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { button, checkbox } from '../ui/controls.js';
import { badge, code, empty, few, muted, pageHeader, subjectLink, topicLink } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';
import { changeCompatibility } from './schema-forms.js';
import { registerSchema } from './schema-register.js';

/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */
/** A subject has no version, id or type if it is deleted, or the user may not read it. @typedef {Partial<Api.Subject> & {name: string, isDeleted?: boolean}} Row */

const intervalMs = 5000;

/** @param {Api.Session} session */
function noSubjects({ loginRequired }) {
  const address = new URL('.', location.href).href.replace(/\/$/, '');
  return empty('schemas', loginRequired ? 'No schemas that you may see' : 'No schemas yet',
    ['Give your serializers ', code(`schema.registry.url=${address}`), ', and they register their Avro, Protobuf or JSON schemas here.',
      loginRequired && [' To see the subject S, you need an ACL on the topic resource ', code('/subjects/S'), '.']],
    button('Register a schema', () => registerSchema(), { icon: 'plus' }));
}

/** @param {Context} context @returns {Page} */
export function schemasPage({ signal, session }) {
  const compatibility = new Live('compatibility', signal, () => getCompatibility('', signal), intervalMs);
  /** @type {LiveChoice<Row[]>} */
  const lists = new LiveChoice(signal, intervalMs);

  /** @param {AbortSignal} lifetime @returns {Promise<Row[]>} */
  async function load(lifetime) {
    const [{ subjects }, deleted] = await Promise.all([call('GET /subjects', {}, { signal: lifetime }), query('deleted') ? listSubjects({ deletedOnly: true }, lifetime) : []]);
    return [...subjects, ...deleted.map((name) => ({ name, isDeleted: true }))];
  }

  /** @param {Row[]} rows */
  const subjectsTable = (rows) => table({
    noun: 'subject', rows, order: 'subject', empty: noSubjects(session),
    key: ({ name }) => name,
    text: ({ name, topics = [] }) => [name, ...topics].join(' '),
    address: ({ name }) => href(['schemas', name]),
    tools: checkbox('Deleted too', query('deleted') !== '', (deleted) => setQuery({ deleted, page: '' })),
    columns: [
      { title: 'Subject', kind: 'main', sort: ({ name }) => name, cell: ({ name, isDeleted }) => [subjectLink(name), isDeleted && badge('Deleted', 'warn')] },
      { title: 'Named after', optional: true, cell: ({ topics = [] }) => few(topics, topicLink, 2) },
      { title: 'Format', sort: ({ type }) => type, cell: ({ type }) => (type ? format.schemaType(type) : muted('unknown')) },
      { title: 'Version', kind: 'number', sort: ({ version }) => version, cell: ({ version }) => version || format.none },
      { title: 'Id', kind: 'number', optional: true, sort: ({ id }) => id, cell: ({ id }) => id || format.none },
    ],
  });

  return {
    title: 'Schemas',
    view() {
      const current = compatibility.error ? undefined : compatibility.data;
      return [
        pageHeader('Schemas', {
          summary: current && ['The default compatibility level is ', h('b', null, current.level), '.'],
          actions: [
            current && button('Change the default', () => changeCompatibility('', current), { icon: 'settings' }),
            button('New subject', () => registerSchema(), { icon: 'plus', kind: 'primary', shortcut: 'n' }),
          ],
        }),
        loaded(lists.choose(`subjects ${query('deleted')}`, load), subjectsTable),
      ];
    },
  };
}
