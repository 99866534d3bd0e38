// The list of topics, and changes to one.

const assert = require('node:assert/strict');
const { execFile } = require('node:child_process');
const { it } = require('node:test');
const { promisify } = require('node:util');
const { binary, environment, eventually, openPage, press, reads, startBroker, submit } = require('./fixture.js');

it('finds its way among 1,000 topics by keyboard alone', async (t) => {
  const broker = await startBroker(t);
  const admin = await broker.admin();
  await admin.createTopics({ waitForLeaders: false, timeout: 60_000, topics: Array.from({ length: 1000 }, (_, index) => ({ topic: `topic-${index}`, numPartitions: 1 })) });
  await broker.api('POST', 'topics/topic-777/records', { records: [{ value: 'lucky' }] });
  const page = await openPage(t, broker.url);
  const keys = async (/** @type {string[]} */ ...all) => {
    for (const key of all) await page.keyboard.press(key);
  };
  const names = page.locator('td.main a');

  await page.getByText('1,000').first().waitFor();
  await keys('g', 't');
  await reads(page.locator('.pager > span'), ['1–50 of 1,000']);
  await keys(']');
  await reads(names, Array.from({ length: 50 }, (_, index) => `topic-${50 + index}`));
  await keys('/');
  await page.keyboard.type('77 topic');
  await reads(page.locator('.tally'), ['19 of 1,000 topics']);

  await page.getByRole('button', { name: 'Records' }).press('Enter');
  await page.reload();
  await reads(names.first(), ['topic-777']);
  await keys('j', 'j', 'k');
  // A refresh must leave the focus where it is.
  await page.waitForResponse('**/api/v1/topics');
  await keys('Enter');
  await page.getByText('lucky').waitFor();
  await keys('j', 'Enter');
  await reads(page.locator('.record pre'), ['lucky']);

  await keys('n');
  await page.keyboard.type('typed: g t n / ?');
  await keys('Control+Enter');
  await reads(page.locator('td.main'), ['typed: g t n / ?', 'lucky']);

  await keys('Control+k');
  await page.keyboard.type('topic-99');
  await reads(page.locator('[role=option] span:first-of-type').nth(1), ['topic-990']);
  await keys('ArrowDown', 'Enter');
  await reads(page.locator('h1'), ['topic-990']);

  await page.getByRole('button', { name: 'Produce', exact: true }).press('Enter');
  await page.locator('dialog').waitFor();
  await keys('Escape');
  await reads(page.locator('button:focus'), ['Produce']);
  await page.goBack();
  await page.goBack();
  await reads(page.locator('.tally'), ['19 of 1,000 topics']);
});

it('edits configs, adds partitions, deletes records and deletes the topic', async (t) => {
  const broker = await startBroker(t, '--topic', 'jobs');
  await broker.api('POST', 'topics/jobs/records', { records: [{ value: 'a' }, { value: 'b' }, { value: 'c' }] });
  const page = await openPage(t, `${broker.url}#/topics/jobs/configs?q=retention.bytes`);
  const dialog = page.locator('dialog');
  const config = async () => (await broker.api('GET', 'topics/jobs')).configs.find((/** @type {Api.Config} */ { name }) => name === 'retention.bytes');

  await press(page, 'Edit retention.bytes');
  await dialog.getByLabel('Value').fill('plenty');
  await press(dialog, 'Save');
  await dialog.getByRole('alert').getByText('plenty').waitFor();
  await dialog.getByLabel('Value').fill('1.5 GiB');
  await submit(page, 'Save');
  assert.equal((await config()).value, '1610612736');
  await page.getByRole('table').getByText('This topic').waitFor();
  await press(page, 'Edit retention.bytes');
  await dialog.getByLabel('Go back to the default').check();
  await submit(page, 'Save');
  assert.equal((await config()).source, 'default');

  await page.getByRole('link', { name: 'Partitions' }).click();
  await press(page, 'Add partitions');
  await dialog.getByLabel('New total').fill('3');
  await submit(page, 'Add');
  await reads(page.locator('td:first-child'), ['0', '1', '2']);
  await press(page, 'Delete records');
  await dialog.getByLabel('Records', { exact: true }).selectOption('offset');
  await dialog.getByLabel('Offset', { exact: true }).fill('2');
  await dialog.getByLabel('to confirm').fill('jobs');
  await submit(page, 'Delete records');
  await page.getByText('Deleted 2 records.').waitFor();
  assert.deepEqual((await broker.api('GET', 'topics/jobs/records')).records.map((/** @type {Api.Record} */ { value }) => value), ['c']);

  await press(page, 'Delete the topic');
  await dialog.getByLabel('to confirm').fill('job');
  assert.ok(await dialog.getByRole('button', { name: 'Delete the topic' }).isDisabled());
  await dialog.getByLabel('to confirm').fill('jobs');
  await submit(page, 'Delete the topic');
  await page.getByText('No topics yet').waitFor();
  await page.goBack();
  await page.getByText('No such topic').waitFor();
});

it('offers a newcomer commands that work as they are shown', async (t) => {
  const broker = await startBroker(t);
  const page = await openPage(t, broker.url);
  /** Runs the command on the page in a shell, once it has this broker's address. */
  async function runShown(suffix = '') {
    const line = await page.locator('.command code', { hasText: broker.addresses }).textContent();
    const { stdout } = await promisify(execFile)('sh', ['-c', `minnow() { "$0" "$@"; }; ${line}${suffix}`, binary], { env: environment });
    return stdout;
  }

  await runShown();
  await page.goto(`${broker.url}#/groups`);
  await page.getByText('No groups yet').waitFor();
  assert.equal(await runShown(' --limit 1'), 'hello\n');
  await broker.api('POST', 'topics', { name: 'fresh' });
  await page.goto(`${broker.url}#/topics/fresh`);
  await page.getByText('No records yet').waitFor();
  await runShown();
  await reads(page.locator('td.main'), ['hello']);
});

it('charts traffic, says when the broker is gone, and goes on when it is back', async (t) => {
  const first = await startBroker(t, '--topic', 'before');
  const page = await openPage(t, first.url);
  const producer = await first.producer();
  await eventually(async () => {
    await producer.send({ topic: 'before', messages: [{ value: 'x' }] });
    assert.match(await page.getByRole('img', { name: 'Records per second' }).getAttribute('aria-label') ?? '', /In (?!0,)[\d.]+, Out 0$/);
  });
  await page.getByRole('link', { name: 'All topics' }).click();
  await reads(page.locator('td.main'), ['before']);

  await first.stop();
  await page.getByRole('alert').getByText('Minnow does not answer').waitFor();
  await reads(page.locator('td.main'), ['before']);
  await startBroker(t, '--topic', 'after', '--http', first.httpAddress);
  await reads(page.locator('td.main'), ['after']);
  assert.equal(await page.getByRole('alert').count(), 0);
});
