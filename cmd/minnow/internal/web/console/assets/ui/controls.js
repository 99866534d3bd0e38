// Buttons and form fields. A field is bound to one property of a form object, and writes changes back to it.

import { h } from '../core/view.js';
import { icon } from './icons.js';

/** @import {Content, Props, Tag} from '../core/view.js' */
/** @import {IconName} from './icons.js' */
/** @typedef {string | [value: string, label: string]} Choice */
/** @typedef {Props & {icon?: IconName, kind?: 'primary' | 'danger' | 'quiet', shortcut?: string}} ButtonOptions */

/** A shortcut is a key that presses the button from anywhere on the page. @param {Content} label @param {(() => unknown) | null} action @param {ButtonOptions} [options] */
export function button(label, action, { icon: picture, kind, shortcut, ...props } = {}) {
  const title = shortcut && `Shortcut: ${shortcut}`;
  return h('button.button', { type: 'button', class: kind, onclick: action ?? undefined, 'aria-keyshortcuts': shortcut, title, ...props },
    picture && icon(picture), label);
}

/** @param {IconName} picture @param {string} label @param {() => unknown} action @param {Props} [props] */
export function iconButton(picture, label, action, props = {}) {
  return h('button.button.quiet.square', { type: 'button', 'aria-label': label, title: label, onclick: action, ...props }, icon(picture));
}

/** @template {string} K @param {Record<K, string>} form @param {K} name @param {Props} [props] */
export function input(form, name, props = {}, tag = 'input') {
  return h(tag, {
    autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props,
    value: form[name], oninput: (event) => { form[name] = event.target.value; },
  });
}

/** @param {Choice} choice @returns {[string, string]} */
const valueAndLabel = (choice) => (typeof choice === 'string' ? [choice, choice] : choice);

/** @param {string} value @param {Choice[]} choices @param {(value: string) => unknown} choose @param {Props} [props] */
export function dropdown(value, choices, choose, props = {}) {
  return h('select', { ...props, value, onchange: (event) => choose(event.target.value) },
    choices.map(valueAndLabel).map(([option, label]) => h('option', { key: option, value: option }, label)));
}

/** @template {string} K @param {Record<K, string>} form @param {K} name @param {Choice[]} choices @param {Props} [props] */
export function select(form, name, choices, props = {}) {
  return dropdown(form[name], choices, (value) => { form[name] = value; }, props);
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => unknown} change */
export function checkbox(label, checked, change) {
  return h('label.checkbox', null, h('input', { type: 'checkbox', checked, onchange: (event) => change(event.target.checked) }), label);
}

/** A row of buttons of which one is pressed. @param {string} label @param {string} value @param {Choice[]} choices @param {(value: string) => unknown} choose */
export function segmented(label, value, choices, choose) {
  return h('.segmented', { role: 'group', 'aria-label': label }, choices.map(valueAndLabel).map(([option, text]) =>
    h('button', { type: 'button', 'aria-pressed': option === value, onclick: () => choose(option) }, text)));
}

/** A control with its label, which must be unique in its form. @param {string} label @param {Tag} control @param {Content} [hint] */
export function field(label, control, hint) {
  const id = `field-${label.toLowerCase().replace(/\W+/g, '-')}`;
  return h('.field', { key: id },
    h('label', { for: id }, label),
    { ...control, props: { ...control.props, id, 'aria-describedby': hint ? `${id}-hint` : null } },
    hint && h('p.hint', { id: `${id}-hint` }, hint));
}

/** A search box, which the / key focuses. @param {string} label @param {string} value @param {(value: string) => unknown} change */
export function searchBox(label, value, change) {
  return h('.search', null, icon('search'),
    h('input', {
      type: 'search', 'aria-label': label, placeholder: label, 'aria-keyshortcuts': '/', autocomplete: 'off', spellcheck: 'false',
      value, oninput: (event) => change(event.target.value),
    }),
    value === '' && h('kbd', { 'aria-hidden': true }, '/'));
}

/** @typedef {{name: string, value: string}} Pair */

/**
 * An editable list of name and value pairs.
 * @template {Pair} Item
 * @param {string} noun @param {Item[]} pairs @param {Item} blank The new pair that the Add button appends. @param {(pair: Item, index: number) => Content} [extra]
 */
export function pairEditor(noun, pairs, blank, extra) {
  return h('.pairs', { role: 'group', 'aria-label': `${noun}s` },
    pairs.map((pair, index) => h('.pair', null,
      input(pair, 'name', { 'aria-label': `${noun} ${index + 1} name`, placeholder: 'name', class: 'mono', mounted: (box) => pair.name || box.focus() }),
      input(pair, 'value', { 'aria-label': `${noun} ${index + 1} value`, placeholder: 'value', class: 'mono' }),
      extra?.(pair, index),
      iconButton('close', `Remove ${noun.toLowerCase()} ${index + 1}`, () => pairs.splice(index, 1)))),
    button(`Add ${noun.toLowerCase()}`, () => pairs.push({ ...blank }), { icon: 'plus', kind: 'quiet' }));
}
