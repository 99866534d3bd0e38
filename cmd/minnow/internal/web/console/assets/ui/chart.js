// Line charts over time. The lines are an SVG that stretches to fit, and the labels are ordinary text beside it, so
// nothing has to be measured.

import * as format from '../core/format.js';
import { h } from '../core/view.js';

/** One value for each line. A line is not drawn across a gap, where there are no samples. @typedef {{time: number, values: number[], afterGap?: boolean}} Point */

const width = 600;
const height = 100;
const spansMs = [60_000, 120_000, 300_000, 600_000, 900_000];

/** The time that the user points at, by the chart's title. @type {Map<string, number>} */
const cursors = new Map();

/** A round number at or above value, whose half is round too. @param {number} value @param {number} base 1000 or 1024. */
function ceiling(value, base) {
  const unit = base ** Math.max(0, Math.floor(Math.log(Math.max(1, value)) / Math.log(base)));
  return unit * ([2, 4, 6, 8, 10, 20, 30, 40, 60, 80, 100, 150, 200, 300, 400, 600, 800].find((step) => step * unit >= value) ?? base);
}

/** @param {Point[]} points @param {number} line @param {(time: number) => number} x @param {number} top */
function linePaths(points, line, x, top) {
  let stroke = '';
  let area = '';
  points.forEach(({ time, values, afterGap }, index) => {
    const left = x(time).toFixed(1);
    const corner = `${left} ${(height - (height * (values[line] ?? 0)) / top).toFixed(1)}`;
    const begins = index === 0 || afterGap;
    const ends = points[index + 1]?.afterGap ?? index === points.length - 1;
    stroke += begins ? `M${corner}h0` : `L${corner}`;
    area += `${begins ? `M${left} ${height}` : ''}L${corner}${ends ? `V${height}z` : ''}`;
  });
  return [h('path.area', { d: area }), h('path.stroke', { d: stroke })];
}

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {string[]} chart.lines
 * @param {Point[]} chart.points Oldest first.
 * @param {(value: number) => string} chart.show
 * @param {number} [chart.base] 1024 for bytes.
 */
export function chart({ title, lines, points: all, show, base = 1000 }) {
  const end = all.at(-1)?.time ?? Date.now();
  const span = spansMs.find((candidate) => candidate >= end - (all[0]?.time ?? end)) ?? Math.max(...spansMs);
  const points = all.filter((point) => point.time >= end - span);
  const top = ceiling(Math.max(0, ...points.flatMap((point) => point.values)), base);
  const x = (/** @type {number} */ time) => width * (1 - (end - time) / span);

  const cursor = cursors.get(title);
  const pointed = cursor === undefined ? undefined
    : points.reduce((best, point) => (Math.abs(point.time - cursor) < Math.abs((best?.time ?? 0) - cursor) ? point : best), points[0]);
  const shownPoint = pointed ?? points.at(-1);
  const readings = lines.map((_, line) => (shownPoint ? show(shownPoint.values[line] ?? 0) : format.none));

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = step && shownPoint && points[points.indexOf(shownPoint) + step];
    if (step) event.preventDefault();
    if (next) cursors.set(title, next.time);
  }
  const clearCursor = () => cursors.delete(title);

  return h('section.card.chart', null,
    h('.card-header', null, h('h2', null, title),
      h('.legend', null, lines.map((name, line) => h('span', { class: `line-${line}` }, h('i'), name, h('b', null, readings[line]))))),
    h('.chart-body', null,
      h('.chart-scale', { 'aria-hidden': true }, [top, top / 2, 0].map((value) => h('span', null, show(value)))),
      h('.chart-plot', {
        tabindex: 0, role: 'img', onkeydown, onblur: clearCursor, onpointerleave: clearCursor,
        'aria-label': `${title}${shownPoint ? ` at ${format.clock(shownPoint.time)}` : ''}: ${lines.map((name, line) => `${name} ${readings[line]}`).join(', ')}`,
        onpointermove: (event) => {
          const box = event.currentTarget.getBoundingClientRect();
          cursors.set(title, end - (span * (box.right - event.clientX)) / box.width);
        },
      },
      points.length === 0 ? h('span.chart-note', null, 'Collecting samples…') : lines.map((_, line) =>
        h('svg', { class: `line-${line}`, viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none' }, linePaths(points, line, x, top))),
      pointed && h('.chart-cursor', { style: { left: `${(100 * x(pointed.time)) / width}%` } }, h('span', null, format.clock(pointed.time)))),
      h('.chart-times', { 'aria-hidden': true }, [span, span / 2, 0].map((before) => h('span', null, format.clock(end - before))))));
}

/** A small chart of the last 30 points, for a table cell. @param {Point[]} all */
export function sparkline(all, line = 0) {
  const points = all.slice(-30);
  const start = points[0]?.time ?? 0;
  const span = (points.at(-1)?.time ?? 0) - start;
  const top = Math.max(...points.map((point) => point.values[line] ?? 0)) * 1.1;
  return span > 0 && top > 0 && h('svg.sparkline.line-0', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': true },
    linePaths(points, line, (time) => (width * (time - start)) / span, top));
}
