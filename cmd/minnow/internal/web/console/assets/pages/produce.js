// The dialog that writes a record.

import { call } from '../core/api.js';
import { fromHex, toBase64, toHex } from '../core/bytes.js';
import * as format from '../core/format.js';
import { syntaxError } from '../core/json.js';
import { h } from '../core/view.js';
import { watchSubjectNames } from '../sources.js';
import { dropdown, field, input, pairEditor, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { Payload } from '../ui/payload.js';
import { schemaLines } from '../ui/schema-text.js';
import { SchemaPicker } from './produce-schema.js';
import { partitionChoices } from './topic-forms.js';

/** @import {Choice} from '../ui/controls.js' */
/**
 * A key, value or header in the form.
 * @typedef {object} Typed
 * @property {string} value The text in its field.
 * @property {string} as How to send it: text, hex, schema, null or unchanged.
 * @property {Payload} [large] The original bytes, if they are too many for a field.
 * @property {boolean} [nullIfErased] Whether erasing the text makes it null rather than empty.
 * @property {SchemaPicker} [picker] The schema that encodes it in the mode "schema". A header has none.
 * @property {{payload: Payload, text: string, signature: string}} [decoded] The original bytes, and the text and schema that they were decoded to.
 */

/** @type {Choice[]} */
const modes = [['text', 'Text'], ['hex', 'Hex'], ['null', 'Null']];

// A browser becomes slow with more than this in a field.
const maxEditableBytes = 64 * 1024;

/** Fires a "record" event after this dialog has written a record. */
export const produced = new EventTarget();

/** Whether a decoded key or value is still as it was. Its original bytes are then sent, since encoding it again may give others. @param {Typed} typed */
const isUnedited = ({ as, value, picker, decoded }) => as === 'schema' && value === decoded?.text && picker?.signature === decoded.signature;

/** @param {Typed} typed */
const needsEncoding = (typed) => typed.as === 'schema' && !isUnedited(typed);

/** @param {Typed} typed @param {string} name @returns {[value: string | null, encoding?: string]} */
function fromField(typed, name) {
  const { value, as, large, decoded } = typed;
  if (decoded && isUnedited(typed)) return [toBase64(decoded.payload.bytes), 'base64'];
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

/**
 * Prepares a key or value for the form. It starts as its decoded text if this registry still has the version that wrote it.
 * @param {'Key' | 'Value'} label @param {string} topic @param {Api.Record} [source] @returns {Typed}
 */
function toSchemaField(label, topic, source) {
  const picker = new SchemaPicker(label, topic, source);
  const isKey = label === 'Key';
  if (!source) return { value: '', as: isKey ? 'null' : 'text', picker };
  const [written, encoding, decoded] = isKey ? [source.key, source.keyEncoding, source.keyDecoded] : [source.value, source.valueEncoding, source.valueDecoded];
  if (written === null || !decoded?.text || !decoded.version || decoded.external || decoded.text.length > maxEditableBytes) {
    // Bytes that name a schema are not text, even when they happen to be UTF-8.
    return { ...toField(written, encoding, decoded ? /^/ : isKey ? /[\r\n]/ : /\r/), picker };
  }
  const text = isKey ? decoded.text : schemaLines(decoded.text).join('\n');
  return { value: text, as: 'schema', picker, decoded: { payload: new Payload(written, Boolean(encoding)), text, signature: picker.signature } };
}

/** @param {Typed} typed */
function schemaHint(typed) {
  if (isUnedited(typed)) return 'The original bytes are sent, unless you change the text or the schema.';
  const problem = typed.value !== '' && syntaxError(typed.value);
  return problem ? `Not valid JSON (${problem}).` : 'Type JSON, with a string in quotes. It is encoded with the schema below.';
}

/** @param {Typed} typed */
function valueHint(typed) {
  const { value, as, large } = typed;
  if (as === 'schema') return schemaHint(typed);
  if (as === 'unchanged') return `The original ${format.bytes(large?.bytes.length)} are sent as they are. Choose Text or Hex to edit them.`;
  if (as === 'null') return 'A null value is a tombstone: in a compacted topic it deletes its key.';
  if (as === 'hex') return 'Pairs of hex digits, with or without spaces.';
  if (!/^\s*[{[]/.test(value)) return 'Sent as UTF-8, exactly as typed.';
  const problem = syntaxError(value);
  return problem ? `Not valid JSON (${problem}). It is sent as typed.` : 'Valid JSON, sent exactly as typed.';
}

/** The choice of how to send a field. It also follows the typing: text ends null, and erasing can bring null back. @param {Typed} typed @param {string} label */
function modeSelect(typed, label) {
  const { large, picker, decoded } = typed;
  if (typed.value !== '' && (typed.as === 'null' || typed.as === 'unchanged')) typed.as = 'text';
  if (typed.value === '' && typed.nullIfErased && typed.as !== 'unchanged' && typed.as !== 'schema') typed.as = 'null';
  /** @param {string} as */
  function choose(as) {
    if (as === 'null' || as === 'unchanged') typed.value = '';
    else if (typed.as === 'unchanged' && large) typed.value = as === 'hex' ? toHex(large.bytes) : as === 'text' ? large.text ?? '' : '';
    else if (as === 'hex' && decoded && isUnedited(typed)) typed.value = toHex(decoded.payload.bytes);
    else if (as === 'schema' && decoded && ['', toHex(decoded.payload.bytes)].includes(typed.value)) typed.value = decoded.text;
    // Choosing Text or Hex for an empty field is the way to send zero bytes.
    Object.assign(typed, { as, nullIfErased: as === 'null' || (typed.nullIfErased && typed.value !== '') });
  }
  /** @type {Choice[]} */
  const choices = picker ? [...modes, ['schema', 'Schema']] : modes;
  return dropdown(typed.as, large ? [['unchanged', 'Unchanged'], ...choices] : choices, choose, { 'aria-label': label });
}

/** Enter in a key or header moves on to the value. A browser would submit the form, and so send a half-written record. @param {KeyboardEvent} event */
function keepEnterFromSending(event) {
  if (event.key !== 'Enter' || event.ctrlKey || event.metaKey || event.isComposing || event.target instanceof HTMLTextAreaElement || /** @type {Element} */ (event.target).matches('button, summary')) return;
  event.preventDefault();
  document.getElementById('field-value')?.focus();
}

/** @param {Api.TopicDetail} topic @param {Api.Record} [source] A record to start from. */
export function produce(topic, source) {
  const form = { partition: source ? String(source.partition) : '' };
  const key = toSchemaField('Key', topic.name, source);
  key.nullIfErased = source?.key !== '';
  const value = toSchemaField('Value', topic.name, source);
  /** @type {(Typed & {name: string, original?: Api.Header})[]} */
  const headers = (source?.headers ?? []).map((header) =>
    ({ name: header.key, original: header, ...toField(header.value, header.valueEncoding, /[\r\n]/) }));

  /** The broker replaces the header that names the schema when it encodes a key or value. @param {{name: string}} header */
  const isReplaced = ({ name }) => [key, value].some((typed) => needsEncoding(typed) && typed.picker?.headerName === name);
  let hasChosenMode = source !== undefined;

  /** A new value starts with the topic's schema, if it has one and the user has not begun to type. */
  function chooseFirstMode() {
    if (hasChosenMode || !subjects.data) return;
    hasChosenMode = true;
    if (value.as === 'text' && value.value === '' && subjects.data.includes(`${topic.name}-value`)) value.as = 'schema';
  }

  /** @param {Typed} typed */
  function schemaPart({ as, picker }) {
    if (as === 'schema') return picker?.view(subjects, signal);
    return as === 'text' && picker && subjects.data?.includes(picker.subject)
      && h('p.hint', null, `Consumers may expect the schema of ${picker.subject}. Choose Schema to encode with it.`);
  }

  /** @type {AbortSignal} */
  const signal = openForm({
    title: `Produce to ${topic.name}`,
    action: 'Produce',
    wide: true,
    onkeydown: keepEnterFromSending,
    ready: () => [key, value].every((typed) => !needsEncoding(typed) || typed.picker?.choice),
    body() {
      chooseFirstMode();
      return [
        h('.typed', null, field('Key', input(key, 'value', { class: 'mono', placeholder: key.as === 'null' ? 'no key' : key.as === 'unchanged' ? 'the original key' : key.as === 'schema' ? 'JSON' : 'empty key' }),
          key.as === 'schema' && schemaHint(key)), modeSelect(key, 'Key is')),
        schemaPart(key),
        h('.typed', null, field('Value', input(value, 'value', { class: 'mono', rows: 9, autofocus: true }, 'textarea'), valueHint(value)), modeSelect(value, 'Value is')),
        schemaPart(value),
        pairEditor('Header', headers, { name: '', value: '', as: 'text' }, (header, index) => modeSelect(header, `Header ${index + 1} is`)),
        headers.filter(isReplaced).map(({ name }) => h('p.hint', null, `The header ${name} is not sent as it is here. It follows the chosen schema.`)),
        topic.partitionCount > 1 && field('Partition', select(form, 'partition', partitionChoices(topic, 'By the key, as a Java client chooses')),
          source && form.partition === String(source.partition) && 'This is the partition of the original record.'),
      ];
    },
    async submit() {
      const [keyText, keyEncoding] = fromField(key, 'The key');
      const [valueText, valueEncoding] = fromField(value, 'The value');
      /** @type {Api.NewRecord} */
      const record = { partition: form.partition ? Number(form.partition) : undefined, key: keyText ?? undefined, keyEncoding, value: valueText, valueEncoding };
      record.headers = headers.filter((header) => header.original || header.name !== '' || header.value !== '').map((header) => {
        const [text, encoding] = fromField(header, `The header "${header.name}"`);
        return { key: header.name, keyEncoding: header.name === header.original?.key ? header.original.keyEncoding : undefined, value: text, valueEncoding: encoding };
      });
      const [keySchema, valueSchema] = [key, value].map((typed) => (needsEncoding(typed) ? typed.picker?.choice : undefined));
      const { receipts: [receipt] } = await call('POST /topics/{topic}/records', { topic: topic.name }, { body: { records: [record], keySchema, valueSchema } });
      produced.dispatchEvent(new Event('record'));
      return `Wrote offset ${receipt?.offset} of partition ${receipt?.partition}.`;
    },
  });
  const subjects = watchSubjectNames(signal);
}
