// Brokers, Kafka clients and browser pages for the tests. Each ends with the test that started it.

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { createInterface } = require('node:readline');
const { Kafka, Partitioners, logLevel } = require('kafkajs');
const { chromium } = require('playwright-core');

/** @import {Browser, BrowserContextOptions, Locator, Page} from 'playwright-core' */
/** @typedef {{after: (cleanup: () => unknown) => void}} Owner A test, or anything else that cleans up. */

// Far above what a step needs, so that only a hang reaches it, not a busy machine.
const timeoutMs = 90_000;

/** Would run a script or add an element, if any page took it for HTML. */
const markup = '<img src=x onerror=alert(1)><b id=injected>&amp;</b>';

const binary = process.env.MINNOW_BINARY ?? 'minnow';
// Minnow takes settings from the environment, and those of the developer's shell are not the test's.
const environment = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('MINNOW_')));

/** @type {Promise<Browser> | undefined} */
let browser;

/** @param {Owner} owner @param {string[]} flags */
async function startBroker(owner, ...flags) {
  const storage = flags.includes('--data-dir') ? [] : ['--ephemeral'];
  const listener = flags.some((flag) => flag.startsWith('listeners=') || flag === '--listen') ? [] : ['--listen', '127.0.0.1:0'];
  const http = flags.includes('--http') ? [] : ['--http', '127.0.0.1:0'];
  const child = spawn(binary, [...storage, ...listener, ...http, ...flags], { env: environment });
  const exited = once(child, 'close');
  let log = '';
  child.stderr.on('data', (text) => { log += text; });
  /** @type {(() => Promise<unknown>)[]} */
  const dependants = [];
  const stop = async () => {
    child.kill();
    await exited;
  };
  owner.after(async () => {
    await Promise.allSettled(dependants.map((close) => close()));
    await stop();
  });

  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), exited.then(() => assert.fail(`the broker exited:\n${log}`))]);
  const [, addresses = '', httpAddress = ''] = /kafka=(\S+).* http=(\S+)/.exec(line) ?? [];
  const url = `http://${httpAddress}/`;
  const kafka = (clientId = 'test') => new Kafka({ clientId, brokers: addresses.split(','), logLevel: logLevel.NOTHING, requestTimeout: timeoutMs, connectionTimeout: timeoutMs });

  /** @template {{connect: () => Promise<void>, disconnect: () => Promise<void>}} Client @param {Client} client */
  async function connected(client) {
    dependants.push(() => client.disconnect());
    await client.connect();
    return client;
  }

  return {
    url, addresses, httpAddress, stop,
    admin: () => connected(kafka().admin()),
    /** @param {import('kafkajs').ProducerConfig} [config] @param {string} [clientId] */
    producer: (config, clientId) => connected(kafka(clientId).producer({ createPartitioner: Partitioners.DefaultPartitioner, ...config })),
    /** @param {string} groupId @param {string} [clientId] */
    consumer: (groupId, clientId) => connected(kafka(clientId).consumer({ groupId, maxWaitTimeInMs: 100, heartbeatInterval: 300, sessionTimeout: timeoutMs })),
    /** Calls the API beside the console. @param {string} method @param {string} path @param {unknown} [body] */
    async api(method, path, body) {
      const response = await fetch(new URL(path, `${url}api/v1/`), { method, headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
      const text = await response.text();
      assert.ok(response.ok, `${method} ${path}: ${text}`);
      return text && JSON.parse(text);
    },
    /** Registers a schema, which is Avro unless more says otherwise. @param {string} subject @param {unknown} schema @param {object} [more] @returns {Promise<{id: number, guid: string}>} */
    register(subject, schema, more) {
      return this.api('POST', `/subjects/${encodeURIComponent(subject)}/versions`, { schema: typeof schema === 'string' ? schema : JSON.stringify(schema), ...more });
    },
  };
}

/**
 * Opens a page. The test fails if the page throws, breaks its content policy, asks another origin, or lets markup in.
 * @param {Owner} owner @param {string} url @param {BrowserContextOptions} [options]
 */
async function openPage(owner, url, options = {}) {
  browser ??= chromium.launch({ executablePath: process.env.CHROMIUM, timeout: timeoutMs });
  const context = await (await browser).newContext({ viewport: { width: 1100, height: 640 }, reducedMotion: 'reduce', timezoneId: 'UTC', ...options });
  context.setDefaultTimeout(timeoutMs);
  const page = await context.newPage();
  /** @type {string[]} */
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.stack ?? error.message));
  page.on('console', (message) => message.type() === 'error' && !message.text().startsWith('Failed to load resource') && problems.push(message.text()));
  page.on('request', (request) => {
    const { origin, pathname, protocol } = new URL(request.url());
    if (protocol !== 'blob:' && (origin !== new URL(url).origin || !/^\/($|assets\/|api\/v1\/|(subjects|schemas|config|compatibility)($|\/))/.test(pathname))) problems.push(`asked for ${request.url()}`);
  });
  owner.after(async () => {
    await context.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  return page;
}

/** Waits until the page shows markup as its characters, and checks that it made no element. @param {Page | Locator} within */
async function showsMarkupAsText(within) {
  await within.getByText(markup).first().waitFor();
  assert.equal(await within.locator('#injected, img[src="x"]').count(), 0);
}

/** Repeats a check until it passes. @param {() => Promise<unknown>} check */
async function eventually(check) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

/** Waits until the texts of some elements are as wanted. @param {Locator} locator @param {string[]} wanted */
const reads = (locator, wanted) => eventually(async () => assert.deepEqual(await locator.allTextContents(), wanted));

/** @param {Page | Locator} within @param {string} name */
const press = (within, name) => within.getByRole('button', { name, exact: true }).click();

/** Presses a dialog's button, and waits for the dialog to close. @param {Page} page @param {string} name */
async function submit(page, name) {
  await press(page.locator('dialog'), name);
  await page.locator('dialog:not(:has(.dialog-failure))').waitFor({ state: 'detached' });
  assert.deepEqual(await page.locator('.dialog-failure').allTextContents(), []);
}

/** @param {Page} page @param {string} user @param {string} password */
async function logIn(page, user, password) {
  await page.getByLabel('User', { exact: true }).fill(user);
  await page.getByLabel('Password', { exact: true }).fill(password);
  await press(page, 'Log in');
}

async function closeBrowser() {
  await (await browser)?.close();
}

module.exports = { binary, closeBrowser, environment, eventually, logIn, markup, openPage, press, reads, showsMarkupAsText, startBroker, submit };
