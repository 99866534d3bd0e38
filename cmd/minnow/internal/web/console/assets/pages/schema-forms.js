// The dialogs that change a compatibility level, and that delete a version or a subject.
//
// The registry's routes take no preconditions, so each dialog reads again what it showed just before it acts.

import { ApiError } from '../core/api.js';
import * as format from '../core/format.js';
import * as registry from '../core/registry.js';
import { go, href, path, setQuery } from '../core/router.js';
import { h } from '../core/view.js';
import { field, input, select } from '../ui/controls.js';
import { confirm, openForm } from '../ui/dialog.js';
import { notice } from '../ui/layout.js';

/** @import {Compatibility, Version, Versions} from '../core/registry.js' */
/** @import {Choice} from '../ui/controls.js' */

/** @type {Record<string, string>} */
export const levelMeanings = {
  BACKWARD: 'A new version must read what the latest version wrote. Upgrade consumers first.',
  BACKWARD_TRANSITIVE: 'A new version must read what every earlier version wrote. Upgrade consumers first.',
  FORWARD: 'The latest version must read what a new version writes. Upgrade producers first.',
  FORWARD_TRANSITIVE: 'Every earlier version must read what a new version writes. Upgrade producers first.',
  FULL: 'A new version and the latest version must each read what the other writes.',
  FULL_TRANSITIVE: 'A new version and every earlier version must each read what the other writes.',
  NONE: 'Any valid schema is accepted, even one that breaks consumers.',
};

/** @param {string} what */
export const changedError = (what) => new ApiError(409, 'CHANGED', `${what} since this dialog opened, so nothing was changed.`);

/** @param {string} subject Empty for the registry's default. @param {Compatibility} shown */
export function changeCompatibility(subject, shown) {
  const form = { level: shown.isOwn ? shown.level : '' };
  /** @type {Choice[]} */
  const choices = [...(subject === '' ? [] : [/** @type {Choice} */ (['', 'Follow the default'])]), ...Object.keys(levelMeanings)];
  openForm({
    title: subject === '' ? 'Default compatibility' : `Compatibility of ${subject}`,
    action: 'Save',
    ready: () => form.level !== '' || shown.isOwn,
    body: () => [
      h('p', null, 'The level is now ', h('b', null, shown.level), subject === '' ? ' for subjects without a config of their own.' : '.', ' Versions that exist are not checked again.'),
      field('Level', select(form, 'level', choices),
        levelMeanings[form.level] ?? (shown.isOwn && 'This removes the subject’s whole config, including any other setting such as normalize.')),
      !shown.isOwn && form.level !== '' && h('p.hint', null, 'The subject then has a config of its own, and no longer follows any default setting, such as normalize.'),
    ],
    async submit() {
      const { level } = form;
      const current = await registry.getCompatibility(subject);
      if (current.level !== shown.level || current.isOwn !== shown.isOwn) {
        shown = current;
        throw changedError(`The level was set to ${current.level}`);
      }
      await registry.setCompatibility(subject, level);
      return level === '' ? 'The subject now follows the default.' : `The level is now ${level}.`;
    },
  });
}

/** Throws if a version is no longer the one that was shown, as when its subject was deleted and registered again. @param {string} subject @param {Version} shown */
async function checkSameVersion(subject, shown) {
  if ((await registry.getVersion(subject, shown.version)).id !== shown.id) throw changedError(`Version ${shown.version} has become another schema`);
}

const softDeletion = 'Records that were written with it can still be decoded. You can delete it permanently afterwards.';
const permanentDeletion = 'Records that were written with it can never be decoded again, unless another subject has the same schema. This cannot be undone.';

/** A version that is already soft-deleted is deleted permanently. @param {string} subject @param {Version} shown @param {Versions} all */
export function confirmDeleteVersion(subject, shown, all) {
  const { version, id, deleted: permanent = false } = shown;
  const adverb = permanent ? ' permanently' : '';
  confirm({
    title: `Delete version ${version} of ${subject}${adverb}?`,
    text: permanent ? `This removes the schema with id ${id} from the subject. ${permanentDeletion}` : `Producers can no longer look up the schema with id ${id} in this subject. ${softDeletion}`,
    action: `Delete the version${adverb}`,
    async submit() {
      await checkSameVersion(subject, shown);
      await registry.deleteVersion(subject, version, permanent);
      if (path()[1] === subject) {
        if (permanent && all.live.length + all.deleted.length === 1) go(href(['schemas']));
        else setQuery({ version: '', id: '', from: '' });
      }
      return `Deleted version ${version}${adverb}.`;
    },
  });
}

/** @param {number[]} numbers */
const nameVersions = (numbers) => `${numbers.length === 1 ? 'version' : 'versions'} ${format.ranges(numbers)}`;

/** A subject that has only soft-deleted versions is deleted permanently. @param {string} subject @param {Versions} all @param {Version} [shown] */
export function confirmDeleteSubject(subject, all, shown) {
  const form = { typed: '' };
  const permanent = all.live.length === 0;
  const adverb = permanent ? ' permanently' : '';
  /** @param {Versions} versions */
  const affected = ({ live, deleted }) => nameVersions(permanent ? deleted : live);
  openForm({
    title: `Delete ${subject}${adverb}?`,
    action: `Delete the subject${adverb}`,
    danger: true,
    ready: () => form.typed.trim() === subject.trim(),
    body: () => [
      h('p', null, `This deletes the subject with ${affected(all)}${permanent ? ', and its config' : ''}. `, !permanent && softDeletion),
      permanent && notice('warn', permanentDeletion),
      field('Type its name to confirm', input(form, 'typed', { class: 'mono' })),
    ],
    async submit() {
      if (affected(await registry.listVersions(subject)) !== affected(all)) throw changedError('The subject’s versions have changed');
      if (shown) await checkSameVersion(subject, shown);
      const deleted = await registry.deleteSubject(subject, permanent);
      go(href(['schemas']));
      return `Deleted ${nameVersions(deleted)} of ${subject}${adverb}.`;
    },
  });
}
