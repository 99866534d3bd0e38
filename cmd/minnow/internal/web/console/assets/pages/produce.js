// The dialog that writes a record.

import { call } from '../core/api.js';
import { fromHex, toBase64, toHex } from '../core/bytes.js';
import * as format from '../core/format.js';
import { syntaxError } from '../core/json.js';
import { h } from '../core/view.js';
import { dropdown, field, input, pairEditor, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { Payload } from '../ui/payload.js';
import { partitionChoices } from './topic-forms.js';

/** @import {Choice} from '../ui/controls.js' */
/**
 * A key, value or header in the form.
 * @typedef {object} Typed
 * @property {string} value The text in its field.
 * @property {string} as How to send it: text, hex, null or unchanged.
 * @property {Payload} [large] The original bytes, if they are too many for a field.
 * @property {boolean} [nullIfErased] Whether erasing the text makes it null rather than empty.
 */

/** @type {Choice[]} */
const modes = [['text', 'Text'], ['hex', 'Hex'], ['null', 'Null']];

// A browser becomes slow with more than this in a field.
const maxEditableBytes = 64 * 1024;

/** Fires a "record" event after this dialog has written a record. */
export const produced = new EventTarget();

/** @param {Typed} typed @param {string} name @returns {[value: string | null, encoding?: string]} */
function fromField({ value, as, large }, name) {
  if (as === 'unchanged' && large) return [toBase64(large.bytes), 'base64'];
  if (as === 'null') return [null];
  return as === 'hex' ? [toBase64(fromHex(value, name)), 'base64'] : [value];
}

/**
 * Prepares the bytes of an existing record for the form. Text that matches unsafe is shown as hex, because a browser
 * changes carriage returns in any field, and line feeds in a single-line field.
 * @param {string | null} written @param {string | undefined} encoding @param {RegExp} unsafe @returns {Typed}
 */
function toField(written, encoding, unsafe) {
  if (written === null) return { value: '', as: 'null', nullIfErased: true };
  const payload = new Payload(written, Boolean(encoding));
  if (payload.bytes.length > maxEditableBytes) return { value: '', as: 'unchanged', large: payload };
  return encoding || unsafe.test(written) ? { value: toHex(payload.bytes), as: 'hex' } : { value: written, as: 'text' };
}

/** @param {Typed} typed */
function valueHint({ value, as, large }) {
  if (as === 'unchanged') return `The original ${format.bytes(large?.bytes.length)} are sent as they are. Choose Text or Hex to edit them.`;
  if (as === 'null') return 'A null value is a tombstone: in a compacted topic it deletes its key.';
  if (as === 'hex') return 'Pairs of hex digits, with or without spaces.';
  if (!/^\s*[{[]/.test(value)) return 'Sent as UTF-8, exactly as typed.';
  const problem = syntaxError(value);
  return problem ? `Not valid JSON (${problem}). It is sent as typed.` : 'Valid JSON, sent exactly as typed.';
}

/** The choice of how to send a field. It also follows the typing: text ends null, and erasing can bring null back. @param {Typed} typed @param {string} label */
function modeSelect(typed, label) {
  const { large } = typed;
  if (typed.value !== '' && (typed.as === 'null' || typed.as === 'unchanged')) typed.as = 'text';
  if (typed.value === '' && typed.nullIfErased && typed.as !== 'unchanged') typed.as = 'null';
  /** @param {string} as */
  function choose(as) {
    if (as === 'null' || as === 'unchanged') typed.value = '';
    else if (typed.as === 'unchanged' && large) typed.value = as === 'hex' ? toHex(large.bytes) : large.text ?? '';
    // Choosing Text or Hex for an empty field is the way to send zero bytes.
    Object.assign(typed, { as, nullIfErased: as === 'null' || (typed.nullIfErased && typed.value !== '') });
  }
  return dropdown(typed.as, large ? [['unchanged', 'Unchanged'], ...modes] : modes, choose, { 'aria-label': label });
}

/** Enter in a key or header moves on to the value. A browser would submit the form, and so send a half-written record. @param {KeyboardEvent} event */
function keepEnterFromSending(event) {
  if (event.key !== 'Enter' || event.ctrlKey || event.metaKey || event.isComposing || event.target instanceof HTMLTextAreaElement || event.target instanceof HTMLButtonElement) return;
  event.preventDefault();
  document.getElementById('field-value')?.focus();
}

/** @param {Api.TopicDetail} topic @param {Api.Record} [source] A record to start from. */
export function produce(topic, source) {
  const form = { partition: source ? String(source.partition) : '' };
  const key = toField(source?.key ?? null, source?.keyEncoding, /[\r\n]/);
  key.nullIfErased = source?.key !== '';
  /** @type {Typed} */
  const value = source ? toField(source.value, source.valueEncoding, /\r/) : { value: '', as: 'text' };
  /** @type {(Typed & {name: string, original?: Api.Header})[]} */
  const headers = (source?.headers ?? []).map((header) =>
    ({ name: header.key, original: header, ...toField(header.value, header.valueEncoding, /[\r\n]/) }));

  openForm({
    title: `Produce to ${topic.name}`,
    action: 'Produce',
    wide: true,
    onkeydown: keepEnterFromSending,
    body: () => [
      h('.typed', null, field('Key', input(key, 'value', { class: 'mono', placeholder: key.as === 'null' ? 'no key' : key.as === 'unchanged' ? 'the original key' : 'empty key' })), modeSelect(key, 'Key is')),
      h('.typed', null, field('Value', input(value, 'value', { class: 'mono', rows: 9, autofocus: true }, 'textarea'), valueHint(value)), modeSelect(value, 'Value is')),
      pairEditor('Header', headers, { name: '', value: '', as: 'text' }, (header, index) => modeSelect(header, `Header ${index + 1} is`)),
      topic.partitionCount > 1 && field('Partition', select(form, 'partition', partitionChoices(topic, 'By the key, as a Java client chooses')),
        source && form.partition === String(source.partition) && 'This is the partition of the original record.'),
    ],
    async submit() {
      const [keyText, keyEncoding] = fromField(key, 'The key');
      const [valueText, valueEncoding] = fromField(value, 'The value');
      /** @type {Api.NewRecord} */
      const record = { partition: form.partition ? Number(form.partition) : undefined, key: keyText ?? undefined, keyEncoding, value: valueText, valueEncoding };
      record.headers = headers.filter((header) => header.original || header.name !== '' || header.value !== '').map((header) => {
        const [text, encoding] = fromField(header, `The header "${header.name}"`);
        return { key: header.name, keyEncoding: header.name === header.original?.key ? header.original.keyEncoding : undefined, value: text, valueEncoding: encoding };
      });
      const { receipts: [receipt] } = await call('POST /topics/{topic}/records', { topic: topic.name }, { body: { records: [record] } });
      produced.dispatchEvent(new Event('record'));
      return `Wrote offset ${receipt?.offset} of partition ${receipt?.partition}.`;
    },
  });
}
