"""The driver for confluent-kafka, which wraps librdkafka."""

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

import driver


def check(error, _message=None):
    if error:
        raise KafkaException(error)


def produce(broker, topic, codec):
    producer = Producer({"bootstrap.servers": broker, "compression.type": codec})
    for record in driver.read():
        producer.produce(topic, on_delivery=check, **driver.fields(record))
    producer.flush()


def consume(broker, topics, group, count, isolation, protocol="classic"):
    consumer = Consumer({
        "bootstrap.servers": broker, "group.id": group, "auto.offset.reset": "earliest",
        "isolation.level": isolation, "group.protocol": protocol,
    })
    consumer.subscribe(topics.split(","))
    for _ in range(int(count)):
        m = consumer.poll()
        check(m.error())
        driver.write_record(m.topic(), m.partition(), m.offset(), m.key(), m.value(), m.headers())
    consumer.close()  # This commits.


def transact(broker, transactional_id, group):
    def start():
        producer = Producer({"bootstrap.servers": broker, "transactional.id": transactional_id})
        producer.init_transactions()
        return producer

    consumer = Consumer({"bootstrap.servers": broker, "group.id": group})
    producer = start()
    for transaction in driver.read():
        producer.begin_transaction()
        for record in transaction["records"]:
            producer.produce(record["topic"], on_delivery=check, **driver.fields(record))
        producer.flush()
        offset = transaction["offset"]
        producer.send_offsets_to_transaction(
            [TopicPartition(offset["topic"], offset["partition"], offset["offset"])], consumer.consumer_group_metadata())

        if transaction["end"] == "abort":
            producer.abort_transaction()
            driver.write("aborted")
            continue
        successor = start() if transaction["end"] == "fence" else producer
        try:
            producer.commit_transaction()
            driver.write("committed")
        except KafkaException as exception:
            if exception.args[0].code() != KafkaError._FENCED:
                raise
            driver.write("fenced")
        producer = successor
    consumer.close()


driver.main(produce=produce, consume=consume, transact=transact)
