// The Schemas page.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { logIn, markup, openPage, press, reads, showsMarkupAsText, startBroker, submit } = require('./fixture.js');

/** @param {object[]} fields */
const order = (...fields) => JSON.stringify({ type: 'record', name: 'Order', fields });
const id = { name: 'id', type: 'long' };
const note = { name: 'note', type: 'string', default: '' };
const total = { name: 'total', type: 'double' };

it('registers schemas, says why a new version is incompatible, and compares versions', async (t) => {
  const broker = await startBroker(t, '--topic', 'orders');
  const page = await openPage(t, `${broker.url}#/schemas`);
  const dialog = page.locator('dialog');
  const text = dialog.getByLabel('Schema', { exact: true });
  const result = dialog.locator('#check-result');

  await reads(page.locator('.empty code'), [`schema.registry.url=http://${broker.httpAddress}`]);
  await press(page, 'Register a schema');
  await dialog.getByLabel('Subject').fill(' orders-value ');
  await text.fill(order({ name: 'id', type: 'lung' }));
  await press(dialog, 'Check');
  await result.getByText(/Invalid schema.*lung/).waitFor();
  await text.fill(order(id));
  await reads(result, ['']);
  await press(dialog, 'Check');
  await reads(result, ['The schema is valid. There is no earlier version to compare it with.']);
  await submit(page, 'Register');
  await reads(page.locator('.schema-text code'), ['{', '  "type": "record",', '  "name": "Order",', '  "fields": [', '    {"name": "id", "type": "long"}', '  ]', '}']);
  await page.locator('.card').getByRole('link', { name: 'orders', exact: true }).waitFor();

  await press(page, 'New version');
  await submit(page, 'Register');
  await page.getByText('This schema is already version 1, with id 1. Nothing was added.').waitFor();
  await press(page, 'New version');
  await text.fill(order(id, total));
  for (const action of ['Check', 'Register']) {
    await press(dialog, action);
    await reads(result.locator('b'), ['Not compatible under the level BACKWARD.']);
    assert.match(await result.locator('li').innerText(), /^The new schema cannot read what version 1 wrote: .*total.*\(READER_FIELD_MISSING_DEFAULT_VALUE\)\.$/);
  }
  await reads(dialog.locator('.dialog-failure'), ['The schema was not registered.']);
  assert.deepEqual(await broker.api('GET', '/subjects/orders-value/versions'), [1]);

  await broker.register('orders-value', order(id, note));
  await text.fill(order({ ...total, default: 0 }, note));
  await press(dialog, 'Register');
  await reads(dialog.locator('.dialog-failure'), ['Version 2 has become the latest since this dialog opened, so nothing was changed.']);
  await press(dialog, 'Register');
  await page.getByText('Registered version 3, with id 3.').waitFor();
  await reads(page.locator('.summary'), ['3 versions']);

  await press(page, 'Changes');
  await reads(page.locator('del'), ['    {"name": "id", "type": "long"},']);
  await reads(page.locator('ins'), ['    {"name": "total", "type": "double", "default": 0},']);
  await page.getByLabel('Compare with').selectOption('1');
  await page.getByLabel('Version', { exact: true }).selectOption('2');
  await page.reload();
  await page.getByText('1 line added, 0 removed.').waitFor();
  await reads(page.locator('ins'), ['    {"name": "note", "type": "string", "default": ""}']);

  await page.getByText('BACKWARD (the default)').waitFor();
  await press(page, 'Change');
  await dialog.getByLabel('Level').selectOption('NONE');
  await broker.api('PUT', '/config', { compatibility: 'FULL' });
  await press(dialog, 'Save');
  await dialog.getByText('The level was set to FULL since this dialog opened').waitFor();
  await press(dialog, 'Save');
  await page.getByText('The level is now NONE.').waitFor();
  assert.equal((await broker.api('GET', '/config/orders-value')).compatibilityLevel, 'NONE');
  await press(page, 'New version');
  await press(dialog, 'Check');
  await reads(result, ['The schema is valid. The level is NONE, so it was not compared with any version.']);
  await press(dialog, 'Cancel');
  await press(page, 'Change');
  await dialog.getByLabel('Level').selectOption('Follow the default');
  await submit(page, 'Save');
  await page.getByText('FULL (the default)').waitFor();
});

it('follows references, and deletes only what it showed', async (t) => {
  const broker = await startBroker(t);
  const money = 'syntax = "proto3";\n\nmessage Money {\n  int64 cents = 1;\n}';
  await broker.register(':.shop:money', money, { schemaType: 'PROTOBUF' });
  const page = await openPage(t, `${broker.url}#/schemas`);
  const dialog = page.locator('dialog');

  await press(page, 'New subject');
  await dialog.getByLabel('Subject').fill(':.shop:money');
  await dialog.getByLabel('Format').selectOption('Protobuf');
  await dialog.getByLabel('Schema', { exact: true }).fill('syntax = "proto3"; import "money.proto"; message Bill { Money sum = 1; }');
  await press(dialog, 'Register');
  await dialog.getByText('The subject ":.shop:money" exists already.').waitFor();
  await dialog.getByLabel('Subject').fill(':.shop:bill');
  await press(dialog, 'Add reference');
  await dialog.getByLabel('Reference 1 name').fill('money.proto');
  await dialog.getByLabel('Reference 1 subject').fill('money');
  await press(dialog, 'Register');
  await reads(page.locator('h1'), [':.shop:bill']);
  await page.getByRole('link', { name: ':.shop:money' }).click();
  await reads(page.locator('.schema-text code'), money.split('\n'));
  await press(page, 'Delete version 1');
  await press(dialog, 'Delete the version');
  await dialog.getByText('is referenced by the schema with id 2').waitFor();
  await press(dialog, 'Cancel');

  await page.getByRole('link', { name: ':.shop:bill' }).click();
  await reads(page.locator('h1'), [':.shop:bill']);
  await press(page, 'Delete the subject');
  await dialog.getByLabel('Type its name').fill(':.shop:bill');
  await broker.register(':.shop:bill', 'syntax = "proto3"; message Bill {}', { schemaType: 'PROTOBUF' });
  await press(dialog, 'Delete the subject');
  await dialog.getByText('versions have changed since this dialog opened').waitFor();
  await press(dialog, 'Cancel');
  await page.getByLabel('Version', { exact: true }).selectOption('2');
  await press(page, 'Delete version 2');
  await submit(page, 'Delete the version');
  await reads(page.getByLabel('Version', { exact: true }).locator('option'), ['Version 2 (deleted)', 'Version 1 (latest)']);
  await press(page, 'Delete the subject');
  await dialog.getByLabel('Type its name').fill(':.shop:bill');
  await submit(page, 'Delete the subject');
  await reads(page.locator('td.main'), [':.shop:money']);

  await page.getByLabel('Deleted too').check();
  await reads(page.locator('td.main'), [':.shop:billDeleted', ':.shop:money']);
  await page.getByRole('link', { name: ':.shop:bill' }).click();
  await press(page, 'Delete the subject permanently');
  await dialog.getByText('with versions 1–2, and its config').waitFor();
  await dialog.getByLabel('Type its name').fill(':.shop:bill');
  await submit(page, 'Delete the subject permanently');
  assert.deepEqual(await broker.api('GET', '/subjects?deleted=true'), [':.shop:money']);
});

it('opens subjects of any name, pages through 10,000, and says when the registry is unavailable', async (t) => {
  const broker = await startBroker(t);
  const names = [markup, '..', 'a/b?c=%2F#d', 'ünï ✓'];
  for (const name of names) await broker.register(name === '..' ? ':.:..' : name, order({ ...id, doc: markup }));
  const page = await openPage(t, `${broker.url}#/schemas`);
  for (const name of names) {
    await page.getByRole('link', { name, exact: true }).click();
    await reads(page.locator('h1'), [name]);
    await showsMarkupAsText(page.locator('.schema-text'));
    await page.getByText('None found.').waitFor();
    await page.goBack();
  }

  // The registry's benchmarks store this many. Here only the replies are that long.
  const many = Array.from({ length: 10_000 }, (_, index) => `topic-${index}-value`);
  const registry = new RegExp(`^${broker.url}(api/v1/)?(subjects|config)`);
  await page.route(`${broker.url}api/v1/subjects`, (route) => route.fulfill({ json: { subjects: many.map((name) => ({ name, version: 1, id: 1, type: 'AVRO', topics: [] })) } }));
  await page.reload();
  await press(page, 'Next page');
  await page.getByText('51–100 of 10,000').waitFor();
  await page.getByRole('searchbox').fill('-9999-');
  await reads(page.locator('td.main'), ['topic-9999-value']);

  await page.route(registry, (route) => route.fulfill({ status: 500, json: { error_code: 50003, message: 'the schema registry has no leader' } }));
  await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
  await page.getByText('This may be out of date. The schema registry has no leader.').waitFor();
  await page.reload();
  await reads(page.locator('.empty h2'), ['This could not be loaded']);
  await page.goto(`${broker.url}#/schemas/orders-value`);
  await reads(page.locator('h1'), ['orders-value']);
  await reads(page.locator('.empty :is(h2, p)'), ['This could not be loaded', 'The schema registry has no leader.']);
});

it('shows a user only the schemas that ACLs allow, and says what is missing', async (t) => {
  const settings = [
    'listeners=SASL_PLAINTEXT://127.0.0.1:0', 'sasl.enabled.mechanisms=PLAIN',
    'listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="secret" user_ann="secret";',
    'authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer', 'super.users=User:admin',
  ];
  const broker = await startBroker(t, '--topic', 'secret', ...settings.flatMap((setting) => ['--set', setting]));
  /** @param {string} path @param {unknown} body */
  async function post(path, body) {
    const response = await fetch(broker.url + path, { method: 'POST', headers: { Authorization: `Basic ${btoa('admin:secret')}`, 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
    assert.ok(response.ok, await response.text());
  }
  await post('subjects/readable/versions', { schema: order(id) });
  await post('subjects/writable/versions', { schema: order(id) });
  await post('subjects/secret-value/versions', { schema: '"string"' });
  await post('api/v1/topics/secret/records', { records: [{ value: '"hi"' }], valueSchema: {} });
  await post('api/v1/acls', { acls: [['read', '/subjects/readable'], ['write', '/subjects/writable'], ['read', 'secret']]
    .map(([operation, resourceName]) => ({ principal: 'User:ann', operation, resourceType: 'topic', resourceName })) });
  const page = await openPage(t, `${broker.url}#/schemas`);
  const dialog = page.locator('dialog');
  await logIn(page, 'ann', 'secret');

  await reads(page.locator('td:is(:nth-child(1), :nth-child(3))'), ['readable', 'Avro', 'writable', 'unknown']);
  assert.equal(await page.getByText('default').count(), 0);
  await page.getByRole('link', { name: 'readable' }).click();
  await page.getByText(/^Unknown\. User:ann needs DESCRIBE_CONFIGS on the subject "readable"/).waitFor();
  await page.locator('.schema-text').waitFor();
  await press(page, 'New version');
  await press(dialog, 'Register');
  await dialog.getByText('User:ann needs WRITE on the subject "readable"').waitFor();

  await page.goto(`${broker.url}#/schemas/writable`);
  await page.getByText('You may not see this').waitFor();
  await press(page, 'New version');
  await dialog.getByLabel('Schema', { exact: true }).fill(order(id, total));
  await press(dialog, 'Check');
  await dialog.getByText('The schema could not be checked. User:ann needs READ').waitFor();
  await press(dialog, 'Register');
  await dialog.locator('.dialog-failure').getByText(/total.*READER_FIELD_MISSING_DEFAULT_VALUE/).waitFor();

  await page.goto(`${broker.url}#/topics/secret?open=0:0`);
  await reads(page.locator('td.main'), ['not decoded 00 00 00 00 02 04 68 69']);
  await page.getByText(/^Not decoded\..*READ/).waitFor();
});
