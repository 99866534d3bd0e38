// The history behind the charts. The broker keeps only counters, so the console samples them for as long as it is open.

import { epoch } from './format.js';

/** @import {Point} from '../ui/chart.js' */
/** Records in, records out, bytes in and bytes out, each per second. @typedef {number[]} Rates */
/** @typedef {{time: number, rates: Rates, requests: number[], topics?: Map<string, Rates>}} Sample */

const maxSamples = 450;
// A busy cluster has thousands of topics in each sample, so fewer samples keep their rates by topic.
const maxTopicSamples = 150;
const maxLagSeries = 2000;
// A report lists at most this many topics, so a topic that first appears after a full report may not have started at zero.
const maxReportedTopics = 2000;
const gapMs = 10_000;
// Longer than a page waits between requests, even with a slow broker.
const lagGapMs = 40_000;
const minLagIntervalMs = 500;

/** @param {Omit<Api.ReportTopicTraffic, 'topic'>} traffic */
const figuresOf = (traffic) => [traffic.recordsIn, traffic.recordsOut, traffic.bytesIn, traffic.bytesOut];

/** Adds the increase of some counters, per second, to rates. @param {number[]} rates @param {(number | bigint)[]} now @param {(number | bigint)[]} before @param {number} seconds */
function addGain(rates, now, before, seconds) {
  now.forEach((value, index) => {
    rates[index] = (rates[index] ?? 0) + Math.max(0, Number(BigInt(value) - BigInt(before[index] ?? 0))) / seconds;
  });
  return rates;
}

export class TrafficHistory {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {Map<number, Api.ReportCounters>} */
  #previous = new Map();

  /** @param {{broker: number, report: Api.ReportCounters}[]} answers */
  add(answers, time = Date.now()) {
    /** @type {Required<Sample>} */
    const sample = { time, rates: [], requests: [], topics: new Map() };
    for (const { broker, report: now } of answers) {
      const before = this.#previous.get(broker);
      this.#previous.set(broker, now);
      const seconds = (epoch(now.time) - epoch(before?.time)) / 1000;
      if (before?.startedAt !== now.startedAt || !(seconds > 0)) continue;

      addGain(sample.rates, figuresOf(now), figuresOf(before), seconds);
      addGain(sample.requests, [now.requests, now.errors], [before.requests, before.errors], seconds);
      const earlier = new Map(before.topics.map((traffic) => [traffic.topic, figuresOf(traffic)]));
      for (const traffic of now.topics) {
        if (!earlier.has(traffic.topic) && earlier.size >= maxReportedTopics) continue;
        const rates = addGain(sample.topics.get(traffic.topic) ?? [], figuresOf(traffic), earlier.get(traffic.topic) ?? [], seconds);
        if (rates.some(Boolean)) sample.topics.set(traffic.topic, rates);
      }
    }
    if (sample.rates.length === 0) return;

    // After a gap in the samples, as in a hidden tab, the rates are the average over the gap. Draw that as a flat line.
    const last = this.#samples.at(-1);
    if (last && time - last.time > gapMs) this.#samples.push({ ...sample, time: last.time + 1 });
    this.#samples = [...this.#samples, sample].slice(-maxSamples);
    for (const old of this.#samples.slice(0, -maxTopicSamples)) delete old.topics;
  }

  /** In and out per second, of one topic or of all. @param {'records' | 'bytes'} unit @param {string} [topic] @returns {Point[]} */
  flow(unit, topic) {
    const first = unit === 'records' ? 0 : 2;
    return this.#samples.filter((sample) => topic === undefined || sample.topics).map(({ time, rates, topics }) =>
      ({ time, values: (topic === undefined ? rates : topics?.get(topic) ?? []).slice(first, first + 2) }));
  }

  /** Requests and errors per second. @returns {Point[]} */
  requests() {
    return this.#samples.map(({ time, requests }) => ({ time, values: requests }));
  }

  /** A topic's current rates, or an empty list if it has no traffic. @param {string} topic @returns {Rates} */
  latest(topic) {
    return this.#samples.at(-1)?.topics?.get(topic) ?? [];
  }

  /** A topic's recent traffic. It changes slowly, so a list that is sorted by it does not jump around. @param {string} topic */
  recently(topic) {
    return this.#samples.slice(-15).reduce((total, { topics }) => total + (topics?.get(topic)?.[0] ?? 0), 0);
  }
}

export class LagHistory {
  /** @type {Map<string, Point[]>} */
  #series = new Map();

  /** @param {string} group @param {number | bigint | null | undefined} lag */
  add(group, lag, time = Date.now()) {
    if (lag === null || lag === undefined || lag < 0) return;
    const points = this.of(group);
    const last = points.at(-1);
    if (last && time - last.time < minLagIntervalMs) last.values = [Number(lag)];
    else points.push({ time, values: [Number(lag)], afterGap: last && time - last.time > lagGapMs });
    if (points.length > maxSamples) points.shift();
    this.#series.delete(group);
    this.#series.set(group, points);
    if (this.#series.size > maxLagSeries) this.#series.delete(this.#series.keys().next().value ?? '');
  }

  /** @param {string} group */
  of(group) {
    return this.#series.get(group) ?? [];
  }
}
