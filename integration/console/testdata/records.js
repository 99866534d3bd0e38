// The record browser.

const assert = require('node:assert/strict');
const { readFile } = require('node:fs/promises');
const { it } = require('node:test');
const { markup, openPage, press, reads, showsMarkupAsText, startBroker, submit } = require('./fixture.js');

/** @import {Page} from 'playwright-core' */

/** The offsets from first to last, up or down. @param {number} first @param {number} last */
const run = (first, last) => Array.from({ length: Math.abs(last - first) + 1 }, (_, index) => String(first + index * Math.sign(last - first)));

/** @param {Page} page @param {string[]} offsets */
const lists = (page, offsets) => reads(page.locator('.opener'), offsets);

it('pages both ways, and seeks by offset and by time', async (t) => {
  const broker = await startBroker(t, '--topic', 'log');
  const noon = Date.UTC(2024, 0, 2, 12);
  await broker.api('PATCH', 'topics/log', { configs: { 'retention.ms': '-1' } });
  await broker.api('POST', 'topics/log/records', { records: run(0, 119).map((value, index) => ({ value, timestamp: noon + index * 60_000 })) });
  const page = await openPage(t, `${broker.url}#/topics/log`, { timezoneId: 'Asia/Tokyo' });

  await lists(page, run(119, 70));
  await press(page, 'Older');
  await lists(page, run(69, 20));
  await page.reload();
  await lists(page, run(69, 20));
  await press(page, 'Older');
  await lists(page, run(19, 0));
  assert.ok(await page.getByRole('button', { name: 'Older' }).isDisabled());
  await press(page, 'Newer');
  await lists(page, run(69, 20));

  await page.getByLabel('Start').selectOption('offset');
  await page.getByLabel('Offset', { exact: true }).fill('100');
  await lists(page, run(100, 119));
  await press(page, 'Older');
  await lists(page, run(50, 99));

  await page.getByLabel('Start').selectOption('time');
  await page.getByLabel('Time').fill('yesterday');
  await page.getByText('"yesterday" is not a time.').waitFor();
  await page.getByLabel('Time').fill('2024-01-02 22:55');
  await lists(page, run(115, 119));
  await page.getByText('2024-01-02 22:55:00.000').waitFor();
  const elsewhere = await openPage(t, page.url(), { timezoneId: 'America/New_York' });
  await lists(elsewhere, run(115, 119));
  await elsewhere.getByText('From 2024-01-02 08:55:00-05:00.').waitFor();

  await broker.api('POST', 'topics/log/truncate', { before: '10' });
  await page.goto(`${broker.url}#/topics/log?partition=0&start=offset&at=3&open=0:3`);
  await page.getByText('Offset 3 of partition 0 has been deleted. The partition now starts at offset 10.').waitFor();
  await page.goto(`${broker.url}#/topics/log?start=offset&at=20&open=0:20&id=other`);
  await page.getByText('This link is to an earlier topic').waitFor();

  // This search has exactly one page of matches, and older records without any.
  await broker.api('POST', 'topics/log/records', { records: run(0, 50).map(() => ({ value: 'needle' })).slice(1) });
  await page.goto(`${broker.url}#/topics/log?q=needle+&cursor=0:120`);
  await page.getByText('No record matches').waitFor();
  await press(page, 'Newer');
  await lists(page, run(169, 120));
});

it('rounds no number, and changes no byte', async (t) => {
  const broker = await startBroker(t, '--topic', 'exact');
  const json = '{"id":12345678901234567890123,"price":1.10,"id":1e400,"list":[],"text":"\\u00e9 9007199254740993"}';
  const binary = Buffer.from([0, 0xff, 0x41, 0x0d, 0x0a]);
  const producer = await broker.producer();
  await producer.send({ topic: 'exact', messages: [
    { value: json },
    { key: 'two\nlines', value: binary, headers: { raw: binary, empty: '' } },
    { key: 'gone', value: null },
    { value: 'txt.\u202eexe\u001b[2J' },
    { value: `${'x'.repeat(500_000)}end` },
  ] });
  const page = await openPage(t, `${broker.url}#/topics/exact?open=0:0`);
  const value = page.getByRole('group', { name: 'Value', exact: true });
  const expand = (/** @type {number} */ offset) => press(page, `Offset ${offset} of partition 0`);

  await reads(value, ['{\n  "id": 12345678901234567890123,\n  "price": 1.10,\n  "id": 1e400,\n  "list": [],\n  "text": "\\u00e9 9007199254740993"\n}']);
  await press(page, 'Text');
  await reads(value, [json]);
  await expand(3);
  await reads(value, ['txt.\\u202eexe\\u001b[2J']);
  await expand(4);
  await reads(value, ['x'.repeat(32 * 1024)]);
  await expand(2);
  await page.getByText('The value is null.').waitFor();

  await expand(1);
  await reads(value, [`000000  ${'00 ff 41 0d 0a'.padEnd(47)}  ··A··`]);
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Save the value')]);
  assert.deepEqual(await readFile(await download.path()), binary);
  await press(page, 'Produce again');
  await submit(page, 'Produce');
  const { records } = await broker.api('GET', 'topics/exact/records');
  assert.deepEqual({ ...records[5], offset: 1, timestamp: 0 }, { ...records[1], timestamp: 0 });

  // A group may commit any offset, but no test can write 2^53 records: those of the last page are renumbered on the way.
  const large = '9007199254740993';
  await (await broker.admin()).setOffsets({ groupId: 'far', topic: 'exact', partitions: [{ partition: 0, offset: large }] });
  await page.route(`**/records?*from=${large}*`, (route) => route.fulfill({
    contentType: 'application/json',
    body: JSON.stringify({ records: [{ ...records[0], offset: 'LARGE' }], next: 'latest', previous: 'earliest', more: false, scanned: 1 }).replace('"LARGE"', large),
  }));
  await page.goto(`${broker.url}#/groups/far`);
  await page.getByRole('link', { name: large, exact: true }).click();
  await lists(page, [large]);
});

it('shows long headers whole, and produces a record again as it was', async (t) => {
  const broker = await startBroker(t, '--topic', 'dead:3');
  const trace = `Error: failed\n${'\tat org.apache.kafka.connect.Worker.run(Worker.java:1)\n'.repeat(100)}Caused by:  the real cause`;
  const large = `1234567890123456${'\0'.repeat(5_000_000)}`;
  await broker.api('POST', 'topics/dead/records', { records: [
    { partition: 1, key: 'k', value: null, headers: [{ key: 'trace', value: trace }, { key: 'short', value: 'plain' }] },
    { partition: 2, value: btoa(large), valueEncoding: 'base64' },
  ] });
  const page = await openPage(t, `${broker.url}#/topics/dead?partition=1&open=1:0`);
  const dialog = page.locator('dialog');
  /** @param {number} partition @returns {Promise<Api.Record>} */
  const newest = async (partition) => (await broker.api('GET', `topics/dead/records?partitions=${partition}&backward&limit=1`)).records[0];

  await reads(page.getByRole('group', { name: 'Header trace', exact: true }), [trace]);
  await press(page, 'Produce again');
  await submit(page, 'Produce');
  const again = await newest(1);
  assert.deepEqual([again.offset, again.key, again.value, again.headers[0]?.value], [1, 'k', null, trace]);

  await press(page, 'Produce');
  await dialog.getByLabel('Key', { exact: true }).fill('typed');
  await page.keyboard.press('Enter');
  await page.keyboard.type('after Enter');
  await dialog.getByLabel('Key', { exact: true }).fill('');
  await dialog.getByLabel('Partition').selectOption('1');
  await submit(page, 'Produce');
  const keyless = await newest(1);
  assert.deepEqual([keyless.offset, keyless.key, keyless.value], [2, null, 'after Enter']);

  await page.goto(`${broker.url}#/topics/dead?partition=2&open=2:0`);
  await press(page, 'Produce again');
  await submit(page, 'Produce');
  const copy = await newest(2);
  assert.ok(copy.offset === 1 && copy.value === large);
});

it('follows a live tail, and pauses it while a record is expanded', async (t) => {
  const broker = await startBroker(t, '--topic', 'feed');
  const producer = await broker.producer();
  const send = (/** @type {string[]} */ ...values) => producer.send({ topic: 'feed', messages: values.map((value) => ({ value })) });
  const page = await openPage(t, `${broker.url}#/topics/feed`);

  await page.getByText('No records yet').waitFor();
  await send('match first');
  await lists(page, ['0']);
  await press(page, 'Live tail');
  await send('other', 'match second');
  await lists(page, run(2, 0));
  await page.getByRole('searchbox').fill('match');
  await lists(page, ['2', '0']);

  await press(page, 'Offset 2 of partition 0');
  await page.getByText('The tail is paused').waitFor();
  await send('other', 'match third');
  await page.getByText('5 records').waitFor();
  await lists(page, ['2', '0']);
  await press(page, 'Offset 2 of partition 0');
  await lists(page, ['4', '2', '0']);

  await send(...run(5, 2004).map((offset) => `match ${offset}`));
  await page.getByText('came too fast to be shown').waitFor();
  await reads(page.locator('.opener').first(), ['2004']);
  assert.ok(await page.locator('.opener').count() <= 200);

  // This burst takes several fetches.
  await page.getByRole('searchbox').fill('burst');
  await page.getByText('No record matches').waitFor();
  for (let batch = 0; batch < 4; batch++) await send(...run(0, 599).map(() => `burst ${'x'.repeat(1000)}`));
  await reads(page.locator('.opener').first(), ['4404']);

  await press(page, 'Offset 4404 of partition 0');
  await broker.api('DELETE', 'topics/feed');
  await broker.api('POST', 'topics', { name: 'feed' });
  await broker.api('POST', 'topics/feed/records', { records: [{ value: 'burst in the new topic' }] });
  await lists(page, ['0']);
  await broker.api('POST', 'topics/feed/records', { records: [{ value: 'burst again' }] });
  await lists(page, ['1', '0']);
});

it('explains records that an open transaction holds, and aborts it', async (t) => {
  const broker = await startBroker(t, '--topic', 'payments');
  const producer = await broker.producer({ transactionalId: markup, idempotent: true, transactionTimeout: 600_000 });
  const transaction = await producer.transaction();
  await transaction.send({ topic: 'payments', messages: [{ value: 'pending' }] });
  const page = await openPage(t, `${broker.url}#/topics/payments`);

  await page.getByRole('searchbox').fill('pending');
  await page.getByText('An open transaction hides the last 1 offset from this search.').waitFor();
  await page.getByRole('searchbox').fill('');
  await press(page, 'Show uncommitted records');
  await lists(page, ['0']);
  await page.getByRole('link', { name: 'Transactions' }).click();
  await reads(page.locator('td .badge'), ['Open']);
  await showsMarkupAsText(page);
  await press(page, `Abort ${markup}`);
  await submit(page, 'Abort the transaction');
  await page.locator('td .badge').getByText(/Aborted|None begun/).waitFor();
  assert.deepEqual((await broker.api('GET', 'topics/payments/records')).records, []);
  await assert.rejects(transaction.commit());
});

it('counts only records as new, and not markers or aborted records', async (t) => {
  const broker = await startBroker(t, '--topic', 'payments');
  const producer = await broker.producer({ transactionalId: 'payer', idempotent: true });
  /** @param {number} count @param {'commit' | 'abort'} end */
  async function write(count, end) {
    const transaction = await producer.transaction();
    await transaction.send({ topic: 'payments', messages: run(1, count).map((value) => ({ value })) });
    await transaction[end]();
  }
  await broker.api('POST', 'topics/payments/records', { records: [{ value: 'first' }] });
  const page = await openPage(t, `${broker.url}#/topics/payments`);
  await lists(page, ['0']);

  await write(5, 'abort');
  await write(2, 'commit');
  await reads(page.locator('.news'), ['2 new']);
  await write(1, 'commit');
  await reads(page.locator('.news'), ['3 new']);
  await write(150, 'commit');
  await reads(page.locator('.news'), ['at least 100 new']);
});

it('reads what it can of a topic while a broker is down', async (t) => {
  const broker = await startBroker(t, '--brokers', '3', '--topic', 'spread:3:1');
  await broker.api('POST', 'topics/spread/records', { records: [0, 1, 2].map((partition) => ({ partition, value: `in ${partition}`, timestamp: Date.now() + partition })) });
  const { partitions } = await broker.api('GET', 'topics/spread');
  const lost = partitions.findIndex((/** @type {Api.Partition} */ { leader }) => leader === 3);
  const page = await openPage(t, `${broker.url}#/topics/spread`);
  const all = ['in 2', 'in 1', 'in 0'];
  await reads(page.locator('td.main'), all);

  await broker.api('POST', 'test/brokers/3/stop');
  await page.getByText(`Offline and not shown: partition ${lost}.`).waitFor();
  await reads(page.locator('td.main'), all.filter((value) => value !== `in ${lost}`));
  await page.getByLabel('Partition', { exact: true }).selectOption(String(lost));
  await page.getByText('These records are offline').waitFor();
  await broker.api('POST', 'test/brokers/3/restart');
  await reads(page.locator('td.main'), [`in ${lost}`]);
});
