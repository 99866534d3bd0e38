// A member of a consumer group: Member BROKER TOPIC GROUP PROTOCOL NAME DIRECTORY
//
// Until its standard input ends, it prints "PARTITION OFFSET" for each record. While it owns a partition, DIRECTORY has a
// link with the partition's number for a name and NAME for a target. If it finds one there already, it exits.

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

public record Member(KafkaConsumer<String, String> consumer, Path name, Path directory) implements ConsumerRebalanceListener {
    public static void main(String[] args) {
        var inputEnded = CompletableFuture.supplyAsync(() -> new java.util.Scanner(System.in).hasNext());
        var settings = new HashMap<String, Object>(Map.of(
            "bootstrap.servers", args[0], "group.id", args[2], "group.protocol", args[3], "auto.offset.reset", "earliest"));
        if (args[3].equals("classic")) {
            settings.put("heartbeat.interval.ms", 200);
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[1]), new Member(consumer, Path.of(args[4]), Path.of(args[5])));
            while (!inputEnded.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(record.partition() + " " + record.offset());
                }
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        for (var partition : partitions) {
            try {
                Files.createSymbolicLink(link(partition), name);
            } catch (IOException e) {
                fail(partition + " is owned twice: " + e);
            }
        }
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        consumer.commitSync();
        for (var partition : partitions) {
            link(partition).toFile().delete();
        }
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
        fail("the broker has fenced this member, which owned " + partitions);
    }

    Path link(TopicPartition partition) {
        return directory.resolve(Integer.toString(partition.partition()));
    }

    static void fail(String message) {
        System.err.println(message);
        Runtime.getRuntime().halt(1);
    }
}
