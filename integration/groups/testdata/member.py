"""Member.java for confluent-kafka."""

import os
import select
import sys

from confluent_kafka import Consumer, KafkaError, KafkaException

broker, topic, group, protocol, name, directory = sys.argv[1:]


def assigned(_consumer, partitions):
    for partition in partitions:
        os.symlink(name, f"{directory}/{partition.partition}")  # This fails if the partition is owned twice.


def revoked(consumer, partitions):
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as exception:
        if exception.args[0].code() != KafkaError._NO_OFFSET:
            raise
    for partition in partitions:
        os.remove(f"{directory}/{partition.partition}")


def lost(_consumer, partitions):
    raise RuntimeError(f"the broker has fenced this member, which owned {partitions}")


settings = {"bootstrap.servers": broker, "group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest"}
if protocol == "classic":
    settings["heartbeat.interval.ms"] = 200
consumer = Consumer(settings)
consumer.subscribe([topic], on_assign=assigned, on_revoke=revoked, on_lost=lost)
while not select.select([sys.stdin], [], [], 0)[0]:
    message = consumer.poll(0.1)
    if message is not None and message.error():
        raise KafkaException(message.error())
    if message is not None:
        print(message.partition(), message.offset())
consumer.close()
