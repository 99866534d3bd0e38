// The driver for Apache Kafka's Java client. ../doc.go describes the command line.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Driver {
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2], args[3]);
            case "consume" -> consume(args[1], args[2], args[3], Integer.parseInt(args[4]), args[5], args.length > 6 ? args[6] : "classic");
            case "transact" -> transact(args[1], args[2], args[3]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(String broker, String topic, String codec) throws Exception {
        try (var producer = producer(Map.of("bootstrap.servers", broker, "compression.type", codec))) {
            send(producer, input(), topic);
        }
    }

    static void consume(String broker, String topics, String group, int count, String isolation, String protocol) throws Exception {
        try (var consumer = consumer(broker, group, isolation, protocol)) {
            consumer.subscribe(List.of(topics.split(",")));
            while (count > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var line = JSON.createObjectNode()
                        .put("topic", record.topic()).put("partition", record.partition()).put("offset", record.offset())
                        .put("key", record.key()).put("value", record.value());
                    var headers = line.putArray("headers");
                    for (var header : record.headers()) {
                        headers.addArray().add(header.key()).add(new String(header.value(), StandardCharsets.UTF_8));
                    }
                    print(line);
                    count--;
                }
            }
            consumer.commitSync();
        }
    }

    static void transact(String broker, String id, String group) throws Exception {
        ConsumerGroupMetadata member;
        try (var consumer = consumer(broker, group, "read_committed", "classic")) {
            member = consumer.groupMetadata();
        }
        var producer = transactional(broker, id);
        for (var transaction : input()) {
            producer.beginTransaction();
            send(producer, transaction.get("records"), null);
            var offset = transaction.get("offset");
            producer.sendOffsetsToTransaction(Map.of(
                new TopicPartition(offset.get("topic").asText(), offset.get("partition").asInt()),
                new OffsetAndMetadata(offset.get("offset").asLong())), member);

            String end = transaction.get("end").asText();
            if (end.equals("abort")) {
                producer.abortTransaction();
                print("aborted");
                continue;
            }
            var successor = end.equals("fence") ? transactional(broker, id) : producer;
            try {
                producer.commitTransaction();
                print("committed");
            } catch (ProducerFencedException e) {
                producer.close();
                print("fenced");
            }
            producer = successor;
        }
        producer.close();
    }

    static void send(KafkaProducer<String, String> producer, Iterable<JsonNode> lines, String topic) throws Exception {
        List<Future<?>> results = new ArrayList<>();
        for (var line : lines) {
            var record = new ProducerRecord<>(
                topic != null ? topic : line.get("topic").asText(), line.get("key").textValue(), line.get("value").textValue());
            for (var header : line.get("headers")) {
                record.headers().add(header.get(0).asText(), header.get(1).asText().getBytes(StandardCharsets.UTF_8));
            }
            results.add(producer.send(record));
        }
        for (var result : results) {
            result.get();
        }
    }

    static KafkaProducer<String, String> producer(Map<String, Object> settings) {
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    static KafkaProducer<String, String> transactional(String broker, String id) {
        var producer = producer(Map.of("bootstrap.servers", broker, "transactional.id", id));
        producer.initTransactions();
        return producer;
    }

    static KafkaConsumer<String, String> consumer(String broker, String group, String isolation, String protocol) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", broker, "group.id", group, "auto.offset.reset", "earliest",
            "isolation.level", isolation, "group.protocol", protocol);
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    static List<JsonNode> input() throws Exception {
        return JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in).readAll();
    }

    static void print(Object value) throws Exception {
        System.out.write(JSON.writeValueAsBytes(value));
        System.out.println();
    }
}
