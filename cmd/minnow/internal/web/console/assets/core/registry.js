// The client for the schema registry's own routes, which are at the root of the port and not in the OpenAPI file.

import { ApiError, callPath } from './api.js';

/** @import {Query} from './router.js' */
/** @typedef {{name: string, subject: string, version: number}} Reference */
/** @typedef {{schemaType?: string, schema: string, references?: Reference[], metadata?: unknown, ruleSet?: unknown}} Definition */
/** @typedef {Definition & {subject: string, version: number, id: number, guid: string, ts?: number, deleted?: boolean}} Version */
/** The version numbers of a subject, in ascending order. @typedef {{live: number[], deleted: number[]}} Versions */
/** The compatibility level in force, and whether it is set on the subject itself. @typedef {{level: string, isOwn: boolean}} Compatibility */

/** The values of error_code that the console acts on. */
export const errorCodes = { noSubject: '40401', noConfig: '40408', incompatible: '40901', invalidSchema: '42201' };

const maxReferrers = 20;

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** A browser drops the path segments "." and "..", even when they are escaped, so these two names get their context. @param {string} subject */
const segmentOf = (subject) => encodeURIComponent(subject === '.' || subject === '..' ? `:.:${subject}` : subject);

/** @template Reply @param {string} path @param {Query} query @param {AbortSignal} [signal] @returns {Promise<Reply>} */
const get = (path, query, signal) => callPath('GET', path, query, { signal });

/** The names of the subjects in all contexts. @param {{deletedOnly?: boolean}} query @param {AbortSignal} signal @returns {Promise<string[]>} */
export const listSubjects = (query, signal) => get('subjects', query, signal);

/** @param {string} subject @param {AbortSignal} [signal] @returns {Promise<Versions>} */
export async function listVersions(subject, signal) {
  /** @type {number[]} */
  const numbers = await get(`subjects/${segmentOf(subject)}/versions`, { deleted: true, deletedAsNegative: true }, signal);
  return { live: numbers.filter((number) => number > 0), deleted: numbers.filter((number) => number < 0).map(Math.abs) };
}

/** A version, which may be soft-deleted. @param {string} subject @param {number} version @param {AbortSignal} [signal] @returns {Promise<Version>} */
export const getVersion = (subject, version, signal) => get(`subjects/${segmentOf(subject)}/versions/${version}`, { deleted: true }, signal);

/** The versions that have an id, in the context of subject. @param {string} subject @param {number} id @param {boolean} deleted @param {AbortSignal} signal @returns {Promise<{subject: string, version: number}[]>} */
export const versionsWithId = (subject, id, deleted, signal) => get(`schemas/ids/${id}/versions`, { subject, deleted }, signal);

/** The versions that reference a version. Only the first few schemas are looked up, and the others are counted. @param {Version} target @param {AbortSignal} signal */
export async function listReferrers({ subject, version }, signal) {
  /** @type {number[]} */
  const ids = await get(`subjects/${segmentOf(subject)}/versions/${version}/referencedby`, {}, signal);
  const found = await Promise.all(ids.slice(0, maxReferrers).map((id) => versionsWithId(subject, id, false, signal)));
  return { versions: found.flat(), others: ids.length - found.filter((versions) => versions.length > 0).length };
}

/** A reference names its subject relative to the context of the schema that has it. @param {string} owner @param {Reference} reference */
export function subjectOfReference(owner, { subject }) {
  return (subject.startsWith(':.') ? subject : (/^:\.[^:]*:/.exec(owner)?.[0] ?? '') + subject).replace(/^:\.:(?!:[.*])/, '');
}

/** @param {string} subject */
const configPath = (subject) => (subject === '' ? 'config' : `config/${segmentOf(subject)}`);

/** @param {string} subject Empty for the registry's default. @param {AbortSignal} [signal] @returns {Promise<Compatibility>} */
export async function getCompatibility(subject, signal) {
  /** @param {boolean} defaultToGlobal @returns {Promise<{compatibilityLevel: string}>} */
  const getConfig = (defaultToGlobal) => get(configPath(subject), { defaultToGlobal }, signal);
  try {
    return { level: (await getConfig(false)).compatibilityLevel, isOwn: true };
  } catch (error) {
    if (!hasCode(error, errorCodes.noConfig)) throw error;
    return { level: (await getConfig(true)).compatibilityLevel, isOwn: false };
  }
}

/** @param {string} subject @param {string} level Empty to remove the subject's config, so that it follows the default. */
export async function setCompatibility(subject, level) {
  await (level === '' ? callPath('DELETE', configPath(subject), {}) : callPath('PUT', configPath(subject), {}, { body: { compatibility: level } }));
}

/** Returns why a schema may not be a subject's next version. It throws if the schema is invalid. @param {string} subject @param {Definition} body */
export async function incompatibilities(subject, body) {
  /** @param {boolean} verbose @returns {Promise<{is_compatible: boolean, messages?: string[]}>} */
  const check = (verbose) => callPath('POST', `compatibility/subjects/${segmentOf(subject)}/versions`, { verbose }, { body });
  // A verbose reply does not tell an invalid schema from an incompatible one.
  return (await check(false)).is_compatible ? [] : (await check(true)).messages ?? [];
}

/** @param {string} subject @param {Definition} body @returns {Promise<{id: number, version: number}>} */
export const register = (subject, body) => callPath('POST', `subjects/${segmentOf(subject)}/versions`, {}, { body });

/** Returns the versions that it deleted. @param {string} subject @param {boolean} permanent @returns {Promise<number[]>} */
export const deleteSubject = (subject, permanent) => callPath('DELETE', `subjects/${segmentOf(subject)}`, { permanent });

/** @param {string} subject @param {number} version @param {boolean} permanent @returns {Promise<number>} */
export const deleteVersion = (subject, version, permanent) => callPath('DELETE', `subjects/${segmentOf(subject)}/versions/${version}`, { permanent });
