"""Run with: minnow run --seed ../seed.yaml -- python3 -m pytest"""

import os
import urllib.request

import pytest
from confluent_kafka import Consumer, Producer

BROKERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]


@pytest.fixture(autouse=True)
def fresh_broker() -> None:
    """Puts the broker back to what the seed file says."""
    urllib.request.urlopen(urllib.request.Request(os.environ["MINNOW_URL"] + "/api/v1/test/reset", method="POST")).close()


def place_order(customer: str, order: str) -> int:
    """Returns the order's offset."""
    deliveries = []
    producer = Producer({"bootstrap.servers": BROKERS})
    producer.produce("orders", key=customer, value=order, on_delivery=lambda _, message: deliveries.append(message))
    producer.flush(30)
    return deliveries[0].offset()


def read_orders(count: int) -> list[bytes]:
    consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": "shipping", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders"])
    orders = [message.value() for message in consumer.consume(count, timeout=30)]
    consumer.close()
    return orders


def test_an_order_follows_the_seeded_one() -> None:
    place_order("bob", '{"item":"coffee"}')
    assert read_orders(2) == [b'{"item":"tea"}', b'{"item":"coffee"}']


def test_no_order_is_left_from_another_test() -> None:
    assert place_order("carol", '{"item":"cocoa"}') == 1
