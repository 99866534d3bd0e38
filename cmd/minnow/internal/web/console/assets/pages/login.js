// The login form.

import { call, setToken } from '../core/api.js';
import { h } from '../core/view.js';
import { button, field, input, segmented } from '../ui/controls.js';
import { notice, sentence } from '../ui/layout.js';

/** @param {Api.Session} session @param {(session: Api.Session) => void} done @param {boolean} hasExpired Whether an earlier login has ended. */
export function loginForm(session, done, hasExpired) {
  const methods = session.methods.filter((method) => method !== 'certificate');
  const form = { method: methods[0] ?? '', user: '', password: '', token: '' };
  let failure = '';

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    failure = '';
    try {
      const body = form.method === 'token' ? { token: form.token.trim() } : { user: form.user, password: form.password };
      const opened = await call('POST /session', {}, { body });
      setToken(opened.token ?? '');
      done(opened);
    } catch (error) {
      failure = sentence(/** @type {Error} */ (error).message);
    }
  }

  const first = { required: true, mounted: (/** @type {HTMLElement} */ box) => box.focus() };
  return () => h('form.card', { onsubmit },
    h('div', null, h('h1', null, 'Log in'),
      h('p.summary', null, hasExpired ? 'Your login has ended. Log in again to continue where you were.' : 'Use the credentials of a Kafka client of this cluster.')),
    methods.length > 1 && segmented('Log in with', form.method, [['password', 'Password'], ['token', 'Token']], (method) => { form.method = method; }),
    form.method === 'password' && [
      field('User', input(form, 'user', { ...first, autocomplete: 'username' })),
      field('Password', input(form, 'password', { type: 'password', required: true, autocomplete: 'current-password' })),
    ],
    form.method === 'token' && field('Access token', input(form, 'token', { ...first, type: 'password' }), 'A token from your identity provider, as for OAUTHBEARER.'),
    failure && notice('bad', failure),
    methods.length > 0 ? button('Log in', null, { type: 'submit', kind: 'primary' })
      : notice('info', session.methods.includes('certificate')
        ? 'This cluster identifies users by their certificates. Install yours in the browser, and load this page again over HTTPS.'
        : 'A browser can log in only with a password, a token or a certificate, and no listener of this cluster accepts any of them.'));
}
