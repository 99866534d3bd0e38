// An idempotent producer on default settings: Pump BROKERS TOPIC PARTITIONS
//
// Until its standard input ends, it sends "java-0", "java-1", ... to the partitions in turn, about 500 a second. For each
// it prints "acknowledged NUMBER OFFSET" or "failed NUMBER ERROR".

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public class Pump {
    public static void main(String[] args) {
        var inputEnded = CompletableFuture.supplyAsync(() -> new java.util.Scanner(System.in).hasNext());
        int partitions = Integer.parseInt(args[2]);
        try (var producer = new KafkaProducer<>(Map.of("bootstrap.servers", args[0]), new StringSerializer(), new StringSerializer())) {
            for (int next = 0; !inputEnded.isDone(); next++) {
                int number = next;
                producer.send(new ProducerRecord<>(args[1], number % partitions, null, "java-" + number), (result, error) ->
                    System.out.println(error == null ? "acknowledged " + number + " " + result.offset() : "failed " + number + " " + error));
                LockSupport.parkNanos(2_000_000);
            }
        }
    }
}
