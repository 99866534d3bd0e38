// Conversions between bytes and their base64 and hex forms.

const bytesPerLine = 16;

/** @param {string} base64 */
export function fromBase64(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

/** @param {Uint8Array} bytes */
export function toBase64(bytes) {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
}

/** @param {Uint8Array} bytes */
export function toHex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
}

/** Reads pairs of hex digits, or throws a message for the user. @param {string} text @param {string} name */
export function fromHex(text, name) {
  const digits = text.replace(/\s+/g, '');
  const stray = /[^\da-f]/i.exec(digits);
  if (stray) throw new Error(`${name} is not hex: it holds "${stray[0]}".`);
  if (digits.length % 2 === 1) throw new Error(`${name} is not hex: it has an odd number of digits.`);
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** A hex dump. Each line has a position, sixteen bytes, and the same bytes as ASCII. @param {Uint8Array} bytes */
export function hexDump(bytes) {
  const lines = [];
  for (let start = 0; start < bytes.length; start += bytesPerLine) {
    const line = bytes.subarray(start, start + bytesPerLine);
    const text = Array.from(line, (byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '·')).join('');
    lines.push(`${start.toString(16).padStart(6, '0')}  ${toHex(line).padEnd(bytesPerLine * 3 - 1)}  ${text}`);
  }
  return lines.join('\n');
}
