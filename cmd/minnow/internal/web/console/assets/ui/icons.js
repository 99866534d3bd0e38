import { h } from '../core/view.js';

/** @param {number} x @param {number} y @param {number} radius */
const ring = (x, y, radius) => `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;

// Strokes on a grid of 20 by 20.
const strokes = {
  overview: 'M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z',
  topics: 'M10 2.5l7.5 4-7.5 4-7.5-4zM2.5 10l7.5 4 7.5-4M2.5 13.5l7.5 4 7.5-4',
  groups: `${ring(7.5, 6.5, 3)}M2 17c0-3 2.5-4.7 5.5-4.7S13 14 13 17M13 3.7a3 3 0 0 1 0 5.6M15.3 12.7c1.7.8 2.7 2.2 2.7 4.3`,
  schemas: 'M7 3C5.3 3 5 4 5 5.2v2.3C5 9 4 10 2.8 10 4 10 5 11 5 12.5v2.3C5 16 5.3 17 7 17M13 3c1.7 0 2 1 2 2.2v2.3c0 1.5 1 2.5 2.2 2.5-1.2 0-2.2 1-2.2 2.5v2.3c0 1.2-.3 2.2-2 2.2',
  transactions: 'M3 6.5h13.5M13 3l3.5 3.5L13 10M17 13.5H3.5M7 10l-3.5 3.5L7 17',
  clients: 'M7 2.5V6M13 2.5V6M4.5 6h11v3.5a5.5 5.5 0 0 1-11 0zM10 15v3',
  access: 'M10 2.5l6.5 2.3v5c0 3.7-2.6 6.5-6.5 7.7-3.9-1.2-6.5-4-6.5-7.7v-5zM7.3 9.8l2 2 3.5-3.8',
  timeline: `${ring(10, 10, 7.5)}M10 5.5V10l3 2`,
  doctor: 'M2 10.5h3.5L8 4l4 12 2.5-5.5H18',
  edge: 'M6 15.5H5.5a3.5 3.5 0 0 1-.4-7 5 5 0 0 1 9.8 0 3.5 3.5 0 0 1-.4 7H14M10 17.5v-7M7.5 12.8L10 10.3l2.5 2.5',
  search: `${ring(8.7, 8.7, 5.7)}M13 13l4.3 4.3`,
  plus: 'M10 4v12M4 10h12',
  close: 'M5 5l10 10M15 5L5 15',
  check: 'M4 10.5l4 4 8-9',
  warning: 'M10 3l8 13.5H2zM10 8.3v3.5M10 14.2v.1',
  info: `${ring(10, 10, 7.5)}M10 9.3v4.5M10 6.4v.1`,
  lock: 'M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3',
  trash: 'M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5L5.8 17h8.4L15 5.5M8.5 9v5M11.5 9v5',
  edit: 'M3.5 16.5l.8-3.6L13.7 3.5l2.8 2.8-9.4 9.4zM11.7 5.5l2.8 2.8',
  copy: 'M7 7h10v10H7zM13 4.5V3H3v10h1.5',
  link: 'M8.5 11.5l3-3M9 5.5l1.3-1.3a3.9 3.9 0 0 1 5.5 5.5L14.5 11M11 14.5l-1.3 1.3a3.9 3.9 0 0 1-5.5-5.5L5.5 9',
  download: 'M10 3v10M6 9l4 4 4-4M3.5 16.5h13',
  send: 'M17.5 2.5l-5 15-3.3-6.7L2.5 7.5zM17.5 2.5l-8.3 8.3',
  play: 'M6 4l10 6-10 6z',
  pause: 'M7 4.5v11M13 4.5v11',
  refresh: 'M16.5 10a6.5 6.5 0 1 1-2-4.7L16.5 7.3M16.5 3v4.3h-4.3',
  rewind: 'M3.5 10a6.5 6.5 0 1 0 2-4.7L3.5 7.3M3.5 3v4.3h4.3',
  left: 'M12.5 4.5L7 10l5.5 5.5',
  right: 'M7.5 4.5L13 10l-5.5 5.5',
  up: 'M10 16V4M5.5 8.5L10 4l4.5 4.5',
  down: 'M10 4v12M5.5 11.5L10 16l4.5-4.5',
  menu: 'M3 5.5h14M3 10h14M3 14.5h14',
  light: `${ring(10, 10, 3.3)}M10 2v1.5M10 16.5V18M2 10h1.5M16.5 10H18M4.3 4.3l1.1 1.1M14.6 14.6l1.1 1.1M4.3 15.7l1.1-1.1M14.6 5.4l1.1-1.1`,
  dark: 'M17 11.8A7.3 7.3 0 1 1 8.2 3a5.8 5.8 0 0 0 8.8 8.8z',
  system: 'M2.5 3.5h15v10h-15zM7 17h6M10 13.5V17',
  keyboard: 'M2 5h16v10H2zM5.5 8.3h.1M8.5 8.3h.1M11.5 8.3h.1M14.5 8.3h.1M6.5 12h7',
  leave: 'M8 3.5H3.5v13H8M8 10h9M13.5 6.5L17 10l-3.5 3.5',
  record: 'M4.5 2.5h7l4 4v11h-11zM11.5 2.5v4h4M7.5 10.5h5M7.5 13.5h5',
  broker: 'M3 3.5h14V9H3zM3 11h14v5.5H3zM6 6.3h.1M6 13.8h.1',
  settings: `M3 6h7M14.5 6H17M3 14h2.5M10 14h7${ring(12.2, 6, 2.2)}${ring(7.8, 14, 2.2)}`,
};

/** @typedef {keyof typeof strokes} IconName */

/** A decorative icon, which screen readers skip. @param {IconName} name */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': true }, h('path', { d: strokes[name] }));
}
