// The sidebar, and the page that the address names.

import { call, connection, setToken } from './core/api.js';
import { isPaused, togglePaused } from './core/live.js';
import { go, href, onNavigation, path } from './core/router.js';
import { preference, setPreference } from './core/storage.js';
import { afterRedraw, h } from './core/view.js';
import { accessPage } from './pages/access.js';
import { clientsPage } from './pages/clients.js';
import { doctorPage, partialViewNotice } from './pages/doctor.js';
import { edgePage } from './pages/edge.js';
import { groupPage } from './pages/group.js';
import { groupsPage } from './pages/groups.js';
import { overviewPage } from './pages/overview.js';
import { schemasPage } from './pages/schemas.js';
import { subjectPage } from './pages/subject.js';
import { timelinePage } from './pages/timeline.js';
import { createTopic } from './pages/topic-forms.js';
import { topicPage } from './pages/topic.js';
import { topicsPage } from './pages/topics.js';
import { transactionsPage } from './pages/transactions.js';
import { watchCluster, watchGroups, watchSubjectNames, watchTopics } from './sources.js';
import { button, iconButton } from './ui/controls.js';
import { closeDialog, dialogView } from './ui/dialog.js';
import { icon } from './ui/icons.js';
import { listenForKeys, paletteKeys, showShortcuts } from './ui/keyboard.js';
import { badge, empty, notice } from './ui/layout.js';
import { openPalette } from './ui/palette.js';
import { toastsView } from './ui/toast.js';

/** @import {LagHistory} from './core/history.js' */
/** @import {Context} from './sources.js' */
/** @import {IconName} from './ui/icons.js' */
/** @import {Page} from './ui/layout.js' */
/** @import {Entry} from './ui/palette.js' */
/** @typedef {{title: string, path: string[], letter: string, icon: IconName, apart?: boolean, open: (context: Context, rest: string[]) => Page}} Section */

/** @type {Section[]} */
const sections = [
  { title: 'Overview', path: [], letter: 'o', icon: 'overview', open: overviewPage },
  { title: 'Topics', path: ['topics'], letter: 't', icon: 'topics', open: (context, [name, tab]) => (name ? topicPage(context, name, tab) : topicsPage(context)) },
  { title: 'Groups', path: ['groups'], letter: 'g', icon: 'groups', open: (context, [name]) => (name !== undefined ? groupPage(context, name) : groupsPage(context)) },
  { title: 'Schemas', path: ['schemas'], letter: 's', icon: 'schemas', open: (context, [name]) => (name ? subjectPage(context, name) : schemasPage(context)) },
  { title: 'Transactions', path: ['transactions'], letter: 'x', icon: 'transactions', open: transactionsPage },
  { title: 'Clients', path: ['clients'], letter: 'c', icon: 'clients', open: clientsPage },
  { title: 'Doctor', path: ['doctor'], letter: 'd', icon: 'doctor', open: doctorPage, apart: true },
  { title: 'Timeline', path: ['timeline'], letter: 'l', icon: 'timeline', open: timelinePage },
  { title: 'Access', path: ['access'], letter: 'a', icon: 'access', open: (context, [tab]) => accessPage(context, tab) },
  { title: 'Disk and uplink', path: ['edge'], letter: 'e', icon: 'edge', open: edgePage },
];

/** @type {Page} */
const noSuchPage = {
  title: 'No such page',
  view: () => empty('search', 'No such page', 'The address names nothing in this console.', h('a.button', { href: href([]) }, 'Go to the overview')),
};

const theme = () => /** @type {const} */ (['light', 'dark']).find((name) => name === preference('theme')) ?? 'system';

function nextTheme() {
  // The theme opposite to the system's comes first, so that the first press has a visible effect.
  const [other, same] = matchMedia('(prefers-color-scheme: dark)').matches ? ['light', 'dark'] : ['dark', 'light'];
  const next = (theme() === 'system' ? other : theme() === other ? same : undefined) ?? 'system';
  setPreference('theme', next);
  document.documentElement.dataset.theme = next;
}

/** @param {LagHistory} lag */
function openFinder(lag) {
  /** @param {string} title @param {string} kind @param {IconName} picture @param {string[]} to @returns {Entry} */
  const place = (title, kind, picture, to) => ({ title, kind, icon: picture, run: () => go(href(to)) });
  const signal = openPalette(() => [
    ...sections.map((section) => place(section.title, 'Page', section.icon, section.path)),
    { title: 'Create a topic', kind: 'Action', icon: 'plus', run: createTopic },
    { title: 'Switch the theme', kind: 'Action', icon: theme(), run: nextTheme },
    { title: 'Keyboard shortcuts', kind: 'Help', icon: 'keyboard', run: () => showShortcuts(sections) },
    ...(topics.data ?? []).map(({ name }) => place(name, 'Topic', 'topics', ['topics', name])),
    ...(groups.data?.groups ?? []).map(({ name }) => place(name, 'Group', 'groups', ['groups', name])),
    ...(subjects.data ?? []).map((name) => place(name, 'Subject', 'schemas', ['schemas', name])),
  ]);
  const topics = watchTopics(signal);
  const groups = watchGroups(signal, lag);
  const subjects = watchSubjectNames(signal);
}

async function logOut() {
  // The token is forgotten even if the request fails.
  await call('DELETE /session', {}).catch(() => undefined);
  setToken('');
  location.reload();
}

/** @param {Api.Session} session */
export function startShell(session) {
  const cluster = watchCluster();
  let lifetime = new AbortController();
  let page = noSuchPage;
  let visits = 0;
  let menuOpen = false;
  const find = () => openFinder(cluster.lag);
  const section = () => sections.find((candidate) => candidate.path[0] === path()[0]);
  const focusPage = () => document.querySelector('main')?.focus({ preventScroll: true });

  function open() {
    lifetime.abort();
    lifetime = new AbortController();
    page = section()?.open({ ...cluster, session, signal: lifetime.signal }, path().slice(1)) ?? noSuchPage;
    document.title = `${page.title} · Minnow`;
    menuOpen = false;
    visits++;
  }

  open();
  listenForKeys(sections, find);
  onNavigation((scrolled) => {
    closeDialog();
    open();
    afterRedraw(() => {
      scrollTo(0, scrolled);
      focusPage();
    });
  });

  function findingsBadge() {
    const findings = cluster.doctor.data?.findings ?? [];
    return findings.length > 0 && badge(findings.length, findings.some(({ severity }) => severity === 'error') ? 'bad' : 'warn');
  }

  const sidebar = () => h('aside.sidebar', { class: menuOpen && 'open' },
    h('.sidebar-top', null,
      h('a.brand', { href: href([]) }, h('img', { src: 'assets/icon.svg', alt: '', width: 26, height: 26 }), 'Minnow'),
      iconButton('search', 'Go to', find),
      iconButton(menuOpen ? 'close' : 'menu', 'Menu', () => { menuOpen = !menuOpen; }, { 'aria-expanded': menuOpen })),
    h('.sidebar-rest', null,
      button(['Go to…', h('kbd', null, paletteKeys)], find, { icon: 'search', class: 'finder' }),
      h('nav', { 'aria-label': 'Pages' }, sections.map((item) =>
        h('a', { href: href(item.path), class: item.apart && 'apart', 'aria-current': item === section() ? 'page' : null, onclick: () => { menuOpen = false; } },
          icon(item.icon), item.title, item.open === doctorPage && findingsBadge()))),
      session.loginRequired && h('.sidebar-user', null, h('span', { title: session.principal }, session.principal), iconButton('leave', 'Log out', logOut)),
      h('.sidebar-foot', null,
        button([h('span.dot', { class: connection.lost ? 'bad' : isPaused() ? 'warn' : 'good' }), connection.lost ? 'Offline' : isPaused() ? 'Paused' : 'Live'],
          togglePaused, { kind: 'quiet', title: isPaused() ? 'Resume updates' : 'Pause updates' }),
        iconButton(theme(), `Theme: ${theme()}`, nextTheme),
        iconButton('keyboard', 'Keyboard shortcuts', () => showShortcuts(sections), { 'aria-keyshortcuts': '?' }))));

  return () => [
    button('Skip to the page', focusPage, { class: 'skip' }),
    h('.shell', null, sidebar(),
      h('div', null, h('main', { key: visits, tabindex: -1, 'aria-label': page.title },
        connection.lost && notice('bad', h('b', null, `Minnow does not answer at ${location.host}. `), 'This is what it last said. The console keeps trying.'),
        section()?.open !== doctorPage && partialViewNotice(cluster.doctor),
        page.view()))),
    dialogView(),
    toastsView(),
  ];
}
