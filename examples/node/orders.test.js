// Run with: minnow run --seed ../seed.yaml -- node --test

const assert = require('node:assert/strict');
const { beforeEach, test } = require('node:test');
const { Kafka, Partitioners, logLevel } = require('kafkajs');

const kafka = new Kafka({ brokers: String(process.env.KAFKA_BOOTSTRAP_SERVERS).split(','), logLevel: logLevel.NOTHING });

// This puts the broker back to what the seed file says.
beforeEach(async () => {
  const response = await fetch(`${process.env.MINNOW_URL}/api/v1/test/reset`, { method: 'POST' });
  assert.ok(response.ok, await response.text());
});

/**
 * @param {string} customer
 * @param {string} order
 * @returns {Promise<number>} the order's offset
 */
async function placeOrder(customer, order) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  const [placed] = await producer.send({ topic: 'orders', messages: [{ key: customer, value: order }] });
  await producer.disconnect();
  return Number(placed.baseOffset);
}

/**
 * @param {number} count
 * @returns {Promise<string[]>}
 */
async function readOrders(count) {
  const consumer = kafka.consumer({ groupId: 'shipping', maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topic: 'orders', fromBeginning: true });
  /** @type {string[]} */
  const orders = [];
  await new Promise((resolve, reject) => {
    consumer.run({
      eachMessage: async ({ message }) => {
        if (orders.push(String(message.value)) === count) resolve(undefined);
      },
    }).catch(reject);
  });
  await consumer.disconnect();
  return orders;
}

test('an order follows the seeded one', async () => {
  await placeOrder('bob', '{"item":"coffee"}');
  assert.deepEqual(await readOrders(2), ['{"item":"tea"}', '{"item":"coffee"}']);
});

test('no order is left from another test', async () => {
  assert.equal(await placeOrder('carol', '{"item":"cocoa"}'), 1);
});
