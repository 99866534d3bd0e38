// The part of the produce dialog that chooses the schema for a key or a value.

import { call } from '../core/api.js';
import * as format from '../core/format.js';
import { LiveChoice } from '../core/live.js';
import { h } from '../core/view.js';
import { checkbox, dropdown, field } from '../ui/controls.js';
import { notice, sentence } from '../ui/layout.js';
import { schemaLines, textView } from '../ui/schema-text.js';

/** @import {Live} from '../core/live.js' */
/** @import {Content} from '../core/view.js' */

const maxSuggestions = 20;
const intervalMs = 30_000;

export class SchemaPicker {
  subject;
  /** Empty for the latest version. */
  #version = '';
  /** Empty for the first message of a Protobuf schema. */
  #message = '';
  #inHeader;
  #label;
  /** @type {LiveChoice<Api.SubjectDetail> | undefined} */
  #details;
  /** The version that the dialog shows. @type {Api.SubjectDetail | undefined} */
  #shown;
  /** @type {{text: string, view: () => Content} | undefined} */
  #laidOut;
  /** The header that carries the schema's GUID, if the id is not in front of the bytes. */
  headerName;

  /** @param {'Key' | 'Value'} label @param {string} topic @param {Api.Record} [source] A record whose schema is chosen at first. */
  constructor(label, topic, source) {
    const decoded = label === 'Key' ? source?.keyDecoded : source?.valueDecoded;
    this.#label = label;
    this.headerName = `__${label.toLowerCase()}_schema_id`;
    this.subject = decoded?.subject ?? `${topic}-${label.toLowerCase()}`;
    this.#version = decoded?.external ? '' : String(decoded?.version ?? '');
    this.#message = decoded?.message ?? '';
    this.#inHeader = source?.headers.some(({ key }) => key === this.headerName) ?? false;
  }

  /** Changes whenever the user chooses something else. */
  get signature() {
    return JSON.stringify([this.subject, this.#version, this.#message, this.#inHeader]);
  }

  /** What to send, once the schema is on the screen. It names the version, so that a newer one is not used unseen. @returns {Api.SchemaChoice | undefined} */
  get choice() {
    const shown = this.#shown;
    return shown && { subject: this.subject, version: shown.version, message: shown.messages.includes(this.#message) ? this.#message : undefined, header: this.#inHeader };
  }

  /** @param {Live<string[]>} subjects @param {AbortSignal} signal */
  view(subjects, signal) {
    const { subject } = this;
    const label = this.#label;
    const names = subjects.shown ?? [];
    let version = Number(this.#version) || undefined;
    /** After the first reply it asks for that version, so that the choice does not change while the user types. @param {AbortSignal} lifetime */
    async function load(lifetime) {
      const reply = await call('GET /subjects/{subject}', { subject, version }, { signal: lifetime });
      version = reply.version;
      return reply;
    }
    this.#details ??= new LiveChoice(signal, intervalMs);
    const detail = names.includes(subject) ? this.#details.choose(`schema ${this.#version} of ${subject}`, load) : undefined;
    const shown = this.#shown = detail?.shown;
    const error = detail ? detail.error : subjects.error;
    if (shown && this.#laidOut?.text !== shown.schema) this.#laidOut = { text: shown.schema, view: textView(schemaLines(shown.schema)) };

    return h('.schema-picker', { role: 'group', 'aria-label': `Schema of the ${label.toLowerCase()}` },
      h('.fields', null,
        field(`${label} subject`, h('input.mono', {
          list: `subjects-${label}`, autocomplete: 'off', spellcheck: 'false', value: subject,
          oninput: (event) => { [this.subject, this.#version] = [event.target.value, '']; },
        })),
        shown && field(`${label} version`, dropdown(String(shown.version), shown.versions.toReversed().map(String), (number) => { this.#version = number; })),
        shown && shown.messages.length > 1 && field(`${label} message`, dropdown(this.choice?.message ?? shown.messages[0] ?? '', shown.messages, (message) => { this.#message = message; }))),
      h('datalist', { id: `subjects-${label}` }, names.filter((name) => name.includes(subject)).slice(0, maxSuggestions).map((name) => h('option', { value: name }))),
      error ? notice('warn', 'The schema could not be loaded. ', sentence(error.message))
        : !shown && h('p.hint', null, detail || !subjects.data ? 'Loading the schema…' : 'No subject that you may see has this name.'),
      shown && [
        checkbox(`Name the schema in the header ${this.headerName}, and not in front of the bytes`, this.#inHeader, (checked) => { this.#inHeader = checked; }),
        h('details', null, h('summary', null, `Show the schema (${format.schemaType(shown.type)}, id ${shown.id})`), h('.boxed', null, this.#laidOut?.view())),
      ]);
  }
}
