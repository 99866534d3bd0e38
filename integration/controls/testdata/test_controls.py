"""Minnow's test controls from Python. Run it as: minnow run --brokers 3 -- python3 -m unittest test_controls.py"""

import json
import os
import sys
import time
import unittest
import urllib.error
import urllib.request
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

SERVERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
TIMEOUT_SECONDS = 30
WEEK_MILLIS = 7 * 24 * 60 * 60 * 1000


def post(path: str, **body: object) -> Any:
    request = urllib.request.Request(os.environ["MINNOW_URL"] + "/api/v1" + path, json.dumps(body).encode())
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        raise AssertionError(json.load(refusal)["error"]["message"]) from None


def send(value: str, idempotent: bool = True) -> int | None:
    """Writes one record to the topic "payments", and returns the code of the error that this ends in."""
    producer = Producer({"bootstrap.servers": SERVERS, "enable.idempotence": idempotent, "linger.ms": 0, "log_level": 0})
    outcomes: list[KafkaError | None] = []
    producer.produce("payments", value, on_delivery=lambda error, _: outcomes.append(error))
    producer.flush(TIMEOUT_SECONDS)
    (error,) = outcomes
    return error.code() if error else None


def consumer() -> Consumer:
    return Consumer({"bootstrap.servers": SERVERS, "group.id": "audit", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10, "log_level": 0})


def stored() -> list[bytes]:
    """Reads all of the topic "payments"."""
    reader = consumer()
    start, end = reader.get_watermark_offsets(TopicPartition("payments", 0), TIMEOUT_SECONDS)
    reader.assign([TopicPartition("payments", 0, start)])
    messages: list[Message] = reader.consume(end - start, TIMEOUT_SECONDS) if end > start else []
    reader.close()
    return [message.value() for message in messages]


class Controls(unittest.TestCase):
    def setUp(self) -> None:
        post("/test/reset")
        post("/topics", name="payments", partitionCount=1, replicationFactor=3)

    def test_a_lost_acknowledgement_duplicates_a_record_without_idempotence(self) -> None:
        post("/test/faults", api="Produce", topic="payments", loseAck=True, times=1)
        self.assertIsNone(send("10 EUR", idempotent=False))
        self.assertEqual(stored(), [b"10 EUR", b"10 EUR"])

    def test_a_lost_acknowledgement_duplicates_nothing_with_idempotence(self) -> None:
        fault = post("/test/faults", api="Produce", topic="payments", loseAck=True, times=1)
        self.assertIsNone(send("10 EUR", idempotent=True))
        self.assertEqual(post(f"/test/faults/{fault['id']}/wait")["hits"], 1)
        self.assertEqual(stored(), [b"10 EUR"])

    def test_a_week_of_retention_passes_in_one_call(self) -> None:
        send("last week")
        began = time.monotonic()
        post("/test/advance", ms=WEEK_MILLIS + 1)
        print(f"a week took {1000 * (time.monotonic() - began):.0f} ms", file=sys.stderr)
        send("today")
        self.assertEqual(stored(), [b"today"])

    def test_an_injected_error_reaches_the_application(self) -> None:
        post("/test/faults", api="Produce", error="TOPIC_AUTHORIZATION_FAILED")
        self.assertEqual(send("refused", idempotent=False), KafkaError.TOPIC_AUTHORIZATION_FAILED)
        self.assertEqual(stored(), [])

    def test_a_group_settles_after_its_leader_and_coordinator_are_killed(self) -> None:
        send("survives")
        post("/test/move-leader", topic="payments", broker=2)
        post("/test/move-coordinator", group="audit", broker=2)
        post("/test/brokers/2/kill")
        member = consumer()
        self.addCleanup(member.close)
        member.subscribe(["payments"])
        message = member.poll(TIMEOUT_SECONDS)
        with self.assertRaisesRegex(AssertionError, "has committed nothing for payments-0"):
            post("/test/settle?timeoutMs=200", groups=["audit"])
        member.commit(message, asynchronous=False)
        post("/test/settle", groups=["audit"])
