"""Reader.java for confluent-kafka."""

import sys

from confluent_kafka import Consumer, KafkaException


def read(broker: str, topic: str, protocol: str) -> None:
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic, "group.protocol": protocol})
    print("waiting")
    input()
    consumer.subscribe([topic])
    has_received = False
    while True:
        message = consumer.poll(0.1)
        if message is not None and message.error():
            raise KafkaException(message.error())
        if message is not None and not has_received:
            print("received")
            has_received = True


read(*sys.argv[1:])
