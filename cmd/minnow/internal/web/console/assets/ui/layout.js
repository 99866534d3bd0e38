// The layout components that pages share.

import * as format from '../core/format.js';
import { href } from '../core/router.js';
import { h } from '../core/view.js';
import { iconButton } from './controls.js';
import { icon } from './icons.js';
import { copy } from './toast.js';

/** @import {Int64} from '../core/json.js' */
/** @import {Content} from '../core/view.js' */
/** @import {IconName} from './icons.js' */
/** @typedef {'good' | 'warn' | 'bad' | 'info' | 'plain'} Tone */
/** @typedef {{title: string, view: () => Content}} Page */

/** @param {string} title @param {{parent?: [label: string, address: string], badges?: Content, summary?: Content, actions?: Content}} [parts] */
export function pageHeader(title, { parent, badges, summary, actions } = {}) {
  return h('header.page-header', null,
    h('.page-heading', null,
      h('.page-title', null,
        parent && [h('a.parent', { href: parent[1] }, parent[0]), h('span.separator', { 'aria-hidden': true }, '/')],
        h('h1', null, title), badges),
      summary && h('p.summary', null, summary)),
    actions && h('.actions', null, actions));
}

/** @param {string} label @param {{title: string, address: string, current: boolean, count?: number}[]} items */
export function tabs(label, items) {
  return h('nav.tabs', { 'aria-label': label }, items.map(({ title, address, current, count }) =>
    h('a', { href: address, 'aria-current': current ? 'page' : null }, title, count !== undefined && h('span.count', null, format.count(count)))));
}

/** @param {string} title @param {Content} aside @param {...Content} content */
export function card(title, aside, ...content) {
  return h('section.card', null, h('.card-header', null, h('h2', null, title), aside), content);
}

/** @param {({label: string, value: Content, note?: Content, tone?: Tone | false, address?: string} | false)[]} items */
export function stats(items) {
  return h('.stats', null, items.map((item) => item && h(item.address ? 'a.stat' : '.stat', { href: item.address, class: item.tone },
    h('span.stat-label', null, item.label), h('span.stat-value', null, item.value), h('span.stat-note', null, item.note))));
}

/** @param {([string, Content] | false)[]} items */
export function facts(items) {
  return h('dl.facts', null, items.map((item) => item && [h('dt', null, item[0]), h('dd', null, item[1])]));
}

/** @param {Content} text @param {Tone} [tone] */
export function badge(text, tone = 'plain') {
  return h('span.badge', { class: tone }, text);
}

/** @param {Tone} tone @param {...Content} content */
export function notice(tone, ...content) {
  return h('.notice', { class: tone, role: tone === 'bad' ? 'alert' : null },
    icon(tone === 'good' ? 'check' : tone === 'bad' || tone === 'warn' ? 'warning' : 'info'), h('div', null, content));
}

/** An empty state: why there is nothing to show, and what to do next. @param {IconName} picture @param {string} title @param {Content} text @param {...Content} next */
export function empty(picture, title, text, ...next) {
  return h('.empty', null, h('.empty-icon', null, icon(picture)), h('h2', null, title), h('p', null, text), next);
}

/** A shell command with a button that copies it. @param {string} line */
export function command(line) {
  return h('.command', null, h('code', null, line), iconButton('copy', 'Copy the command', () => copy(line, 'command')));
}

/** @param {number} fraction @param {Tone} [tone] */
export function meter(fraction, tone = 'info') {
  return h('span.meter', { class: tone, 'aria-hidden': true }, h('span', { style: { width: `${Math.min(100, 100 * fraction || 0)}%` } }));
}

/** @param {Content} text */
export function muted(text) {
  return h('span.muted', null, text);
}

/** @param {Content} text */
export function code(text) {
  return h('code', null, text);
}

/** How long ago, with the exact time as a tooltip. @param {Int64 | string | null | undefined} time */
export function since(time) {
  return h('span.nowrap', { title: format.timestamp(time) }, format.ago(time));
}

/** @param {string} name */
export function topicLink(name) {
  return h('a.name', { href: href(['topics', name]), title: name }, name);
}

/** Kafka allows a group with an empty id. @param {string} name */
export function groupLink(name) {
  return h('a.name', { href: href(['groups', name]), title: name }, name || '(empty id)');
}

/** @param {string} name @param {import('../core/router.js').Query} [query] */
export function subjectLink(name, query) {
  return h('a.name', { href: href(['schemas', name], query), title: name }, name);
}

/** The first few items, followed by the number of the others. @template T @param {T[]} items @param {(item: T) => Content} show */
export function few(items, show, limit = 3) {
  if (items.length === 0) return muted(format.none);
  return h('span.few', null, items.slice(0, limit).map(show), items.length > limit && muted(`+${format.count(items.length - limit)} more`));
}

/** Turns a broker's message into a sentence, with a capital letter and a full stop. @param {string} message */
export function sentence(message) {
  const capital = message.replace(/^[a-z](?=[a-z]*[ ,])/, (letter) => letter.toUpperCase());
  return /[.?!]$/.test(capital) ? capital : `${capital}.`;
}
