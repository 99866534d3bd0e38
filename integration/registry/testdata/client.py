"""Does a job of clients_test.go with confluent-kafka's serializers."""

import base64
import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

Json = dict[str, Any]

job: Json = json.load(sys.stdin.buffer)
registry = SchemaRegistryClient({"url": job["url"]})


def order_class(write: Json) -> type:
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(write["descriptors"])).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def serialize(topic: Json, write: Json, context: SerializationContext) -> bytes:
    conf = {"schema.id.serializer": header_schema_id_serializer} if write["header"] else {}
    if topic["type"] == "PROTOBUF":  # This serializer registers the imports itself.
        order = order_class(write)
        return ProtobufSerializer(order, registry, conf)(json_format.ParseDict(write["record"], order()), context)
    name = topic["referenceName"]
    registry.register_schema(name, Schema(topic["referenceSchema"], topic["type"]))
    schema = Schema(write["schema"], topic["type"], [SchemaReference(name, name, 1)])
    if topic["type"] == "AVRO":
        return AvroSerializer(registry, schema, conf=conf)(write["record"], context)
    return JSONSerializer(schema, registry, conf=conf)(write["record"], context)


def deserializer(topic: Json) -> Callable[[bytes, SerializationContext], Json]:
    if topic["type"] == "AVRO":
        return AvroDeserializer(registry)
    if topic["type"] == "JSON":
        return JSONDeserializer(None, schema_registry_client=registry)
    deserialize = ProtobufDeserializer(order_class(topic["writes"][1]), {}, registry)
    return lambda data, context: json_format.MessageToDict(deserialize(data, context))


def write_all(topic: Json) -> None:
    producer = Producer({"bootstrap.servers": job["bootstrap"]})
    for write in topic["writes"]:
        context = SerializationContext(topic["name"], MessageField.VALUE, [])
        try:
            value = serialize(topic, write, context)
        except SchemaRegistryError as error:
            print("refused", error.http_status_code)
            continue
        producer.produce(topic["name"], value, headers=context.headers, on_delivery=lambda error, _: print(error or "written"))
        producer.flush()


def read_all(topic: Json) -> None:
    consumer = Consumer({"bootstrap.servers": job["bootstrap"], "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic["name"], 0, OFFSET_BEGINNING)])
    deserialize = deserializer(topic)
    for record in consumer.consume(topic["count"]):
        print(json.dumps(deserialize(record.value(), SerializationContext(topic["name"], MessageField.VALUE, record.headers()))))
    consumer.close()


for each in job["topics"]:
    (write_all if job["action"] == "write" else read_all)(each)
