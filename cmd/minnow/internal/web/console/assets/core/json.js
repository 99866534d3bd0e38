// JSON without rounding. JSON.parse turns every number into a double, which cannot hold an offset or an id past 2^53.

/** A whole number from the API: a bigint when a number could not hold it. @typedef {number | bigint} Int64 */
/** @typedef {{kind: 'key' | 'string' | 'number' | 'literal' | 'plain', text: string}} Token */

const maxIndentLevels = 40;

/**
 * Splits valid JSON into its strings, numbers, literals and punctuation. The end of a string is found by a loop, because a
 * pattern that matches a whole string overflows the stack on a few million escapes.
 * @param {string} text
 */
function split(text) {
  const next = /"|-?\d[\d.eE+-]*|true|false|null|[{}[\]:,]/g;
  const words = [];
  for (let match = next.exec(text); match; match = next.exec(text)) {
    if (match[0] === '"') {
      let end = next.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
      next.lastIndex = end + 1;
    }
    words.push(text.slice(match.index, next.lastIndex));
  }
  return words;
}

/** Parses JSON, giving a bigint for each integer that a number would round. @param {string} text @returns {unknown} */
export function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  // Large integers are parsed as strings with a prefix. The prefix is random, so that no real string can be mistaken for one.
  const prefix = `${crypto.getRandomValues(new Uint32Array(4)).join('')}:`;
  const quoted = split(text).map((word) => (/^-?\d{16,}$/.test(word) && !Number.isSafeInteger(Number(word)) ? `"${prefix}${word}"` : word)).join('');
  return JSON.parse(quoted, (_, value) =>
    typeof value === 'string' && value.startsWith(prefix) ? BigInt(value.slice(prefix.length)) : value);
}

/** JSON.stringify that writes a bigint as its digits. @param {unknown} value @returns {string} */
export function stringify(value) {
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value)) return `[${value.map(stringify).join(',')}]`;
  if (value === null || typeof value !== 'object') return JSON.stringify(value ?? null);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${stringify(member)}`).join(',')}}`;
}

/** Returns the syntax error in text, or undefined if it is valid JSON. @param {string} text */
export function syntaxError(text) {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** Reports whether text is a JSON object or array. @param {string} text */
export function isDocument(text) {
  return /^\s*[{[]/.test(text) && syntaxError(text) === undefined;
}

/**
 * Pretty-prints valid JSON. It changes only white space, so numbers, escapes, the order of keys and repeated keys stay as written.
 * @param {string} text
 * @returns {Token[]}
 */
export function layOut(text) {
  const words = split(text);
  /** @type {Token[]} */
  const tokens = [];
  let depth = 0;
  const lineBreak = () => `\n${'  '.repeat(Math.min(depth, maxIndentLevels))}`;
  /** @param {string} punctuation */
  const plain = (punctuation) => {
    const last = tokens.at(-1);
    if (last?.kind === 'plain') last.text += punctuation;
    else tokens.push({ kind: 'plain', text: punctuation });
  };
  words.forEach((word, index) => {
    if (word === '{' || word === '[') {
      depth++;
      plain(/^[}\]]$/.test(words[index + 1] ?? '') ? word : word + lineBreak());
    } else if (word === '}' || word === ']') {
      depth--;
      plain(/^[{[]$/.test(words[index - 1] ?? '') ? word : lineBreak() + word);
    } else if (word === ',') plain(`,${lineBreak()}`);
    else if (word === ':') plain(': ');
    else if (word.startsWith('"')) tokens.push({ kind: words[index + 1] === ':' ? 'key' : 'string', text: word });
    else tokens.push({ kind: /^[tfn]/.test(word) ? 'literal' : 'number', text: word });
  });
  return tokens;
}
