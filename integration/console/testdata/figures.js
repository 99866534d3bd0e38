// Counts, lag and health: what is partial, stale or unknown is shown as that.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { eventually, openPage, reads, startBroker } = require('./fixture.js');

/** @import {Page} from 'playwright-core' */

/** @param {Page} page @param {string} label @param {'value' | 'note'} part */
const stat = (page, label, part) => page.locator('.stat', { has: page.locator('.stat-label').getByText(label, { exact: true }) }).locator(`.stat-${part}`);

/** @param {number} count @param {number} partition */
const messages = (count, partition) => Array.from({ length: count }, () => ({ value: 'v', partition }));

it('counts only the records that can be read, and shows lag for each topic', async (t) => {
  const broker = await startBroker(t, '--topic', 'orders:2', '--topic', 'logs');
  const [admin, producer] = [await broker.admin(), await broker.producer()];
  const transactional = await broker.producer({ transactionalId: 'till', idempotent: true, maxInFlightRequests: 1 });
  for (const ending of /** @type {const} */ (['commit', 'abort'])) {
    const transaction = await transactional.transaction();
    await transaction.send({ topic: 'orders', messages: messages(120, 0) });
    await transaction[ending]();
  }
  await producer.send({ topic: 'orders', messages: messages(400, 1) });
  await producer.send({ topic: 'logs', messages: messages(1000, 0) });
  await admin.setOffsets({ groupId: 'billing', topic: 'logs', partitions: [{ partition: 0, offset: '10' }] });
  await broker.api('POST', 'groups/billing/reset', { topics: ['orders'], partitions: [0], to: 'latest' });
  await admin.deleteTopicRecords({ topic: 'logs', partitions: [{ partition: 0, offset: '900' }] });

  const page = await openPage(t, `${broker.url}#/topics/orders/partitions`);
  await reads(page.locator('tbody .trend'), ['120', '400']);
  await page.getByText('520 records').waitFor();
  await page.getByRole('button', { name: 'Delete records' }).click();
  await page.getByText('This deletes at most 642 records.').waitFor();
  await page.goto(`${broker.url}#/groups/billing`);
  await reads(stat(page, 'Lag', 'value'), ['at most 500']);
  await reads(stat(page, 'Lag', 'note'), ['some partitions have no commit']);
  await reads(page.locator('tbody .trend'), ['100', '0', 'at most 400']);
  await page.getByText('deleted before group "billing" read them').waitFor();
  await page.goto(`${broker.url}#/topics/logs/groups`);
  await reads(page.locator('tbody .trend'), ['100']);
});

it('shows a dead broker and a lost quorum, and no total that has silently shrunk', async (t) => {
  const broker = await startBroker(t, '--brokers', '3', '--test-controls', '--topic', 'frail:3:1', '--topic', 'safe:1:3');
  const producer = await broker.producer();
  await producer.send({ topic: 'frail', messages: [0, 1, 2].flatMap((partition) => messages(10, partition)) });
  await producer.send({ topic: 'safe', messages: messages(5, 0) });
  const [overview, doctor] = [await openPage(t, broker.url), await openPage(t, `${broker.url}#/doctor`)];
  await reads(stat(overview, 'Brokers', 'note'), ['all up']);
  await reads(stat(overview, 'Topics', 'note'), ['35 records']);
  await doctor.getByText('Each broker answers').waitFor();

  await broker.api('POST', 'test/brokers/3/kill', {});
  await reads(stat(overview, 'Brokers', 'note'), ['1 down']);
  await reads(stat(overview, 'Topics', 'note'), ['at least 5 records']);
  assert.match(await stat(overview, 'Stored', 'value').textContent() ?? '', /^at least /);
  await doctor.getByRole('heading', { name: 'Broker 3 is down.' }).waitFor();
  assert.equal(await doctor.locator('.checks, .empty').count(), 0);

  await broker.api('POST', 'test/brokers/2/kill', {});
  await overview.getByRole('alert').getByText('The quorum is lost.').waitFor();
  await reads(stat(overview, 'Brokers', 'note'), ['1 down, 1 not answering']);
  await overview.getByText('The charts and rates leave out the brokers that do not answer.').waitFor();
  await doctor.getByRole('heading', { name: 'The metadata quorum has no leader.' }).waitFor();
  await overview.goto(`${broker.url}#/topics?unhealthy=true`);
  await reads(overview.getByRole('row', { name: 'frail' }).locator('.badge'), ['1 offline', '1 not answering']);
  await overview.getByText('Part of the cluster does not answer, so this page may be incomplete').waitFor();
});

it('asks for the state of the cluster again soon after a slow answer', async (t) => {
  const broker = await startBroker(t);
  const page = await openPage(t, `${broker.url}#/topics`);
  await page.clock.install();
  await page.reload();
  await page.clock.pauseAt(Date.now() + 60_000);
  let requests = 0;
  await page.route('**/api/v1/cluster', async (route) => {
    const response = await route.fetch();
    // The first answer takes ten seconds, as it may while a broker hangs.
    if (++requests === 1) await page.clock.fastForward(10_000);
    await route.fulfill({ response });
  });
  await page.goto(`${broker.url}#/`);
  await eventually(async () => {
    await page.clock.runFor(20);
    assert.deepEqual(await stat(page, 'Brokers', 'note').allTextContents(), ['all up']);
  });
  const next = page.waitForResponse('**/api/v1/cluster');
  await page.clock.runFor(3100);
  await next;
});
