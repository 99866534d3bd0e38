// The state of the disk budget and of the uplink.

const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const { it } = require('node:test');
const { openPage, reads, startBroker } = require('./fixture.js');

it('shows the uplink forward, its backlog when the upstream is gone, and what the budget drops', async (t) => {
  const upstream = await startBroker(t);
  const settings = [`minnow.uplink.bootstrap.servers=${upstream.addresses}`, 'minnow.uplink.topic.prefix=site.', 'minnow.uplink.linger.ms=0', 'minnow.drop=oldest'];
  const site = await startBroker(t, '--topic', 'readings', '--disk-budget', '16MiB', ...settings.flatMap((setting) => ['--set', setting]));
  const producer = await site.producer();
  const page = await openPage(t, `${site.url}#/edge`);
  const figure = (/** @type {string} */ label) => page.locator('.stat', { has: page.getByText(label, { exact: true }) }).locator('.stat-value');

  await producer.send({ topic: 'readings', messages: [{ value: '1' }, { value: '2' }] });
  await reads(figure('Forwarded'), ['2']);
  await page.getByRole('table', { name: 'Partitions' }).getByText('site.readings').waitFor();
  await page.getByText('of 16 MiB').waitFor();

  await upstream.stop();
  await producer.send({ topic: 'readings', messages: [{ value: '3' }] });
  await reads(figure('Backlog'), ['1']);
  await page.getByRole('alert').getByText('cannot forward').waitFor();

  const value = randomBytes(512 * 1024);
  for (let sent = 0; sent < 40; sent++) await producer.send({ topic: 'readings', messages: [{ value }] });
  const drops = page.getByRole('table', { name: 'Drops' });
  await drops.waitFor();
  assert.match(await drops.textContent() ?? '', /readings.*0–\d+/);
});
