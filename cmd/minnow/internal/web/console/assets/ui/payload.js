// The viewer for a key, value or header. This is the only module that turns a record's bytes into displayed text.

import { fromBase64, hexDump, toBase64, toHex } from '../core/bytes.js';
import * as format from '../core/format.js';
import { isDocument, layOut } from '../core/json.js';
import { h } from '../core/view.js';
import { button, iconButton, segmented } from './controls.js';
import { muted, notice, sentence, subjectLink } from './layout.js';
import { copy } from './toast.js';

/** @import {Content} from '../core/view.js' */

const previewLength = 300;
const previewBytes = 48;
const maxShortLength = 100;
const maxShortBytes = 16;
// A browser takes seconds to lay out a megabyte of coloured text, so the rest comes on request, and without colours.
const shownLength = 32 * 1024;

/** The bytes of one key, value or header that is not null, with the state of its viewer. */
export class Payload {
  /** @type {Uint8Array<ArrayBuffer> | undefined} */
  #bytes;
  /** @type {string | undefined} */
  #chosenMode;
  #showsAll = false;
  /** @type {{signature: string, content: Content} | undefined} */
  #cached;
  /** @type {boolean | undefined} */
  #isJson;

  /** @param {string} content @param {boolean} isBase64 @param {Api.Decoded} [decoded] Present if the bytes name a schema. */
  constructor(content, isBase64, decoded) {
    this.decoded = decoded;
    /** The bytes as a string, if they are UTF-8. */
    this.text = isBase64 ? undefined : content;
    if (isBase64) this.#bytes = fromBase64(content);
  }

  get bytes() {
    return (this.#bytes ??= new TextEncoder().encode(this.text));
  }

  get isJson() {
    return (this.#isJson ??= this.text !== undefined && isDocument(this.text));
  }

  /** Whether preview shows all of it, with no white space that a reader could miss. */
  get isShort() {
    if (this.text === undefined) return this.bytes.length <= maxShortBytes;
    return this.text.length <= maxShortLength && !/^ | $| {2}|[^\S ]/.test(this.text);
  }

  /** One line for a table, which starts near the first match of search. @param {string} search */
  preview(search) {
    const text = this.decoded ? this.decoded.text : this.text;
    if (text === '') return h('span.null', null, 'empty');
    if (text === undefined) {
      return h('span.mono', { title: this.decoded?.error }, h('span.null', null, this.decoded ? 'not decoded ' : 'hex '), toHex(this.bytes.subarray(0, previewBytes)));
    }
    const match = search ? text.search(patternOf(search)) : -1;
    const start = match > 40 ? match - 24 : 0;
    return h('span.mono.verbatim', null, start > 0 && '…', highlight(text.slice(start, start + previewLength), search));
  }

  /** The full viewer, with buttons to switch the mode, copy and save. @param {string} label @param {string} fileName @param {string} search */
  view(label, fileName, search) {
    const { decoded } = this;
    const modes = [...(decoded?.text ? ['Decoded'] : this.isJson ? ['JSON'] : []), ...(decoded || this.text === undefined ? ['Hex', 'Text'] : ['Text', 'Hex'])];
    const mode = this.#chosenMode ?? modes[0] ?? 'Hex';
    const signature = `${mode} ${this.#showsAll} ${search}`;
    if (this.#cached?.signature !== signature) this.#cached = { signature, content: this.#draw(mode, label, search) };
    const noun = label.charAt(0).toLowerCase() + label.slice(1);
    // Copy and Save take the decoded text while that is shown, and otherwise the bytes.
    const source = mode === 'Decoded' ? new Payload(decoded?.text ?? '', false) : this;
    const text = source.decoded ? undefined : source.text;
    const extension = () => (text === undefined ? 'bin' : mode === 'Decoded' || source.isJson ? 'json' : 'txt');
    return h('.payload', null,
      h('.payload-header', null, h('b', null, label), muted(format.bytes(this.bytes.length)),
        segmented(`Show the ${noun} as`, mode, modes, (choice) => { this.#chosenMode = choice; }),
        iconButton('copy', `Copy the ${noun}`, () => copy(text ?? toBase64(this.bytes), text === undefined ? `${noun} as base64` : noun)),
        iconButton('download', `Save the ${noun}`, () => save(source.bytes, `${fileName}.${noun.replace(/[^\w.-]+/g, '-')}.${extension()}`))),
      decoded && schemaNote(decoded),
      this.#cached.content);
  }

  /** @param {string} mode @param {string} label @param {string} search */
  #draw(mode, label, search) {
    const limit = this.#showsAll ? Infinity : shownLength;
    const text = (mode === 'Decoded' ? this.decoded?.text : this.text) ?? new TextDecoder().decode(this.bytes);
    const isJson = mode === 'JSON' || mode === 'Decoded';
    const tokens = isJson ? layOut(text) : [];
    const content = mode === 'Hex' ? hexDump(this.bytes.subarray(0, limit)) : isJson ? tokens.map((token) => token.text).join('') : text;
    const shown = isJson && content.length <= shownLength
      ? tokens.map((token) => (token.kind === 'plain' ? token.text : h(`span.token-${token.kind}`, null, highlight(token.text, search))))
      : mode === 'Hex' ? content : highlight(content.slice(0, limit), search);
    return [
      h('pre', { class: mode === 'Hex' && 'hex', tabindex: 0, role: 'group', 'aria-label': label }, shown),
      content.length > limit && button(`Only the start is shown. Show all${mode === 'Decoded' ? '' : ` ${format.bytes(this.bytes.length)}`}`, () => { this.#showsAll = true; }, { kind: 'quiet' }),
    ];
  }
}

/** Names the schema of a key or value, and says why decoding failed if it did. @param {Api.Decoded} decoded */
function schemaNote({ error, schemaId, schemaGuid, schemaType, subject, version, message, external }) {
  const link = subject && (external ? subject : subjectLink(subject, version ? { version } : { id: schemaId }));
  const id = schemaId ? `schema id ${schemaId}` : schemaGuid && `schema GUID ${schemaGuid}`;
  const parts = [schemaType && format.schemaType(schemaType), link && [link, version && ` version ${version}`], message, id, external && 'from another registry'].filter(Boolean);
  return [
    parts.length > 0 && h('p.schema-note.muted', null, parts.map((part, index) => [index > 0 && ' · ', part])),
    error && h('.schema-note', null, notice('warn', 'Not decoded. ', sentence(error))),
  ];
}

/** @param {Payload | null} payload @param {string} [search] */
export function preview(payload, search = '') {
  return payload?.preview(search) ?? h('span.null', null, 'null');
}

/** A short header's name or value in full, or the start of a longer one. @param {Payload | null} payload @param {string} search */
export function inline(payload, search) {
  if (!payload?.text) return preview(payload);
  return h('span.mono', null, highlight(payload.text.slice(0, maxShortLength), search), payload.text.length > maxShortLength && '…');
}

/** @param {string} search */
const patternOf = (search) => new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')})`, 'iu');

const maxMarks = 200;

/** Highlights the first matches of search. @param {string} text @param {string} search @returns {Content} */
function highlight(text, search) {
  if (search === '') return text;
  const parts = text.split(patternOf(search));
  return [parts.slice(0, 2 * maxMarks).map((part, index) => (index % 2 === 1 ? h('mark', null, part) : part)), parts.slice(2 * maxMarks).join('')];
}

/** @param {Uint8Array<ArrayBuffer>} bytes @param {string} name */
function save(bytes, name) {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
