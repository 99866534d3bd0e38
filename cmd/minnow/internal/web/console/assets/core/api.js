// The client for /api/v1. The types in Api are generated from the OpenAPI file, so tsc checks each route, parameter and field.

import { parse, stringify } from './json.js';
import { toParameters } from './router.js';
import { redraw } from './view.js';

/** @import {Query} from './router.js' */

const requestTimeoutMs = 60_000;
// These names may be any text. A path cannot carry "", ".." or "/", so they are sent in the query.
const queryNames = ['group', 'subject', 'transaction', 'user'];
const tokenStorageKey = 'minnow.token';

/** An error response. Status 0 means that the broker could not be reached. */
export class ApiError extends Error {
  /** @param {number} status @param {string} code @param {string} message */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Whether the last request failed to reach the broker, and whether the login has ended. */
export const connection = { lost: false, loggedOut: false };

let token = '';
try {
  token = sessionStorage.getItem(tokenStorageKey) ?? '';
} catch {
  // The browser forbids storage: a login lasts until the page is loaded again.
}

/** Keeps a login's token for this tab. @param {string} value */
export function setToken(value) {
  token = value;
  connection.loggedOut = value === '';
  try {
    sessionStorage.setItem(tokenStorageKey, value);
  } catch {
    // The browser forbids storage: the token is kept only in memory.
  }
}

/** Fills a route's {names} with parameters, and puts the other parameters in the query. @param {string} route @param {Query} parameters @returns {[method: string, path: string, query: URLSearchParams]} */
function fillRoute(route, parameters) {
  const [method = '', pattern = ''] = route.split(' ');
  const query = toParameters(parameters);
  const path = pattern.replace(/\{(\w+)\}/g, (_, name) => {
    const value = String(parameters[name]);
    query.delete(name);
    if (!queryNames.includes(name)) return encodeURIComponent(value);
    query.set(name, value);
    return '-';
  });
  return [method, `api/v1${path}`, query];
}

/** @param {string} method @param {string} path @param {URLSearchParams} query @param {unknown} body @param {AbortSignal} signal */
async function send(method, path, query, body, signal) {
  const search = String(query);
  // X-Requested-With asks the server not to make the browser show its own login box.
  const headers = new Headers({ 'X-Requested-With': 'console' });
  const sentToken = token;
  if (token) headers.set('Authorization', `Bearer ${token}`);
  if (body !== undefined) headers.set('Content-Type', 'application/json');

  let response;
  try {
    response = await fetch(`${path}${search && '?'}${search}`, { method, headers, signal, cache: 'no-store', body: body === undefined ? null : stringify(body) });
  } catch (error) {
    if (signal.aborted && signal.reason?.name !== 'TimeoutError') throw error;
    connection.lost = true;
    redraw();
    throw new ApiError(0, 'UNREACHABLE', `Minnow does not answer at ${location.host}.`);
  }
  connection.lost = false;
  if (response.ok) return response;
  // Forget an expired token. Each request that sent it would count as a failed login.
  if (response.status === 401 && sentToken === token) setToken('');
  // A proxy in front of the broker may answer with anything.
  const reply = await response.json().catch(() => null);
  const problem = reply?.error_code ? { code: String(reply.error_code), message: reply.message } : reply?.error;
  throw new ApiError(response.status, problem?.code ?? 'HTTP_ERROR', problem?.message ?? `The server answered with status ${response.status}.`);
}

/**
 * Makes a request. Parameters fill the route's {names}, and the others go in the query.
 * @template {keyof Api.Routes} Route
 * @param {Route} route
 * @param {Api.Routes[Route]['parameters']} parameters
 * @param {{body?: Api.Routes[Route]['body'], signal?: AbortSignal}} [options]
 * @returns {Promise<Api.Routes[Route]['reply']>}
 */
export function call(route, parameters, options) {
  const [method, path, query] = fillRoute(route, parameters);
  return callPath(method, path, Object.fromEntries(query), options);
}

/**
 * Makes a request for an escaped path, without checking its types. The schema registry's routes need this.
 * @template Reply
 * @param {string} method @param {string} path @param {Query} query @param {{body?: unknown, signal?: AbortSignal}} [options]
 * @returns {Promise<Reply>}
 */
export async function callPath(method, path, query, { body, signal } = {}) {
  const deadline = AbortSignal.timeout(requestTimeoutMs);
  const text = await (await send(method, path, toParameters(query), body, signal ? AbortSignal.any([signal, deadline]) : deadline)).text();
  return /** @type {Reply} */ (text === '' ? undefined : parse(text));
}

/**
 * Reads a JSON Lines response, and yields the parsed lines in batches as they arrive.
 * @template {keyof Api.Routes} Route
 * @param {Route} route
 * @param {Api.Routes[Route]['parameters']} parameters
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Api.Routes[Route]['reply'][]>}
 */
export async function* stream(route, parameters, signal) {
  const reader = (await send(...fillRoute(route, parameters), undefined, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    unfinished += chunk.value;
    // Splitting a long line again for each of its chunks would take quadratic time.
    if (!chunk.value.includes('\n')) continue;
    const lines = unfinished.split('\n');
    unfinished = lines.pop() ?? '';
    yield lines.filter((line) => line.trim() !== '').map((line) => /** @type {Api.Routes[Route]['reply']} */ (parse(line)));
  }
}
