// Numbers and times, as people read and type them.

import * as units from './units.js';

/** @import {Int64} from './json.js' */

/** The placeholder for a missing value. */
export const none = '–';

/** The end of the year 9999. A larger timestamp was not meant as milliseconds. */
const latestDate = 253_402_300_799_999;

const grouped = new Intl.NumberFormat('en-US');
const threeDigits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const shortened = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3, notation: 'compact' });

/** A whole number with thousands separators. Kafka's -1 for "unknown" becomes a dash. @param {Int64 | null | undefined} value */
export function count(value) {
  return value === null || value === undefined || value < 0 ? none : grouped.format(value);
}

/** A whole number without separators, so that it can be pasted into a command. @param {Int64 | null | undefined} value */
export function offset(value) {
  return value === null || value === undefined || value < 0 ? none : String(value);
}

/** About three digits, such as 12.3K. @param {Int64} value */
export function compact(value) {
  return shortened.format(value < 1 ? Math.round(Number(value) * 100) / 100 : value);
}

/** "1 topic", "2 topics". @param {Int64} value @param {string} noun */
export function plural(value, noun) {
  return `${count(value)} ${noun}${Number(value) === 1 ? '' : 's'}`;
}

/** @param {Int64 | null | undefined} value */
export function bytes(value) {
  if (value === null || value === undefined || value < 0) return none;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let size = Number(value);
  let unit = 0;
  for (; size >= 1024 && unit < units.length - 1; unit++) size /= 1024;
  return `${unit === 0 || size >= 100 ? Math.round(size) : threeDigits.format(size)} ${units[unit]}`;
}

/** The two largest units, such as "3 h 20 min". @param {Int64} milliseconds */
export function duration(milliseconds) {
  const total = Math.max(0, Number(milliseconds));
  if (total < 1000) return `${Math.round(total)} ms`;
  const seconds = Math.floor(total / 1000);
  /** @type {[number, string][]} */
  const parts = [[Math.floor(seconds / 86400), 'd'], [Math.floor(seconds / 3600) % 24, 'h'], [Math.floor(seconds / 60) % 60, 'min'], [seconds % 60, 's']];
  const first = parts.findIndex(([amount]) => amount > 0);
  return parts.slice(first, first + 2).filter(([amount]) => amount > 0).map(([amount, unit]) => `${grouped.format(amount)} ${unit}`).join(' ');
}

/** Converts a number or RFC 3339 text to Unix milliseconds. It returns NaN for Kafka's -1 and Go's zero time. @param {Int64 | string | null | undefined} time */
export function epoch(time) {
  const milliseconds = typeof time === 'string' ? Date.parse(time) : Number(time ?? NaN);
  return milliseconds < 0 ? NaN : milliseconds;
}

/** @param {number} value */
const twoDigits = (value) => String(value).padStart(2, '0');

/** The local time of day. @param {number} milliseconds */
export function clock(milliseconds) {
  const date = new Date(milliseconds);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(':');
}

/** The local date. @param {number} milliseconds */
export function day(milliseconds) {
  const date = new Date(milliseconds);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
}

/** The local date and time, to the millisecond. A producer may send a number that is no date; it is shown as it is. @param {Int64 | string | null | undefined} time */
export function timestamp(time) {
  const milliseconds = epoch(time);
  if (Number.isNaN(milliseconds)) return none;
  if (milliseconds > latestDate) return String(time);
  return `${day(milliseconds)} ${clock(milliseconds)}.${String(milliseconds % 1000).padStart(3, '0')}`;
}

/** The date that a timestamp stands for if its producer sent microseconds or nanoseconds, or "" for a normal one. @param {Int64} time */
export function wrongUnitHint(time) {
  if (time <= latestDate) return '';
  const [unit, perMillisecond] = time < 1e17 ? ['microseconds', 1000n] : ['nanoseconds', 1_000_000n];
  return `Kafka expects milliseconds. As ${unit} this is ${timestamp(BigInt(time) / perMillisecond)}.`;
}

/** The local date and time with its offset from UTC, such as "2026-03-01 14:30:00+09:00". parseTime reads it in any zone. @param {number} milliseconds */
export function zonedTime(milliseconds) {
  const minutes = -Math.round(new Date(milliseconds).getTimezoneOffset());
  const zone = `${minutes < 0 ? '-' : '+'}${twoDigits(Math.floor(Math.abs(minutes) / 60))}:${twoDigits(Math.abs(minutes) % 60)}`;
  return `${timestamp(milliseconds).replace(/\.000$/, '')}${zone}`;
}

/** @param {Int64 | string | null | undefined} time */
export function ago(time) {
  const elapsed = Date.now() - epoch(time);
  if (Number.isNaN(elapsed)) return none;
  return elapsed < 5000 ? 'just now' : `${duration(elapsed).split(' ').slice(0, 2).join(' ')} ago`;
}

/** "PreparingRebalance" and "PREPARING_REBALANCE" become "Preparing rebalance". @param {string} name */
export function words(name) {
  const spaced = name.replace(/([a-z])([A-Z])/g, '$1 $2').replace(/[_-]/g, ' ').toLowerCase();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @type {[type: string, name: string][]} */
export const schemaTypes = [['AVRO', 'Avro'], ['PROTOBUF', 'Protobuf'], ['JSON', 'JSON Schema']];

/** The name of a schema's format. The registry may leave out the type of an Avro schema. */
export function schemaType(type = 'AVRO') {
  return schemaTypes.find(([known]) => known === type)?.[1] ?? type;
}

/** "0–3, 7". @param {number[]} numbers */
export function ranges(numbers) {
  const all = new Set(numbers);
  return [...all].filter((number) => !all.has(number - 1)).sort((a, b) => a - b).map((first) => {
    let last = first;
    while (all.has(last + 1)) last++;
    return last > first ? `${first}–${last}` : String(first);
  }).join(', ');
}

/** The exact sum, ignoring unknown and negative values. @param {Iterable<Int64 | null | undefined>} values */
export function sum(values) {
  let total = 0n;
  for (const value of values) if (value && value > 0) total += BigInt(value);
  return total;
}

/** Reads a 64-bit whole number, or throws a message for the user. @param {string} text @param {string} name */
export function parseInteger(text, name) {
  const digits = text.trim().replace(/(?<=\d)[,_ ](?=\d{3}(?!\d))/g, '');
  if (!/^[+-]?\d{1,19}$/.test(digits) || BigInt.asIntN(64, BigInt(digits)) !== BigInt(digits)) {
    throw new Error(`${name} must be a whole number of at most 64 bits, and "${text}" is not.`);
  }
  return BigInt(digits);
}

/** @param {string} text */
export function parseOffset(text) {
  const value = parseInteger(text, 'An offset');
  if (value < 0) throw new Error('An offset cannot be negative.');
  return value;
}

/** Quotes text for a POSIX shell, where that is needed. @param {string} text */
export function shellWord(text) {
  return /^[\w.:@/+=,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The hint below a time field: how the text was understood, or else what may be typed. @param {string} text */
export function timeHint(text) {
  try {
    return `That is ${zonedTime(parseTime(text))}.`;
  } catch {
    return 'How long ago, as in 15m or 2 days, or a local time, as in 2026-03-01 14:30.';
  }
}

/**
 * Reads "15m" (ago), a date and time (local unless it names a zone) or milliseconds since 1970, or throws a message for the user.
 * @param {string} text
 */
export function parseTime(text, now = Date.now()) {
  const typed = text.trim();
  try {
    // A bare 0 is a valid duration, but as a time it could also mean 1970.
    if (typed !== '0') return Math.max(0, now - Number(units.parseAmount(units.duration, typed.replace(/^-| ago$/g, ''))));
  } catch (error) {
    if (error instanceof units.AmbiguousUnit) throw error;
  }
  // Fewer digits are a year or Unix seconds, which as milliseconds would silently mean 1970.
  if (/^\d{12,15}$/.test(typed)) return Number(typed);
  const [, date, time = '00:00'] = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d.*))?$/.exec(typed) ?? [];
  const parsed = Date.parse(`${date}T${time}`);
  // Date.parse takes February 30 for a day in March.
  if (parsed >= 0 && new Date(`${date}T00:00Z`).toISOString().startsWith(`${date}T`)) return parsed;
  throw new Error(`"${text}" is not a time. Write how long ago, as in 15m, 2h or 1d; a date and time, as in 2026-03-01 14:30; or milliseconds since 1970.`);
}
