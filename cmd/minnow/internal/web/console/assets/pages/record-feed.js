// Loads the records that the browser shows: a page, a search that takes many requests, or a live tail.

import { ApiError, call, stream } from '../core/api.js';
import { redraw } from '../core/view.js';
import { Payload } from '../ui/payload.js';

/** @typedef {{topic: string, partitions?: number[], search?: string, uncommitted?: boolean}} Selection */
/** @typedef {ReturnType<typeof toRow>} Row */

const pageSize = 50;
const maxTailRows = 200;
const maxTailCharacters = 16 << 20;
// A search stops by itself after this many requests, each of which looks through up to 64 MiB.
const maxSearchRequests = 32;
const maxCountedRecords = 100;
const drawIntervalMs = 150;
const retryMs = 1000;
// Above this rate the broker skips records, so that the tail does not fall behind.
const maxTailRecordsPerSecond = 200;

/** @param {string | null} written @param {string | undefined} encoding @param {Api.Decoded} [decoded] */
const toPayload = (written, encoding, decoded) => (written === null ? null : new Payload(written, encoding === 'base64', decoded));

/** @param {Api.Record} record @param {boolean} fresh Whether the tail has just delivered it. */
function toRow(record, fresh) {
  return {
    id: `${record.partition}:${record.offset}`, record, fresh,
    key: toPayload(record.key, record.keyEncoding, record.keyDecoded),
    value: toPayload(record.value, record.valueEncoding, record.valueDecoded),
    headers: record.headers.map((header) => ({ key: toPayload(header.key, header.keyEncoding), value: toPayload(header.value, header.valueEncoding) })),
  };
}

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export class RecordFeed {
  /** In the order of reading. @type {Row[]} */
  rows = [];
  /** The positions at which the page starts and ends. The neighbouring pages are read from them. */
  start = '';
  end = '';
  /** Whether there is anything to read past the end. */
  more = false;
  scanned = 0;
  /** How many records the broker has skipped to keep a tail within its rate. */
  skipped = 0;
  /** @type {'reading' | 'tailing' | 'done'} */
  state = 'reading';
  /** Whether any request has succeeded. */
  hasLoaded = false;
  /** @type {Error | undefined} */
  error;
  /** The records that countNew has found past the start of the page, where it stopped, and whether there are more. */
  #counted = { records: 0, position: '', more: false, endOffsets: -1n, isBusy: false };
  #selection;
  #lifetime = new AbortController();
  #drawTimer = 0;

  /** @param {Selection} selection */
  constructor(selection) {
    this.#selection = selection;
  }

  stop() {
    this.#lifetime.abort();
    this.state = 'done';
  }

  /** Reads one page. @param {string} from @param {boolean} backward */
  async read(from, backward) {
    await this.#attempt(() => this.#readPage(from, backward, maxSearchRequests));
    this.state = 'done';
    redraw();
  }

  /** Shows the newest records, and then each new one, reconnecting until it is stopped or gets a client error. */
  async tail() {
    while (!this.#lifetime.signal.aborted) {
      await this.#attempt(async () => {
        await this.#readPage('latest', true, 1);
        await this.#follow();
      });
      redraw();
      if (this.error instanceof ApiError && this.error.status >= 400 && this.error.status < 429) this.stop();
      await pause(retryMs);
    }
  }

  /**
   * Counts the records that are newer than a newest-first page by reading them, up to a limit. It returns the count so far,
   * and reads on in the background whenever the end offsets have moved.
   * @param {bigint} endOffsets The sum of the end offsets.
   */
  countNew(endOffsets) {
    const counted = this.#counted;
    if (!counted.isBusy && !counted.more && counted.endOffsets !== endOffsets) {
      counted.isBusy = true;
      const parameters = { ...this.#selection, search: '', raw: true, from: counted.position || this.start, limit: Math.max(1, maxCountedRecords - counted.records) };
      call('GET /topics/{topic}/records', parameters, { signal: this.#lifetime.signal }).then((page) => {
        const records = counted.records + page.records.length;
        // A page can end among aborted records. Without any record so far, the next redraw reads on.
        const more = records >= maxCountedRecords || (page.more && records > 0);
        this.#counted = { records, position: page.next, more, endOffsets: page.more ? -1n : endOffsets, isBusy: false };
        redraw();
      }, () => pause(retryMs).then(() => { counted.isBusy = false; }));
    }
    return { records: counted.records, isLowerBound: counted.more || counted.endOffsets !== endOffsets };
  }

  /** @param {() => Promise<void>} work */
  async #attempt(work) {
    try {
      await work();
    } catch (error) {
      if (!this.#lifetime.signal.aborted) this.error = /** @type {Error} */ (error);
    }
  }

  /** @param {string} from @param {boolean} backward @param {number} maxRequests */
  async #readPage(from, backward, maxRequests) {
    const { signal } = this.#lifetime;
    /** @type {Row[]} */
    let rows = [];
    for (let request = 0; request < maxRequests; request++) {
      const page = await call('GET /topics/{topic}/records', { ...this.#selection, from: request === 0 ? from : this.end, backward, limit: pageSize - rows.length }, { signal });
      if (request === 0) [this.start, this.scanned] = [page.previous, 0];
      rows = [...rows, ...page.records.map((record) => toRow(record, false))];
      Object.assign(this, { rows, end: page.next, more: page.more, scanned: this.scanned + Number(page.scanned), hasLoaded: true, error: undefined });
      redraw();
      // Without a search, a short page means that the records are large.
      if (!page.more || rows.length >= pageSize || (rows.length > 0 && !this.#selection.search)) return;
    }
  }

  /** Follows from where the page started, so that no record falls between the two. */
  async #follow() {
    const parameters = { ...this.#selection, from: this.start, maxRate: maxTailRecordsPerSecond };
    for await (const events of stream('GET /topics/{topic}/records/tail', parameters, this.#lifetime.signal)) {
      this.state = 'tailing';
      this.skipped += events.reduce((total, { skipped = 0 }) => total + Number(skipped), 0);
      this.#prepend(events.flatMap(({ record }) => record ?? []));
      const failure = events.at(-1)?.error;
      // The topic was deleted. Its rows must not appear under a new topic of the same name.
      if (failure?.code === 'NOT_FOUND') this.rows = [];
      if (failure) throw new Error(failure.message);
    }
  }

  /** @param {Api.Record[]} records Oldest first. */
  #prepend(records) {
    const rows = [...records.slice(-maxTailRows).reverse().map((record) => toRow(record, true)), ...this.rows].slice(0, maxTailRows);
    let characters = 0;
    this.rows = rows.filter(({ record }, index) => (characters += (record.value?.length ?? 0) + (record.valueDecoded?.text?.length ?? 0)) <= maxTailCharacters || index === 0);
    this.#drawTimer ||= window.setTimeout(() => {
      this.#drawTimer = 0;
      redraw();
    }, drawIntervalMs);
  }
}
