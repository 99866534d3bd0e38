// The dialog that writes a record.

import { call } from '../core/api.js';
import { fromHex, toBase64, toHex } from '../core/bytes.js';
import { syntaxError } from '../core/json.js';
import { h } from '../core/view.js';
import { dropdown, field, input, pairEditor, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { Payload } from '../ui/payload.js';
import { partitionChoices } from './topic-forms.js';

/** @import {Choice} from '../ui/controls.js' */
/** Bytes as the user types them. @typedef {{value: string, as: string}} Typed */

/** @type {Choice[]} */
const ways = [['text', 'Text'], ['hex', 'Hex'], ['null', 'Null']];

/** Announces each record that was written here. */
export const produced = new EventTarget();

/** @param {Typed} typed @param {string} name @returns {[value: string | null, encoding?: string]} */
function encode({ value, as }, name) {
  if (as === 'null') return [null];
  return as === 'hex' ? [toBase64(fromHex(value, name)), 'base64'] : [value];
}

/**
 * A field would change a carriage return, and one of a single line also a line feed, so text with those is offered as hex.
 * @param {string | null} written @param {string | undefined} encoding @param {RegExp} unsafe @returns {Typed}
 */
function decode(written, encoding, unsafe) {
  if (written === null) return { value: '', as: 'null' };
  return encoding || unsafe.test(written) ? { value: toHex(new Payload(written, Boolean(encoding)).bytes), as: 'hex' } : { value: written, as: 'text' };
}

/** @param {Typed} typed */
function valueHint({ value, as }) {
  if (as === 'null') return 'A null value is a tombstone: in a compacted topic it deletes its key.';
  if (as === 'hex') return 'Pairs of hex digits, with or without spaces.';
  if (!/^\s*[{[]/.test(value)) return 'Sent as UTF-8, exactly as typed.';
  const problem = syntaxError(value);
  return problem ? `Not valid JSON (${problem}). It is sent as typed.` : 'Valid JSON, sent exactly as typed.';
}

/** The choice of text, hex or null. Typing into a null field makes it text. @param {Typed} typed @param {string} label */
function wayOf(typed, label) {
  if (typed.value !== '' && typed.as === 'null') typed.as = 'text';
  return dropdown(typed.as, ways, (as) => Object.assign(typed, { as, value: as === 'null' ? '' : typed.value }), { 'aria-label': label });
}

/** @param {Api.TopicDetail} topic @param {Api.Record} [model] A record to start from. */
export function produce(topic, model) {
  const form = { partition: '' };
  const key = decode(model?.key ?? null, model?.keyEncoding, /[\r\n]/);
  const value = model ? decode(model.value, model.valueEncoding, /\r/) : { value: '', as: 'text' };
  /** @type {(Typed & {name: string, original?: Api.Header})[]} */
  const headers = (model?.headers ?? []).map((header) =>
    ({ name: header.key, original: header, ...decode(header.value, header.valueEncoding, /[\r\n]/) }));

  openForm({
    title: `Produce to ${topic.name}`,
    action: 'Produce',
    wide: true,
    body: () => [
      h('.typed', null, field('Key', input(key, 'value', { class: 'mono', placeholder: key.as === 'null' ? 'no key' : '' })), wayOf(key, 'Key is')),
      h('.typed', null, field('Value', input(value, 'value', { class: 'mono', rows: 9, autofocus: true }, 'textarea'), valueHint(value)), wayOf(value, 'Value is')),
      pairEditor('Header', headers, { name: '', value: '', as: 'text' }, (header, index) => wayOf(header, `Header ${index + 1} is`)),
      topic.partitionCount > 1 && field('Partition', select(form, 'partition', partitionChoices(topic, 'By the key, as a Java client chooses'))),
    ],
    async submit() {
      const [keyText, keyEncoding] = encode(key, 'The key');
      const [valueText, valueEncoding] = encode(value, 'The value');
      /** @type {Api.NewRecord} */
      const record = { partition: form.partition ? Number(form.partition) : undefined, key: keyText ?? undefined, keyEncoding, value: valueText, valueEncoding };
      record.headers = headers.filter((header) => header.original || header.name !== '' || header.value !== '').map((header) => {
        const [text, encoding] = encode(header, `The header "${header.name}"`);
        return { key: header.name, keyEncoding: header.name === header.original?.key ? header.original.keyEncoding : undefined, value: text, valueEncoding: encoding };
      });
      const { receipts: [receipt] } = await call('POST /topics/{topic}/records', { topic: topic.name }, { body: { records: [record] } });
      produced.dispatchEvent(new Event('record'));
      return `Wrote offset ${receipt?.offset} of partition ${receipt?.partition}.`;
    },
  });
}
