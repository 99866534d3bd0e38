// Starts the console: fetches the session, then shows the login form or the shell.

import { call, connection } from './core/api.js';
import { refreshAll } from './core/live.js';
import { h, mount, redraw } from './core/view.js';
import { loginForm } from './pages/login.js';
import { startShell } from './shell.js';
import { closeDialog } from './ui/dialog.js';
import { failure, loading } from './ui/states.js';

/** @import {Content} from './core/view.js' */

const retryMs = 2000;

/** @type {Api.Session | undefined} */
let session;
/** @type {Error | undefined} */
let error;
/** @type {(() => Content) | undefined} */
let shell;
/** @type {(() => Content) | undefined} */
let login;
let isLoading = false;

async function loadSession() {
  if (isLoading) return;
  isLoading = true;
  try {
    applySession(await call('GET /session', {}));
  } catch (cause) {
    error = /** @type {Error} */ (cause);
    setTimeout(loadSession, retryMs);
  }
  isLoading = false;
  redraw();
}

/** @param {Api.Session} current */
function applySession(current) {
  error = login = undefined;
  connection.loggedOut = current.principal === null;
  if (current.principal === null) {
    closeDialog();
    login = loginForm(current, applySession, shell !== undefined);
  } else if (!session) {
    session = current;
    shell = startShell(current);
  } else if (current.principal === session.principal) {
    void refreshAll();
  } else {
    // Another user has logged in. Reload, so that the previous user's data is not shown.
    location.reload();
  }
}

/** @param {Content} content */
const loginPage = (content) => h('main.entrance', null, h('.brand', null, h('img', { src: 'assets/icon.svg', alt: '', width: 28, height: 28 }), 'Minnow'), content);

mount(/** @type {Element} */ (document.getElementById('app')), () => {
  if (login) return loginPage(login());
  if (connection.loggedOut && !error) void loadSession();
  return shell?.() ?? loginPage(error ? failure(error, loadSession) : loading());
});
void loadSession();
