// The dialog that checks and registers a schema, as a new subject or as a subject's next version.

import { schemaTypes } from '../core/format.js';
import * as registry from '../core/registry.js';
import { go, href, path, setQuery } from '../core/router.js';
import { afterRedraw, h } from '../core/view.js';
import { button, field, iconButton, input, select } from '../ui/controls.js';
import { openForm } from '../ui/dialog.js';
import { notice, sentence } from '../ui/layout.js';
import { schemaLines } from '../ui/schema-text.js';
import { changedError } from './schema-forms.js';

/** @import {Definition, Version, Versions} from '../core/registry.js' */
/** @import {Content} from '../core/view.js' */
/** @typedef {{name: string, subject: string, version: string}} TypedReference */

/** @type {Record<string, string>} */
const examples = {
  AVRO: '{\n  "type": "record",\n  "name": "Order",\n  "fields": [{"name": "id", "type": "long"}]\n}',
  PROTOBUF: 'syntax = "proto3";\n\nmessage Order {\n  int64 id = 1;\n}',
  JSON: '{\n  "type": "object",\n  "properties": {"id": {"type": "integer"}}\n}',
};

/** @param {TypedReference[]} references */
function referenceEditor(references) {
  return h('.pairs', { role: 'group', 'aria-label': 'References' },
    references.map((reference, index) => h('.pair', null,
      input(reference, 'name', { 'aria-label': `Reference ${index + 1} name`, placeholder: 'type, import or $ref', class: 'mono', mounted: (box) => reference.name || box.focus() }),
      input(reference, 'subject', { 'aria-label': `Reference ${index + 1} subject`, placeholder: 'subject', class: 'mono' }),
      input(reference, 'version', { 'aria-label': `Reference ${index + 1} version`, placeholder: 'latest', class: 'short', type: 'number', min: 1, max: 2 ** 31 - 1 }),
      iconButton('close', `Remove reference ${index + 1}`, () => references.splice(index, 1)))),
    button('Add reference', () => references.push({ name: '', subject: '', version: '' }), { icon: 'plus', kind: 'quiet' }));
}

/** The versions that are not deleted. A subject that does not exist has none. @param {string} subject */
async function liveVersions(subject) {
  try {
    return (await registry.listVersions(subject)).live;
  } catch (error) {
    if (registry.hasCode(error, registry.errorCodes.noSubject)) return [];
    throw error;
  }
}

/** Checks a schema, and returns the result to show. @param {string} subject @param {Definition} definition @returns {Promise<{view: Content, isIncompatible?: boolean}>} */
async function check(subject, definition) {
  try {
    // A user may be allowed to check a schema, but not to read the level.
    const [reasons, versions, level] = await Promise.all([
      registry.incompatibilities(subject, definition), liveVersions(subject), registry.getCompatibility(subject).then((found) => found.level, () => undefined)]);
    const underLevel = level ? `under the level ${level}` : 'under the subject’s level';
    if (reasons.length > 0) {
      return { isIncompatible: true, view: notice('bad', h('b', null, `Not compatible ${underLevel}.`), h('ul.reasons', null, reasons.map((reason) => h('li', null, sentence(reason))))) };
    }
    if (versions.length === 0) return { view: notice('good', 'The schema is valid. There is no earlier version to compare it with.') };
    if (level === 'NONE') return { view: notice('warn', 'The schema is valid. The level is NONE, so it was not compared with any version.') };
    return { view: notice('good', `The schema is valid, and is accepted after version ${versions.at(-1)} ${underLevel}.`) };
  } catch (error) {
    const isInvalid = registry.hasCode(error, registry.errorCodes.invalidSchema);
    return { view: notice(isInvalid ? 'bad' : 'warn', !isInvalid && 'The schema could not be checked. ', sentence(/** @type {Error} */ (error).message)) };
  }
}

/** @param {{name: string, versions: Versions, start?: Version}} [existing] The subject that gets a new version, and the version to start from. */
export function registerSchema(existing) {
  const start = existing?.start;
  const form = { subject: '', type: start?.schemaType ?? 'AVRO', text: start ? schemaLines(start.schema).join('\n') : '' };
  /** @type {TypedReference[]} */
  const references = (start?.references ?? []).map((reference) => ({ ...reference, version: String(reference.version) }));
  let latest = existing?.versions.live.at(-1);
  /** The last check, which is shown only while the form is as it was then. @type {{input: string, view: Content} | undefined} */
  let checked;

  const subject = () => existing?.name ?? form.subject.trim();
  const currentInput = () => JSON.stringify([form, references]);
  const ready = () => subject() !== '' && form.text.trim() !== '';
  /** @returns {Definition} */
  const definition = () => ({
    schemaType: form.type,
    schema: form.text,
    references: references.filter((typed) => typed.name !== '' || typed.subject !== '')
      .map((typed) => ({ name: typed.name.trim(), subject: typed.subject, version: Number(typed.version) || -1 })),
  });

  async function runCheck() {
    const run = checked = { input: currentInput(), view: /** @type {Content} */ (h('p.muted', null, 'Checking…')) };
    const result = await check(subject(), definition());
    run.view = result.view;
    afterRedraw(() => document.getElementById('check-result')?.scrollIntoView({ block: 'nearest' }));
    return result;
  }

  openForm({
    title: existing ? `New version of ${existing.name}` : 'New subject',
    action: 'Register',
    wide: true,
    ready,
    otherActions: () => button('Check', runCheck, { icon: 'check', disabled: !ready() }),
    body: () => [
      h('.fields', null,
        !existing && field('Subject', input(form, 'subject', { required: true, class: 'mono', placeholder: 'orders-value' }), 'Serializers look for TOPIC-value and TOPIC-key.'),
        field('Format', select(form, 'type', schemaTypes))),
      field('Schema', input(form, 'text', { required: true, class: 'mono', rows: 12, placeholder: examples[form.type], autofocus: Boolean(existing) }, 'textarea'),
        [start && `This began as a copy of version ${start.version}. `, latest && `The latest version is ${latest}.`].filter(Boolean).join('')),
      referenceEditor(references),
      h('div', { id: 'check-result', role: 'status' }, checked?.input === currentInput() && checked.view),
    ],
    async submit() {
      const [name, submitted] = [subject(), definition()];
      checked = undefined;
      const versions = await liveVersions(name);
      if (!existing && versions.length > 0) throw new Error(`The subject "${name}" exists already. Open it to add a version.`);
      if (versions.at(-1) !== latest) {
        latest = versions.at(-1);
        throw changedError(latest ? `Version ${latest} has become the latest` : 'The subject was deleted');
      }
      const { version, id } = await registry.register(name, submitted).catch(async (error) => {
        // The check gives the same reasons as a list, but needs the right to read the subject.
        if (registry.hasCode(error, registry.errorCodes.incompatible) && (await runCheck()).isIncompatible) throw new Error('The schema was not registered.');
        checked = undefined;
        throw error;
      });
      if (path()[1] === name) setQuery({ version, id: '', from: '' });
      else go(href(['schemas', name]));
      return versions.includes(version) ? `This schema is already version ${version}, with id ${id}. Nothing was added.` : `Registered version ${version}, with id ${id}.`;
    },
  });
}
