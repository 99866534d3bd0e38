"""flood.py BROKER TOPIC CLIENT_ID WARM_UP_SECONDS SECONDS

Produces as fast as it is let, and prints the bytes a second that were acknowledged after the warm-up.
"""

import os
import sys
import time

from confluent_kafka import KafkaException, Producer

broker, topic, client_id, warm_up, seconds = sys.argv[1:]
start = time.monotonic() + int(warm_up)
acknowledged = 0


def count(error, message):
    global acknowledged
    if error:
        raise KafkaException(error)
    if time.monotonic() >= start:
        acknowledged += len(message)


producer = Producer({"bootstrap.servers": broker, "client.id": client_id, "queue.buffering.max.kbytes": 8000})
value = os.urandom(1000)
while time.monotonic() < start + int(seconds):
    try:
        producer.produce(topic, value, on_delivery=count)
        producer.poll(0)
    except BufferError:
        producer.poll(0.1)
print(acknowledged // int(seconds))
os._exit(0)  # Without waiting for what is still queued.
