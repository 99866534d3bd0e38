// The driver for kafkajs. ../doc.go describes the command line.

const fs = require('node:fs')
const { CompressionTypes, Kafka } = require('kafkajs')

const [command, broker, ...parameters] = process.argv.slice(2)
const kafka = new Kafka({
  brokers: [broker],
  // The default logger writes to standard output.
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})

const read = () => fs.readFileSync(0, 'utf8').split('\n').filter(Boolean).map(line => JSON.parse(line))
const write = value => console.log(JSON.stringify(value))
const message = ({ key, value, headers }) => ({ key, value, headers: Object.fromEntries(headers) })
const text = bytes => (bytes === null ? null : bytes.toString())

async function produce(topic, codec) {
  const producer = kafka.producer()
  await producer.connect()
  const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec]
  await producer.send({ topic, compression, messages: read().map(message) })
  await producer.disconnect()
}

async function consume(topics, groupId, count, isolation) {
  const consumer = kafka.consumer({ groupId, readUncommitted: isolation === 'read_uncommitted' })
  await consumer.connect()
  await consumer.subscribe({ topics: topics.split(','), fromBeginning: true })
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error))
    const eachMessage = async ({ topic, partition, message: { offset, key, value, headers } }) => {
      write({
        topic, partition, offset: Number(offset), key: text(key), value: text(value),
        headers: Object.entries(headers).map(([name, bytes]) => [name, text(bytes)]),
      })
      if (--count === 0) resolve()
    }
    consumer.run({ eachMessage }).catch(reject)
  })
  await consumer.disconnect() // This waits for the last batch's commit.
}

async function transact(transactionalId, consumerGroupId) {
  // kafkajs takes over a transactional id at its first transaction, not when it connects.
  const start = async () => {
    const producer = kafka.producer({ transactionalId, idempotent: true, maxInFlightRequests: 1 })
    await producer.connect()
    return { producer, transaction: await producer.transaction() }
  }

  let current = await start()
  for (const { records, offset, end } of read()) {
    const { producer } = current
    const transaction = current.transaction ?? (await producer.transaction())
    current = { producer }
    for (const record of records) await transaction.send({ topic: record.topic, messages: [message(record)] })
    const partitions = [{ partition: offset.partition, offset: String(offset.offset) }]
    await transaction.sendOffsets({ consumerGroupId, topics: [{ topic: offset.topic, partitions }] })

    if (end === 'abort') {
      await transaction.abort()
      write('aborted')
      continue
    }
    if (end === 'fence') current = await start()
    try {
      await transaction.commit()
      write('committed')
    } catch (error) {
      if (error.type !== 'INVALID_PRODUCER_EPOCH') throw error
      await producer.disconnect()
      write('fenced')
    }
  }
  await current.producer.disconnect()
}

const commands = { produce, consume, transact }
commands[command](...parameters).catch(error => {
  console.error(error)
  process.exit(1)
})
