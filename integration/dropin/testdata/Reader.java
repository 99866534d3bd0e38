// A consumer on default settings: Reader BROKER TOPIC PROTOCOL
//
// It prints "waiting", subscribes when a line comes on its standard input, and prints "received" at its first record.

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class Reader {
    public static void main(String[] args) {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", args[1], "group.protocol", args[2]);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            System.out.println("waiting");
            new Scanner(System.in).nextLine();
            consumer.subscribe(List.of(args[1]));
            for (boolean hasReceived = false; ; ) {
                if (!consumer.poll(Duration.ofMillis(100)).isEmpty() && !hasReceived) {
                    System.out.println("received");
                    hasReceived = true;
                }
            }
        }
    }
}
