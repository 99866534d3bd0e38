// What holds for every page.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const axe = require('axe-core');
const { markup, openPage, press, showsMarkupAsText, startBroker } = require('./fixture.js');

/** @import {Page} from 'playwright-core' */

/** @param {Page} page @param {string} where @param {axe.RunOptions} options */
async function meetsAccessibilityRules(page, where, options) {
  const violations = await page.evaluate(async (given) => {
    const results = await /** @type {typeof axe} */ (Reflect.get(window, 'axe')).run({ ...given, resultTypes: ['violations'] });
    return results.violations.flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
  }, options);
  assert.deepEqual(violations, [], where);
}

it('keeps markup as text, meets the accessibility rules in both themes, and fits a phone, on every page', async (t) => {
  const long = `long-${'x'.repeat(200)}`;
  const broker = await startBroker(t, '--topic', 'orders', '--topic', long,
    '--set', 'authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer', '--set', 'super.users=User:ANONYMOUS');
  await broker.api('POST', 'topics/orders/records', { records: [{ key: markup, value: '{"a":[1,true,"b"]}', headers: [{ key: long, value: markup }] }] });
  await broker.register(markup, { type: 'record', name: 'A', fields: [] });
  await broker.register(markup, { type: 'record', name: 'A', doc: long, fields: [{ name: 'a', type: 'int', default: 1, doc: markup }] });
  await broker.register(long, '"string"');
  await broker.api('POST', 'topics/orders/records', { records: [{ key: '"k"', value: '{"a":2}' }], keySchema: { subject: long }, valueSchema: { subject: markup } });
  await broker.api('POST', 'acls', { acls: [{ principal: `User:${markup}`, operation: 'read', resourceType: 'group', resourceName: markup }] });
  await broker.api('PUT', `users/-?user=${encodeURIComponent(markup)}`, { password: 'secret' });
  await (await broker.producer({ transactionalId: markup, idempotent: true })).transaction();
  // A group that begins after the record is something for the doctor to find.
  const consumer = await broker.consumer(markup, markup);
  await consumer.subscribe({ topic: 'orders' });
  await consumer.run({ eachMessage: async () => {} });

  const page = await openPage(t, broker.url);
  await page.evaluate(axe.source);
  /** Each address, with a text that shows that it has loaded. */
  const pages = [
    ['', markup], ['topics', long], [`topics/${long}`, 'No records yet'], ['topics/orders?open=0:0', markup], ['topics/orders/partitions', 'In sync'],
    ['topics/orders/configs?q=retention', 'retention.ms'], ['topics/orders/traffic', 'Bytes per second'], ['groups', markup],
    [`groups/${encodeURIComponent(markup)}`, 'Assignment'], ['transactions', markup], ['clients', markup], ['doctor', markup], ['timeline', markup],
    ['schemas', markup], [`schemas/${encodeURIComponent(markup)}`, 'BACKWARD'], [`schemas/${encodeURIComponent(markup)}?from=1`, 'removed'], ['topics/orders?open=0:1', markup],
    ['access', markup], ['access/users', markup], ['edge', 'No uplink'], ['nowhere', 'No such page'],
  ];
  /** @param {(address: string) => Promise<unknown>} check */
  async function onEveryPage(check) {
    for (const [address = '', text = ''] of pages) {
      await page.evaluate((hash) => new Promise((resolve) => {
        addEventListener('hashchange', resolve, { once: true });
        location.hash = hash;
      }), `#/${address}`);
      const main = page.locator('main');
      await (text === markup ? showsMarkupAsText(main) : main.getByText(text).first().waitFor())
        .catch(async (error) => assert.fail(`${address} shows: ${await main.innerText()}\n${error}`));
      await check(address);
    }
  }
  const rules = { runOnly: ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa'] };

  await onEveryPage((address) => meetsAccessibilityRules(page, address, rules));
  for (const [key = '', name] of [['?', 'Keyboard shortcuts'], ['Control+k', 'Go to']]) {
    await page.keyboard.press(key);
    await page.getByRole('dialog', { name }).waitFor();
    await meetsAccessibilityRules(page, key, rules);
    await page.keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
  }

  await press(page, 'Theme: system');
  await page.reload();
  await page.getByRole('button', { name: 'Theme: dark' }).waitFor();
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), 'dark');
  await page.evaluate(axe.source);
  await page.setViewportSize({ width: 360, height: 740 });
  await onEveryPage(async (address) => {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth), 0, `${address} is too wide`);
    await meetsAccessibilityRules(page, address, { runOnly: ['color-contrast'] });
  });
  await press(page, 'Menu');
  await page.getByRole('link', { name: 'Topics' }).click();
  await press(page, 'New topic');
  await meetsAccessibilityRules(page, 'a form', rules);
});
