"""The driver for aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import ProducerFenced

import driver


async def produce(broker, topic, codec):
    async with AIOKafkaProducer(bootstrap_servers=broker, compression_type=None if codec == "none" else codec) as producer:
        await asyncio.gather(*[await producer.send(topic, **driver.fields(record)) for record in driver.read()])


async def consume(broker, topics, group, count, isolation):
    async with AIOKafkaConsumer(
        *topics.split(","), bootstrap_servers=broker, group_id=group, auto_offset_reset="earliest", isolation_level=isolation,
    ) as consumer:
        for _ in range(int(count)):
            m = await consumer.getone()
            driver.write_record(m.topic, m.partition, m.offset, m.key, m.value, m.headers)
        await consumer.commit()


async def transact(broker, transactional_id, group):
    async def start():
        producer = AIOKafkaProducer(bootstrap_servers=broker, transactional_id=transactional_id)
        await producer.start()
        return producer

    producer = await start()
    for transaction in driver.read():
        await producer.begin_transaction()
        await asyncio.gather(*[await producer.send(r["topic"], **driver.fields(r)) for r in transaction["records"]])
        offset = transaction["offset"]
        await producer.send_offsets_to_transaction({TopicPartition(offset["topic"], offset["partition"]): offset["offset"]}, group)

        if transaction["end"] == "abort":
            await producer.abort_transaction()
            driver.write("aborted")
            continue
        successor = await start() if transaction["end"] == "fence" else producer
        try:
            await producer.commit_transaction()
            driver.write("committed")
        except ProducerFenced:
            await producer.stop()
            driver.write("fenced")
        producer = successor
    await producer.stop()


driver.main(produce=produce, consume=consume, transact=transact)
