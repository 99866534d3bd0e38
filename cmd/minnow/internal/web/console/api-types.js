// Reads the OpenAPI file on standard input, and writes the namespace Api that the console's JSDoc refers to.
// `make lint` runs it, so a change to the API that would break a page fails there.

import { readFileSync } from 'node:fs';

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string} [type]
 * @property {string} [format]
 * @property {Schema[]} [anyOf]
 * @property {Schema} [items]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema} [additionalProperties]
 * @property {string[]} [required]
 */
/** @typedef {{$ref?: string, name: string, required?: boolean, schema: Schema}} Parameter */
/** @typedef {{content?: Record<string, {schema: Schema}>}} Message */
/** @typedef {{parameters?: Parameter[], requestBody?: Message, responses: Record<string, Message>}} Operation */

const prefix = '/api/v1';

/** @type {{paths: Record<string, Record<string, Operation>>, components: {schemas: Record<string, Schema>, parameters: Record<string, Parameter>}}} */
const { paths, components } = JSON.parse(readFileSync(0, 'utf8'));

/** @param {string} reference */
const nameOf = (reference) => reference.slice(reference.lastIndexOf('/') + 1);

/** @param {Schema} schema @returns {string} */
function typeOf({ $ref, type, format, anyOf, items, properties, additionalProperties, required = [] }) {
  if ($ref) return nameOf($ref);
  if (anyOf) return anyOf.map(typeOf).join(' | ');
  if (items) return `(${typeOf(items)})[]`;
  if (properties) return `{ ${Object.entries(properties).map(([name, member]) => `"${name}"${required.includes(name) ? '' : '?'}: ${typeOf(member)}`).join('; ')} }`;
  if (additionalProperties) return `{ [name: string]: ${typeOf(additionalProperties)} }`;
  // The union makes tsc refuse arithmetic that could round.
  if (type === 'integer') return format === 'int64' ? 'number | bigint' : 'number';
  return type ?? 'unknown';
}

/** @param {Message | undefined} message */
function contentOf(message) {
  const [media] = Object.values(message?.content ?? {});
  return media ? typeOf(media.schema ?? {}) : 'undefined';
}

/** @param {Operation} operation */
function routeOf({ parameters = [], requestBody, responses }) {
  const all = parameters.map((parameter) => components.parameters[nameOf(parameter.$ref ?? '')] ?? parameter);
  const query = typeOf({ properties: Object.fromEntries(all.map(({ name, schema }) => [name, schema])), required: all.filter(({ required }) => required).map(({ name }) => name) });
  const success = Object.entries(responses).find(([status]) => status.startsWith('2'))?.[1];
  return `{ parameters: ${query}; body: ${contentOf(requestBody)}; reply: ${contentOf(success)} }`;
}

const types = Object.entries(components.schemas).map(([name, schema]) => `type ${name} = ${typeOf(schema)};`);
const routes = Object.entries(paths).filter(([path]) => path.startsWith(prefix)).flatMap(([path, operations]) =>
  Object.entries(operations).map(([method, operation]) => `"${method.toUpperCase()} ${path.slice(prefix.length)}": ${routeOf(operation)};`));
console.log(['declare namespace Api {', ...types, 'interface Routes {', ...routes, '}', '}'].join('\n'));
