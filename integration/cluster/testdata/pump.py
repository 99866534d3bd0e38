"""Pump.java for librdkafka, with the values "librdkafka-0", "librdkafka-1", ..."""

import itertools
import select
import sys

from confluent_kafka import Producer


def report(error, message):
    number = message.value().decode().split("-")[1]
    print(f"failed {number} {error}" if error else f"acknowledged {number} {message.offset()}")


brokers, topic, partitions = sys.argv[1:]
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
for number in itertools.count():
    input_ended, _, _ = select.select([sys.stdin], [], [], 0.002)
    if input_ended:
        break
    producer.produce(topic, f"librdkafka-{number}", partition=number % int(partitions), on_delivery=report)
    producer.poll(0)
producer.flush()
