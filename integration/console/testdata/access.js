// Logging in, and what a user may see.

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { logIn, markup, openPage, press, reads, showsMarkupAsText, startBroker, submit } = require('./fixture.js');

it('asks for a login, manages users and ACLs, and shows a user only what they allow', async (t) => {
  const settings = [
    'listeners=SASL_PLAINTEXT://127.0.0.1:0',
    'sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256',
    'listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="admin-secret";',
    'authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users=User:admin',
  ];
  const broker = await startBroker(t, '--topic', 'shop.orders', '--topic', 'salaries', ...settings.flatMap((setting) => ['--set', setting]));
  const admin = await openPage(t, `${broker.url}#/access/users`);
  const dialog = admin.locator('dialog');

  await logIn(admin, 'admin', 'wrong');
  await admin.getByRole('alert').waitFor();
  await logIn(admin, 'admin', 'admin-secret');
  await press(admin, 'Create a user');
  await dialog.getByLabel('Name').fill(markup);
  await dialog.getByLabel('Password').fill('first-secret');
  await submit(admin, 'Create');
  await showsMarkupAsText(admin.getByRole('table'));

  await admin.getByRole('link', { name: 'ACLs', exact: true }).click();
  await press(admin, 'New ACL');
  await dialog.getByLabel('Principal').fill(markup);
  await dialog.getByLabel('Match').selectOption('prefixed');
  await dialog.getByLabel('Resource name').fill('shop.');
  await dialog.getByLabel('Write').check();
  await submit(admin, 'Create');
  await reads(admin.locator('td:nth-child(2)'), ['AllowRead', 'AllowWrite']);
  await press(admin, `Delete the ACL of User:${markup} for write`);
  await submit(admin, 'Delete the ACL');
  await reads(admin.locator('td:nth-child(-n+3)'), [`User:${markup}`, 'AllowRead', 'each topic that starts with shop.']);

  const user = await openPage(t, `${broker.url}#/topics`);
  await logIn(user, markup, 'first-secret');
  await reads(user.locator('td.main'), ['shop.orders']);
  await showsMarkupAsText(user.locator('.sidebar'));
  await user.goto(`${broker.url}#/`);
  await user.getByText('Lists and totals leave out the topics').waitFor();
  await reads(user.locator('.card', { hasText: 'Busiest topics' }).locator('th'), ['Topic', 'Records']);
  for (const forbidden of ['topics/salaries', 'topics/shop.orders/configs', 'clients']) {
    await user.goto(`${broker.url}#/${forbidden}`);
    await user.getByText('You may not see').waitFor();
  }
  await user.goto(`${broker.url}#/topics/shop.orders`);
  await press(user, 'Produce');
  await press(user.locator('dialog'), 'Produce');
  await user.locator('dialog').getByRole('alert').waitFor();

  await press(user.locator('dialog'), 'Cancel');
  await press(user, 'Live tail');
  await user.getByText('Following new records.').waitFor();

  // A new password ends the logins of the old one.
  await admin.getByRole('link', { name: 'Users' }).click();
  await press(admin, `Change the password of ${markup}`);
  await dialog.getByLabel('Password', { exact: true }).fill('second-secret');
  await submit(admin, 'Change the password');
  await user.getByText('Your login has ended.').waitFor();
  await logIn(user, markup, 'second-secret');
  await reads(user.locator('h1'), ['shop.orders']);
  await fetch(`${broker.url}api/v1/topics/shop.orders/records`, {
    method: 'POST', headers: { Authorization: `Basic ${btoa('admin:admin-secret')}` }, body: '{"records": [{"value": "after the login"}]}',
  });
  await reads(user.locator('td.main'), ['after the login']);

  await press(admin, `Delete ${markup}`);
  await submit(admin, 'Delete the user');
  await admin.getByText('No SCRAM users yet').waitFor();
  await admin.reload();
  await press(admin, 'Log out');
  await reads(admin.locator('h1'), ['Log in']);
  assert.ok(!await admin.evaluate(() => sessionStorage.getItem('minnow.token')));
});

it('shows a lag that leaves out hidden topics as a lower bound', async (t) => {
  const settings = ['authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer', 'super.users=User:admin'];
  const broker = await startBroker(t, '--topic', 'orders', '--topic', 'salaries', '--user', 'admin:secret', '--user', 'alice:secret', ...settings.flatMap((setting) => ['--set', setting]));
  /** @param {string} path @param {unknown} body */
  async function post(path, body) {
    const response = await fetch(`${broker.url}api/v1/${path}`, { method: 'POST', headers: { Authorization: `Basic ${btoa('admin:secret')}` }, body: JSON.stringify(body) });
    assert.ok(response.ok, await response.text());
  }
  await post('topics/salaries/records', { records: [{ value: 'unread' }] });
  await post('groups/billing/reset', { topics: ['orders', 'salaries'], to: 'earliest' });
  const resources = [['topic', 'orders'], ['group', 'billing'], ['cluster', 'kafka-cluster']];
  await post('acls', { acls: resources.map(([resourceType, resourceName]) => ({ principal: 'User:alice', operation: 'describe', resourceType, resourceName })) });

  const page = await openPage(t, `${broker.url}#/groups`);
  await logIn(page, 'alice', 'secret');
  await reads(page.locator('tbody .trend'), ['at least 0']);
  await page.goto(`${broker.url}#/groups/billing`);
  await page.getByText('without the topics that you may not see').waitFor();
  await page.goto(`${broker.url}#/`);
  await page.getByText('lag unknown').waitFor();
});
