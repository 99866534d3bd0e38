// Dialogs do what they showed, or refuse.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { openPage, press, reads, startBroker, submit } = require('./fixture.js');

it('resets a group without commits, and refuses a reset whose preview is out of date', async (t) => {
  const broker = await startBroker(t, '--topic', 'jobs');
  await broker.api('POST', 'topics/jobs/records', { records: [{ value: 'a' }, { value: 'b' }, { value: 'c' }] });
  const consumer = await broker.consumer('idle');
  await consumer.subscribe({ topic: 'jobs' });
  await consumer.run({ autoCommit: false, eachMessage: async () => {} });
  await consumer.disconnect();
  const page = await openPage(t, `${broker.url}#/groups/idle`);
  const dialog = page.locator('dialog');
  const committed = async () => (await broker.api('GET', 'groups/idle')).offsets[0].offset;

  await press(page, 'Reset offsets');
  await dialog.getByLabel('Topic').selectOption('jobs');
  await dialog.getByText('The group will get its first offset in 1 partition.').waitFor();
  await broker.api('POST', 'groups/idle/reset', { topics: ['jobs'], to: '2' });
  await press(dialog, 'Reset');
  await dialog.getByRole('alert').getByText('went from none to 2').waitFor();
  assert.equal(await committed(), 2);
  await dialog.getByText('The group will read up to 2 records again.').waitFor();
  await submit(page, 'Reset');
  assert.equal(await committed(), 0);

  await press(page, 'Delete the group');
  await broker.api('POST', 'groups/idle/reset', { to: '3' });
  await press(dialog, 'Delete the group');
  await dialog.getByRole('alert').getByText('to 3 since it was shown').waitFor();
});

it('asks for units, and deletes only what it showed', async (t) => {
  const broker = await startBroker(t, '--topic', 'jobs');
  const write = (/** @type {string} */ value) => broker.api('POST', 'topics/jobs/records', { records: [{ value }] });
  const values = async () => (await broker.api('GET', 'topics/jobs/records')).records.map((/** @type {Api.Record} */ { value }) => value);
  await write('old');
  const page = await openPage(t, `${broker.url}#/topics/jobs/configs?q=retention.ms`);
  const dialog = page.locator('dialog');

  await press(page, 'Edit retention.ms');
  await dialog.getByLabel('Value').fill('7');
  await press(dialog, 'Save');
  await dialog.getByRole('alert').getByText('"7" needs a unit').waitFor();
  await dialog.getByLabel('Value').fill('2 weeks');
  await reads(dialog.locator('.hint'), ['That is 14 days: retention.ms=1209600000.']);
  await submit(page, 'Save');
  await page.getByRole('table').getByText('1209600000').waitFor();

  await page.getByRole('link', { name: 'Partitions' }).click();
  await press(page, 'Delete records');
  await dialog.getByText('This deletes 1 record.').waitFor();
  await write('late');
  await dialog.getByLabel('to confirm').fill('jobs');
  await submit(page, 'Delete records');
  assert.deepEqual(await values(), ['late']);

  await press(page, 'Delete the topic');
  await broker.api('DELETE', 'topics/jobs');
  await broker.api('POST', 'topics', { name: 'jobs' });
  await write('new');
  await dialog.getByLabel('to confirm').fill('jobs');
  await press(dialog, 'Delete the topic');
  await dialog.getByRole('alert').getByText('deleted and created again').waitFor();
  assert.deepEqual(await values(), ['new']);

  const producer = await broker.producer({ transactionalId: 'pay', idempotent: true, transactionTimeout: 600_000 });
  const begin = async () => {
    const transaction = await producer.transaction();
    await transaction.send({ topic: 'jobs', messages: [{ value: 'paid' }] });
    return transaction;
  };
  const first = await begin();
  await page.goto(`${broker.url}#/transactions`);
  await press(page, 'Abort pay');
  await first.commit();
  const second = await begin();
  await press(dialog, 'Abort the transaction');
  await dialog.getByRole('alert').getByText('another is open now').waitFor();
  await second.commit();
});

it('neither replaces a user who has appeared nor restores one who was deleted while a dialog was open', async (t) => {
  const broker = await startBroker(t);
  const page = await openPage(t, `${broker.url}#/access/users`);
  const dialog = page.locator('dialog');

  await press(page, 'Create a user');
  await dialog.getByLabel('Name').fill('ann');
  await dialog.getByLabel('Password').fill('from-the-dialog');
  await broker.api('PUT', 'users/ann', { password: 'from-elsewhere', iterations: 5000 });
  await press(dialog, 'Create');
  await dialog.getByRole('alert').getByText('The user "ann" exists.').waitFor();
  assert.equal((await broker.api('GET', 'users/ann')).credentials[0].iterations, 5000);
  await press(dialog, 'Cancel');

  await press(page, 'Change the password of ann');
  await dialog.getByLabel('Password', { exact: true }).fill('from-the-dialog');
  await broker.api('DELETE', 'users/ann');
  await press(dialog, 'Change the password');
  await dialog.getByRole('alert').getByText('has been deleted since it was shown').waitFor();
  assert.deepEqual((await broker.api('GET', 'users')).users, []);
});
