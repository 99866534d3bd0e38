// Modal dialogs, one at a time. They use the <dialog> element, which traps the focus and closes on Escape.

import { ApiError } from '../core/api.js';
import { refreshAll } from '../core/live.js';
import { afterRedraw, h, redraw } from '../core/view.js';
import { button, iconButton } from './controls.js';
import { notice, sentence } from './layout.js';
import { toast } from './toast.js';

/** @import {Content} from '../core/view.js' */

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {() => Content} body
 * @property {string} action The label of the button that submits.
 * @property {() => Promise<string>} submit Does the work and returns a message for a toast. If it throws, the form shows the error and stays open.
 * @property {() => Content} [otherActions] Buttons between Cancel and the one that submits.
 * @property {() => boolean} [ready] Whether the form may be submitted.
 * @property {() => unknown} [onChanged] Called when the broker refuses the action because what the form showed is out of date.
 * @property {(event: KeyboardEvent) => void} [onkeydown]
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 */

/** @type {{key: number, label: string, kind: string, view: () => Content, opener: Element | null, lifetime: AbortController} | undefined} */
let current;
let opened = 0;

/** Opens a dialog, and returns a signal that is aborted when it closes. @param {string} label @param {string} kind A CSS class. @param {() => Content} view */
export function openDialog(label, kind, view) {
  current?.lifetime.abort();
  current = { key: ++opened, label, kind, view, opener: current?.opener ?? document.activeElement, lifetime: new AbortController() };
  redraw();
  return current.lifetime.signal;
}

export function closeDialog() {
  if (!current) return;
  const { opener, lifetime } = current;
  current = undefined;
  lifetime.abort();
  afterRedraw(() => {
    if (!current) (opener instanceof HTMLElement && opener.isConnected ? opener : document.querySelector('main'))?.focus({ preventScroll: true });
  });
}

export function dialogIsOpen() {
  return current !== undefined;
}

export function dialogView() {
  return current && h('dialog', {
    key: current.key, class: current.kind, 'aria-label': current.label, onclose: closeDialog,
    // A stray click must not throw away what was typed into a form.
    closedby: current.kind.includes('form') ? 'closerequest' : 'any',
    mounted: (element) => {
      /** @type {HTMLDialogElement} */ (element).showModal();
      /** @type {HTMLElement | null} */ (element.querySelector('[autofocus]') ?? element.querySelector('input, select, textarea'))?.focus();
    },
  }, current.view());
}

/** @param {string} title */
export function dialogHeader(title) {
  return h('.dialog-header', null, h('h2', null, title), iconButton('close', 'Close', closeDialog));
}

/** @param {Form} form */
export function openForm({ title, body, action, submit, otherActions, onChanged, onkeydown: formKeydown, ready = () => true, danger = false, wide = false }) {
  let busy = false;
  let failure = '';

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy || !ready()) return;
    busy = true;
    failure = '';
    try {
      toast(await submit());
      if (!signal.aborted) closeDialog();
      void refreshAll();
    } catch (error) {
      failure = sentence(/** @type {Error} */ (error).message);
      if (signal.aborted) toast(failure, 'bad');
      if (error instanceof ApiError && error.code === 'CHANGED') {
        onChanged?.();
        void refreshAll();
      }
    } finally {
      busy = false;
    }
  }

  /** Ctrl+Enter submits, since Enter is a line break in a text area. @param {KeyboardEvent} event */
  function onkeydown(event) {
    formKeydown?.(event);
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
  }

  const signal = openDialog(title, wide ? 'form wide' : 'form', () => h('form', { onsubmit, onkeydown, 'aria-busy': busy },
    dialogHeader(title),
    h('.dialog-body', null, body()),
    failure && h('.dialog-failure', null, notice('bad', failure)),
    h('.dialog-footer', null,
      button('Cancel', closeDialog),
      otherActions?.(),
      button(action, null, { type: 'submit', kind: danger ? 'danger' : 'primary', disabled: !ready(), 'aria-disabled': busy || null }))));
  return signal;
}

/**
 * Asks before an action that cannot be undone.
 * @param {{title: string, text: Content, action: string, submit: () => Promise<string>}} question
 */
export function confirm({ text, ...form }) {
  openForm({ ...form, danger: true, body: () => h('p', null, text) });
}
