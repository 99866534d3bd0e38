// Durations and sizes as people type them. This matches the Go package internal/platform/units, and both are tested
// against its testdata/cases.json.

/** The name is used for output; a unit without one is accepted but never written. @typedef {[factor: bigint, name: string, spellings: string]} Unit */
/** @typedef {{noun: string, examples: string, units: Unit[]}} Quantity */

const day = 86_400_000n;
const maxTextLength = 100;
// A number, which may have commas between thousands, and its unit.
const term = /^([1-9]\d{0,2}(?:,\d{3})+|\d*\.\d+|\d+)\s*([A-Za-z]*)[\s,]*(?:and\s+)?/;

/** In milliseconds. @type {Quantity} */
export const duration = {
  noun: 'duration',
  examples: '30s, 15min, 12h or 7 days',
  units: [
    [365n * day, '', 'y yr yrs year years'],
    [30n * day, '', 'mo month months'],
    [7n * day, '', 'w wk wks week weeks'],
    [day, 'days', 'd day days'],
    [3_600_000n, 'hours', 'h hr hrs hour hours'],
    [60_000n, 'minutes', 'm min mins minute minutes'],
    [1000n, 'seconds', 's sec secs second seconds'],
    [1n, 'ms', 'ms msec msecs milli millis millisecond milliseconds'],
  ],
};

/** In bytes. @type {Quantity} */
export const size = {
  noun: 'size',
  examples: '512KiB, 100 MB or 1.5GiB',
  units: [
    [2n ** 40n, 'TiB', 't ti tib tebibyte tebibytes'],
    [10n ** 12n, 'TB', 'tb terabyte terabytes'],
    [2n ** 30n, 'GiB', 'g gi gib gibibyte gibibytes'],
    [10n ** 9n, 'GB', 'gb gigabyte gigabytes'],
    [2n ** 20n, 'MiB', 'm mi mib mebibyte mebibytes'],
    [10n ** 6n, 'MB', 'mb megabyte megabytes'],
    [2n ** 10n, 'KiB', 'k ki kib kibibyte kibibytes'],
    [1000n, '', 'kb kilobyte kilobytes'],
    [1n, 'bytes', 'b byte bytes'],
  ],
};

/** Thrown for a duration such as "6M". */
export class AmbiguousUnit extends Error {}

/** Parses "7 days" or "1.5GiB", or throws a message for the user. Every number but 0 needs a unit. @param {Quantity} quantity @param {string} text */
export function parseAmount({ noun, examples, units }, text) {
  const invalid = new Error(`"${text}" is not a ${noun}: write one such as ${examples}.`);
  let rest = text.trim();
  if (rest === '0') return 0n;
  if (rest === '' || rest.length > maxTextLength) throw invalid;
  // The sum is scaled up, so that fractions stay exact.
  const scale = 10n ** BigInt(maxTextLength);
  let total = 0n;
  while (rest !== '') {
    const [matched, number = '', spelling = ''] = term.exec(rest) ?? [];
    if (!matched) throw invalid;
    rest = rest.slice(matched.length);
    if (spelling === '' && rest === '') throw new Error(`"${text}" needs a unit, as in ${examples}.`);
    if (spelling === 'M' && noun === 'duration') throw new AmbiguousUnit(`"${text}" could mean minutes or months: write ${number} min or ${number} months.`);
    const [factor] = units.find(([, , spellings]) => spellings.split(' ').includes(spelling.toLowerCase())) ?? [];
    if (!factor) throw invalid;
    const [whole, fraction = ''] = number.replaceAll(',', '').split('.');
    total += BigInt(whole + fraction.padEnd(maxTextLength, '0')) * factor;
  }
  // Round up, so that a tiny amount does not become 0, which often has a special meaning.
  const rounded = (total + scale - 1n) / scale;
  if (rounded >= 2n ** 63n) throw new Error(`"${text}" is too large.`);
  return rounded;
}

/** Writes an amount exactly, in the largest unit that divides it. @param {Quantity} quantity @param {bigint} amount */
export function formatAmount({ units }, amount) {
  const [factor = 1n, name = ''] = units.find(([factor, name]) => factor === 1n || (name && amount !== 0n && amount % factor === 0n)) ?? [];
  return amount === factor && name !== 'ms' ? `1 ${name.replace(/s$/, '')}` : `${amount / factor} ${name}`;
}
