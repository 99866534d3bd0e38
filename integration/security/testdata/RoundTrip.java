// RoundTrip TOPIC PROPERTIES_FILE...
//
// With each file of client settings, it writes a record and reads it back. It prints "ok" or the name of the exception.

import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class RoundTrip {
    public static void main(String[] args) throws Exception {
        for (String file : List.of(args).subList(1, args.length)) {
            var settings = new Properties();
            settings.load(new FileReader(file));
            System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", settings.getProperty("sasl.oauthbearer.token.endpoint.url", ""));
            try {
                System.out.println(roundTrip(settings, args[0], file).equals(file) ? "ok" : "another record");
            } catch (ExecutionException e) {
                System.out.println(e.getCause().getClass().getSimpleName());
            }
        }
    }

    static String roundTrip(Properties settings, String topic, String value) throws Exception {
        long offset;
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            offset = producer.send(new ProducerRecord<>(topic, value)).get().offset();
        }
        // Closing waits for the fetch that is under way.
        settings.put("fetch.max.wait.ms", "10");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            return consumer.poll(Duration.ofMinutes(1)).iterator().next().value();
        }
    }
}
