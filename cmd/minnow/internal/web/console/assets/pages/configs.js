// A topic's configs, and the dialog that changes one.

import { call } from '../core/api.js';
import { query, setQuery } from '../core/router.js';
import { duration, formatAmount, parseAmount, size } from '../core/units.js';
import { h } from '../core/view.js';
import { checkbox, field, iconButton, input, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { badge, empty, muted } from '../ui/layout.js';
import { table } from '../ui/table.js';

const unlimited = '9223372036854775807';

/** @type {Record<string, string>} */
const sources = { topic: 'This topic', broker: 'Broker', cluster: 'Cluster', static: 'Broker’s settings', default: 'Default' };

/** @param {string} name */
const quantityOf = (name) => (name.endsWith('.ms') ? duration : name.endsWith('.bytes') ? size : undefined);

/** Whether -1 means "no limit" for a config. @param {string} name */
const isRetention = (name) => name === 'retention.ms' || name === 'retention.bytes';

/** Turns "7 days" or "1.5 GiB" into the number that Kafka expects, or throws a message for the user. @param {string} name @param {string} typed */
export function toConfigValue(name, typed) {
  const quantity = quantityOf(name);
  const text = typed.trim();
  if (!quantity || text === '-1') return text;
  if (/^(forever|unlimited|infinite|no limit)$/i.test(text)) return isRetention(name) ? '-1' : unlimited;
  return String(parseAmount(quantity, text));
}

/** A duration or size in words, which toConfigValue reads back exactly. It is "" for other configs. @param {string} name @param {string | null} value */
function readable(name, value) {
  const quantity = quantityOf(name);
  if (!quantity || value === null) return '';
  if (value === (isRetention(name) ? '-1' : unlimited)) return 'no limit';
  return /^\d+$/.test(value) ? formatAmount(quantity, BigInt(value)) : '';
}

/** The hint below a duration or size: how it was understood, or what is wrong with it. @param {string} name @param {string} typed */
export function configHint(name, typed) {
  const quantity = quantityOf(name);
  if (!quantity) return '';
  if (typed.trim() === '') return `A ${quantity.noun} such as ${quantity.examples}.`;
  try {
    const value = toConfigValue(name, typed);
    return h('b', null, `That is ${readable(name, value) || value}: ${name}=${value}.`);
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** @param {Api.TopicDetail} topic @param {Api.Config} config */
function edit(topic, { name, value, type, source, documentation, default: fallback }) {
  const form = { value: readable(name, value) || (value ?? '') };
  let revert = false;
  openForm({
    title: name,
    action: 'Save',
    body: () => [
      documentation && h('p.muted', null, documentation),
      field('Value',
        type === 'boolean' ? select(form, 'value', ['true', 'false'], { disabled: revert })
          : input(form, 'value', { class: 'mono', disabled: revert, onfocus: (/** @type {FocusEvent} */ event) => /** @type {HTMLInputElement} */ (event.target).select() }),
        !revert && configHint(name, form.value)),
      source === 'topic' && checkbox(`Go back to the default${fallback ? `, ${readable(name, fallback) || fallback}` : ''}`, revert, (checked) => { revert = checked; }),
    ],
    async submit() {
      const next = revert ? null : toConfigValue(name, form.value);
      await call('PATCH /topics/{topic}', { topic: topic.name }, { body: { configs: { [name]: next }, topicId: topic.id, expectedConfigs: { [name]: value } } });
      return next === null ? `${name} is back at its default.` : `Set ${name} to ${readable(name, next) || next || 'nothing'}.`;
    },
  });
}

/** @param {Api.TopicDetail} topic */
export function configsTab(topic) {
  const { configs } = topic;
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
