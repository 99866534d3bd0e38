// Records whose keys and values have a schema.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { markup, openPage, press, reads, showsMarkupAsText, startBroker, submit } = require('./fixture.js');

const order = { type: 'record', name: 'Order', fields: [{ name: 'id', type: 'long' }, { name: 'customer', type: 'string' }] };

/** An Order with the schema id 1, encoded by hand. @param {number[]} id The bytes of its id. @param {string} customer At most 63 bytes. */
const encodedOrder = (id, customer) => Buffer.from([0, 0, 0, 0, 1, ...id, 2 * customer.length, ...Buffer.from(customer)]);

/** @param {Api.Record} record */
const valueOf = ({ value, valueEncoding }) => Buffer.from(value ?? '', valueEncoding ? 'base64' : 'utf8');

it('finds an Avro record by the value of a field, and shows what cannot be decoded as bytes', async (t) => {
  const broker = await startBroker(t, '--topic', 'orders');
  await broker.register('orders-value', order);
  const largestLong = [0xfe, ...Array(8).fill(0xff), 1];
  const values = [encodedOrder([2], 'alice'), encodedOrder(largestLong, markup), Buffer.from([0, 0, 0, 0, 77, 2]), encodedOrder([2], 'bob').subarray(0, -1), 'plain'];
  await (await broker.producer()).send({ topic: 'orders', messages: values.map((value) => ({ value })) });
  const page = await openPage(t, `${broker.url}#/topics/orders`);
  const value = page.getByRole('group', { name: 'Value', exact: true });
  const large = `{"id":9223372036854775807,"customer":"${markup}"}`;

  await reads(page.locator('td.main'), ['plain', 'not decoded 00 00 00 00 01 02 06 62 6f', 'not decoded 00 00 00 00 4d 02', large, '{"id":1,"customer":"alice"}']);
  await press(page, 'Offset 2 of partition 0');
  await page.getByText(/^Not decoded\..* id 77/).waitFor();
  await reads(value, [`000000  ${'00 00 00 00 4d 02'.padEnd(47)}  ····M·`]);

  // These digits are only in the decoded text.
  await page.getByRole('searchbox').fill('854775807');
  await reads(page.locator('.opener'), ['1']);
  await press(page, 'Offset 1 of partition 0');
  await reads(value, [`{\n  "id": 9223372036854775807,\n  "customer": "${markup}"\n}`]);
  await reads(value.locator('mark'), ['854775807']);
  await showsMarkupAsText(value);
  await reads(page.locator('.schema-note'), ['Avro · orders-value version 1 · schema id 1']);
  await press(page, 'Hex');
  await value.getByText('000000  00 00 00 00 01 fe ff').waitFor();

  await broker.api('DELETE', '/subjects/orders-value');
  await page.reload();
  await page.getByRole('link', { name: 'orders-value' }).click();
  await page.getByText('Version 1 is deleted. Records that were written with it can still be decoded.').waitFor();
});

it('produces JSON with the schema that it shows, and produces a decoded record again', async (t) => {
  const broker = await startBroker(t, '--topic', 'orders', '--topic', 'events');
  await broker.register('orders-value', order);
  await broker.register('orders-key', '"string"');
  const page = await openPage(t, `${broker.url}#/topics/orders`);
  const dialog = page.locator('dialog');
  const value = dialog.getByLabel('Value', { exact: true });
  /** @param {string} topic @returns {Promise<Api.Record>} */
  const newest = async (topic) => (await broker.api('GET', `topics/${topic}/records?backward&limit=1`)).records[0];

  await press(page, 'Produce');
  await dialog.getByText('Show the schema (Avro, id 1)').waitFor();
  await broker.register('orders-value', { ...order, fields: [...order.fields, { name: 'note', type: 'string', default: '' }] });
  await dialog.getByLabel('Key is').selectOption('Schema');
  await dialog.getByLabel('Key', { exact: true }).fill('"k"');
  await value.fill('{"id": "one", "customer": "alice"}');
  await press(dialog, 'Produce');
  await dialog.locator('.dialog-failure').getByText(/does not fit version 1 .*id/).waitFor();
  await value.fill('{"id": 1, "customer": "alice"}');
  await press(dialog, 'Produce');
  await reads(page.locator('td:is(:has(.clip), .main)'), ['"k"', '{"id":1,"customer":"alice"}']);
  assert.deepEqual(valueOf(await newest('orders')), encodedOrder([2], 'alice'));

  await press(page, 'Offset 0 of partition 0');
  await press(page, 'Produce again');
  assert.equal(await value.inputValue(), '{\n  "id": 1,\n  "customer": "alice"\n}');
  await value.fill('{"id": 2, "customer": "bob"}');
  await submit(page, 'Produce');
  const edited = await newest('orders');
  assert.deepEqual([edited.keyDecoded?.text, valueOf(edited)], ['"k"', encodedOrder([4], 'bob')]);

  // Both messages have the same field. The record is a Second with a field that the schema lacks, and has its GUID in a header.
  const { guid } = await broker.register('events-value', 'syntax = "proto3"; message First { int32 n = 1; } message Second { int32 n = 1; }', { schemaType: 'PROTOBUF' });
  const headers = { __value_schema_id: Buffer.from(`01${guid.replaceAll('-', '')}0202`, 'hex') };
  await (await broker.producer()).send({ topic: 'events', messages: [{ value: Buffer.from([8, 7, 16, 9]), headers }] });
  const original = await newest('events');
  for (const [typed, bytes] of /** @type {const} */ ([['', [8, 7, 16, 9]], ['{"n": 5}', [8, 5]]])) {
    await page.goto(`${broker.url}#/topics/events?open=0:0`);
    await press(page, 'Produce again');
    if (typed) await value.fill(typed);
    await submit(page, 'Produce');
    const again = await newest('events');
    assert.deepEqual([[...valueOf(again)], again.headers], [bytes, original.headers]);
  }
});
