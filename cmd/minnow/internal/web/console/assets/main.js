// Starts the console: asks who the user is, then shows the login form or the shell.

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
let asking = false;

async function askWhoIsThere() {
  if (asking) return;
  asking = true;
  try {
    enter(await call('GET /session', {}));
  } catch (cause) {
    error = /** @type {Error} */ (cause);
    setTimeout(askWhoIsThere, retryMs);
  }
  asking = false;
  redraw();
}

/** @param {Api.Session} answer */
function enter(answer) {
  error = login = undefined;
  connection.loggedOut = answer.principal === null;
  if (answer.principal === null) {
    closeDialog();
    login = loginForm(answer, enter, shell !== undefined);
  } else if (!session) {
    session = answer;
    shell = startShell(answer);
  } else if (answer.principal === session.principal) {
    void refreshAll();
  } else {
    // What one user has seen must not be shown to the next.
    location.reload();
  }
}

/** @param {Content} content */
const entrance = (content) => h('main.entrance', null, h('.brand', null, h('img', { src: 'assets/icon.svg', alt: '', width: 28, height: 28 }), 'Minnow'), content);

mount(/** @type {Element} */ (document.getElementById('app')), () => {
  if (login) return entrance(login());
  if (connection.loggedOut && !error) void askWhoIsThere();
  return shell?.() ?? entrance(error ? failure(error, askWhoIsThere) : loading());
});
void askWhoIsThere();
