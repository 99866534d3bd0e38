// The Access page: ACLs and SCRAM users.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { Live } from '../core/live.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { button, checkbox, field, iconButton, input, select } from '../ui/controls.js';
import { confirm, openForm } from '../ui/dialog.js';
import { badge, code, empty, few, muted, pageHeader, tabs } from '../ui/layout.js';
import { loaded } from '../ui/states.js';
import { table } from '../ui/table.js';

/** @import {Context} from '../sources.js' */
/** @import {Page} from '../ui/layout.js' */

/** The operations that mean something for each type of resource. @type {Record<string, string[]>} */
const operations = {
  topic: ['read', 'write', 'describe', 'create', 'delete', 'alter', 'describe-configs', 'alter-configs', 'all'],
  group: ['read', 'describe', 'delete', 'describe-configs', 'alter-configs', 'all'],
  'transactional-id': ['write', 'describe', 'all'],
  cluster: ['describe', 'create', 'alter', 'describe-configs', 'alter-configs', 'idempotent-write', 'cluster-action', 'all'],
};

/** @param {Api.ACL} acl */
function resourceOf({ resourceType = '', resourceName, pattern }) {
  const type = resourceType.replace('-', ' ');
  if (resourceType === 'cluster') return 'the cluster';
  if (pattern === 'prefixed') return [`each ${type} that starts with `, code(resourceName)];
  return resourceName === '*' ? `every ${type}` : [`${type} `, code(resourceName)];
}

function createAcl() {
  const form = { principal: '', permission: 'allow', resourceType: 'topic', pattern: 'literal', resourceName: '', host: '' };
  const ticked = new Set(['read']);
  const offered = () => operations[form.resourceType] ?? [];
  const chosen = () => offered().filter((operation) => ticked.has(operation));
  openForm({
    title: 'New ACL',
    action: 'Create',
    ready: () => chosen().length > 0,
    body: () => [
      field('Principal', input(form, 'principal', { required: true, class: 'mono', placeholder: 'User:alice' }), 'A name without a type is a user. User:* is everyone.'),
      h('.fields', null,
        field('Permission', select(form, 'permission', [['allow', 'Allow'], ['deny', 'Deny']])),
        field('Resource type', select(form, 'resourceType', Object.keys(operations).map((type) => [type, format.words(type)])))),
      form.resourceType !== 'cluster' && h('.fields', null,
        field('Match', select(form, 'pattern', [['literal', 'The whole name'], ['prefixed', 'Names that start with']])),
        field('Resource name', input(form, 'resourceName', { required: true, class: 'mono', placeholder: form.pattern === 'literal' ? '* for all' : '' }))),
      h('fieldset.checkboxes', null, h('legend', null, 'Operations'), offered().map((operation) =>
        checkbox(format.words(operation), ticked.has(operation), (checked) => (checked ? ticked.add(operation) : ticked.delete(operation))))),
      field('From host', input(form, 'host', { class: 'mono', placeholder: 'any, or an IP address' })),
    ],
    async submit() {
      const principal = form.principal.trim().replace(/^(?![^:]*:)/, 'User:');
      const resource = form.resourceType === 'cluster' ? { resourceName: '', pattern: 'literal' } : {};
      const acls = chosen().map((operation) => ({ ...form, ...resource, principal, host: form.host.trim(), operation }));
      const { acls: created } = await call('POST /acls', {}, { body: { acls } });
      return `Created ${format.plural(created.length, 'ACL')} for ${principal}.`;
    },
  });
}

/** @param {Api.ACL} acl */
function deleteAcl(acl) {
  confirm({
    title: 'Delete this ACL?',
    text: [`It ${acl.permission === 'deny' ? 'denies' : 'allows'} `, h('b', null, acl.principal), ` the operation ${acl.operation} on `, resourceOf(acl), '. The change applies to clients at once.'],
    action: 'Delete the ACL',
    async submit() {
      await call('DELETE /acls', acl);
      return 'Deleted the ACL.';
    },
  });
}

/** @param {Api.ACL[]} rows */
function aclTable(rows) {
  return table({
    noun: 'ACL', rows, order: 'principal',
    key: (acl) => JSON.stringify(acl),
    text: (acl) => Object.values(acl).join(' '),
    columns: [
      { title: 'Principal', kind: 'wrap', sort: ({ principal }) => principal, cell: ({ principal }) => h('span.name', null, principal) },
      { title: 'Operation', sort: ({ operation }) => operation, cell: ({ permission, operation = '' }) =>
        h('span.few', null, permission === 'deny' ? badge('Deny', 'bad') : badge('Allow', 'good'), format.words(operation)) },
      { title: 'On', kind: 'wrap', sort: ({ resourceType, resourceName }) => `${resourceType} ${resourceName}`, cell: resourceOf },
      { title: 'From', optional: true, sort: ({ host }) => host, cell: ({ host }) => (host === '*' ? muted('any host') : host) },
      { title: 'Delete', kind: 'actions', cell: (acl) => iconButton('trash', `Delete the ACL of ${acl.principal} for ${acl.operation}`, () => deleteAcl(acl)) },
    ],
    empty: empty('access', 'No ACLs yet', ['Only super users have rights, unless ', code('allow.everyone.if.no.acl.found'), ' is set.'], button('Create an ACL', createAcl, { icon: 'plus' })),
  });
}

/** @param {Api.User} [user] The user whose password changes. Without it, a new user is created. */
function setPassword(user) {
  const form = { name: user?.name ?? '', password: '' };
  openForm({
    title: user ? `New password for ${user.name}` : 'New user',
    action: user ? 'Change the password' : 'Create',
    body: () => [
      !user && field('Name', input(form, 'name', { required: true, class: 'mono' })),
      field('Password', input(form, 'password', { type: 'password', required: true, autocomplete: 'new-password' }), `The cluster keeps only a salted hash, so note it now.${user ? ' Connections that used the old one will end.' : ''}`),
    ],
    async submit() {
      const name = user?.name ?? form.name.trim();
      // PUT both creates and replaces, and the list on the page may be out of date.
      const exists = (await call('GET /users', {})).users.some((other) => other.name === name);
      if (user && !exists) throw new Error(`The user "${name}" has been deleted since it was shown.`);
      if (!user && exists) throw new Error(`The user "${name}" exists. Change the password from its row.`);
      const mechanisms = user?.credentials.map(({ mechanism }) => mechanism);
      await call('PUT /users/{user}', { user: name }, { body: { password: form.password, mechanisms, iterations: user?.credentials[0]?.iterations } });
      return user ? `Changed the password of ${name}.` : `Created the user ${name}.`;
    },
  });
}

/** @param {Api.User} user */
function deleteUser({ name }) {
  confirm({
    title: `Delete ${name}?`,
    text: 'The user can no longer log in, and its connections end. Its ACLs stay.',
    action: 'Delete the user',
    async submit() {
      await call('DELETE /users/{user}', { user: name });
      return `Deleted the user ${name}.`;
    },
  });
}

/** @param {Api.User[]} rows */
function userTable(rows) {
  return table({
    noun: 'user', rows, order: 'name', key: ({ name }) => name, text: ({ name }) => name,
    columns: [
      { title: 'Name', kind: 'main', sort: ({ name }) => name, cell: ({ name }) => h('a.name', { href: href(['access'], { q: `User:${name}` }), title: 'See its ACLs' }, name) },
      { title: 'Mechanisms', optional: true, cell: ({ credentials }) => few(credentials, ({ mechanism }) => badge(mechanism)) },
      { title: 'Change', kind: 'actions', cell: (user) => [
        iconButton('edit', `Change the password of ${user.name}`, () => setPassword(user)), iconButton('trash', `Delete ${user.name}`, () => deleteUser(user))] },
    ],
    empty: empty('groups', 'No SCRAM users yet', 'A user created here can log in to any listener that has SCRAM. PLAIN, token and certificate users are configured elsewhere.',
      button('Create a user', () => setPassword(), { icon: 'plus' })),
  });
}

/** @param {AbortSignal} signal */
function aclsTab(signal) {
  // Without an authorizer there is no list, which is not a failure.
  const acls = new Live('acls', signal, () => call('GET /acls', {}, { signal })
    .then((list) => list.acls, (error) => (error.code === 'SECURITY_DISABLED' ? null : Promise.reject(error))));
  return {
    action: () => acls.shown && button('New ACL', createAcl, { icon: 'plus', kind: 'primary', shortcut: 'n' }),
    body: () => loaded(acls, (rows) => (rows ? aclTable(rows)
      : empty('access', 'ACLs are off', ['Every client may do everything. To turn them on, set ', code('authorizer.class.name'), ' and name yourself in ', code('super.users'), '.']))),
  };
}

/** @param {AbortSignal} signal */
function usersTab(signal) {
  const users = new Live('users', signal, async () => (await call('GET /users', {}, { signal })).users);
  return {
    action: () => users.shown && button('New user', () => setPassword(), { icon: 'plus', kind: 'primary', shortcut: 'n' }),
    body: () => loaded(users, userTable),
  };
}

/** @param {Context} context @param {string} [name] @returns {Page} */
export function accessPage({ signal }, name) {
  const isUsers = name === 'users';
  const tab = (isUsers ? usersTab : aclsTab)(signal);
  return {
    title: isUsers ? 'Users' : 'ACLs',
    view: () => [
      pageHeader('Access', { actions: tab.action() }),
      tabs('Access', [{ title: 'ACLs', address: href(['access']), current: !isUsers }, { title: 'Users', address: href(['access', 'users']), current: isUsers }]),
      tab.body(),
    ],
  };
}
