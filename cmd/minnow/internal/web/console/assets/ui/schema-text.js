// Shows the text of a schema, and the differences between two, as numbered lines with colours.

import { diff, maxChangedLines } from '../core/diff.js';
import * as format from '../core/format.js';
import { layOut, syntaxError } from '../core/json.js';
import { h } from '../core/view.js';
import { button } from './controls.js';
import { notice } from './layout.js';

/** @import {Edit} from '../core/diff.js' */
/** @import {Content} from '../core/view.js' */

const maxJoinedLength = 88;
const maxColouredLength = 1000;
const maxWrapIndent = 16;
const contextLines = 3;
// A browser takes seconds to lay out tens of thousands of lines, so they come in steps.
const linesPerStep = 1000;

/**
 * Splits a schema into lines. The registry stores Avro and JSON Schema without white space, so they are indented here.
 * A short object or list stays on one line, which usually gives each field a line of its own.
 * @param {string} text
 */
export function schemaLines(text) {
  if (syntaxError(text)) return text.trimEnd().split('\n');
  /** @type {string[]} */
  const lines = [];
  /** The index of the first line of each object or list that is still open. @type {number[]} */
  const starts = [];
  for (const line of layOut(text).map((token) => token.text).join('').split('\n')) {
    if (/[{[]$/.test(line)) starts.push(lines.length);
    lines.push(line);
    const start = /^ *[}\]],?$/.test(line) ? starts.pop() : undefined;
    if (!start || lines.length - start > maxJoinedLength || /^ *"(fields|properties)": /.test(lines[start] ?? '')) continue;
    const joined = lines[start] + lines.slice(start + 1, -1).map((member) => member.trimStart()).join(' ') + line.trimStart();
    if (joined.length <= maxJoinedLength) lines.splice(start, Infinity, joined);
  }
  return lines;
}

const keywords = 'true|false|null|syntax|edition|package|import|option|message|enum|oneof|map|repeated|optional|required|reserved|extend|service|rpc';
const tokenPattern = new RegExp(`("(?:[^"\\\\]|\\\\.)*":?|-?\\b\\d[\\d.eE+-]*|\\b(?:${keywords})\\b(?! = \\d))`);

/** @param {string} line @returns {Content} */
function coloured(line) {
  if (line.length > maxColouredLength) return line;
  /** @param {string} token */
  const kindOf = (token) => (token.endsWith('":') ? 'key' : token.startsWith('"') ? 'string' : /^[a-z]/.test(token) ? 'literal' : 'number');
  return line.split(tokenPattern).map((part, index) => (index % 2 === 1 ? h(`span.token-${kindOf(part)}`, null, part) : part));
}

/** Returns a view of rows that is built again only when the user asks for more of them. @template Row @param {string} label @param {Row[]} rows @param {(row: Row) => Content} show */
function listing(label, rows, show) {
  let limit = 0;
  /** @type {Content} */
  let content;
  function showMore() {
    limit += linesPerStep;
    content = [
      h('.schema-text', { role: 'group', 'aria-label': label }, rows.slice(0, limit).map(show)),
      rows.length > limit && h('.feed-status', null, `${format.count(limit)} of ${format.plural(rows.length, 'line')} are shown.`, button('Show more', showMore, { kind: 'quiet' })),
    ];
  }
  showMore();
  return () => content;
}

/** Line numbers are drawn by CSS, so that they are not copied with the text. @param {number | undefined} index */
const lineNumber = (index) => h('span.line-number', { 'data-number': index === undefined ? '' : index + 1 });

/** @param {string} line @param {Content} content */
const lineText = (line, content) => h('code', { style: { '--indent': `${Math.min(maxWrapIndent, line.search(/[^ ]|$/) + 2)}ch` } }, content);

/** @param {string[]} lines @returns {() => Content} */
export function textView(lines) {
  return listing('Schema', [...lines.entries()], ([index, line]) => h('.line', null, lineNumber(index), lineText(line, coloured(line))));
}

/** @param {Edit} edit */
const isChange = ({ from, to }) => from === undefined || to === undefined;

/** Replaces each run of unchanged lines that is far from any change with its length. @param {Edit[]} edits */
function fold(edits) {
  /** @type {(Edit | number)[]} */
  const rows = [];
  edits.forEach((edit, index) => {
    const last = rows.at(-1);
    if (edits.slice(Math.max(0, index - contextLines), index + contextLines + 1).some(isChange)) rows.push(edit);
    else if (typeof last === 'number') rows[rows.length - 1] = last + 1;
    else rows.push(1);
  });
  return rows;
}

/** @param {string[]} before @param {string[]} after @returns {() => Content} */
export function diffView(before, after) {
  // In JSON, adding a last member also adds a comma to the line above it. That line has not changed.
  const withoutCommas = (/** @type {string[]} */ lines) => lines.map((line) => line.replace(/,$/, ''));
  const edits = diff(withoutCommas(before), withoutCommas(after));
  if (!edits) return () => h('.card-body', null, notice('warn', `These versions differ in more than ${format.count(maxChangedLines)} lines, which is too many to compare here.`));
  const added = edits.filter(({ from }) => from === undefined).length;
  const removed = edits.filter(({ to }) => to === undefined).length;
  if (added + removed === 0) return () => h('p.quiet-note', null, 'These versions are the same.');

  const lines = listing('Changes', fold(edits), (row) => {
    if (typeof row === 'number') return h('.folded', null, format.plural(row, 'unchanged line'));
    const { from, to } = row;
    const line = (to === undefined ? before[from ?? 0] : after[to]) ?? '';
    const kind = from === undefined ? 'ins' : to === undefined ? 'del' : undefined;
    return h('.line', { class: kind && `changed ${kind === 'ins' ? 'good' : 'bad'}` }, lineNumber(from), lineNumber(to),
      h('span.sign', null, kind === 'ins' ? '+' : kind && '−'), lineText(line, kind ? h(kind, null, line) : coloured(line)));
  });
  return () => [h('.feed-status', { role: 'status' }, `${format.plural(added, 'line')} added, ${format.count(removed)} removed.`), lines()];
}
