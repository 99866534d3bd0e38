// A developer's first quarter of an hour, with markup in every name and value that can hold it.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { eventually, markup, openPage, press, reads, showsMarkupAsText, startBroker, submit } = require('./fixture.js');

it('creates a topic, produces, finds a record, watches lag fall and resets the group', async (t) => {
  const broker = await startBroker(t);
  const page = await openPage(t, `${broker.url}#/topics`, { permissions: ['clipboard-read', 'clipboard-write'] });
  const dialog = page.locator('dialog');

  await press(page, 'Create a topic');
  await dialog.getByLabel('Name').fill('<b id=injected>');
  await press(dialog, 'Create');
  await dialog.getByRole('alert').getByText('<b id=injected>').waitFor();
  await dialog.getByLabel('Name').fill('orders');
  await dialog.getByLabel('Partitions').fill('2');
  await dialog.getByLabel('Retention').fill('3d');
  await submit(page, 'Create');
  await page.getByText('No records yet').waitFor();
  const { partitionCount, configs } = await broker.api('GET', 'topics/orders');
  assert.equal(partitionCount, 2);
  assert.equal(configs.find((/** @type {Api.Config} */ { name }) => name === 'retention.ms').value, '259200000');

  await press(page, 'Produce');
  await dialog.getByLabel('Key', { exact: true }).fill(markup);
  await dialog.getByLabel('Value', { exact: true }).fill(`needle ${markup}`);
  await press(dialog, 'Add header');
  await dialog.getByLabel('Header 1 name').fill(markup);
  await dialog.getByLabel('Header 1 value').fill(markup);
  await submit(page, 'Produce');
  await showsMarkupAsText(page.getByRole('table'));

  const producer = await broker.producer();
  await producer.send({ topic: 'orders', messages: Array.from({ length: 299 }, (_, index) => ({ value: `hay ${index}`, partition: index % 2 })) });
  await press(page, '299 new');
  await reads(page.locator('.pager > span'), ['50 records']);
  await page.getByRole('searchbox').fill('NEEDLE');
  await page.getByText('Found 1 in 300 records.').waitFor();
  await reads(page.locator('mark'), ['needle']);
  await page.locator('.opener').click();
  await reads(page.locator('.record pre, .headers dt, .headers dd'), [`needle ${markup}`, markup, markup, markup]);
  await showsMarkupAsText(page);

  await press(page, 'Copy link');
  await page.getByText('Copied the link.').waitFor();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  await page.goto('about:blank');
  await page.goto(link);
  await reads(page.getByRole('group', { name: 'Value', exact: true }), [`needle ${markup}`]);

  // The consumer takes as many records as the test has allowed it.
  const groupId = `../${markup}`;
  const consumer = await broker.consumer(groupId, markup);
  /** @type {string[]} */
  const received = [];
  let allowed = 100;
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  await consumer.run({
    eachBatchAutoResolve: false,
    eachBatch: async ({ batch, resolveOffset }) => {
      for (const { offset, value } of batch.messages.slice(0, allowed - received.length)) {
        received.push(String(value));
        resolveOffset(offset);
      }
      if (received.length === allowed) consumer.pause([{ topic: 'orders' }]);
    },
  });
  /** @param {number} total */
  const allow = (total) => {
    allowed = total;
    consumer.resume([{ topic: 'orders' }]);
  };
  await eventually(async () => assert.equal(received.length, 100));
  allow(200);

  await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name: 'Groups' }).click();
  await page.getByRole('link', { name: groupId }).click();
  const lag = page.locator('.stat-value').first();
  await reads(lag, ['100']);
  await reads(page.locator('h1'), [groupId]);
  await showsMarkupAsText(page.getByRole('table', { name: 'Members' }));
  // The chart keeps one sample in half a second, so the second that it draws is surely of this level.
  const heights = async () => [...(await page.locator('.chart .stroke').getAttribute('d') ?? '').matchAll(/ ([\d.]+)/g)].map(([, y]) => 100 - Number(y));
  await eventually(async () => assert.ok((await heights()).length >= 2));
  allow(300);
  await reads(lag, ['0']);
  assert.ok(Math.max(...await heights()) > 0);
  assert.equal((await heights()).at(-1), 0);
  assert.ok(received.includes(`needle ${markup}`));

  await press(page, 'Reset offsets');
  await dialog.getByText('The group will read up to 300 records again.').waitFor();
  assert.ok(await dialog.getByRole('button', { name: 'Reset', exact: true }).isDisabled(), 'a group with members can be reset');
  await consumer.disconnect();
  await dialog.getByLabel('Move to').selectOption('shift');
  await dialog.getByLabel('Records').fill('-ten');
  await dialog.getByRole('alert').getByText('"-ten" is not').waitFor();
  await dialog.getByLabel('Records').fill('-10');
  await dialog.getByText('The group will read up to 20 records again.').waitFor();
  await submit(page, 'Reset');
  await reads(lag, ['20']);
  const admin = await broker.admin();
  const [committed] = await admin.fetchOffsets({ groupId, topics: ['orders'] });
  assert.equal(committed?.partitions.reduce((total, { offset }) => total + Number(offset), 0), 280);

  await press(page, 'Delete the group');
  await showsMarkupAsText(dialog);
  await submit(page, 'Delete the group');
  await page.getByText('No groups yet').waitFor();
  assert.deepEqual((await admin.listGroups()).groups, []);
});
