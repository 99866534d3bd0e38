// The preview in a dialog that moves offsets. The dialog submits exactly the changes that this shows.

import * as format from '../core/format.js';
import { h, redraw } from '../core/view.js';
import { muted, notice, sentence } from './layout.js';
import { loading } from './states.js';

/** @import {Content} from '../core/view.js' */

const typingPauseMs = 250;
const maxRowsShown = 100;

export class DryRun {
  /** @type {{input: string, pending: boolean, changes?: Api.OffsetChange[], problem?: string}} */
  #latest = { input: '', pending: true };
  #timer = 0;
  #input;
  #request;

  /**
   * @param {() => unknown} input The form's values. The dry run is repeated whenever they change.
   * @param {() => Promise<{offsets: Api.OffsetChange[]}> | undefined} request Returns undefined while the form is incomplete.
   */
  constructor(input, request) {
    this.#input = () => JSON.stringify(input());
    this.#request = request;
  }

  /** The changes on the screen, if they belong to the form's current values. */
  get changes() {
    return this.#latest.input === this.#input() ? this.#latest.changes : undefined;
  }

  /** Discards the result, so that the next view repeats the dry run. */
  repeat() {
    this.#latest = { input: '', pending: true };
  }

  /** @param {(changes: Api.OffsetChange[]) => Content} summarize @param {[from: string, to: string]} headings */
  view(summarize, headings) {
    if (this.#latest.input !== this.#input()) {
      const delayMs = this.#latest.input === '' ? 0 : typingPauseMs;
      this.#latest = { input: this.#input(), pending: true };
      clearTimeout(this.#timer);
      this.#timer = window.setTimeout(() => this.#run(), delayMs);
    }
    const { pending, problem, changes } = this.#latest;
    if (pending) return loading();
    if (problem) return notice('bad', problem);
    return changes && [
      h('p', { role: 'status' }, h('b', null, summarize(changes))),
      h('.boxed', null, h('.table', null, h('.table-scroll', null, h('table', { 'aria-label': 'Changes' },
        h('thead', null, h('tr', null, h('th', null, 'Topic'), ['Partition', ...headings].map((title) => h('th.number', null, title)))),
        h('tbody', null, changes.slice(0, maxRowsShown).map(({ topic, partition, from, to }) => h('tr', null,
          h('td.main', null, topic), h('td.number', null, partition), h('td.number.muted', null, format.offset(from)), h('td.number', null, format.offset(to))))))))),
      changes.length > maxRowsShown && muted(`and ${format.plural(changes.length - maxRowsShown, 'more partition')}`),
    ];
  }

  async #run() {
    const run = this.#latest;
    try {
      run.changes = (await this.#request())?.offsets;
    } catch (error) {
      run.problem = sentence(/** @type {Error} */ (error).message);
    }
    run.pending = false;
    redraw();
  }
}

/** How far an offset moves: negative for backward, and 0 if there was none. @param {Api.OffsetChange} change */
export const distanceOf = ({ from, to }) => BigInt(to) - BigInt(from ?? to);
