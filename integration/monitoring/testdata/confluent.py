"""Plays one part with confluent-kafka: confluent.py BROKER PART. The part is also the client id."""

import sys
import time

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient


def main(broker: str, part: str) -> None:
    settings: dict[str, str] = {"bootstrap.servers": broker, "client.id": part}
    if part == "python-producer":
        producer = Producer(settings)
        producer.produce("orders", b"value")
        producer.flush(180)
    elif part == "python-group":
        consumer = Consumer({**settings, "group.id": part})
        consumer.subscribe(["orders"])
        consumer.poll(180)
    elif part == "python-checks":
        admin = AdminClient(settings)
        for _ in range(180):
            admin.list_topics(timeout=30)
            probe = Consumer({**settings, "group.id": part})
            probe.list_topics(timeout=30)
            probe.close()
            print("checked")
            time.sleep(1)


main(*sys.argv[1:])
