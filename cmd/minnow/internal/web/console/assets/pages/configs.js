// A topic's configs, and the dialog that changes one.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { query, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { checkbox, field, iconButton, input, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { badge, empty, muted } from '../ui/layout.js';
import { table } from '../ui/table.js';

const unlimited = '9223372036854775807';

/** @type {Record<string, string>} */
const sources = { topic: 'This topic', broker: 'Broker', cluster: 'Cluster', static: 'Broker’s settings', default: 'Default' };

/** The units that a config's value may be typed in. @param {string} name @returns {Record<string, number>} */
function unitsOf(name) {
  if (name.endsWith('.ms')) return { ms: 1, s: 1e3, m: 6e4, min: 6e4, h: 36e5, d: 864e5 };
  if (name.endsWith('.bytes')) return { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 };
  return {};
}

/** Turns "7d" or "1.5 GiB" into the number that Kafka wants. Anything else is left for the broker to judge. @param {string} name @param {string} typed */
export function toConfigValue(name, typed) {
  const [, whole, fraction = '', unit = ''] = /^(\d+)(?:\.(\d+))? ?([a-z]{1,3})$/i.exec(typed.trim()) ?? [];
  const factor = unitsOf(name)[unit.toLowerCase()];
  return factor ? String((BigInt(whole + fraction) * BigInt(factor)) / 10n ** BigInt(fraction.length)) : typed.trim();
}

/** A time or a size in larger units, or "". @param {string} name @param {string | null} value */
function readable(name, value) {
  if (value === unlimited || (value === '-1' && name.includes('retention.'))) return 'no limit';
  if (value === null || !/^\d{4,19}$/.test(value)) return '';
  return name.endsWith('.ms') ? format.duration(BigInt(value)) : name.endsWith('.bytes') ? format.bytes(BigInt(value)) : '';
}

/** @param {string} topic @param {Api.Config} config */
function edit(topic, { name, value, type, source, documentation, default: fallback }) {
  const form = { value: value ?? '' };
  let revert = false;
  const example = name.endsWith('.ms') ? 'Milliseconds, or as in 30s, 15m, 12h or 7d.' : name.endsWith('.bytes') ? 'Bytes, or as in 512KiB, 100MiB or 2GiB.' : '';
  openForm({
    title: name,
    action: 'Save',
    body() {
      const meaning = readable(name, toConfigValue(name, form.value));
      return [
        documentation && h('p.muted', null, documentation),
        field('Value',
          type === 'boolean' ? select(form, 'value', ['true', 'false'], { disabled: revert })
            : input(form, 'value', { class: 'mono', disabled: revert, onfocus: (/** @type {FocusEvent} */ event) => /** @type {HTMLInputElement} */ (event.target).select() }),
          [example, meaning && !revert && [' ', h('b', null, `That is ${meaning}.`)]]),
        source === 'topic' && checkbox(`Go back to the default${fallback ? `, ${readable(name, fallback) || fallback}` : ''}`, revert, (checked) => { revert = checked; }),
      ];
    },
    async submit() {
      const next = revert ? null : toConfigValue(name, form.value);
      await call('PATCH /topics/{topic}', { topic }, { body: { configs: { [name]: next } } });
      return next === null ? `${name} is back at its default.` : `Set ${name} to ${next || 'nothing'}.`;
    },
  });
}

/** @param {Api.TopicDetail} topic */
export function configsTab({ name: topic, configs }) {
  if (configs.length === 0) return empty('lock', 'You may not see these configs', 'That needs the right to describe the configs of this topic.');
  const isOwn = (/** @type {Api.Config} */ { source }) => source === 'topic';
  return table({
    noun: 'config',
    rows: [...configs.filter(isOwn), ...(query('own') ? [] : configs.filter((config) => !isOwn(config)))],
    key: ({ name }) => name,
    text: ({ name, value }) => `${name} ${value ?? ''}`,
    tools: checkbox('Only those set on this topic', query('own') !== '', (own) => setQuery({ own })),
    columns: [
      { title: 'Name', kind: 'wrap', cell: ({ name, documentation }) => h('span.mono', { title: documentation }, name) },
      { title: 'Value', kind: 'wrap', cell: ({ name, value, sensitive }) => h('span.few', null,
        value ? h('span.mono', { title: value }, value) : h('span.null', null, sensitive ? 'hidden' : value === null ? 'null' : 'empty'), muted(readable(name, value))) },
      { title: 'Set by', optional: true, cell: (config) => (isOwn(config) ? badge(sources.topic, 'info') : muted(sources[config.source] ?? config.source)) },
      { title: 'Edit', kind: 'actions', cell: (config) => !config.readOnly && iconButton('edit', `Edit ${config.name}`, () => edit(topic, config)) },
    ],
    empty: empty('settings', 'This topic sets no config of its own', 'It follows the defaults of the cluster.'),
  });
}
