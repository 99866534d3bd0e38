// Does a job of clients_test.go with the library that the argument names. KafkaJS moves the records.
"use strict";
const { readFileSync } = require("node:fs");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

/** @typedef {{schema: string, descriptors: string, record: object, header: boolean}} Write */
/** @typedef {{name: string, type: string, referenceName: string, referenceSchema: string, writes: Write[], count: number}} Topic */
/** @typedef {{value: Buffer, headers: object}} Message */
/**
 * @typedef {object} Library
 * @property {(topic: Topic, write: Write) => Promise<Message>} encode Fails with an error that has the HTTP status.
 * @property {(topic: Topic, message: Message) => Promise<object>} decode
 */

/** @type {{action: string, bootstrap: string, url: string, topics: Topic[]}} */
const job = JSON.parse(readFileSync(0, "utf8"));

/** @param {Topic} topic */
const referencesOf = (topic) => [{ name: topic.referenceName, subject: topic.referenceName, version: 1 }];

/** @returns {Library} */
function confluent() {
  const sr = require("@confluentinc/schemaregistry");
  const protobuf = require("@bufbuild/protobuf");
  const { FileDescriptorSetSchema } = require("@bufbuild/protobuf/wkt");
  const client = new sr.SchemaRegistryClient({ baseURLs: [job.url] });
  /** @param {Write} write */
  const orderType = (write) =>
    protobuf.createFileRegistry(protobuf.fromBinary(FileDescriptorSetSchema, Buffer.from(write.descriptors, "base64"))).getMessage("shop.Order");
  return {
    async encode(topic, write) {
      const headers = {};
      const config = write.header ? { schemaIdSerializer: sr.HeaderSchemaIdSerializer } : {};
      if (topic.type === "PROTOBUF") {
        // This serializer registers the schema and its imports itself.
        const type = orderType(write);
        const serializer = new sr.ProtobufSerializer(client, sr.SerdeType.VALUE, { ...config, autoRegisterSchemas: true });
        serializer.registry.add(type);
        return { value: await serializer.serialize(topic.name, protobuf.fromJson(type, write.record), headers), headers };
      }
      await client.register(topic.referenceName, { schemaType: topic.type, schema: topic.referenceSchema });
      const id = await client.register(`${topic.name}-value`, { schemaType: topic.type, schema: write.schema, references: referencesOf(topic) });
      const Serializer = topic.type === "AVRO" ? sr.AvroSerializer : sr.JsonSerializer;
      const serializer = new Serializer(client, sr.SerdeType.VALUE, { ...config, useSchemaId: id, validate: true });
      return { value: await serializer.serialize(topic.name, write.record, headers), headers };
    },
    async decode(topic, { value, headers }) {
      const Deserializer = { AVRO: sr.AvroDeserializer, JSON: sr.JsonDeserializer, PROTOBUF: sr.ProtobufDeserializer }[topic.type];
      const decoded = await new Deserializer(client, sr.SerdeType.VALUE, { validate: true }).deserialize(topic.name, value, headers);
      if (topic.type !== "PROTOBUF") return decoded;
      const type = orderType(topic.writes[1]);
      // Without its type's name, a message of the first version is copied into one of the second.
      return protobuf.toJson(type, protobuf.create(type, { ...decoded, $typeName: undefined }));
    },
  };
}

/** @returns {Library} */
function kafkajs() {
  const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");
  const registry = new SchemaRegistry({ host: job.url });
  return {
    async encode(topic, write) {
      await registry.register({ type: topic.type, schema: topic.referenceSchema }, { subject: topic.referenceName });
      const schema = { type: topic.type, schema: write.schema, references: referencesOf(topic) };
      const { id } = await registry.register(schema, { subject: `${topic.name}-value` });
      return { value: await registry.encode(id, write.record), headers: {} };
    },
    decode: (_, message) => registry.decode(message.value),
  };
}

const library = { confluent, kafkajs }[process.argv[2]]();
const kafka = new Kafka({ brokers: [job.bootstrap], logLevel: logLevel.NOTHING });

/** @param {Topic} topic */
async function writeAll(topic) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const write of topic.writes) {
    try {
      await producer.send({ topic: topic.name, messages: [await library.encode(topic, write)] });
      console.log("written");
    } catch (error) {
      if (!error.status) throw error;
      console.log(`refused ${error.status}`);
    }
  }
  await producer.disconnect();
}

/** @param {Topic} topic */
async function readAll(topic) {
  const consumer = kafka.consumer({ groupId: topic.name, maxWaitTimeInMs: 50 });
  await consumer.subscribe({ topic: topic.name, fromBeginning: true });
  /** @type {Message[]} */
  const messages = [];
  await new Promise((resolve) => consumer.run({ eachMessage: async ({ message }) => messages.push(message) === topic.count && resolve() }));
  await consumer.disconnect();
  for (const message of messages) console.log(JSON.stringify(await library.decode(topic, message)));
}

(async () => {
  for (const topic of job.topics) await (job.action === "write" ? writeAll : readAll)(topic);
})();
