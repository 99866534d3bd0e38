// The charts of what flows through the cluster, or through one topic.

import * as format from '../core/format.js';
import { h } from '../core/view.js';
import { chart, sparkline } from '../ui/chart.js';

/** @import {TrafficHistory} from '../core/history.js' */

/** @param {TrafficHistory} traffic @param {string} [topic] */
export function flowCharts(traffic, topic) {
  return [
    chart({ title: 'Records per second', lines: ['In', 'Out'], points: traffic.flow('records', topic), show: format.compact }),
    chart({ title: 'Bytes per second', lines: ['In', 'Out'], points: traffic.flow('bytes', topic), show: format.bytes, base: 1024 }),
  ];
}

/** @param {TrafficHistory} traffic */
export function requestChart(traffic) {
  return chart({ title: 'Requests per second', lines: ['All', 'Failed'], points: traffic.requests(), show: format.compact });
}

/** Records in per second, with a sparkline. @param {TrafficHistory} traffic @param {string} topic */
export function flowTrend(traffic, topic) {
  const rate = traffic.latest(topic)[0] ?? 0;
  return h('.trend', null, sparkline(traffic.flow('records', topic)), h('span', { class: rate === 0 && 'muted' }, format.compact(rate)));
}
