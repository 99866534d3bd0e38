import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.ParsedSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.entities.SchemaReference;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.rest.exceptions.RestClientException;
import org.apache.flink.avro.shaded.org.apache.avro.Schema;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumReader;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumWriter;
import org.apache.flink.avro.shaded.org.apache.avro.io.DecoderFactory;
import org.apache.flink.avro.shaded.org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Does a job of clients_test.go with Confluent's client. The jar has no serializers, so this adds the id itself. */
public class Client {
    static final int PREFIX_BYTES = 5;
    static final PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    static CachedSchemaRegistryClient registry;
    static Map<String, Object> config;

    public static void main(String[] arguments) throws Exception {
        JsonNode job = new ObjectMapper().readTree(System.in);
        registry = new CachedSchemaRegistryClient(job.get("url").asText(), 100);
        config = Map.of("bootstrap.servers", job.get("bootstrap").asText());
        for (JsonNode topic : job.get("topics")) {
            if (job.get("action").asText().equals("write")) {
                writeAll(topic);
            } else {
                readAll(topic);
            }
        }
    }

    static void writeAll(JsonNode topic) throws Exception {
        String name = topic.get("name").asText(), subject = name + "-value", money = topic.get("referenceName").asText();
        registry.register(money, new AvroSchema(topic.get("referenceSchema").asText()));
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (JsonNode write : topic.get("writes")) {
                ParsedSchema schema = registry.parseSchema("AVRO", write.get("schema").asText(), List.of(new SchemaReference(money, money, 1))).orElseThrow();
                boolean isCompatible = registry.testCompatibility(subject, schema);
                try {
                    int id = registry.register(subject, schema);
                    producer.send(new ProducerRecord<>(name, encode(id, (Schema) schema.rawSchema(), write.get("record")))).get();
                    out.println(isCompatible ? "written" : "written, though the check said incompatible");
                } catch (RestClientException refusal) {
                    out.println(isCompatible ? "refused, though the check said compatible" : "refused " + refusal.getStatus());
                }
            }
        }
    }

    static byte[] encode(int id, Schema schema, JsonNode record) throws Exception {
        Object value = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, record.toString()));
        var data = new ByteArrayOutputStream();
        data.write(ByteBuffer.allocate(PREFIX_BYTES).put((byte) 0).putInt(id).array());
        new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(data, null));
        return data.toByteArray();
    }

    static void readAll(JsonNode topic) throws Exception {
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partition = new TopicPartition(topic.get("name").asText(), 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            while (consumer.position(partition) < topic.get("count").asLong()) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    byte[] data = record.value();
                    Schema schema = (Schema) registry.getSchemaById(ByteBuffer.wrap(data).getInt(1)).rawSchema();
                    var decoder = DecoderFactory.get().binaryDecoder(data, PREFIX_BYTES, data.length - PREFIX_BYTES, null);
                    out.println(new GenericDatumReader<>(schema).read(null, decoder));
                }
            }
        }
    }
}
