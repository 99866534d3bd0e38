// The data that several pages show.

import { call } from './core/api.js';
import { shellWord } from './core/format.js';
import { LagHistory, TrafficHistory } from './core/history.js';
import { Live } from './core/live.js';
import { listSubjects } from './core/registry.js';
import { notice, sentence } from './ui/layout.js';

/** The argument of every page. Its signal is aborted when the user leaves the page. @typedef {ReturnType<typeof watchCluster> & {session: Api.Session, signal: AbortSignal}} Context */
/** @typedef {{counters: Api.ReportCounters, clients: Api.ReportClients, timeline: Api.ReportTimeline, disk: Api.NodeDiskReport, uplink: Api.UplinkReport}} Reports */

// Lists cost the broker work for each partition or group, so they are asked for less often than the rest.
const listIntervalMs = 3000;
const doctorIntervalMs = 5000;
const subjectsIntervalMs = 10_000;
const addressIntervalMs = 60_000;

/** Starts the polling that goes on whichever page is open. */
export function watchCluster() {
  const { signal } = new AbortController();
  const traffic = new TrafficHistory();
  const counters = new Live('counters', signal, async () => {
    const reports = await loadReport('counters', signal);
    traffic.add(reports.answers);
    return reports;
  });
  const doctor = new Live('doctor', signal, () => call('GET /doctor', {}), doctorIntervalMs, doctorIntervalMs);
  return { traffic, counters, doctor, lag: new LagHistory() };
}

/** @template {keyof Reports} Name @param {Name} name @param {AbortSignal} signal */
async function loadReport(name, signal) {
  const { answers: all } = await call('GET /reports/{name}', { name }, { signal });
  return {
    answers: all.filter(({ error }) => !error).map(({ broker, report }) => ({ broker, report: /** @type {Reports[Name]} */ (report) })),
    failures: all.filter(({ error }) => error),
  };
}

/** A report from each broker. @template {keyof Reports} Name @param {Name} name @param {AbortSignal} signal */
export function watchReport(name, signal) {
  return new Live(name, signal, () => loadReport(name, signal));
}

/** A notice for each broker that is missing from a report. @param {Api.ReportAnswer[]} failures */
export function silentBrokers(failures) {
  return failures.map(({ broker, error = '' }) => notice('warn', `Broker ${broker} is missing from this page. `, sentence(error)));
}

/** @param {AbortSignal} signal */
export function watchTopics(signal) {
  return new Live('topics', signal, async () => (await call('GET /topics', {}, { signal })).topics, listIntervalMs);
}

/** @param {AbortSignal} signal */
export function watchSubjectNames(signal) {
  return new Live('subject names', signal, () => listSubjects({}, signal), subjectsIntervalMs);
}

/** @param {AbortSignal} signal @param {LagHistory} lag */
export function watchGroups(signal, lag) {
  return new Live('groups', signal, async () => {
    const list = await call('GET /groups', {}, { signal });
    for (const group of list.groups) lag.add(group.name, group.lag);
    return list;
  }, listIntervalMs);
}

/** @param {Api.Cluster | undefined} cluster */
export function bootstrapOf(cluster) {
  return cluster?.brokers.find(({ fenced }) => !fenced)?.address ?? '';
}

/** The --bootstrap flag for an address, or nothing for the default address. @param {string} address */
export function bootstrapFlag(address) {
  return ['', 'localhost:9092', '127.0.0.1:9092'].includes(address) ? '' : ` --bootstrap ${shellWord(address)}`;
}

/** Returns a function that gives this cluster's bootstrapFlag. The cluster is fetched only once that function is called. @param {AbortSignal} signal */
export function watchBootstrapFlag(signal) {
  /** @type {Live<Api.Cluster> | undefined} */
  let cluster;
  return () => bootstrapFlag(bootstrapOf((cluster ??= new Live('cluster', signal, () => call('GET /cluster', {}, { signal }), addressIntervalMs)).data));
}
