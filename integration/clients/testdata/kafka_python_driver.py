"""The driver for kafka-python."""

from itertools import islice

from kafka import KafkaConsumer, KafkaProducer

import driver


def produce(broker, topic, codec):
    producer = KafkaProducer(bootstrap_servers=broker, compression_type=None if codec == "none" else codec)
    for result in [producer.send(topic, **driver.fields(record)) for record in driver.read()]:
        result.get()
    producer.close()


def consume(broker, topics, group, count, isolation):
    consumer = KafkaConsumer(
        *topics.split(","), bootstrap_servers=broker, group_id=group, auto_offset_reset="earliest", isolation_level=isolation)
    for m in islice(consumer, int(count)):
        driver.write_record(m.topic, m.partition, m.offset, m.key, m.value, m.headers)
    consumer.commit()
    consumer.close()


driver.main(produce=produce, consume=consume)
