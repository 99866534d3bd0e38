"""Plays one part with confluent-kafka: confluent.py BROKER PART [SECONDS...].

The part is also the client id. A client lives for each SECONDS in turn, in a new image of this process.
"""

import os
import sys
import time

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient


def main(broker: str, part: str, seconds: str = "180", *later: str) -> None:
    settings: dict[str, str] = {"bootstrap.servers": broker, "client.id": part}
    if part == "python-producer":
        producer = Producer(settings)
        producer.produce("orders", b"value")
        producer.flush(int(seconds))
    elif part == "python-group":
        consumer = Consumer({**settings, "group.id": part})
        consumer.subscribe(["orders"])
        consumer.poll(int(seconds))
    elif part == "python-checks":
        admin = AdminClient(settings)
        for _ in range(int(seconds)):
            admin.list_topics(timeout=30)
            probe = Consumer({**settings, "group.id": part})
            probe.list_topics(timeout=30)
            probe.close()
            print("checked")
            time.sleep(1)
    if later:
        os.execv(sys.executable, [sys.executable, sys.argv[0], broker, part, *later])


main(*sys.argv[1:])
