// Run with: minnow run --seed ../seed.yaml -- mvn --quiet test

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class OrdersTest {
    static final String BROKERS = System.getenv("KAFKA_BOOTSTRAP_SERVERS");

    /** Puts the broker back to what the seed file says. */
    @BeforeEach
    void freshBroker() throws Exception {
        var reset = HttpRequest.newBuilder(URI.create(System.getenv("MINNOW_URL") + "/api/v1/test/reset"))
            .POST(HttpRequest.BodyPublishers.noBody()).build();
        var response = HttpClient.newHttpClient().send(reset, HttpResponse.BodyHandlers.ofString());
        assertEquals(2, response.statusCode() / 100, response.body());
    }

    /** Returns the order's offset. */
    static long placeOrder(String customer, String order) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", BROKERS);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            return producer.send(new ProducerRecord<>("orders", customer, order)).get().offset();
        }
    }

    static List<String> readOrders(int count) {
        Map<String, Object> settings = Map.of("bootstrap.servers", BROKERS, "group.id", "shipping", "auto.offset.reset", "earliest");
        var orders = new ArrayList<String>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("orders"));
            while (orders.size() < count) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> orders.add(record.value()));
            }
        }
        return orders;
    }

    @Test
    void anOrderFollowsTheSeededOne() throws Exception {
        placeOrder("bob", "{\"item\":\"coffee\"}");
        assertEquals(List.of("{\"item\":\"tea\"}", "{\"item\":\"coffee\"}"), readOrders(2));
    }

    @Test
    void noOrderIsLeftFromAnotherTest() throws Exception {
        assertEquals(1, placeOrder("carol", "{\"item\":\"cocoa\"}"));
    }
}
